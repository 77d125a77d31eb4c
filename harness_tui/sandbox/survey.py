"""A folder's entries in a packed form, so that a large tree is compared with its last state folder by folder."""

import os
import stat
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from harness_tui.sandbox.files import Stat

_KINDS = {"file": stat.S_IFREG, "folder": stat.S_IFDIR, "link": stat.S_IFLNK, "other": stat.S_IFIFO}


class Row(NamedTuple):
    mode: int  # With the kind, as `stat` gives it.
    size: int
    modified: int
    changed: int  # Minus the present time, which no later row equals, if a write could yet leave the rest as it is.
    inode: int


class Survey(NamedTuple):
    """Every folder that is not ignored, the first few that are, and those that were asked for. The top is ""."""

    folders: dict[str, bytes]
    complete: bool


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[bool, bytes, list[Row]]).decode


def row_of(found: Stat) -> Row:
    changed = -time.time_ns() if found.fresh else found.changed
    return Row(_KINDS[found.kind] | found.mode, found.size, found.modified, changed, found.inode)


def pack(ignored: bool, names: Sequence[str], rows: Sequence[tuple[int, ...]]) -> bytes:
    return _encode((ignored, os.fsencode("/".join(names)), rows))


def unpack(packed: bytes) -> tuple[bool, dict[str, Row]]:
    """Whether the folder is ignored, and its entries by name."""
    ignored, names, rows = _decode(packed)
    return ignored, dict(zip(os.fsdecode(names).split("/"), rows, strict=False))
