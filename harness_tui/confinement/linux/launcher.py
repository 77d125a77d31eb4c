"""A separate program that starts a command under Landlock and seccomp, and later ends all of its processes.

The launcher runs before every such command, so it imports as little as it can. `landlock.py` writes its orders.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import marshal
import os
import struct
import sys

_NO_NEW_PRIVILEGES, _ADOPT_ORPHANS, _SET_FILTER = 38, 36, 1
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
# Root retains these capabilities, since a container's files often belong to another user. Landlock still applies.
_OVER_FILES = 0b11011  # CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER and CAP_FSETID.
_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: object) -> int:
    result: int = _libc[function](*(ctypes.c_long(it) if isinstance(it, int) else it for it in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _confine(link: int, ruleset: int, program: bytes, restrict_self: int, seccomp: int) -> None:
    os.setsid()
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    _call("capset", header, (ctypes.c_uint32 * 6)(sets[0] & _OVER_FILES, sets[1] & _OVER_FILES))
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", restrict_self, ruleset, 0)
    os.close(ruleset)
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    listener = _call("syscall", seccomp, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, described)
    session = _socket.socket(fileno=link)
    session.sendmsg([b"x"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    session.close()
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)


def _end_with_link(link: int, shell: int) -> None:
    """The link closes when the session wants the command ended, and when the session dies."""
    os.read(link, 1)
    os.kill(shell, _signal.SIGKILL)


def _end_orphans() -> None:
    """Repeats, because each process that ends hands its own children to this process."""
    while True:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as table:
            orphans = list(map(int, table.read().split()))
        for pid in orphans:
            os.kill(pid, _signal.SIGKILL)
        try:
            for _ in orphans or [0]:
                os.wait()
        except ChildProcessError:
            return


def main() -> None:
    with open(int(sys.argv[1]), "rb") as orders:
        argv, environment, link, *boundary = marshal.load(orders)
    _call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    if not (shell := os.fork()):
        try:
            _confine(link, *boundary)
            os.execve(argv[0], argv, environment)
        except OSError as error:
            sys.exit(f"Landlock and seccomp could not be applied ({error.strerror})")
    _thread.start_new_thread(_end_with_link, (link, shell))
    while (ended := os.wait())[0] != shell:
        pass
    _end_orphans()
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
