"""Builds the system-call filters, which fail some calls and hand others to a listener."""

import errno
import os
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.fs.snapshot_worker import CLONE_FILE

# Each call's number on x86-64 and on Arm64, where it has one.
_Numbers = dict[str, tuple[int, int | None]]
_WRITES: _Numbers = {
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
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
_ATTRIBUTES: _Numbers = {
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
_LOOKS: _Numbers = {
    "stat": (4, None),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "execve": (59, 221),
    "chdir": (80, 49),
}
SIGNALS: _Numbers = {
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
}
# These calls also take a process as their first argument, with 0 for the caller.
TUNING: _Numbers = {
    "prlimit64": (302, 261),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
}
PRIORITIES: _Numbers = {"setpriority": (141, 140), "ioprio_set": (251, 30)}
MACHINE_WIDE_IPC: _Numbers = {
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
}
_KEYRINGS: _Numbers = {"add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219)}
_OTHERS: _Numbers = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "ioctl": (16, 29),
    "fcntl": (72, 25),
    "seccomp": (317, 277),
    "pidfd_send_signal": (424, 424),
    "io_uring_setup": (425, 425),
    "landlock_create_ruleset": (444, 444),
    "landlock_add_rule": (445, 445),
    "landlock_restrict_self": (446, 446),
}
TABLE = _WRITES | _ATTRIBUTES | _LOOKS | SIGNALS | TUNING | PRIORITIES | MACHINE_WIDE_IPC | _KEYRINGS | _OTHERS
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}  # The audit number, and the column above.
_ARCHITECTURE, _COLUMN = _MACHINES.get(os.uname().machine, (0, 0))
SUPPORTED = bool(_ARCHITECTURE)
NUMBER = {name: number for name, row in TABLE.items() if (number := row[_COLUMN]) is not None}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
EMPTY_PATH = 0x1000

_X32 = 0x40000000
_FIRST_UNKNOWN = 463  # From here on come further ways to change a file's attributes, and whatever Linux adds next.
_AF_UNIX, _AF_VSOCK = 1, 40
_SET_OWNER, _SET_OWNER_EX = 8, 15  # The `fcntl` commands that choose who gets a descriptor's signals.
_LOAD, _AND, _EQUAL, _AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _HOLD, _ERROR, _END = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_FAIL, _MISSING = _ERROR | errno.EPERM, _ERROR | errno.ENOSYS


class _If(NamedTuple):
    argument: int
    equals: int
    then: int
    mask: int = 0xFFFFFFFF


_Rules = Mapping[str, Sequence[_If | int]]  # For each call, its conditions and then its outcome if none holds.
_OPENS = {"open": 1, "openat": 2}  # The index of each call's flags argument.
# io_uring would go around every filter.
_NEVER: _Rules = {name: [_FAIL] for name in ("io_uring_setup", *_KEYRINGS)}
# Reads never reach the listener.
_WATCH: _Rules = {name: [_HOLD] for name in _WRITES} | {
    name: [_If(flags, 0, _ALLOW, WRITING), _HOLD] for name, flags in _OPENS.items()
}


def _step(operation: int, operand: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, if_true, if_false, operand)


def _outcome(rule: _If | int) -> list[bytes]:
    if isinstance(rule, int):
        return [_step(_RETURN, rule)]
    argument = [_step(_LOAD, _ARGUMENTS_AT + 8 * rule.argument), _step(_AND, rule.mask)]
    return [*argument, _step(_EQUAL, rule.equals, if_false=1), _step(_RETURN, rule.then)]


def _assemble(rules: _Rules, first_refused: int = _X32) -> bytes:
    """Classic BPF. A 32-bit program has other numbers for its calls, so SIGSYS ends it."""
    steps = [_step(_LOAD, _ARCHITECTURE_AT), _step(_EQUAL, _ARCHITECTURE, if_true=1), _step(_RETURN, _END)]
    steps += [_step(_LOAD, _CALL_AT), _step(_AT_LEAST, first_refused, if_false=1), _step(_RETURN, _MISSING)]
    for name in (name for name in rules if name in NUMBER):
        body = [step for rule in rules[name] for step in _outcome(rule)]
        steps += [_step(_EQUAL, NUMBER[name], if_false=len(body)), *body]
    return b"".join([*steps, _step(_RETURN, _ALLOW)])


def for_bubblewrap(unix_sockets: bool) -> bytes:
    refused = [_AF_VSOCK] if unix_sockets else [_AF_VSOCK, _AF_UNIX]
    return _assemble({**_NEVER, "socket": [*(_If(0, family, _FAIL) for family in refused), _ALLOW]})


def watch(sees_writes: bool) -> bytes:
    starts: _Rules = {name: [_If(flags, os.O_RDWR, _HOLD, WRITING), _ALLOW] for name, flags in _OPENS.items()}
    return _assemble(_WATCH if sees_writes else starts)


def for_landlock(stops_truncating: bool, stops_signals: bool, holds_reads: bool, holds_opens: bool) -> bytes:
    """The write watch, plus all that Landlock leaves open. `stops_…` say what this kernel's Landlock does itself."""
    held = (*_ATTRIBUTES, *MACHINE_WIDE_IPC, *PRIORITIES, "socket", "socketpair", "kill")
    rules = {**_NEVER, **_WATCH, **{name: [_HOLD] for name in held}}
    rules |= {name: [_If(0, 0, _ALLOW), _HOLD] for name in TUNING}
    rules["openat2"] = [_MISSING]  # This call's flags lie in memory, where no filter sees them.
    # Other requests can change flags or make snapshots, even through a descriptor that is open only for reading.
    of_terminals, only_asks = _If(1, ord("T") << 8, _ALLOW, 0xFF00), _If(1, 2 << 30, _ALLOW, 3 << 30)
    rules["ioctl"] = [of_terminals, only_asks, _If(1, CLONE_FILE, _ALLOW), _ERROR | errno.ENOTTY]
    if holds_reads or holds_opens:
        rules |= {name: [_HOLD] for name in _OPENS}
    if holds_reads:
        rules |= {name: [_HOLD] for name in _LOOKS}
        rules["newfstatat"] = [_If(3, EMPTY_PATH, _ALLOW, EMPTY_PATH), _HOLD]
        rules["statx"] = [_If(2, EMPTY_PATH, _ALLOW, EMPTY_PATH), _HOLD]
    if not stops_truncating:
        access = os.O_WRONLY | os.O_RDWR
        for name, flags in _OPENS.items():
            without_writing = (_If(flags, os.O_TRUNC | mode, _FAIL, os.O_TRUNC | access) for mode in (0, access))
            rules[name] = [*without_writing, *rules[name]]
    if not stops_signals:
        rules |= {name: [_HOLD] for name in SIGNALS}
        rules["pidfd_send_signal"] = [_MISSING]
        rules["fcntl"] = [_If(1, _SET_OWNER, _FAIL), _If(1, _SET_OWNER_EX, _FAIL), _ALLOW]
    return _assemble(rules, _FIRST_UNKNOWN)
