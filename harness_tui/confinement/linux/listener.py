"""Holds a command's writes and connections, one at a time, until a monitor has seen each."""

import concurrent.futures
import contextlib
import errno
import fcntl
import functools
import os
import queue
import select
import struct
import threading
import traceback
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator

from harness_tui import process
from harness_tui.background import in_thread
from harness_tui.confinement.enforcer import Monitor
from harness_tui.confinement.limits import ConfinementError
from harness_tui.confinement.linux import libc, mount_points, seccomp
from harness_tui.confinement.linux.syscall_broker import BlockedError, HeldCall, SyscallBroker
from harness_tui.confinement.linux.syscall_reader import NAMES, SyscallReader
from harness_tui.confinement.syscalls import Syscall

_RECEIVE, _SEND, _GIVE, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTICE, _REPLY, _GIFT = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_GO_ON = _SAME_PROCESSOR = _AT_NUMBER = 1
_LAST_WRITES_SECONDS = 1.0


class Listener:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        monitor.slow_work = self.receiving_meanwhile
        self._installed: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._fd = -1
        self._received: deque[tuple[int, ...]] = deque()
        self._reader: SyscallReader | None = None
        self._blind = ""
        self._last: int | None = None

    def install(self) -> None:
        """Call this in the thread that starts the command. That thread must do nothing else."""
        try:
            self.adopt(libc.listen_to_this_thread(seccomp.watch(self._monitor.sees_writes)))
        except OSError as error:
            raise ConfinementError(f"writes cannot be watched here (seccomp: {error.strerror})") from error

    def adopt(self, fd: int) -> None:
        """In place of `install`, where the command's own process has installed the filter."""
        self._installed.put(fd)

    @contextlib.asynccontextmanager
    async def listening(
        self, has_started: Callable[[], bool], broker: SyscallBroker | None = None
    ) -> AsyncIterator[None]:
        """Answers calls during the block. Calls before `has_started` set up confinement, and are not judged."""
        with process.pipe() as (stopped, stop):
            thread = threading.Thread(target=self._serve, args=(has_started, broker, stopped), daemon=True)
            thread.start()
            try:
                yield
            finally:
                self._monitor.end()
                self._installed.put(-1)

                def finish() -> None:
                    # The thread ends when the last process has gone, and with it the last write to an open file.
                    thread.join(_LAST_WRITES_SECONDS)
                    os.write(stop, b"x")
                    thread.join()

                await in_thread(finish)
        if self._blind:
            raise ConfinementError(f"writes cannot be watched here ({self._blind})")

    @contextlib.contextmanager
    def receiving_meanwhile(self) -> Iterator[None]:
        """Goes on receiving calls during slow work, since a signal can fail a call that is not yet received."""

        def receive() -> None:
            waiting = self._poll(stopped)
            while self._receive(waiting):
                pass

        with process.pipe() as (stopped, stop):
            thread = threading.Thread(target=receive, daemon=True)
            thread.start()
            try:
                yield
            finally:
                os.write(stop, b"x")
                thread.join()

    def _poll(self, stopped: int) -> "select.poll":
        waiting = select.poll()
        for fd in (self._fd, stopped):
            waiting.register(fd, select.POLLIN)
        return waiting

    def _receive(self, waiting: "select.poll") -> bool:
        if waiting.poll() != [(self._fd, select.POLLIN)]:
            return False
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(self._fd, _RECEIVE, notice)
        except (FileNotFoundError, InterruptedError):
            return True  # A signal got to the caller first.
        self._received.append(received := _NOTICE.unpack(notice))
        # The kernel numbers the calls in order.
        self._monitor.has_missed_call |= self._last is not None and received[0] != (self._last + 1) % 2**64
        self._last = received[0]
        return True

    def _serve(self, has_started: Callable[[], bool], broker: SyscallBroker | None, stopped: int) -> None:
        if (fd := self._installed.get()) < 0:
            return
        self._fd = fd
        with contextlib.suppress(OSError):  # From Linux 6.6 on. It only saves time.
            fcntl.ioctl(fd, _SET_FLAGS, _SAME_PROCESSOR)
        waiting = self._poll(stopped)
        try:
            while self._received or self._receive(waiting):
                if self._received:
                    name, pid, _, number, _, _, *given = self._received.popleft()
                    error, result = self._answer(pid, number, given) if self._reader or has_started() else 0, None
                    if broker and not error:
                        held = HeldCall(pid, NAMES[number], given, functools.partial(self._give, name))
                        error, result = self._carry_out(broker, held)
                    elif self._reader and mount_points.are_in_use():
                        with self.receiving_meanwhile():
                            mount_points.wait_until_free()
                    flags = 0 if error or result is not None else _GO_ON
                    with contextlib.suppress(FileNotFoundError):
                        fcntl.ioctl(fd, _SEND, _REPLY.pack(name, result or 0, -error, flags))
        finally:
            os.close(fd)
            if self._reader:
                self._reader.close()

    def _give(self, name: int, fd: int, number: int | None, closes_on_exec: bool) -> int:
        gift = _GIFT.pack(name, 0 if number is None else _AT_NUMBER, fd, number or 0, os.O_CLOEXEC * closes_on_exec)
        given: int = fcntl.ioctl(self._fd, _GIVE, bytearray(gift))
        return given

    def _carry_out(self, broker: SyscallBroker, held: HeldCall) -> tuple[int, int | None]:
        """An error number, or else the call's result. With neither, the call goes on."""
        try:
            return 0, broker.act(held)
        except BlockedError as error:
            self._decided(error.blocked)
            return error.errno, None
        except OSError as error:
            return error.errno or errno.EPERM, None

    def _answer(self, pid: int, number: int, given: list[int]) -> int:
        if self._monitor.has_ended or self._blind:
            return errno.EPERM
        is_first = self._reader is None
        try:
            self._reader = self._reader or SyscallReader(pid, self._monitor.sees_reads)
            call = self._reader.read(pid, number, given)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESRCH, errno.EFAULT):
                return 0  # The process has gone, or gave a descriptor or an address that the kernel will refuse.
            if is_first:
                # The shell's own prelude makes this call, and ends if it fails, so the command has not begun.
                self._blind = str(error.strerror)
            else:
                self._monitor.trouble(f"a path that it used could not be followed ({error.strerror})")
            return error.errno or errno.EPERM
        return self._decided(call) if call else 0

    def _decided(self, call: Syscall) -> int:
        try:
            return self._monitor.decide(call)
        except concurrent.futures.CancelledError:
            return errno.EPERM
        except Exception as error:
            traceback.print_exc()
            self._monitor.trouble(f"watching its writes failed unexpectedly ({error})")
            return errno.EPERM
