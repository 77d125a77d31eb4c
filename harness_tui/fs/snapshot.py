"""A tree's entries, packed folder by folder, so that comparing it with its last state costs little."""

import itertools
import os
import stat
import time
from collections.abc import Mapping

from msgspec import Struct

from harness_tui.files import Stat
from harness_tui.fs import snapshot_worker

_KINDS = {"file": stat.S_IFREG, "folder": stat.S_IFDIR, "link": stat.S_IFLNK, "other": stat.S_IFIFO}


class SnapshotEntry(Struct, frozen=True, gc=False):
    mode: int  # With the kind, as `stat` gives it.
    size: int
    modified: int
    changed: int  # Negative for a file written just now, so that no later row is equal and it is read again.
    inode: int

    @property
    def identity(self) -> tuple[int, int, int]:
        """Unchanged by a rename. A freed inode is reused at once, so its number alone would prove nothing."""
        return self.inode, self.size, self.modified


# Each folder's packed entries. The top is "", and a repository outside the workspace has absolute paths.
Snapshot = dict[str, bytes]
# The first byte of a packed folder.
COVERED = b"p"
REBUILDABLE = b"m"  # A tool can build it again, so the folders in it are not listed.
UNLISTED = b"x"  # It cannot be read, or the tree has too many files.


def pack(kind: bytes, entries: Mapping[str, Stat]) -> bytes:
    now = -time.time_ns()
    rows = [
        (
            _KINDS[found.kind] | found.mode,
            found.size,
            found.modified,
            now if found.fresh else found.changed,
            found.inode,
        )
        for found in entries.values()
    ]
    return kind + snapshot_worker.pack(os.fsencode("/".join(entries)), rows)


def folders_of(snapshot: Mapping[str, bytes], kind: bytes) -> list[str]:
    return sorted(folder for folder, packed in snapshot.items() if packed.startswith(kind))


def names_in(packed: bytes) -> list[str]:
    return os.fsdecode(packed[1 : packed.find(b"\0")]).split("/")


def unpack(packed: bytes) -> dict[str, SnapshotEntry]:
    names, _, rows = packed[1:].partition(b"\0")
    found = itertools.starmap(SnapshotEntry, snapshot_worker.ROW.iter_unpack(rows))
    return dict(zip(os.fsdecode(names).split("/"), found, strict=False))
