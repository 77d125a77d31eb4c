"""The `local` sandbox: the real folder."""

import asyncio
import contextlib
import glob
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from harness_tui import process
from harness_tui.background import in_thread
from harness_tui.confinement.confinement import Confinement
from harness_tui.confinement.mounts import TaskMounts
from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import explain
from harness_tui.files import MAX_ENTRIES, MAX_FILE, Listing, Query, Stat
from harness_tui.fs import disk, disk_snapshot, disk_writes, file_watcher, grep
from harness_tui.fs.index import Index
from harness_tui.fs.operations import Operation
from harness_tui.fs.snapshot import COVERED, Snapshot, pack
from harness_tui.git import discovery
from harness_tui.git.environment import with_settings
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import inside
from harness_tui.process import Sink
from harness_tui.protocol.data import FolderEntry, Match
from harness_tui.sandbox.base import Abilities, BaseSandbox
from harness_tui.sandbox.read_tree import Advance

T = TypeVar("T")
_OPEN_AT_ONCE = 100
_QUICK = 1 << 17  # Reading less than this takes less time than handing it to a thread.


class LocalSandbox(BaseSandbox):
    type = "local"
    abilities = Abilities(local=True, cannot_confine="this machine has not been probed")

    def __init__(self, folder: str, options: SandboxOptions, place: str = "", mounts: TaskMounts | None = None) -> None:
        """Confined commands see the folder at `place`, if that is given."""
        self.working_directory = os.path.realpath(folder)
        self.options = options
        os.umask(umask := os.umask(0o022))
        self.new_file_mode = 0o666 & ~umask
        self.index = Index(self.working_directory, "" if mounts else place)
        self.ignore = self.index.ignore
        self._scanners = {"": disk_snapshot.TreeScanner(self.index)}  # Also one for each added folder.
        self._outside: list[str] = []
        self._around: Index | None = None
        self._confinement = Confinement(self.index, place or self.working_directory, options, self.borrowed, mounts)
        self._added = self._confinement.added

    async def probe(self) -> Abilities:
        support = await self._confinement.probe()
        self.abilities = Abilities(True, support.obstacle, support.overlay, namespaces=support.namespaces)
        return self.abilities

    def confinement(self) -> Confinement:
        return self._confinement

    @property
    def added(self) -> Mapping[str, str]:
        return self._added.roots

    def add_folders(self, folders: tuple[str, ...]) -> None:
        if self.type == "local":
            self._added.set(folders)
            self._scanners |= {
                name: disk_snapshot.TreeScanner(index)
                for name, index in self._added.indexes.items()
                if name not in self._scanners
            }

    def relative(self, real: str) -> str | None:
        return super().relative(real) or self._added.name_of(real)

    def _within(self, path: str) -> tuple[Index, str, str]:
        """The index for a path, the name of the added folder that it is for, and the path from there."""
        name, below = self._added.split(path)
        return self._added.indexes[name] if name else self._index_for(path), name, below

    def follow_rules(self, rules: Callable[[], Awaitable[FileRules]]) -> None:
        self._confinement.file_rules = rules

    async def detach(self) -> None:
        for scanner in self._scanners.values():
            scanner.close()
        await asyncio.to_thread(self._confinement.clean_up)

    async def stop(self) -> None:
        await self.detach()
        if self.options.standalone:
            await asyncio.to_thread(disk.remove_tree, self.options.home)

    async def resolve(self, paths: Sequence[str]) -> list[str]:
        return [disk.resolve(BaseSandbox.absolute(self, os.path.expanduser(path))) for path in paths]

    async def expand(self, *patterns: str) -> list[str]:
        root = self.working_directory
        found = (path for pattern in patterns for path in glob.iglob(os.path.expanduser(pattern), root_dir=root))
        return await asyncio.to_thread(lambda: sorted(itertools.islice(found, MAX_ENTRIES)))

    async def stat(self, path: str) -> Stat | None:
        return disk.lstat(self.absolute(path))

    async def read(self, path: str, limit: int, offset: int = 0) -> tuple[bytes, int]:
        path = self.absolute(path)
        if min(limit, os.stat(path).st_size) <= _QUICK:
            return disk.read(path, limit, offset)
        return await asyncio.to_thread(disk.read, path, limit, offset)

    async def read_many(self, paths: Sequence[str]) -> AsyncIterator[dict[str, bytes]]:
        done, root = 0, self.working_directory

        def batch() -> dict[str, bytes]:
            nonlocal done
            found: dict[str, bytes] = {}
            size = 0
            while done < len(paths) and size < 8 << 20 and len(found) < 4000:
                some = paths[done : done + _OPEN_AT_ONCE]
                full = [path if path.startswith("/") else f"{root}/{path}" for path in some]
                for path, data in zip(some, disk.read_together(full), strict=True):
                    done += 1
                    if data is not None:
                        found[path], size = data, size + len(data)
                    if size > MAX_FILE:
                        break
            return found

        while done < len(paths):
            yield await asyncio.to_thread(batch)

    async def stats(self, paths: Sequence[str]) -> dict[str, Stat]:
        return await asyncio.to_thread(self._each, disk.lstat, paths)

    async def names(self, folders: Sequence[str]) -> dict[str, list[str]]:
        return await asyncio.to_thread(self._each, os.listdir, folders)

    def _each(self, look: Callable[[str], T | None], paths: Sequence[str]) -> dict[str, T]:
        """Leaves out the paths that are missing or cannot be read."""
        found = {}
        for path in paths:
            with contextlib.suppress(OSError):
                if (result := look(self.absolute(path))) is not None:
                    found[path] = result
        return found

    async def open_for_writing(self) -> set[str]:
        return await asyncio.to_thread(disk.open_for_writing)

    async def perform(self, operations: Sequence[Operation], advance: Advance) -> None:
        def work() -> None:
            for operation in operations:
                disk_writes.perform(self.working_directory, operation)
                advance(1)

        await in_thread(work)

    async def all_stats(self) -> dict[str, Stat]:
        return await self.stats(await asyncio.to_thread(lambda: self.index.paths() + self._paths_around()))

    def reach_up_to(self, root: str) -> None:
        """Has `all_stats` and `ignored` cover the rest of this folder above the workspace too, by paths with `..`."""
        self._around = Index(root) if root != self.working_directory else None

    def _paths_around(self) -> list[str]:
        if not (around := self._around):
            return []
        paths = (os.path.relpath(f"{around.root}/{path}", self.working_directory) for path in around.paths())
        return [path for path in paths if path.startswith("../")]

    def ignored(self, path: str, is_folder: bool = False) -> bool:
        if not f"{path}/".startswith("../"):
            return super().ignored(path, is_folder)
        index, added, below = self._within(path)
        if added:
            return bool(below) and index.ignore.path(below, is_folder)
        name = self._around and inside(self._around.root, f"{self.working_directory}/{path}")
        return bool(self._around and name and name != "." and self._around.ignore.path(name, is_folder))

    async def snapshot(self, advance: Advance) -> Snapshot:
        found = await asyncio.to_thread(self._scanners[""].take, await self.outside_git_folders(), advance)
        for name in self.added:
            taken = await asyncio.to_thread(self._scanners[name].take, (), advance)
            if not os.path.lexists(self.added[name]):
                taken = {"": pack(COVERED, {})}  # All of its files have gone, which is not the same as unlisted.
            found |= {f"{name}/{folder}".rstrip("/"): packed for folder, packed in taken.items()}
        return found

    async def outside_git_folders(self) -> Sequence[str]:
        """Remembers them, since a command may remove the way to them."""
        if not self._outside and (found := discovery.find_repository(self.working_directory)) and found.own:
            is_inside = inside(self.working_directory, found.own)
            self._outside = [] if is_inside else list(dict.fromkeys((found.own, found.common)))
        return self._outside

    def ignores_all_in(self, folder: str) -> bool:
        name, below = self._added.split(folder)
        index = self._added.indexes[name] if name else self.index
        index.learn_rules(below)
        return bool(below) and index.ignore.is_all_ignored(below)

    def _index_for(self, path: str) -> Index:
        return self.index

    async def list_folder(self, path: str) -> list[FolderEntry]:
        index, _, below = self._within(path)
        return await asyncio.to_thread(index.entries, below)

    async def listing(self, folder: str = "", whole: bool = False) -> Listing:
        index, name, below = self._within(folder)
        found = await asyncio.to_thread(index.listing, below, whole)
        return found.below(name) if folder or whole else await asyncio.to_thread(self._added.listing, found)

    async def _fingerprint(self, folders: Sequence[str]) -> object:
        listed = (await self.names(folders)).items()
        return await self.stats([os.path.join(folder, name) for folder, names in listed for name in names])

    async def watch(self, folders: Sequence[str]) -> AsyncIterator[None]:
        cause = file_watcher.silent_mount(self.working_directory)
        try:
            if not cause:
                self.report("")
                async for _ in file_watcher.notifications([os.path.normpath(self.absolute(f)) for f in folders]):
                    yield
        except (OSError, RuntimeError, ValueError) as error:
            cause = explain(error)[:60]
        self.report(f"polling for changes ({cause})")
        async for _ in file_watcher.polling(lambda: self._fingerprint(folders)):
            yield

    async def grep(self, query: Query, files: Sequence[str]) -> list[Match]:
        return await grep.search(self._index_for(files[0] if files else "").root, query, files)

    async def run(
        self,
        command: str,
        sink: Sink,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        grace: float | None = None,
    ) -> int | None:
        full = process.environment(self.options.settings.pass_env) | {"PWD": self.command_directory}
        full |= {} if self.options.standalone else {"TMPDIR": self._confinement.scratch.folder}
        full |= env or {}
        with self.borrowed() as borrowed, process.bash(command) as (bash, fds):
            if ".git" in borrowed:  # Git LFS writes to its store even to compare a file.
                full = with_settings(full, {"lfs.storage": str(self._confinement.folder("lfs"))})
            argv = [*self.command_prefix(borrowed, self.command_directory), *bash]
            return await process.run_process(argv, sink, timeout, cwd=self.working_directory, env=full, fds=fds)

    def command_prefix(self, borrowed: dict[str, str], directory: str) -> list[str]:
        return []

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[dict[str, str]]:
        """Folders from elsewhere that commands see, read-only, under these names in the workspace."""
        yield {}

    def terminal_command(self, command: str) -> list[str]:
        script = 'cd -- "$1" && eval "$2"'
        directory = self.command_directory
        return [*self.command_prefix({}, directory), "bash", "--norc", "-c", script, "bash", directory, command]
