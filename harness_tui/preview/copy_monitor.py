"""Notices where a command in the warm copy does not do what it would have done in the workspace."""

import contextlib
import errno
import os
import posixpath
import stat
from collections.abc import Callable, Collection

from harness_tui import process
from harness_tui.confinement import syscalls
from harness_tui.confinement.copy.warm_copy import WarmCopy
from harness_tui.confinement.toolchains import is_dispensable
from harness_tui.paths import from_home
from harness_tui.policy.paths import in_git_folder, is_cache
from harness_tui.text import parents, some

# Each says what the command did, to which names.
_LEFT_OUT = "it opens {}, which the copy leaves out"
_CHANGES_LEFT_OUT = "it changes {}, which the copy leaves out"
_LISTS_LEFT_OUT = "it looks through {}, which the copy leaves out"
_READS_ORIGINAL = "it reads {} at the workspace's own path, past the copy"
_WRITES_ORIGINAL = "it was blocked from writing {} at the workspace's own path"
_WRITES_OUTSIDE = "it was blocked from writing {}, outside the workspace"
_REPOSITORY_ABOVE = "it looks for {}, which lies above the copy"
_MEETS_LINK = "it finds a link in place of {}, which is too large to copy"
_NAMES_COPY = "it ran in a temporary copy, whose path it has written into {}"
_STORES_COPY = "it ran in a temporary copy, whose path it has put into {}"
_BLOCKED = "it was blocked from {}"


def _below(folder: str, path: str) -> str | None:
    """Like `inside`, for paths that are already normalised. The folder itself gives ""."""
    return path[len(folder) + 1 :] if path == folder or path.startswith(f"{folder}/") else None


class CopyMonitor:
    """`decide` runs in the listener's thread. Confinement does not depend on this class."""

    def __init__(
        self,
        copy: WarmCopy,
        place: str,
        ignored: Callable[[str, bool], bool],
        writable: Collection[str],
        added: Collection[str],
    ) -> None:
        """The command sees the copy at `place`. Its writes in `writable` are not reported."""
        self._added = added
        self.read_masks: set[str] = set()
        self._has_lost_change = False
        self._copy, self._relocation = copy, copy.relocation
        self._place = place
        self._ignored = ignored
        self._writable = writable
        self._is_relocated = place == copy.root
        self._gaps: dict[str, dict[str, None]] = {}
        self._changed: set[str] = set()
        self._relisted: set[str] = set()  # The folders that have gained or lost an entry.
        self._met_links: dict[str, set[str]] = {}  # By process.
        self._processes: dict[int, str] = {}  # By thread.

    @property
    def gaps(self) -> list[str]:
        return [words.format(some(list(names))) for words, names in self._gaps.items()]

    @property
    def can_apply(self) -> bool:
        """False if the command's changes are known to be wrong, and not just incomplete."""
        return not self._has_lost_change and self._gaps.keys().isdisjoint((_MEETS_LINK, _STORES_COPY))

    def trouble(self, reason: str) -> None:
        self._note("{}", reason)

    def _note(self, words: str, name: str) -> None:
        self._gaps.setdefault(words, {})[name or "."] = None

    def decide(self, call: syscalls.Syscall) -> int:
        match call:
            case syscalls.ReadCall():
                self._follow_links(call)
                return self._look(call.target.path, call.opens)
            case syscalls.WriteCall() if call.target.found or call.action != "remove":
                self._write(call.target.path, relists=call.action not in ("write", "chmod"))
                if call.source and call.action != "link":
                    self._write(call.source.path, relists=True)
                if call.action == "write":
                    return self._look(call.target.path, opens=True)
            case syscalls.BlockedCall(kind="file"):
                self._write(call.path, relists=False)
            case syscalls.BlockedCall(kind="network" | "other"):
                self._note(_BLOCKED, call.doing)
        return 0

    def _write(self, full: str, relists: bool) -> None:
        if is_dispensable(full) or any(_below(folder, full) is not None for folder in self._writable):
            return
        if (path := _below(self._place, full)) is not None:
            self._changed.add(path)
            self._relisted.update([posixpath.dirname(path)] if relists else [])
            if top := self._copy.borrowed_top(path):
                self._note(_CHANGES_LEFT_OUT, top)
        elif top := next((top for top in self._added if _below(top, full.removeprefix(self._relocation.prefix))), ""):
            self._note(_CHANGES_LEFT_OUT, from_home(top))
        elif not self._is_relocated:
            return
        elif (path := _below(self._relocation.original, full)) is None:
            self._note(_WRITES_OUTSIDE, from_home(full.removeprefix(self._relocation.prefix)))
        elif top := self._copy.borrowed_top(path):
            self._note(_CHANGES_LEFT_OUT, top)
        else:
            self._note(_WRITES_ORIGINAL, path)

    def _look(self, full: str, opens: bool) -> int:
        if (path := _below(self._place, full)) is not None:
            if opens and self._copy.holds_links(path):
                self._note(_LISTS_LEFT_OUT, path)
            elif opens and self._copy.kind(path) == "closed":
                self._note(_LEFT_OUT, path)
                return errno.EACCES
            elif opens and self._copy.kind(path) == "masked":
                self.read_masks.add(path)
            return 0
        if _below(self._relocation.prefix, full):
            full = self._bring_beside(full.removeprefix(self._relocation.prefix), opens)
        if (path := _below(self._relocation.original, full)) is not None and self._could_differ(path, opens):
            self._note(_READS_ORIGINAL, path)
        return 0

    def _bring_beside(self, meant: str, opens: bool) -> str:
        """Links a path outside the workspace in beside the copy, on demand. Returns the real path."""
        paths = [meant]
        with contextlib.suppress(OSError):
            if opens and _below(meant, self._relocation.original):
                paths += (os.path.join(meant, name) for name in os.listdir(meant))
        for path in paths:
            self._relocation.link_beside(path)
        above, is_in_git, _ = f"{meant}/".partition("/.git/")
        if is_in_git and _below(above, self._relocation.original) and os.path.lexists(f"{above}/.git"):
            self._note(_REPOSITORY_ABOVE, "the repository")
        return os.path.realpath(meant)

    def _follow_links(self, call: syscalls.ReadCall) -> None:
        """A folder too large to copy is a link. Notes each process that meets such a link and does not follow it."""
        full, found = call.target
        if found and (path := _below(self._place, full)) and self._copy.kind(path) == "borrowed":
            if not in_git_folder(path):
                self._met_links.setdefault(self._process(call.pid), set()).add(path)
        elif self._met_links and (path := _below(self._relocation.original, full)):
            is_folder = found and stat.S_ISDIR(found.st_mode)
            passed = parents(path) if is_folder else (*parents(path), path)
            self._met_links.get(self._process(call.pid), set()).difference_update(passed)

    def _process(self, thread: int) -> str:
        if thread not in self._processes:
            with contextlib.suppress(OSError):
                self._processes[thread] = process.field(thread, "Tgid")
        return self._processes.get(thread, "")

    def _could_differ(self, path: str, opens: bool) -> bool:
        """A source file counts even if it is the same, since a program may go by its path, as coverage does."""
        if is_cache(path) or self._copy.borrowed_top(path):
            return False
        if not self._changed.isdisjoint((*parents(path), path)):
            return True
        if opens and path in self._relisted:
            return f"{self._relocation.original}/{path}".rstrip("/") not in self._relocation.editable
        return self._copy.kind(path) not in (None, "folder") and not self._ignored(path, False)

    def changes_to_compare(self) -> dict[str, bool]:
        """The paths that the finished command may have changed, each with whether it exists. Blocks."""
        paths, was_mapped = self._copy.written(), False
        for link in sorted(set().union(*self._met_links.values())):
            self._note(_MEETS_LINK, link)
        for path, exists in list(paths.items()):
            if self._copy.kind(path) not in (None, "copied", "folder"):
                self._note(_CHANGES_LEFT_OUT, self._copy.borrowed_top(path) or path)
                self._has_lost_change = True
                if exists:
                    del paths[path]
            elif self._is_relocated and self._relocation.prefix in f"/{path}":
                self._note(_STORES_COPY, "a file's name")
            elif self._is_relocated and exists and self._relocation.mentions_copy(path):
                if is_cache(path):
                    del paths[path]
                elif self._relocation.map_back(path):
                    was_mapped = True
                else:
                    self._note(_NAMES_COPY, path)
        if was_mapped and any(".git/objects/" in path for path in paths):
            self._note(_STORES_COPY, "git's history")
        return paths
