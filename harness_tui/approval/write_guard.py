"""Answers each held write of a command in `auto`: it goes on, waits for the person, or ends the command."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness_tui.approval.approvals import refusal_in
from harness_tui.approval.hidden_history import HiddenHistory
from harness_tui.approval.pauses import Pauses
from harness_tui.changes.watch.write_watch import NoBackupError, WriteWatch
from harness_tui.confinement import processes
from harness_tui.confinement.denials import Denials
from harness_tui.confinement.enforcer import Monitor
from harness_tui.confinement.hidden import git_masks
from harness_tui.confinement.syscalls import LocalConnectCall, Target, WriteCall
from harness_tui.confinement.toolchains import is_dispensable
from harness_tui.confinement.writable import Boundary
from harness_tui.fs import disk
from harness_tui.git import refs
from harness_tui.git.command import GitError, LocalGit
from harness_tui.paths import from_home
from harness_tui.policy import paths
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.shell.git_reads import git_read
from harness_tui.policy.shell.words import Word
from harness_tui.policy.verdict import Verdict
from harness_tui.policy.writes import Ruling, Written, judge_git_settings, judge_write
from harness_tui.project.build_folders import BuildFolders
from harness_tui.sandbox.base import BaseSandbox

_VERBS = {"remove": "delete", "rename": "move or replace", "swap": "move or replace", "chmod": "change"}
_OBJECT = re.compile(r"/objects/(\w\w)/(\w+)$")
# These git commands remove only what git has stored.
_GIT_STORES = re.compile(r"git (-\S+ \S+ )*(switch|checkout|stash|rebase|merge|cherry-pick|revert|bisect|am)( |$)")
_LOOKUPS = ("/nscd/", "/systemd/", "/dev/log")  # The C library tries these, and does without.


class Abort(NamedTuple):
    """Why the command is to be ended and rolled back."""

    reason: str
    needs_unconfined: bool = False  # Nobody refused the command, but confinement blocks it.
    denied: bool = False  # By the person.


RECORDS_MASK = Abort("git would record a blank file in place of a hidden file", needs_unconfined=True)


@dataclass
class WriteGuard:
    """The methods run in the monitor's thread."""

    _sandbox: BaseSandbox
    _boundary: Boundary
    _write_watch: WriteWatch | None
    _file_rules: FileRules
    _pauses: Pauses
    _denials: Denials
    _own_specials: set[str]
    _monitor: Monitor
    _end: Callable[[], None]

    def __post_init__(self) -> None:
        self.abort: Abort | None = None
        self.wrote_cache = False
        self.removed_by_git: set[str] = set()
        self.approved: set[str] = set()  # The paths that the person let the command write.
        self._built = self._write_watch.built if self._write_watch else BuildFolders(self._sandbox)
        self._waived: set[str] = set()  # The scopes that the person has approved.
        self._crossing: set[str] = set()
        self._stores: dict[int, bool] = {}

    @cached_property
    def _mask_objects(self) -> set[str]:
        return self._boundary.mask_files.object_names()

    def start(self, pid: int, is_lent: Callable[[str], bool]) -> int:
        """No mask covers git's history, so each git command is judged here, whichever script has started it."""
        words = list(map(Word, processes.arguments(pid)))
        if not words or os.path.basename(words[0].text) != "git" or not (read := git_read(words)):
            return 0
        if [word.text for word in words[:-1]] == git_masks.FILTER.split():
            return 0
        folder, variables = processes.folder_and_variables(pid)
        folder = os.path.normpath(os.path.join(folder, read.folder))
        if git_masks.SETTINGS.encode() not in variables:
            read = read._replace(ignores_attributes=read.prints_diffs)
        is_neighbour = any(paths.inside(top, folder) for top in self._boundary.outside)
        if self._boundary.zone(folder) != "workspace" and not is_neighbour:
            return 0
        history = HiddenHistory(self._sandbox, self._file_rules, self._boundary.name(folder), is_lent)
        if exposed := self._monitor.wait_for(history.exposed_by(read)):
            reason = f"it runs git in a way that could show {exposed[0]}, which is hidden from the agent"
            return self._stop(Abort(reason, needs_unconfined=True))
        return 0

    def write(self, call: WriteCall) -> int:
        target, source = call.target, call.source
        if self.abort:
            return errno.EPERM
        if target.path.startswith(("/dev/", "/proc/")):
            return 0
        zone = self._boundary.zone(target.path)
        if target.path in self._crossing:
            self._denials.withdraw("crossing", self._boundary.name(target.path))  # The program fell back on copying.
        if zone == "workspace" and self._brings_in_file(call):
            return self._in_workspace(WriteCall(call.pid, "write" if target.found else "create", target))
        if source and source.found and (from_zone := self._boundary.zone(source.path)) != zone:
            if call.action != "link" and from_zone in ("protected", "outside"):
                return self._blocked(call, source)
            if zone not in ("protected", "outside"):
                self._crossing.add(target.path)
                self._denials.add("crossing", self._boundary.name(target.path))
                return errno.EXDEV
        if zone in ("protected", "outside"):
            return self._blocked(call, target)
        if call.action == "special":
            self._own_specials.add(target.path)
        self.wrote_cache |= zone == "cache"
        return self._in_workspace(call) if zone == "workspace" and (target.found or call.action != "remove") else 0

    def _brings_in_file(self, call: WriteCall) -> bool:
        """Without mounts of its own, a command may have $TMPDIR on the workspace's disk."""
        if self._sandbox.abilities.namespaces or call.action != "rename" or not call.source:
            return False
        path, found = call.source
        is_plain = found and stat.S_ISREG(found.st_mode) and found.st_nlink == 1
        replaces_other = call.target.found and not stat.S_ISREG(call.target.found.st_mode)
        return bool(is_plain and not replaces_other and self._boundary.zone(path) == "scratch")

    def connect(self, call: LocalConnectCall) -> int:
        path, found = call.target
        if path in self._own_specials or self._boundary.zone(path) in ("scratch", "cache"):
            return 0
        is_fifo = found and stat.S_ISFIFO(found.st_mode)
        if is_fifo and self._boundary.zone(path) == "workspace":
            return 0  # The machine's FIFOs are closed, so this is a command's own FIFO under a new name.
        with contextlib.suppress(OSError):
            if (is_fifo or Path(path).is_socket()) and not any(part in path for part in _LOOKUPS):
                self._denials.add("socket", from_home(self._boundary.name(path)))
        return errno.EACCES if found else 0

    def _blocked(self, call: WriteCall, target: Target) -> int:
        """Confinement fails the call. Where the failure would leave the work half done, the command is ended first."""
        name = from_home(self._boundary.name(target.path))
        is_protected_zone = self._boundary.zone(target.path) == "protected"
        removes_nothing = call.action == "remove" and not target.found and not os.path.lexists(target.path)
        if removes_nothing or (is_dispensable(target.path) and not is_protected_zone):
            return 0
        # Even `git diff` tries to lock the index, and does without. A git command that needs the lock fails early.
        is_git = processes.command_line(call.pid).startswith("git ") and not name.endswith("/index.lock")
        if self._pauses.noun == "command" and (is_protected_zone or is_git):
            place = "is secret, or makes code run later" if is_protected_zone else "is outside the workspace"
            rule = self._file_rules.covering(name) or self._file_rules.covering(f"{name}/")
            if not rule or rule.effect != "deny":
                return self._stop(Abort(f"it writes {name}, which {place}", needs_unconfined=True))
            return self._stop(Abort(rule.reason(name)))
        self._denials.add("protected" if is_protected_zone else "outside", name)
        return errno.EROFS if is_protected_zone else 0

    def _in_workspace(self, call: WriteCall) -> int:
        path, source = self._boundary.name(call.target.path), ""
        if call.source and self._boundary.zone(call.source.path) == "workspace":
            source = self._boundary.name(call.source.path)
        if (stored := _OBJECT.search(path)) and "".join(stored.groups()) in self._mask_objects:
            return self._stop(RECORDS_MASK)
        found = call.source.found if call.source else call.target.found
        is_folder = call.is_folder or bool(found and stat.S_ISDIR(found.st_mode))
        for name, ruling in self._rulings(call, path, source, is_folder):
            if not self._is_allowed(call, name, ruling):
                return errno.EPERM
        if call.action == "remove" and self._is_stored_by_git(call.pid):
            self.removed_by_git.add(path)
        while self._write_watch:
            try:
                self._write_watch.prepare(call.action, path, source, is_folder, self._waived, self._slowly)
            except NoBackupError as error:
                if not self._is_allowed(call, path, Ruling(Verdict("ask", error.reason), error.scope)):
                    return errno.EPERM
            else:
                break
        return 0

    def _rulings(self, call: WriteCall, path: str, source: str, is_folder: bool) -> Iterator[tuple[str, Ruling]]:
        are_settings = refs.belongs_to_git(path) and path.endswith("/config")
        if are_settings and call.action == "chmod":
            return  # `git init` tries whether the disk keeps modes.
        if call.action == "remove" and is_folder and _has_entries(self._sandbox.absolute(path)):
            return  # The call is bound to fail, and `git clean` tries it on every folder.
        if are_settings and call.action == "rename" and source == f"{path}.lock":
            old, new = (git_settings(self._sandbox.absolute(name)) for name in (path, source))
            yield path, judge_git_settings(path, old, new)
            return
        moves = call.action in ("rename", "swap")
        written = [Written(path, not call.target.found, is_folder), *([Written(source)] if moves else [])]
        if moves and is_folder:
            # What is protected by its own name stays so when its folder moves. Only what changes sides is judged.
            for below in disk.walk(self._sandbox.absolute(source)) if self._is_judged(path, source) else ():
                old_name, new_name = f"{source}/{below}", f"{path}/{below}"
                if self._protection(old_name) != self._protection(new_name):
                    written += [Written(old_name), Written(new_name)]
        for one in written:
            if not self._built.around(one.path, is_folder) or self._file_rules.covering(one.path):
                named = one.path if not one.path.startswith("/") else f".git/{self._in_git(one.path)}"
                ignored = paths.is_secret(named) and self._sandbox.ignored(named)
                yield one.path, judge_write(Written(named, one.is_new, one.is_folder, ignored), self._file_rules)

    def _in_git(self, path: str) -> str:
        folders = map(self._boundary.real, self._boundary.limits.writable)
        top = max((folder for folder in folders if paths.inside(folder, path)), key=len)
        return os.path.relpath(path, top)

    def _is_judged(self, path: str, source: str) -> bool:
        return bool(self._file_rules) or not all(self._built.around(name, True) for name in (path, source))

    def _protection(self, path: str) -> object:
        return self._file_rules.covering(path), paths.is_secret(path), paths.is_protected(path)

    def _is_allowed(self, call: WriteCall, path: str, ruling: Ruling) -> bool:
        verdict, scope = ruling
        if verdict.decision == "refuse":
            self._stop(Abort(verdict.reason))
        elif verdict.decision == "ask" and scope not in self._waived:
            # Git removes a file before it writes another version.
            verb = "change" if self._is_stored_by_git(call.pid) else _VERBS.get(call.action, "write")
            title = f"Let this {self._pauses.noun} {verb} {path}?"
            if scope.startswith("all "):
                verdict = Verdict("ask", f"{verdict.reason}. The answer holds for {scope}")
            answer = self._monitor.wait_for(self._pauses.ask(title, verdict))
            if refusal := refusal_in(answer, ruling.verdict):
                self._stop(Abort(f"it was about to change {path}, and {refusal}", denied=answer.choice == "no"))
            self._waived.add(scope)
        if verdict.decision == "ask":
            self.approved.add(path)
        return not self.abort

    def _stop(self, abort: Abort) -> int:
        self.abort = abort
        self._end()
        return errno.EPERM

    @contextlib.contextmanager
    def _slowly(self) -> Iterator[None]:
        with self._pauses.clock_stopped(), self._monitor.slow_work():
            yield

    def _is_stored_by_git(self, pid: int) -> bool:
        if pid not in self._stores:
            own = processes.command_line(pid)
            is_git = own.startswith("git ")
            self._stores[pid] = is_git and any(map(_GIT_STORES.match, (own, processes.parents_command_line(pid))))
        return self._stores[pid]


def _has_entries(folder: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False


def git_settings(path: str) -> list[str]:
    if not os.path.exists(path):
        return []
    try:
        listed = LocalGit("/").run("config", "--file", path, "--list", "-z")
    except GitError:
        return [f"{path}=something that git cannot read"]
    return [item.replace("\n", "=", 1) for item in listed.split("\0") if item]
