"""Reads git's index from its bytes, with the flags that git's listings leave out, and fits it to copied files."""

import hashlib
import struct
from collections.abc import Iterator, Mapping

ASSUME_UNCHANGED, SKIP_WORKTREE, INTENT_TO_ADD = "assume-unchanged", "skip-worktree", "intent-to-add"
_FLAGS = {ASSUME_UNCHANGED: 0x8000 << 16, SKIP_WORKTREE: 0x4000, INTENT_TO_ADD: 0x2000}
_ANY_FLAG = sum(_FLAGS.values())
_EXTENDED, _LENGTH = 0x4000, 0xFFF
_STAT = 40  # The bytes at the start of an entry that come from the file's stat.
_WITHOUT_ALL_ENTRIES = (b"link", b"sdir")  # The extensions of a split index and a sparse one.


def entries(data: bytes) -> dict[bytes, str] | None:
    """By path, a line for each stage: the mode, object and stage, and then any flags. None if it cannot be read."""
    for hash_size in (20, 32):
        try:
            return _read(data, hash_size) if data else {}
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _read(data: bytes, hash_size: int) -> dict[bytes, str]:
    found, position = dict[bytes, str](), 12
    for start, position, path, flags in _walk(data, hash_size):  # noqa: B007 - the extensions follow the last entry.
        mode, name = int.from_bytes(data[start + 24 : start + 28]), data[start + _STAT : start + _STAT + hash_size]
        line = f"{mode:06o} {name.hex()} {flags >> 28 & 3}"
        if flags & _ANY_FLAG:
            line = " ".join([line, *(flag for flag, bit in _FLAGS.items() if flags & bit)])
        found[path] = f"{found[path]}\n{line}" if path in found else line
    while position + 8 <= len(data) - hash_size:
        if data[position : position + 4] in _WITHOUT_ALL_ENTRIES:
            raise ValueError("some entries lie elsewhere")
        position += 8 + int.from_bytes(data[position + 4 : position + 8])
    return found


def _walk(data: bytes, hash_size: int) -> Iterator[tuple[int, int, bytes, int]]:
    """Where each entry starts and ends, its path, and its flags followed by its extended ones."""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC":
        raise ValueError("not an index")
    position, path = 12, b""
    for _ in range(count):
        start = position + _STAT + hash_size + 2
        flags, extra, shared = data[start - 2] << 8 | data[start - 1], 0, b""
        if flags & _EXTENDED:
            start, extra = start + 2, int.from_bytes(data[start : start + 2])
        if version == 4:  # A path is the one before, less some bytes, and then the rest.
            dropped, start = _number(data, start)
            shared = path[: len(path) - dropped]
        end = data.index(0, start)
        path, following = (
            shared + data[start:end],
            end + 1 if version == 4 else position + (end - position + 8) // 8 * 8,
        )
        if min(len(path), _LENGTH) != flags & _LENGTH:
            raise ValueError("another size of hash")
        yield position, following, path, flags << 16 | extra
        position = following


def with_stats(data: bytes, hash_size: int, stats: Mapping[bytes, bytes]) -> bytes:
    """The index with these files' times and inodes, as git lays them out, so that it takes the files for unchanged."""
    made = bytearray(data[:-hash_size])
    for start, _, path, flags in _walk(data, hash_size):
        if (stat := stats.get(path)) and not flags & _ANY_FLAG:
            made[start : start + 24], made[start + 28 : start + _STAT] = stat[:24], stat[24:]  # Around the mode.
    return bytes(made) + hashlib.new("sha1" if hash_size == 20 else "sha256", made).digest()


def _number(data: bytes, position: int) -> tuple[int, int]:
    value = data[position] & 0x7F
    while data[position] & 0x80:
        position += 1
        value = (value + 1) << 7 | data[position] & 0x7F
    return value, position + 1
