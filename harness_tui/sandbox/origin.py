"""Records what a copy was made from, so that the copy's changes can be told from the person's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness_tui.confinement.options import SandboxOptions
from harness_tui.files import MAX_HELD, Change, Node, Stat, digest, is_at, same, version
from harness_tui.fs import moves
from harness_tui.paths import write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox, ProgramView
from harness_tui.store import versioned

BOTH_CHANGED = "the original has changed too"


class Copied(msgspec.Struct, array_like=True):
    version: Version
    origin_stamp: str = ""
    copy_stamp: str = ""  # While the copy has this stamp it is unchanged. Empty if it must be read to tell.


class _SavedRecord(msgspec.Struct):
    paths: dict[str, Copied]
    format: int = 1


class StrayFiles(NamedTuple):
    """Files that a copy wrote where no listing of its workspace finds them."""

    title: str
    source: BaseSandbox
    paths: list[str]
    backed_up_in: str  # The folder that the paths start from, and whose backups get the files.


class Origin:
    def __init__(self, sandbox: BaseSandbox, home: Path) -> None:
        self.sandbox = sandbox
        self.record: dict[str, Copied] = {}
        self._file = home / "copied.json"
        self._bases = home / "bases"  # The bytes of some recorded files, which a merge needs, by their digest.

    def load(self) -> bool:
        if stored := versioned.load(self._file, _SavedRecord):
            self.record = stored.paths
        return bool(stored)

    def save(self) -> None:
        write_private(self._file, wire.encode(_SavedRecord(self.record)))

    def remember(self, path: str, node: Node | None, original: Stat | None = None, copy: Stat | None = None) -> None:
        if found := version(node):
            stamps = ["" if stat is None or stat.fresh else stat.stamp for stat in (original, copy)]
            self.record[path] = Copied(found, *stamps)
        else:
            self.record.pop(path, None)

    def remember_whole(self, path: str, node: Node | None) -> None:
        self.remember(path, node)
        self.store_bytes(node)

    def store_bytes(self, node: Node | None) -> None:
        if node and node.kind in ("file", "link") and node.data is not None:
            self._bases.mkdir(0o700, exist_ok=True)
            write_private(self._bases / digest(node.data), node.data)

    def inherit(self, path: str, node: Node | None) -> None:
        """Notes that the copy was given this version from the person's working files."""

    def bytes_of(self, recorded: Version) -> bytes | None:
        path = self._bases / recorded.digest
        return path.read_bytes() if path.exists() else None

    async def edited(self, side: BaseSandbox, also: Iterable[str] = (), room: int = MAX_HELD) -> dict[str, Node | None]:
        """A side's nodes, wherever they differ from what was copied. Ignored paths count only if in `also`."""
        extra, stats = set(also), await side.all_stats()
        stats |= await side.exact_stats(extra - stats.keys())
        paths = stats.keys() | self.record.keys() | extra
        doubtful = await asyncio.to_thread(self._doubtful, side, stats, paths, extra)
        nodes, found = await side.nodes(stats, doubtful, room), dict[str, Node | None]()

        def compare() -> None:
            for path in doubtful:
                known, node = self.record.get(path), nodes.get(path)
                if node and (node.kind == "other" or (known and node.kind == known.version.kind == "folder")):
                    continue
                if not is_at(node, known.version if known else None):
                    found[path] = node
                elif known and not stats[path].fresh and side is not self.sandbox:
                    known.copy_stamp = stats[path].stamp

        await asyncio.to_thread(compare)
        return found

    def _doubtful(self, side: BaseSandbox, stats: dict[str, Stat], paths: Iterable[str], extra: set[str]) -> list[str]:
        found = []
        for path in sorted(path for path in paths if not path.endswith("/..") and path not in (".", "..")):
            known, stat = self.record.get(path), stats.get(path)
            if known and stat and stat.stamp == (known.origin_stamp if side is self.sandbox else known.copy_stamp):
                continue
            is_folder = stat.kind == "folder" if stat else bool(known and known.version.kind == "folder")
            if path in extra or not side.ignored(path, is_folder):
                found.append(path)
        return found

    async def pending(self, copy: BaseSandbox, also: Iterable[str] = ()) -> list[Change]:
        """The changes that would bring the copy's edits to the original."""
        return await self._bringing(await self.edited(copy, also), self.sandbox)

    async def incoming(self, copy: "Copy") -> list[Change]:
        """The changes that would bring the original's later edits to the copy."""
        edited = await self.edited(self.sandbox)
        return await self._bringing({path: node for path, node in edited.items() if copy.may_hold(path, node)}, copy)

    async def _bringing(self, edited: dict[str, Node | None], target: BaseSandbox) -> list[Change]:
        stats = await target.exact_stats(edited)
        nodes = await target.nodes(stats, edited)

        def compare() -> Iterator[Change]:
            for path, new in edited.items():
                known, stat, now = self.record.get(path), stats.get(path), nodes.get(path)
                if same(now, new) or (now and new and now.kind == new.kind == "folder"):
                    # As after a crash between applying the change and saving this record.
                    self.remember_whole(path, new)
                    continue
                untouched = is_at(now, known.version if known else None)
                if known and stat:
                    untouched |= target is self.sandbox and known.origin_stamp == stat.stamp
                    untouched |= stat.kind == known.version.kind == "folder"
                yield Change(path, now, new, "" if untouched else BOTH_CHANGED)

        return await asyncio.to_thread(lambda: moves.paired(list(compare())))

    async def outdated(self) -> list[str]:
        """The files that have changed in the original since they were copied."""
        files = {path: known for path, known in self.record.items() if known.version.kind != "folder"}
        stats = await self.sandbox.exact_stats(files)
        doubtful = [
            path for path, known in files.items() if path not in stats or stats[path].stamp != known.origin_stamp
        ]
        nodes = await self.sandbox.nodes(stats, doubtful)
        return [path for path in doubtful if not is_at(nodes.get(path), files[path].version)]


class Copy(BaseSandbox):
    """A sandbox whose changes reach the person's folder only when they are applied."""

    origin: Origin
    options: SandboxOptions
    caveats: Sequence[str] = ()  # What the person and the model should know, once the copy has started.

    def may_hold(self, path: str, node: Node | None) -> bool:
        """False for a file that must never be copied to this sandbox."""
        return True

    def hints(self) -> list[str]:
        """What only the model needs to know about the copy."""
        return []

    async def update_shared_folders(self, has_jobs: bool, release: Callable[[], Awaitable[None]]) -> str:
        """Called before a command. `release` ends any process waiting in a shared folder. Returns a warning."""
        return ""

    @contextlib.asynccontextmanager
    async def for_program(self) -> AsyncIterator[ProgramView]:
        """For a copy on another machine. A task's programs see the person's folder, read-only where it can be."""
        if not self.options.is_task:
            yield ProgramView()
            return
        original = self.origin.sandbox
        await original.probe()
        confinement = original.confinement()
        yield ProgramView(partial(confinement.unconfined, confinement.read_only))

    def unmerged_warnings(self) -> list[str]:
        """A sentence for each kind of work that landing leaves out. This and the methods below block."""
        return []

    def has_other_work(self) -> bool:
        """Whether the copy holds work beside the changes to its files."""
        return False

    def has_new_commit(self) -> bool:
        return False

    def publish_branch(self) -> None:
        """Shows the copy's commits on a branch in the person's repository."""

    def end_branch(self) -> str:
        """Called before `stop`. Returns a sentence on what becomes of the copy's commits."""
        return ""

    def ignored_work(self) -> list[str]:
        """The ignored files that the copy made and that a snapshot does not find."""
        return []

    def ignored_outside(self) -> list[str]:
        """The ignored files that the copy has changed outside the workspace, which no log records."""
        return []

    def stray_files(self) -> list[StrayFiles]:
        return []

    def saved_work(self) -> dict[str, Node | None]:
        """A remote copy's changes, as they were last saved on this machine."""
        return {}
