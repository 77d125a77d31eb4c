"""Reads a sandbox's files, on top of the basic calls that each kind of sandbox provides."""

import asyncio
import contextlib
import posixpath
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE, MAX_HELD, Node, Stat, digest, folded, folder_of, unread_digest, with_folders
from harness_tui.fs.operations import Adjust, Operation

Advance = Callable[[int], None]  # Called from any thread with the number of further items done.
_PIECE = 8 << 20
_READABLE = 0o500


class TreeReader(ABC):
    """Paths are absolute, or start from the workspace."""

    working_directory: str
    _ignores_case: bool | None = None

    @abstractmethod
    async def stats(self, paths: Sequence[str]) -> dict[str, Stat]:
        """Leaves out the paths that cannot be looked at. A link at the end of a path is not followed."""

    @abstractmethod
    async def names(self, folders: Sequence[str]) -> dict[str, list[str]]:
        """What is in each folder that can be listed."""

    @abstractmethod
    async def read(self, path: str, limit: int, offset: int = 0) -> tuple[bytes, int]:
        """Some of a regular file's bytes, and its size."""

    @abstractmethod
    def read_many(self, paths: Sequence[str]) -> AsyncIterator[dict[str, bytes]]:
        """Files' bytes and links' targets, in batches, leaving out what cannot be read."""

    @abstractmethod
    async def perform(self, operations: Sequence[Operation], advance: Advance) -> None:
        """Runs the operations in order until one fails, after any that a broken connection left running."""

    @contextlib.asynccontextmanager
    async def _unlocked(self, found: Mapping[str, Stat]) -> AsyncIterator[None]:
        """Opens the folders that their owner may not read, as after `chmod -R 644`, and locks them again."""
        async with contextlib.AsyncExitStack() as opened:
            for path in _locked(found):
                with contextlib.suppress(OSError, SandboxError):
                    await self.perform([Adjust(path, found[path].mode | _READABLE)], lambda _: None)
                    opened.push_async_callback(self.perform, [Adjust(path, found[path].mode)], lambda _: None)
            yield

    def path_here(self, path: str) -> str:
        """Where this process can open the file. Empty if it is on another machine."""
        return ""

    def absolute(self, path: str) -> str:
        if "\0" in path:
            raise SandboxError("A path cannot hold a NUL character.")
        return path if path.startswith("/") else f"{self.working_directory.rstrip('/')}/{path}"

    async def stat(self, path: str) -> Stat | None:
        return next(iter((await self.stats([self.absolute(path)])).values()), None)

    async def exact_stats(self, paths: Iterable[str]) -> dict[str, Stat]:
        """Stats these paths and the folders above them, by their exact names and never through a link."""
        wanted = with_folders(paths)
        found, real = await self.stats(wanted), dict[str, Stat]()
        seen_into: list[str] = []
        while _locked(found) != seen_into:
            seen_into = _locked(found)
            async with self._unlocked(found):
                found = await self.stats(wanted) | found
        names = {}
        if await self.ignores_case():
            folders = [path for path, stat in found.items() if stat.kind == "folder" and not path.startswith("/")]
            names = {folder: set(listed) for folder, listed in (await self.names(folders)).items()}
        for path in filter(found.__contains__, wanted):
            folder = folder_of(path)
            misspelled = folder in names and posixpath.basename(path) not in names[folder]
            if folder == path or (folder in real and real[folder].kind == "folder" and not misspelled):
                real[path] = found[path]
        return real

    async def node(self, path: str, limit: int = MAX_FILE) -> Node | None:
        """Raises if the file cannot be read."""
        if not (found := await self.stat(path)):
            return None
        if found.kind == "link":
            return (await self.nodes({path: found}, [path]))[path]
        if found.kind != "file" or found.size > limit:
            return _unread(found)
        return Node("file", found.mode, (await self.read(path, MAX_FILE))[0], modified=found.modified)

    async def nodes(self, found: Mapping[str, Stat], paths: Iterable[str], room: int = MAX_HELD) -> dict[str, Node]:
        """Reads many nodes. The smallest files get their bytes, up to `room` in all, and the rest only a digest."""
        present = {path: found[path] for path in paths if path in found}
        made = {path: _unread(stat, self.path_here(path)) for path, stat in present.items()}
        readable = [path for path, stat in present.items() if stat.kind in ("file", "link") and stat.size <= MAX_FILE]

        def take(batch: dict[str, bytes]) -> None:
            nonlocal room
            for path, data in sorted(batch.items(), key=lambda item: len(item[1])):
                room -= len(data)
                is_held = room >= 0 or made[path].kind == "link"
                made[path] = made[path]._replace(data=data if is_held else None, digest=digest(data))

        async with self._unlocked(found):
            async for batch in self.read_many(sorted(readable, key=lambda path: present[path].size)):
                await asyncio.to_thread(take, batch)
        return made

    async def nodes_at(self, paths: Iterable[str]) -> dict[str, Node]:
        wanted = list(paths)
        return await self.nodes(await self.exact_stats(wanted), wanted)

    async def download(self, path: str, target: Path) -> None:
        """Copies a file of any size to this machine."""
        with target.open("xb") as file:
            while piece := (await self.read(path, _PIECE, file.tell()))[0]:
                await asyncio.to_thread(file.write, piece)

    async def ignores_case(self) -> bool:
        """Whether the disk ignores case. False until the workspace has a name with a letter to test with."""
        if self._ignores_case is None:
            names = (await self.names(["."])).get(".", [])
            if name := next((name for name in names if name.isascii() and name.swapcase() != name), ""):
                self._ignores_case = name.swapcase() not in names and bool(await self.stat(name.swapcase()))
        return bool(self._ignores_case)

    async def spelled(self, path: str) -> str:
        """A path in the workspace, in the spelling that is on the disk."""
        if not await self.ignores_case():
            return path
        found = "."
        for part in path.split("/"):
            names = (await self.names([found])).get(found, [])
            found = posixpath.join(found, next((name for name in names if folded(name) == folded(part)), part))
            found = posixpath.normpath(found)
        return found


def _locked(found: Mapping[str, Stat]) -> list[str]:
    folders = (path for path, stat in found.items() if stat.kind == "folder" and stat.mode & _READABLE != _READABLE)
    return sorted(path for path in folders if not path.startswith("/"))


def _unread(stat: Stat, source: str = "") -> Node:
    if stat.kind in ("folder", "other"):
        return Node(stat.kind, stat.mode)
    name = unread_digest(stat.modified, stat.size)
    return Node(stat.kind, stat.mode, None, name, source if stat.kind == "file" else "", stat.modified)
