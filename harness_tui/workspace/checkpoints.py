"""Backs up the workspace around a command, so that the difference across its run can be undone."""

import asyncio
import contextlib
import fcntl
from collections.abc import AsyncIterator, Iterable, Sequence

from harness_tui.errors import HarnessError
from harness_tui.places import workspace_state
from harness_tui.policy.paths import in_git_folder
from harness_tui.protocol.data import FileChange, Version
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import MAX_ENTRIES, MAX_FILE, TOO_LARGE, Change, Node, Stat, digest, version
from harness_tui.store.blobs import Blobs, Stamped
from harness_tui.text import parents

MAX_TOTAL = 1 << 30
MAX_REMOTE_TOTAL = 200 << 20
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_CLOSED = "closed"  # The digest of an ignored folder, whose content is not looked at.
_EMPTY = digest(b"")


def is_cache(path: str) -> bool:
    return not _CACHES.isdisjoint(path.split("/"))


class Checkpoints:
    def __init__(self, backend: Backend, folder: str) -> None:
        self._backend = backend
        self._workspace = backend.address or folder
        self.blobs = Blobs(self._workspace)
        self._last: Stamped | None = None
        self._scanning = asyncio.Lock()
        self._too_many = False

    @property
    def root(self) -> str:
        return ascii((self._backend.type, self._backend.working_directory))

    async def last(self) -> Stamped:
        if self._last is None:
            self._last = await asyncio.to_thread(self.blobs.stamps, self.root)
        return self._last

    async def take(self, also: Iterable[str] = ()) -> Stamped | None:
        """`also` adds paths from inside ignored folders. None means that the workspace has too many files."""
        async with self._scanning:
            backend, last = self._backend, await self.last()
            scan = {} if self._too_many else await backend.scan()
            self._too_many |= len(scan) >= MAX_ENTRIES
            if self._too_many:
                return None
            for path in set(also) - scan.keys():
                if found := await backend.stat(path):
                    scan[path] = found
            taken, wanted = await asyncio.to_thread(self._reuse, scan, last)
            async for batch in backend.read_many(wanted):
                digests = {path: digest(data) for path, data in batch.items()}
                await asyncio.to_thread(self.blobs.add, {digests[path]: data for path, data in batch.items()})
                for path, name in digests.items():
                    stat = scan[path]
                    taken[path] = "" if stat.fresh else stat.stamp, Version(stat.kind, stat.mode, name)
            await asyncio.to_thread(self.blobs.restamp, self.root, last, taken)
            self._last = taken
            return taken

    async def warm_up(self) -> None:
        """The first backup of a large tree is slow, and the time that a person takes to read a prompt hides it."""
        with contextlib.suppress(HarnessError, OSError):
            if not await self.last():
                await self.take()

    def _reuse(self, scan: dict[str, Stat], last: Stamped) -> tuple[Stamped, list[str]]:
        """What needs no reading, and the paths that do. The smallest files get the room first."""
        taken: Stamped = {}
        wanted = []
        room = MAX_TOTAL if self._backend.abilities.local else MAX_REMOTE_TOTAL
        for path, stat in sorted(scan.items(), key=lambda item: item[1].size):
            if stat.kind == "folder":
                content = _CLOSED if self._backend.ignored(path, True) else _EMPTY
                taken[path] = "", Version("folder", stat.mode, content)
            elif stat.kind != "other":
                room -= stat.size
                if (known := last.get(path)) and known[0] == stat.stamp:
                    taken[path] = known
                else:
                    taken[path] = stat.stamp, Version(stat.kind, stat.mode, TOO_LARGE + stat.stamp)
                    if stat.size <= MAX_FILE and room >= 0:
                        wanted.append(path)
        return taken, wanted

    def difference(self, before: Stamped, after: Stamped, also: Iterable[str] = ()) -> list[FileChange]:
        """A folder that was ignored at either time says nothing: its files did not come or go with its rule."""
        named = set(also)
        closed = {path for side in (before, after) for path, (_, found) in side.items() if found.digest == _CLOSED}
        changes = []
        for path in sorted({path for path, _ in before.items() ^ after.items()}):
            old, new = (_opened(side[path][1]) if path in side else None for side in (before, after))
            hidden = not closed.isdisjoint([*parents(path), path])
            if old != new and (path in named or not hidden) and not is_cache(path):
                changes.append(FileChange(path, old, new))
        self.blobs.keep((v.digest for change in changes for v in (change.before, change.after) if v), {})
        return changes

    def store(self, changes: Sequence[Change]) -> tuple[FileChange, ...]:
        """Keep the bytes of changes that are known exactly."""
        kept = [c for c in changes if not is_cache(c.path) and not in_git_folder(c.path) and not c.path.startswith("/")]
        nodes = (node for change in kept for node in (change.before, change.after) if node)
        contents = {digest(node.data): node.data for node in nodes if node.data is not None}
        if contents:
            self.blobs.keep(contents, contents)
        return tuple(FileChange(change.path, version(change.before), version(change.after)) for change in kept)

    def node(self, found: Version | None) -> Node | None:
        """Has no data if the file was too large, or if its checkpoint has been pruned."""
        if found is None:
            return None
        data = b"" if found.digest == _EMPTY else self.blobs.get(found.digest)
        return Node(found.kind, found.mode, data, found.digest.removeprefix(TOO_LARGE) if data is None else "")

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Held while changes are applied or undone, against other sessions in the same workspace."""
        with (workspace_state(self._workspace) / "lock").open("a") as file:
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.05)
            yield


def _opened(found: Version) -> Version:
    return Version("folder", found.mode, _EMPTY) if found.digest == _CLOSED else found
