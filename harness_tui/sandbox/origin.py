"""Remembers what a copy was made from, so that its changes can be told from the person's."""

import asyncio
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from harness_tui.errors import SandboxError
from harness_tui.places import write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Version
from harness_tui.sandbox import moves, present
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import MAX_HELD, Change, Node, Stat, is_at, same, version

FORMAT = 1


class Copied(msgspec.Struct, array_like=True):
    version: Version
    origin_stamp: str = ""
    copy_stamp: str = ""  # While the copy has this stamp it is unchanged. Empty if it must be read to tell.


class Origin:
    def __init__(self, backend: Backend, home: Path) -> None:
        self.backend = backend
        self.record: dict[str, Copied] = {}
        self._file = home / "copied.json"

    def load(self) -> bool:
        if not self._file.exists():
            return False
        stored = wire.parse(self._file.read_bytes())
        if stored["format"] > FORMAT:
            raise SandboxError(f"{self._file} was written by a later harness-tui. Upgrade to resume this session.")
        self.record = msgspec.convert(stored["paths"], dict[str, Copied])
        return True

    def save(self) -> None:
        write_private(self._file, wire.encode({"format": FORMAT, "paths": self.record}))

    def remember(self, path: str, node: Node | None, original: Stat | None = None, copy: Stat | None = None) -> None:
        if found := version(node):
            stamps = ["" if stat is None or stat.fresh else stat.stamp for stat in (original, copy)]
            self.record[path] = Copied(found, *stamps)
        else:
            self.record.pop(path, None)

    async def edited(self, copy: Backend, also: Iterable[str] = (), room: int = MAX_HELD) -> dict[str, Node | None]:
        """What the copy now has, wherever that is not what was copied. Ignored paths count only if in `also`."""
        scan, extra = await copy.scan(), set(also)
        scan |= await present.stats(copy, extra - scan.keys())
        doubtful = await asyncio.to_thread(self._doubtful, copy, scan, extra)
        nodes, found = await present.nodes(copy, scan, doubtful, room), dict[str, Node | None]()

        def compare() -> None:
            for path in doubtful:
                known, node = self.record.get(path), nodes.get(path)
                if node and (node.kind == "other" or (known and node.kind == known.version.kind == "folder")):
                    continue
                if not is_at(node, known.version if known else None):
                    found[path] = node
                elif known and not scan[path].fresh:
                    known.copy_stamp = scan[path].stamp

        await asyncio.to_thread(compare)
        return found

    def _doubtful(self, copy: Backend, scan: dict[str, Stat], extra: set[str]) -> list[str]:
        found = []
        for path in sorted((scan.keys() | self.record.keys() | extra) - {"."}):
            known, stat = self.record.get(path), scan.get(path)
            if known and stat and known.copy_stamp == stat.stamp:
                continue
            is_folder = stat.kind == "folder" if stat else bool(known and known.version.kind == "folder")
            if path in extra or not copy.ignored(path, is_folder):
                found.append(path)
        return found

    async def pending(self, copy: Backend, also: Iterable[str] = ()) -> list[Change]:
        """The changes that would bring the copy's edits to the original."""
        edited = await self.edited(copy, also)
        stats = await present.stats(self.backend, edited)
        nodes = await present.nodes(self.backend, stats, edited)

        def compare() -> Iterator[Change]:
            for path, new in edited.items():
                known, stat, now = self.record.get(path), stats.get(path), nodes.get(path)
                if same(now, new) or (now and new and now.kind == new.kind == "folder"):
                    # As after a crash between applying it and saving this record.
                    self.remember(path, new)
                    continue
                untouched = is_at(now, known.version if known else None)
                if known and stat:
                    untouched |= known.origin_stamp == stat.stamp or stat.kind == known.version.kind == "folder"
                yield Change(path, now, new, "" if untouched else "the original has changed too")

        return await asyncio.to_thread(lambda: moves.paired(list(compare())))

    async def outdated(self) -> list[str]:
        """The files that the original no longer has as they were copied."""
        files = {path: known for path, known in self.record.items() if known.version.kind != "folder"}
        stats = await present.stats(self.backend, files)
        doubtful = [
            path for path, known in files.items() if path not in stats or stats[path].stamp != known.origin_stamp
        ]
        nodes = await present.nodes(self.backend, stats, doubtful, room=0)
        return [path for path in doubtful if not is_at(nodes.get(path), files[path].version)]


class Copy(Backend):
    """A back end whose changes reach the person's folder only when they are applied."""

    origin: Origin

    def saved_work(self) -> dict[str, Node | None]:
        """Its changes as they were last saved on this machine, if it is on another."""
        return {}
