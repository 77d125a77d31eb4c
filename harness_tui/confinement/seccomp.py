"""Builds the system-call filter that keeps a confined command away from the host's sockets."""

import errno
import os
import struct

# The audit number of each architecture, and its number for socket().
_ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP, _X32 = 425, 0x40000000
_AF_UNIX, _AF_VSOCK = 1, 40
_LOAD, _EQUAL, _AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000 | errno.EPERM


def program() -> bytes | None:
    """Classic BPF for this machine, or None if its system calls are not known here."""
    if os.uname().machine not in _ARCHITECTURES:
        return None
    architecture, socket = _ARCHITECTURES[os.uname().machine]
    # Each step is (operation, steps to skip if true, steps to skip if false, operand).
    steps = [
        (_LOAD, 0, 0, 4),
        (_EQUAL, 0, 8, architecture),
        (_LOAD, 0, 0, 0),
        (_AT_LEAST, 6, 0, _X32),
        (_EQUAL, 5, 0, _IO_URING_SETUP),
        (_EQUAL, 0, 3, socket),
        (_LOAD, 0, 0, 16),
        (_EQUAL, 2, 0, _AF_UNIX),
        (_EQUAL, 1, 0, _AF_VSOCK),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
