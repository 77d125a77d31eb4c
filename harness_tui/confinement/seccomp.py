"""Builds the system-call filters: one that is part of the walls, and one that hands writes to a listener."""

import errno
import os
import struct
from collections.abc import Sequence

# Each call's number on x86-64 and on Arm64, where it has one.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198),
    "seccomp": (317, 277),
    "io_uring_setup": (425, 425),
    "openat2": (437, 437),
    "open": (2, None),
    "openat": (257, 56),
    "creat": (85, None),
    "truncate": (76, 45),
    "unlink": (87, None),
    "rmdir": (84, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
}
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}  # The audit number, and the column above.
_ARCHITECTURE, _COLUMN = _MACHINES.get(os.uname().machine, (0, 0))
SUPPORTED = bool(_ARCHITECTURE)
NUMBER = {name: number for name, row in _NUMBERS.items() if (number := row[_COLUMN]) is not None}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_X32 = 0x40000000
_AF_UNIX, _AF_VSOCK = 1, 40
_LOAD, _EQUAL, _AT_LEAST, _ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_CALL_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ENDINGS = {"allow": 0x7FFF0000, "fail": 0x00050000 | errno.EPERM, "hold": 0x7FC00000}
# An operation, its operand, and where to go if it is true and if it is false: an ending, or so many steps on.
_Step = tuple[int, int, str | int, str | int]


def _assemble(steps: Sequence[_Step]) -> bytes:
    """Classic BPF. Running off the end allows the call."""
    packed = []
    for index, (operation, operand, *ways) in enumerate(steps):
        jumps = [len(steps) - index - 1 + list(_ENDINGS).index(way) if isinstance(way, str) else way for way in ways]
        packed.append(struct.pack("HBBI", operation, *jumps, operand))
    return b"".join([*packed, *(struct.pack("HBBI", _RETURN, 0, 0, action) for action in _ENDINGS.values())])


def walls(unix_sockets: bool) -> bytes:
    """io_uring and the calls of other architectures are refused, since they would go around both filters."""
    steps: list[_Step] = [
        (_LOAD, _ARCHITECTURE_AT, 0, 0),
        (_EQUAL, _ARCHITECTURE, 0, "fail"),
        (_LOAD, _CALL_AT, 0, 0),
        (_AT_LEAST, _X32, "fail", 0),
        (_EQUAL, NUMBER["io_uring_setup"], "fail", 0),
        (_EQUAL, NUMBER["socket"], 0, "allow"),
        (_LOAD, _ARGUMENTS_AT, 0, 0),
        (_EQUAL, _AF_VSOCK, "fail", 0),
    ]
    return _assemble(steps if unix_sockets else [*steps, (_EQUAL, _AF_UNIX, "fail", 0)])


def watch() -> bytes:
    """It looks at an `open`'s flags itself, so that reads never reach the listener."""
    steps: list[_Step] = [(_LOAD, _CALL_AT, 0, 0)]
    for name, number in NUMBER.items():
        if name in ("open", "openat"):
            flags_at = _ARGUMENTS_AT + 8 * (1 if name == "open" else 2)
            steps += [(_EQUAL, number, 0, 2), (_LOAD, flags_at, 0, 0), (_ANY_BIT, WRITING, "hold", "allow")]
        elif name not in ("socket", "seccomp", "io_uring_setup"):
            steps.append((_EQUAL, number, "hold", 0))
    return _assemble(steps)
