"""Shares the terminal with the shell and with other programs.

Signals are handled on the event loop. A plain handler runs between any two bytecodes, so one that writes to the
terminal can wait for ever on a lock that the write it interrupted still holds.
"""

import asyncio
import contextlib
import errno
import os
import signal
import subprocess
import termios
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from textual.app import App


@contextlib.contextmanager
def _handled(number: int, handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> Iterator[None]:
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


class JobControl:
    def __init__(self, app: App[Any], cooked: list[Any], save: Callable[[], None]) -> None:
        """`save` runs wherever the process may end without another turn."""
        self._app = app
        self._cooked = cooked
        self._save = save

    def listen(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, self._hang_up)
        loop.add_signal_handler(signal.SIGTERM, self._app.exit)
        loop.add_signal_handler(signal.SIGTSTP, self._stop)
        loop.add_signal_handler(signal.SIGCONT, self._retake)
        loop.call_soon(self._retake)

    def run(self, argv: list[str], pause: bool) -> int:
        # A handler, where ignoring the signal would be passed on to the command.
        with self._lent(), _handled(signal.SIGINT, lambda number, frame: None):
            try:
                status = subprocess.call(argv)
            except OSError as error:
                print(f"Cannot run {argv[0]}: {error.strerror}")
                status, pause = 127, True
            if pause:
                with contextlib.suppress(EOFError):
                    input(f"\nExit {status}. Press Enter to go back. ")
        return status

    @contextlib.contextmanager
    def _lent(self) -> Iterator[None]:
        """The event loop stands still meanwhile, so Ctrl+Z must work without it."""
        self._save()
        with self._app.suspend(), _handled(signal.SIGTSTP, signal.SIG_DFL):
            self._cook()
            yield
            self._cook()

    def _cook(self) -> None:
        """Sets the terminal as it was found. In the background, the kernel holds the process here until `fg`."""
        while True:
            try:
                return termios.tcsetattr(0, termios.TCSANOW, self._cooked)
            except termios.error as error:
                if error.args[0] != errno.EINTR:
                    self._hang_up()

    def _stop(self) -> None:
        if self._app.is_running:
            with self._lent(), _handled(signal.SIGTERM, signal.SIG_DFL):
                # A wrapper such as uvx has to stop too. With no shell to go back to, the kernel drops this signal.
                os.killpg(0, signal.SIGTSTP)
                self._cook()  # After `bg`, wait here, where `kill` still ends the process.

    def _retake(self) -> None:
        """After a stop without warning, a shell has had the terminal and has set it up for itself."""
        with contextlib.suppress(termios.error):
            if self._app.is_running and termios.tcgetattr(0)[3] & termios.ISIG:
                with self._lent():
                    pass

    def _hang_up(self) -> None:
        """There is no terminal left to restore, and the session goes on without this process."""
        self._save()
        os._exit(129)
