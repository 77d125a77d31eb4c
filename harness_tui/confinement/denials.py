"""Collects what confinement blocked or hid from a command, and words it for the model and the person."""

import contextlib
import filecmp
import os
import re
import signal
import threading
from collections.abc import Callable, Mapping
from typing import Literal

from harness_tui.confinement.hidden.masks import Mask
from harness_tui.confinement.syscalls import BlockedCall
from harness_tui.confinement.writable import Boundary
from harness_tui.paths import from_home
from harness_tui.policy.command_line import any_command
from harness_tui.policy.shell.parser import parse
from harness_tui.policy.shell.read_only import runs_code
from harness_tui.text import some

Kind = Literal[
    "outside",
    "protected",
    "crossing",
    "socket",
    "direct",
    "blocked",
    "blank",
    "changed",
    "denied",
    "without logins",
    "filtered",
    "unseen",
    "variable",
    "own store",
    "32-bit",
    "read-only",
    "other",
]
_UNCONFINED = "If it must, call again with unconfined=true."
_LEND = "If it needs the real one, call again with lend."
# What happened to the names, and what the model can do about it.
_WORDS: dict[Kind, tuple[str, str]] = {
    "outside": ("Blocked, outside the workspace: writing {}.", _UNCONFINED),
    "protected": ("Blocked, since it is secret or makes code run later: writing {}.", _UNCONFINED),
    "crossing": (
        "The temporary folder and the caches count as other disks here, so renaming or linking to {} failed.",
        "Copy instead.",
    ),
    "socket": ("Blocked: connecting to this machine's socket {}.", _UNCONFINED),
    "direct": ("Blocked: {}. The only way out is the proxy in $HTTPS_PROXY.", _UNCONFINED),
    "blocked": ("Blocked, since this machine has no namespaces: {}.", _UNCONFINED),
    "blank": ("Hidden: it read a blank file in place of {}.", _LEND),
    "changed": (
        "Hidden: through git it saw {} as git has it, without the uncommitted changes, and otherwise as blank.",
        _LEND,
    ),
    "denied": ("Hidden by a deny rule: {}.", "Do not work around it."),
    "filtered": ("Hidden: the lines of {} were left out.", ""),
    "without logins": ("Hidden: it read {} without the logins.", _LEND),
    "unseen": ("Hidden: {}, outside the workspace.", _UNCONFINED),
    "variable": ("Hidden: the variable {}.", "The person can pass it with pass_env in the settings."),
    "own store": ("Hidden: {}. Without overlays, the project has its own in its place.", "Let the tool download."),
    "32-bit": ("Blocked: {}, since those cannot be confined.", _UNCONFINED),
    "read-only": ("Blocked: writing {}.", _UNCONFINED),
}
_PATH = re.compile(r"(?<![\w/.:~-])(?:~|\$HOME|\.\.)?(?:/[\w.@+-]+)+")
_NO_PACKAGE = re.compile(r"(?:find module|find package|resolve) ['\"]((?:@[\w.-]+/)?\w[\w.-]*)")
_ENDED_BY_SIGSYS = re.compile("Bad system call|SIGSYS")
_NOT_WRITTEN = re.compile(
    "read-only file system|EROFS|resource busy|EBUSY|could not (write|lock) config", re.IGNORECASE
)
_MAX_NAMES = 200


def worth_naming(read: Mapping[str, Mask], command: str, exit_code: int | None) -> dict[str, Mask]:
    """Leaves out tracked files' masks that git opened only to see that the files are unchanged."""
    commands = parse(command).commands if read else []
    if exit_code or not any_command(commands, r"git (?!grep)") or any(runs_code(one.name) for one in commands):
        return dict(read)
    return {path: mask for path, mask in read.items() if mask.kind != "tracked"}


class Denials:
    """The denials of one command. Any thread may add to them."""

    def __init__(self, on_new: Callable[[], object]) -> None:
        self._on_new = on_new
        self._lock = threading.Lock()
        self._found: dict[tuple[Kind, str], set[str]] = {}  # Each with the readers that have been told.

    def add(self, kind: Kind, name: str) -> None:
        with self._lock:
            if (kind, name) in self._found or sum(other == kind for other, _ in self._found) >= _MAX_NAMES:
                return
            self._found[kind, name] = set()
        self._on_new()

    def withdraw(self, kind: Kind, name: str) -> None:
        with self._lock:
            self._found.pop((kind, name), None)

    def add_blocked(self, call: BlockedCall) -> None:
        if call.path:
            self.add("outside", from_home(call.path))
        else:
            self.add("blocked", call.doing)

    def add_masks(self, read: Mapping[str, Mask]) -> None:
        for path, mask in read.items():
            if mask.is_denied:
                self.add("denied", from_home(path))
            elif mask.kind in ("changed", "without logins"):
                self.add(mask.kind, from_home(path))
            elif mask.kind in ("blank", "tracked"):
                self.add("blank", from_home(path))

    def add_unseen(self, boundary: Boundary, text: str) -> None:
        """Guesses hidden paths and variables from a command and its output. Only messages depend on the guess."""
        for named in list(dict.fromkeys(_PATH.findall(text)))[:_MAX_NAMES]:
            path = os.path.expanduser(named.replace("$HOME", "~").rstrip("."))
            path = os.path.normpath(os.path.join(boundary.limits.workspace.place, path))
            if boundary.hides(path) and ("outside", from_home(path)) not in self._found:
                self.add("unseen", from_home(path))
        masks = boundary.mask_files.masks
        self.add_masks({path: mask for path, mask in masks.items() if mask.kind == "folder" and path in text})
        for name in os.environ.keys() - boundary.limits.environment.keys():
            if re.search(rf"\b{re.escape(name)}\b", text):
                self.add("variable", name)

    def add_failure(self, boundary: Boundary, command: str, output: str, exit_code: int | None) -> None:
        """Guesses what else may have made a command fail. Only messages depend on the guess."""
        if exit_code == 128 + signal.SIGSYS or _ENDED_BY_SIGSYS.search(output):
            self.add("32-bit", "a 32-bit program")
        for package in _NO_PACKAGE.findall(output)[:_MAX_NAMES]:
            if boundary.hides(linked := os.path.realpath(f"{boundary.limits.workspace.source}/node_modules/{package}")):
                self.add("unseen", from_home(linked))
        names = {os.path.basename(one.name) for one in parse(command).commands} if exit_code else set()
        for found in (found for found in boundary.stores if found.store.is_read_by_builds):
            if any(re.fullmatch(found.manager.programs, name) for name in names):
                for path in (path for path in found.shared if not boundary.shows(path)):
                    self.add("own store", from_home(path))

    def add_dropped(self, boundary: Boundary) -> None:
        """Names each throw-away copy that the command has left different from the real folder."""
        for place, copy in boundary.limits.copies.items():
            real = os.path.join(boundary.limits.workspace.source, name := boundary.name(place))
            with contextlib.suppress(OSError):
                if any(filecmp.cmpfiles(real, copy, {*os.listdir(real), *os.listdir(copy)}, shallow=False)[1:]):
                    self.add("protected", name)

    def add_unwatched(self, output: str) -> None:
        """Without the write watch, only the output tells of a write that failed."""
        if _NOT_WRITTEN.search(output):
            self.add("read-only", "a file that is protected, or outside the workspace")

    def _take(self, reader: str) -> list[tuple[str, str]]:
        names: dict[Kind, list[str]] = {}
        with self._lock:
            for (kind, name), told in self._found.items():
                if reader not in told:
                    told.add(reader)
                    names.setdefault(kind, []).append(name)
        others = [(f"{text}.", "") for text in names.pop("other", ())]
        return [(_WORDS[kind][0].format(some(found, 8)), _WORDS[kind][1]) for kind, found in names.items()] + others

    def for_model(self, advises: bool) -> str:
        """The denials that the model has not been told of yet."""
        return "".join(
            f"\n[{f'{fact} {advice}'.rstrip() if advises else fact}]" for fact, advice in self._take("model")
        )

    def for_person(self) -> list[str]:
        return [fact for fact, _ in self._take("person")]
