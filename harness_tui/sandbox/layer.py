"""Runs a command on a copy-on-write view of the workspace, and lists what it changed there."""

import asyncio
import contextlib
import os
import stat
from collections.abc import Iterator

from harness_tui.sandbox import confine, disk, process
from harness_tui.sandbox.base import MAX_FILE, Node, Sink, Stat
from harness_tui.sandbox.changes import Change, same
from harness_tui.sandbox.confine import Confinement, ConfinementError
from harness_tui.sandbox.output import Output

MAX_HELD = 256 << 20  # Past this, further files count as too large to back up.
# An overlay cannot write a file of a foreign group, or rename a folder that came from below.
_OVERLAY_FAULTS = ("Value too large for defined data type", "Invalid cross-device link", "EXDEV", "EOVERFLOW")


class Layer:
    """Use it once, and `close` it when its changes have been applied or dropped."""

    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._real = confinement.sandbox.working_directory
        self._folder = confinement.scratch(f"layer-{os.urandom(4).hex()}")
        self._view = ""
        self._held = 0
        self.output = Output()
        self.exit_code: int | None = None
        self.stopped = ""  # Which cap ended the command.
        self.changes: list[Change] = []

    def close(self) -> None:
        disk.remove_tree(self._folder)

    async def run(self, command: str, timeout: float, *, lasting: bool = False, sink: Sink | None = None) -> None:
        if self._confinement.overlay:
            with contextlib.suppress(ConfinementError):
                await self._attempt(command, timeout, lasting, sink, overlay=True)
                if not any(fault in self.output.text() for fault in _OVERLAY_FAULTS):
                    return
        await self._attempt(command, timeout, lasting, sink, overlay=False)

    async def _attempt(self, command: str, timeout: float, lasting: bool, sink: Sink | None, overlay: bool) -> None:
        place = self._confinement.sandbox.command_directory
        self._view, self.output = str(self._folder / ("upper" if overlay else "copy")), Output()
        os.mkdir(self._view)
        os.chmod(self._view, stat.S_IMODE(os.stat(self._real).st_mode))
        began = os.stat(self._view).st_ctime_ns
        copied: dict[str, Stat | None] = {}
        if overlay:
            (self._folder / "work").mkdir()
            mount = ["--overlay-src", self._real, "--overlay", self._view, str(self._folder / "work"), place]
        else:
            copied = await self._copy()
            mount = ["--bind", self._view, place]

        def take(chunk: bytes) -> None:
            self.output.add(chunk)
            if sink:
                sink(chunk)

        pids: list[int] = []
        written = [self._view, *(str(self._confinement.scratch(name)) for name in ("tmp", "cache") if lasting)]
        allowance = confine.MAX_DISK + sum(max(found.size, 4096) for found in copied.values() if found)
        running = asyncio.create_task(
            self._confinement.run(command, take, timeout, mount=mount, lasting=lasting, started=pids.append)
        )
        try:
            self.stopped = ""
            while not self.stopped and not (await asyncio.wait([running], timeout=0.1))[0]:
                self.stopped = await asyncio.to_thread(_over_cap, pids, written, allowance)
        finally:
            running.cancel()
            await asyncio.wait([running])
        self.exit_code = None if running.cancelled() else running.result()
        if self.exit_code is None:
            self.stopped = self.stopped or f"ran over {timeout:g} s"
        paths = self._in_upper() if overlay else self._in_copy(copied)
        self.changes = await asyncio.to_thread(self._compare, paths, began)

    async def _copy(self) -> dict[str, Stat | None]:
        if await asyncio.to_thread(_larger, [self._real], 2 * confine.MAX_DISK):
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
    return os.path.realpath(parent) == os.path.normpath(os.path.join(os.path.realpath(root), os.path.dirname(path)))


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
    if pids and len(process.descendants(pids[0])) > confine.MAX_PROCESSES:
        return f"started over {confine.MAX_PROCESSES} processes"
    return f"wrote over {confine.MAX_DISK >> 20} MB" if _larger(folders, allowance) else ""
