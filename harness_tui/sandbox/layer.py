"""Runs a command on a copy-on-write view of the workspace, and lists what it changed there."""

import asyncio
import contextlib
import os
import select
import stat
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness_tui import process
from harness_tui.confinement.spec import MAX_DISK, MAX_PROCESSES, ConfinementError, Overlay, View
from harness_tui.process import Sink
from harness_tui.sandbox import disk
from harness_tui.sandbox.confined import Confined
from harness_tui.sandbox.files import MAX_FILE, Change, Listing, Node, Stat, same
from harness_tui.sandbox.output import Output

MAX_HELD = 256 << 20  # Past this, further files count as too large to back up.
# An overlay cannot write a file of a foreign group, or rename a folder that came from below.
_OVERLAY_FAULTS = ("Value too large for defined data type", "Invalid cross-device link", "EXDEV", "EOVERFLOW")


class _Waiting(NamedTuple):
    """A shell in a mounted layer, which runs what comes through the pipe."""

    shell: "asyncio.Task[int | None]"
    pipe: tuple[int, int]
    listing: Listing  # Its secrets were hidden by this.


class Layer:
    """Use it once, and `close` it when its changes have been applied or dropped."""

    def __init__(self, confined: Confined) -> None:
        self._confined = confined
        self._real = confined.read_only.source
        self._folder = confined.scratch(f"layer-{os.urandom(4).hex()}")
        self._view = ""
        self._copied: dict[str, Stat | None] | None = None  # None for an overlay.
        self._waiting: _Waiting | None = None
        self._sink: Sink | None = None  # Only a real run has one.
        self._pids: list[int] = []
        self._held = 0
        self.output = Output()
        self.exit_code: int | None = None
        self.stopped = ""  # Which cap ended the command.
        self.changes: list[Change] = []

    async def close(self) -> None:
        await self._stand_down()
        await asyncio.to_thread(disk.remove_tree, self._folder)

    async def stand_by(self) -> None:
        """Mounts the overlay before the command is known, which is most of what a short one costs."""
        listing, view, pipe = await self._confined.listing(), await self._mount(overlay=True), os.pipe()
        self._waiting = _Waiting(self._start(process.read_and_run(pipe[0]), view, [pipe[0]]), pipe, listing)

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
        """Nothing of it gets out, so a run that may have met an overlay's limits can be tried again in a copy."""
        ran = await self._on_overlay(command, timeout)
        if not ran or any(fault in self.output.text() for fault in _OVERLAY_FAULTS):
            await self._attempt(command, timeout, overlay=False)

    async def run(self, command: str, timeout: float, sink: Sink, in_copy: bool = False) -> None:
        """For real, and so only once: its output is shown, and /tmp and the cache keep what it writes."""
        self._sink = sink
        if in_copy or not await self._on_overlay(command, timeout):
            await self._attempt(command, timeout, overlay=False)

    async def _on_overlay(self, command: str, timeout: float) -> bool:
        """Whether the command started."""
        if self._confined.support.overlay:
            with contextlib.suppress(ConfinementError):
                await self._attempt(command, timeout, overlay=True)
                return True
        return False

    async def _attempt(self, command: str, timeout: float, overlay: bool) -> None:
        # The file system's own clock, which is what the workspace's files are stamped by.
        os.utime(self._folder)
        began = os.stat(self._folder).st_ctime_ns
        shell = await self._hand_over(command) if overlay else None
        if shell is None:
            await self._stand_down()
            shell = self._start(command, await self._mount(overlay))
        await self._supervise(shell, timeout)
        paths = self._in_upper() if self._copied is None else self._in_copy(self._copied)
        self.changes = await asyncio.to_thread(self._compare, paths, began)

    async def _hand_over(self, command: str) -> "asyncio.Task[int | None] | None":
        """Gives the command to the waiting shell. That run is void if a file has come or gone since it started."""
        waiting, line = self._waiting, command.encode(errors="surrogateescape") + b"\0"
        # A real run cannot be void.
        if not waiting or waiting.shell.done() or self._sink or len(line) > select.PIPE_BUF:
            return None
        os.write(waiting.pipe[1], line)
        return waiting.shell if await self._confined.listing() is waiting.listing else None

    async def _mount(self, overlay: bool) -> View:
        self._view = tempfile.mkdtemp(dir=self._folder)
        os.chmod(self._view, stat.S_IMODE(os.stat(self._real).st_mode))
        if overlay:
            return self._confined.read_only._replace(overlay=Overlay(self._view, tempfile.mkdtemp(dir=self._folder)))
        self._copied = await self._copy()
        return self._confined.read_only._replace(source=self._view, writable=True)

    def _start(self, command: str, view: View, fds: Sequence[int] = ()) -> "asyncio.Task[int | None]":
        def take(chunk: bytes) -> None:
            self.output.add(chunk)
            if self._sink:
                self._sink(chunk)

        self.output, self._pids = Output(), []
        lasting, started = bool(self._sink), self._pids.append
        running = self._confined.run(command, take, None, view=view, lasting=lasting, fds=fds, started=started)
        return asyncio.create_task(running)

    async def _supervise(self, shell: "asyncio.Task[int | None]", timeout: float) -> None:
        written = [self._view, *(self._confined.lasting_folders().values() if self._sink else ())]
        allowance = MAX_DISK + sum(max(found.size, 4096) for found in (self._copied or {}).values() if found)
        deadline = asyncio.get_running_loop().call_later(timeout, shell.cancel)
        try:
            self.stopped = ""
            while not self.stopped and not (await asyncio.wait([shell], timeout=0.1))[0]:
                self.stopped = await asyncio.to_thread(_over_cap, self._pids, written, allowance)
        finally:
            deadline.cancel()
            shell.cancel()
            await asyncio.wait([shell])
        self.exit_code = None if shell.cancelled() else shell.result()
        if self.exit_code is None:
            self.stopped = self.stopped or f"ran over {timeout:g} s"

    async def _copy(self) -> dict[str, Stat | None]:
        if await asyncio.to_thread(_larger, [self._real], 2 * MAX_DISK):
            raise ConfinementError("no overlay can be used here, and the workspace is too large to copy")
        worked, said = await process.output_of(
            ["cp", "-RP", "--preserve=mode,timestamps,links", f"{self._real}/.", self._view], 120
        )
        if not worked:
            raise ConfinementError(f"the workspace could not be copied ({said[:200]})")
        return await asyncio.to_thread(lambda: {p: disk.look(f"{self._view}/{p}") for p in disk.walk(self._view)})

    def _in_copy(self, copied: dict[str, Stat | None]) -> Iterator[tuple[str, bool]]:
        present = set(disk.walk(self._view))
        yield from ((path, False) for path in copied.keys() - present)
        for path in present:
            old, new = copied.get(path), disk.look(f"{self._view}/{path}")
            if not old or not new or old.fresh or old.stamp != new.stamp:
                yield path, True

    def _in_upper(self) -> Iterator[tuple[str, bool]]:
        """Each path that may have changed, with whether it still exists."""
        for path in disk.walk(self._view):
            mode = os.lstat(upper := f"{self._view}/{path}").st_mode
            yield path, not stat.S_ISCHR(mode)
            if self._is_real_folder(path) and (not stat.S_ISDIR(mode) or _is_opaque(upper)):
                for below in disk.walk(self._real, path):
                    if not _reachable(self._view, below) or not os.path.lexists(f"{self._view}/{below}"):
                        yield below, False

    def _is_real_folder(self, path: str) -> bool:
        found = disk.look(f"{self._real}/{path}") if _reachable(self._real, path) else None
        return found is not None and found.kind == "folder"

    def _node(self, root: str, path: str) -> Node | None:
        node = disk.node(f"{root}/{path}", MAX_FILE if self._held < MAX_HELD else -1)
        self._held += len(node.data or b"") if node else 0
        return node

    def _compare(self, paths: Iterator[tuple[str, bool]], began: int) -> list[Change]:
        changes = []
        for path, exists in sorted(dict(paths).items()):
            before = self._node(self._real, path) if _reachable(self._real, path) else None
            after = self._node(self._view, path) if exists else None
            if same(before, after) or (after and after.kind == "other"):
                continue
            moved = before and before.kind != "folder" and os.lstat(f"{self._real}/{path}").st_ctime_ns > began
            changes.append(Change(path, before, after, "it changed while the command ran" if moved else ""))
        return changes


def _reachable(root: str, path: str) -> bool:
    """False if a link stands above the path, so that looking at it would look somewhere else."""
    parent = os.path.dirname(f"{root}/{path}")
    return disk.resolve(parent) == os.path.normpath(os.path.join(os.path.realpath(root), os.path.dirname(path)))


def _is_opaque(folder: str) -> bool:
    with contextlib.suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def _larger(folders: list[str], limit: int) -> bool:
    for folder in folders:
        for path in disk.walk(folder):
            with contextlib.suppress(OSError):
                limit -= max(os.lstat(f"{folder}/{path}").st_size, 4096)
            if limit < 0:
                return True
    return False


def _over_cap(pids: list[int], folders: list[str], allowance: int) -> str:
    if pids and len(process.descendants(pids[0])) > MAX_PROCESSES:
        return f"started over {MAX_PROCESSES} processes"
    return f"wrote over {MAX_DISK >> 20} MB" if _larger(folders, allowance) else ""
