"""Runs a command on a copy-on-write view of the workspace, and lists what it changed there."""

import asyncio
import contextlib
import os
import select
import stat
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness_tui import process
from harness_tui.background import in_background
from harness_tui.confinement.spec import MAX_DISK, MAX_PROCESSES, ConfinementError, Overlay, View
from harness_tui.process import Sink
from harness_tui.sandbox import disk, layer_changes
from harness_tui.sandbox.confined import Confined
from harness_tui.sandbox.files import Change, Listing, Stat
from harness_tui.sandbox.output import Output

MIN_FREE = 32 << 20  # More than a command can write between two looks at the disk.
_LOOK_SECONDS = 0.01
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
        self._folder = confined.folder(f"layer-{os.urandom(4).hex()}")
        self._view = ""
        self._copied: dict[str, Stat | None] | None = None  # None for an overlay.
        self._waiting: _Waiting | None = None
        self._sink: Sink | None = None  # Only a real run has one.
        self._pids: list[int] = []
        self._was_full = False
        self.output = Output()
        self.exit_code: int | None = None
        self.stopped = ""  # Which cap ended the command.
        self.seconds = 0.0
        self.scratch = self._folder / "scratch"  # Free for others to make. It goes with the layer.
        self.changes: list[Change] = []
        self.touched: list[Change] = []  # Files that have only a new time.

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

    async def run(self, command: str, timeout: float, sink: Sink) -> None:
        """For real, and so only once: its output is shown, and /tmp and the caches keep what it writes."""
        self._sink = sink
        if not await self._on_overlay(command, timeout):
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
        self._was_full, started = False, time.monotonic()
        async with in_background(self._watch_disk()):
            await self._supervise(shell, timeout)
        self.seconds = time.monotonic() - started
        if self._copied is None:
            found = await asyncio.to_thread(layer_changes.in_overlay, self._real, self._view, began)
        else:
            found = await asyncio.to_thread(layer_changes.in_copy, self._real, self._view, self._copied, began)
        self.changes, self.touched = found.changes, found.touched
        if found.too_deep:
            self.stopped = f"made a path of over {layer_changes.MAX_PATH:,} bytes"
        # A write that found no room leaves a cut file, and the command may well exit 0.
        if self.changes and (self._was_full or not _has_room(self._folder)):
            self.stopped = f"ran with under {MIN_FREE >> 20} MB free in {self._folder.parents[1]}"

    async def _watch_disk(self) -> None:
        while not self._was_full:
            self._was_full = _is_full(self._folder)
            await asyncio.sleep(_LOOK_SECONDS)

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
        allowance = MAX_DISK + sum(max(found.size, 4096) for found in (self._copied or {}).values() if found)
        deadline = asyncio.get_running_loop().call_later(timeout, shell.cancel)
        try:
            self.stopped = ""
            while not self.stopped and not (await asyncio.wait([shell], timeout=0.1))[0]:
                self.stopped = await asyncio.to_thread(_over_cap, self._pids, self._view, allowance)
        finally:
            deadline.cancel()
            shell.cancel()
            await asyncio.wait([shell])
        self.exit_code = None if shell.cancelled() else shell.result()
        if self.exit_code is None:
            self.stopped = self.stopped or f"ran over {timeout:g} s"

    async def _copy(self) -> dict[str, Stat | None]:
        if await asyncio.to_thread(_larger, self._real, 2 * MAX_DISK):
            raise ConfinementError("no overlay can be used here, and the workspace is too large to copy")
        worked, said = await process.output_of(
            ["cp", "-RP", "--preserve=mode,timestamps,links", f"{self._real}/.", self._view], 120
        )
        if not worked:
            raise ConfinementError(f"the workspace could not be copied ({said[:200]})")
        return await asyncio.to_thread(lambda: {p: disk.look(f"{self._view}/{p}") for p in disk.walk(self._view)})


def _is_full(folder: Path) -> bool:
    found = os.statvfs(folder)
    return found.f_bavail * found.f_frsize < MIN_FREE or (found.f_files > 0 and found.f_favail < 100)


def _has_room(folder: Path) -> bool:
    """A quota shows only when something is written."""
    try:
        (folder / "room").write_bytes(bytes(1 << 16))
    except OSError:
        return False
    return not _is_full(folder)


def _larger(folder: str, limit: int) -> bool:
    for path in disk.walk(folder):
        with contextlib.suppress(OSError):
            limit -= max(os.lstat(f"{folder}/{path}").st_size, 4096)
        if limit < 0:
            return True
    return False


def _over_cap(pids: list[int], folder: str, allowance: int) -> str:
    if pids and len(process.descendants(pids[0])) > MAX_PROCESSES:
        return f"started over {MAX_PROCESSES} processes"
    return f"wrote over {MAX_DISK >> 20} MB" if _larger(folder, allowance) else ""
