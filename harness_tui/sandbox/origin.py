"""Remembers what a copy was made from, so that its changes can be told from the person's."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from harness_tui.errors import SandboxError
from harness_tui.places import write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import Change, Node, Stat, same, version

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

    async def edited(self, copy: Backend, also: Iterable[str] = ()) -> dict[str, Node | None]:
        """What the copy now has, wherever that is not what was copied. Ignored paths count only if in `also`."""
        scan, extra = await copy.scan(), set(also)
        found = {}
        for path in sorted(scan.keys() | self.record.keys() | extra):
            known, stat = self.record.get(path), scan.get(path)
            if known and stat and known.copy_stamp == stat.stamp:
                continue
            is_folder = stat.kind == "folder" if stat else bool(known and known.version.kind == "folder")
            if path not in extra and copy.ignored(path, is_folder):
                continue
            node = await copy.node(path)
            if known and node and node.kind == known.version.kind == "folder":
                continue
            if version(node) != (known.version if known else None):
                found[path] = node
            elif known and stat and not stat.fresh:
                known.copy_stamp = stat.stamp
        return {path: node for path, node in found.items() if not node or node.kind != "other"}

    async def pending(self, copy: Backend, also: Iterable[str] = ()) -> list[Change]:
        """The changes that would bring the copy's edits to the original."""
        changes = []
        for path, new in (await self.edited(copy, also)).items():
            known, stat, now = self.record.get(path), await self.backend.stat(path), await self.backend.node(path)
            if same(now, new) or (now and new and now.kind == new.kind == "folder"):
                continue
            untouched = version(now) == (known.version if known else None)
            if known and stat:
                untouched |= known.origin_stamp == stat.stamp or stat.kind == known.version.kind == "folder"
            changes.append(Change(path, now, new, "" if untouched else "the original has changed too"))
        return changes


class Copy(Backend):
    """A back end whose changes reach the person's folder only when they are applied."""

    origin: Origin
