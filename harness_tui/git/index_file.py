"""Reads git's index from its bytes, with the flags that git's own listings leave out."""

import struct

ASSUME_UNCHANGED, SKIP_WORKTREE, INTENT_TO_ADD = "assume-unchanged", "skip-worktree", "intent-to-add"
_FLAGS = {ASSUME_UNCHANGED: 0x8000 << 16, SKIP_WORKTREE: 0x4000, INTENT_TO_ADD: 0x2000}
_EXTENDED, _LENGTH = 0x4000, 0xFFF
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
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC":
        raise ValueError("not an index")
    found, fields, position, path = dict[bytes, str](), struct.Struct(f">24xI12x{hash_size}sH"), 12, b""
    for _ in range(count):
        mode, name, flags = fields.unpack_from(data, position)
        start, extra, shared = position + fields.size, 0, b""
        if flags & _EXTENDED:
            start, extra = start + 2, int.from_bytes(data[start : start + 2])
        if version == 4:  # A path is the one before, less some bytes, and then the rest.
            dropped, start = _number(data, start)
            shared = path[: len(path) - dropped]
        end = data.index(0, start)
        path, position = shared + data[start:end], end + 1 if version == 4 else position + (end - position + 8) // 8 * 8
        if min(len(path), _LENGTH) != flags & _LENGTH:
            raise ValueError("another size of hash")
        line = f"{mode:06o} {name.hex()} {flags >> 12 & 3}"
        if extra or flags & 0x8000:
            line = " ".join([line, *(flag for flag, bit in _FLAGS.items() if (flags << 16 | extra) & bit)])
        found[path] = f"{found[path]}\n{line}" if path in found else line
    while position + 8 <= len(data) - hash_size:
        if data[position : position + 4] in _WITHOUT_ALL_ENTRIES:
            raise ValueError("some entries lie elsewhere")
        position += 8 + int.from_bytes(data[position + 4 : position + 8])
    return found


def _number(data: bytes, position: int) -> tuple[int, int]:
    value = data[position] & 0x7F
    while data[position] & 0x80:
        position += 1
        value = (value + 1) << 7 | data[position] & 0x7F
    return value, position + 1
