"""Runs a command on an overlay or in the warm copy of the workspace, and lists what it changed there."""

import asyncio
import contextlib
import os
import select
import stat
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from harness_tui import process
from harness_tui.background import in_background, in_thread
from harness_tui.command_output import Output
from harness_tui.confinement import syscalls
from harness_tui.confinement.confinement import Confinement
from harness_tui.confinement.copy.relocation import Relocation
from harness_tui.confinement.copy.warm_copy import WarmCopy
from harness_tui.confinement.enforcer import ConfinedCommand, Monitor
from harness_tui.confinement.hidden.masks import Mask
from harness_tui.confinement.limits import MAX_DISK, MAX_PROCESSES, ConfinementError, Overlay, WorkspaceView
from harness_tui.files import Change, Listing
from harness_tui.fs import disk
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import inside, is_cache
from harness_tui.preview import changed_files
from harness_tui.preview.copy_monitor import CopyMonitor
from harness_tui.process import Sink
from harness_tui.text import some

MIN_FREE = 32 << 20  # More than a command can write between two looks at the disk.
_LOOK_SECONDS = 0.01
# An overlay cannot write a file of a foreign group, or rename a folder that came from below.
_OVERLAY_FAULTS = ("Value too large for defined data type", "Invalid cross-device link", "EXDEV", "EOVERFLOW")


class _Waiting(NamedTuple):
    """A shell on a mounted overlay, which runs the command that comes through the pipe."""

    shell: "asyncio.Task[int | None]"
    pipe: tuple[int, int]
    listing: Listing  # The listing from which the masks were chosen.
    masked: set[str] | None  # All that was hidden, if there are deny rules: a listing lacks ignored files.


class TrialRun:
    """Runs one command. Call `close` once its changes have been applied or dropped."""

    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._real = confinement.read_only.source
        self._folder = confinement.folder(f"preview-{os.urandom(4).hex()}")
        self._written_to = ""  # An overlay's upper folder, or the copy.
        self._on_shared: dict[str, Overlay] = {}  # For a task's large folders, which are mounts of their own.
        self._on_added: dict[str, Overlay] = {}
        self._waiting: _Waiting | None = None
        self._sink: Sink | None = None  # Only a real run has one.
        self._fds: Sequence[int] = ()
        self._pids: list[int] = []
        self._was_full = False
        self.output = Output()
        self.exit_code: int | None = None
        self.stopped = ""  # Which cap ended the command.
        self.gaps: list[str] = []  # Where the run is known to differ from a real one.
        self.blocked: set[str] = set()  # The denied paths that the command tried to change.
        self.read_masks: dict[str, Mask] = {}  # Only tracked files' masks can be opened.
        self.can_apply = True  # False if the changes are known to be wrong.
        self.seconds = 0.0
        self.scratch = self._folder / "scratch"  # Callers may create this. `close` removes it.
        self.changes: list[Change] = []
        self.touched: list[Change] = []  # Files that have only a new time.

    async def close(self) -> None:
        await self._stand_down()
        self._confinement.copies.take_back(self)
        await asyncio.to_thread(disk.remove_tree, self._folder)

    async def stand_by(self) -> None:
        """Mounts the overlay before the command is known, since mounting is most of a short command's cost."""
        confinement, masked = self._confinement, None
        with contextlib.suppress(ConfinementError):  # The shell will fail with the same error.
            masked = set((await confinement.hidden()).masks) if (await confinement.file_rules()).hiding else None
        listing, view, pipe = await confinement.listing(), self._new_overlay(), os.pipe()
        shell = self._start(process.read_and_run(pipe[0]), view, self._take, [pipe[0]])
        self._waiting = _Waiting(shell, pipe, listing, masked)

    async def _stand_down(self) -> None:
        if waiting := self._waiting:
            self._waiting = None
            waiting.shell.cancel()
            try:
                await asyncio.gather(waiting.shell, return_exceptions=True)
            finally:
                for end in waiting.pipe:
                    os.close(end)

    async def preview(self, command: str, timeout: float) -> None:
        """A preview has no outside effects, so it is run again in a copy if it may have met an overlay's limits."""
        ran = await self._on_overlay(command, timeout)
        if not ran or any(fault in self.output.text() for fault in _OVERLAY_FAULTS):
            await self._in_copy(command, timeout)

    async def run(self, command: str, timeout: float, sink: Sink, fds: Sequence[int] = ()) -> None:
        """A real run, never repeated: its output is shown, and its writes to /tmp and the caches last."""
        self._sink, self._fds = sink, fds
        if not await self._on_overlay(command, timeout):
            await self._in_copy(command, timeout)

    async def _on_overlay(self, command: str, timeout: float) -> bool:
        """Returns whether the command started."""
        if not self._confinement.support.overlay:
            return False
        # The file system's own clock, which is what the workspace's files are stamped by.
        os.utime(self._folder)
        began = os.stat(self._folder).st_ctime_ns
        try:
            if (shell := await self._hand_over(command)) is None:
                await self._stand_down()
                shell = self._start(command, self._new_overlay(), self._take)
            await self._supervise(shell, timeout, lambda: disk.is_larger(str(self._folder), MAX_DISK))
        except ConfinementError:
            return False
        found = await asyncio.to_thread(changed_files.in_overlay, self._real, self._written_to, began)
        for name, overlay in self._on_added.items():
            more = await asyncio.to_thread(changed_files.in_overlay, f"{self._real}/{name}", overlay.upper, began)
            found = found.with_folder(name, more)
        self._conclude(found)
        changed = [name for name, overlay in self._on_shared.items() if _holds_more_than_caches(overlay.upper)]
        self.gaps = [f"it changes {some(changed)}, which a preview leaves out here"] if changed else []
        return True

    async def _in_copy(self, command: str, timeout: float) -> None:
        confinement = self._confinement
        await self._stand_down()
        self._on_added, added = {}, list(confinement.added.roots.values())
        with confinement.borrow(), contextlib.ExitStack() as output:
            copy = await confinement.copies.lend(self, masks := (await confinement.hidden()).masks)
            self._written_to = copy.root
            sink: Sink = self._take
            view = confinement.read_only._replace(source=copy.root, writable=True, borrowed=copy.mounts)
            if is_relocated := not confinement.support.namespaces:
                view, command = view._replace(place=copy.root), copy.relocation.to_copy(command)
                sink = output.enter_context(copy.relocation.output_to(sink))
            copy_monitor = CopyMonitor(
                copy, view.place, confinement.index.ignore.path, confinement.own_folders(), added
            )
            relocation = copy.relocation if is_relocated else None
            needs_monitor = is_relocated or copy.mounts or added
            if needs_monitor and confinement.support.no_watch:
                copy_monitor.trouble(f"this machine cannot tell whether it writes to {some([*copy.mounts, *added])}")
            shell = self._start(command, view, sink, (), copy_monitor if needs_monitor else None, relocation)
            await self._supervise(shell, timeout, lambda: self._has_outgrown(copy))
            paths = await in_thread(copy_monitor.changes_to_compare)
            found = await in_thread(changed_files.compare, self._real, copy.root, paths, copy.is_outdated)
        self.read_masks |= {path: masks[path] for path in copy_monitor.read_masks}
        self.gaps, self.can_apply = copy_monitor.gaps, copy_monitor.can_apply
        self._conclude(found)

    def _has_outgrown(self, copy: WarmCopy) -> bool:
        found = (disk.lstat(f"{copy.root}/{path}") for path in copy.written())
        size = sum(max(one.size, 4096) for one in found if one)
        return size > MAX_DISK or disk.is_larger(str(self._confinement.dropped), MAX_DISK - size)

    def _conclude(self, found: changed_files.ChangedFiles) -> None:
        self.changes, self.touched = found.changes, found.touched
        if found.too_deep:
            self.stopped = f"made a path of over {changed_files.MAX_PATH:,} bytes"
        # A write that found no room leaves a cut file, and the command may well exit 0.
        if self.changes and (self._was_full or not _has_room(self._written_to)):
            self.stopped = f"ran with under {MIN_FREE >> 20} MB free in {_mount_point(self._written_to)}"

    async def _watch_disk(self) -> None:
        while not self._was_full:
            self._was_full = _is_full(self._written_to)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _hand_over(self, command: str) -> "asyncio.Task[int | None] | None":
        """Gives the command to the waiting shell. None if there is no such shell, or if its masks are outdated."""
        waiting, line = self._waiting, command.encode(errors="surrogateescape") + b"\0"
        # A real run could not be repeated if the masks turned out to be outdated.
        if not waiting or waiting.shell.done() or self._sink or len(line) > select.PIPE_BUF:
            return None
        if self._confinement.added.roots:  # Its listing does not cover those.
            return None
        os.write(waiting.pipe[1], line)
        is_current = await self._confinement.listing() is waiting.listing
        if is_current and waiting.masked is not None:
            is_current = (await self._confinement.hidden()).masks.keys() == waiting.masked
        return waiting.shell if is_current else None

    def _new_overlay(self) -> WorkspaceView:
        self._written_to = self._new_folder()
        os.chmod(self._written_to, stat.S_IMODE(os.stat(self._real).st_mode))
        mounts, view = self._confinement.mounts, self._confinement.read_only
        added = self._confinement.added
        shared = mounts.overlaid_in(view.place) if mounts else ()
        self._on_shared = {name: Overlay(self._new_folder(), self._new_folder()) for name in shared}
        self._on_added = {
            name: Overlay(self._new_folder(), self._new_folder())
            for name, root in added.roots.items()
            if root in added.present
        }
        return view._replace(overlay=Overlay(self._written_to, self._new_folder()), opened=self._on_shared)

    def _new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self._folder)

    def _take(self, chunk: bytes) -> None:
        self.output.add(chunk)
        if self._sink:
            self._sink(chunk)

    def _start(
        self,
        command: str,
        view: WorkspaceView,
        sink: Sink,
        fds: Sequence[int] = (),
        copy_monitor: CopyMonitor | None = None,
        relocation: Relocation | None = None,
    ) -> "asyncio.Task[int | None]":
        self.output, self._pids = Output(), []

        async def run() -> int | None:
            denied = (await self._confinement.file_rules()).hiding

            def decide(call: syscalls.Syscall) -> int:
                if isinstance(call, syscalls.WriteCall) and (call.target.found or call.action != "remove"):
                    self._note_blocked(call, view.place, denied)
                return copy_monitor.decide(call) if copy_monitor else 0

            trouble = copy_monitor.trouble if copy_monitor else lambda _: None
            monitor = Monitor(decide, trouble, bool(relocation)) if copy_monitor or denied else None
            monitor = None if self._confinement.support.no_watch else monitor
            return await self._confinement.run(
                ConfinedCommand(command, sink, None, [*fds, *self._fds], self._pids.append, monitor),
                view=view,
                lasting=bool(self._sink),
                read_masks=lambda read: self.read_masks.update({p: mask for p, mask in read.items() if mask.staged}),
                relocation=relocation,
                overlays=self._on_added,
            )

        return asyncio.create_task(run())

    def _note_blocked(self, call: syscalls.WriteCall, place: str, denied: FileRules) -> None:
        """Records a write to a denied path. A mask stops the write, so it would not show among the changes."""
        for target in (call.target, call.source if call.action != "link" else None):
            if target and (path := inside(place, target.path) or self._confinement.added.name_of(target.path)):
                is_folder = target.found and stat.S_ISDIR(target.found.st_mode)
                name = f"{path}/" if is_folder else path
                if denied.covering(name):
                    self.blocked.add(name)

    async def _supervise(
        self, shell: "asyncio.Task[int | None]", timeout: float, wrote_too_much: Callable[[], bool]
    ) -> None:
        deadline, began = asyncio.get_running_loop().call_later(timeout, shell.cancel), time.monotonic()
        self.stopped, self._was_full = "", False
        try:
            async with in_background(self._watch_disk()):
                while not self.stopped and not (await asyncio.wait([shell], timeout=0.1))[0]:
                    self.stopped = await in_thread(_over_cap, self._pids, wrote_too_much)
        finally:
            deadline.cancel()
            shell.cancel()
            await asyncio.wait([shell])
        self.seconds = time.monotonic() - began
        self.exit_code = None if shell.cancelled() else shell.result()
        if self.exit_code is None:
            self.stopped = self.stopped or f"ran over {timeout:g} s"


def _holds_more_than_caches(upper: str) -> bool:
    files = (path for path in disk.walk(upper) if not os.path.isdir(f"{upper}/{path}"))
    return any(not path.startswith(".") and not is_cache(path) for path in files)


def _is_full(folder: str) -> bool:
    found = os.statvfs(folder)
    return found.f_bavail * found.f_frsize < MIN_FREE or (found.f_files > 0 and found.f_favail < 100)


def _has_room(folder: str) -> bool:
    """A quota shows only when something is written."""
    try:
        with tempfile.TemporaryFile(dir=os.path.dirname(folder), buffering=0) as file:
            file.write(bytes(1 << 16))
    except OSError:
        return False
    return not _is_full(folder)


def _mount_point(folder: str) -> str:
    return next(str(above) for above in Path(folder).parents if above.is_mount())


def _over_cap(pids: list[int], wrote_too_much: Callable[[], bool]) -> str:
    if pids and len(process.descendants(pids[0])) > MAX_PROCESSES:
        return f"started over {MAX_PROCESSES} processes"
    with contextlib.suppress(OSError):  # A folder that the command has locked.
        if wrote_too_much():
            return f"wrote over {MAX_DISK >> 20} MB"
    return ""
