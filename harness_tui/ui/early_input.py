"""Draws the message box and shows what is typed, while all else loads. The workbench then takes over both.

Each import here delays the first key, so there are few.
"""

import codecs
import contextlib
import os
import select
import signal
import termios
import threading
from collections.abc import Iterator

from harness_tui.ui import layout

ALTERNATE_SCREEN = "\x1b[?1049h"
_BEGIN = f"{ALTERNATE_SCREEN}\x1b[2J\x1b[?2004h\x1b[?7l"  # Pastes are marked, and rows do not wrap.
_END = "\x1b[?7h\x1b[?2004l\x1b[?1049l"
_ENDING = (signal.SIGINT, signal.SIGTERM)
_FAINT, _NORMAL = "\x1b[2m", "\x1b[0m"


class EarlyInput:
    def __init__(self) -> None:
        self.cooked = termios.tcgetattr(0)  # The terminal as it was found.
        self.text = ""  # What plain keys have typed.
        self._draft = ""
        self._rest = b""  # All from the first other key on, such as Enter or a paste, for Textual to read.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stopped, self._stop = os.pipe()
        self._reading: threading.Thread | None = None
        self._columns, self._rows = os.get_terminal_size(0)
        self._left = layout.first_tree_width(self._columns)

    def __enter__(self) -> "EarlyInput":
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)  # Until there is something whole to take down.
        self._handlers = {number: signal.signal(number, self._end) for number in _ENDING}
        raw = termios.tcgetattr(0)
        raw[0] &= ~(termios.ICRNL | termios.IXON)  # Enter stays Enter.
        raw[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG)  # Ctrl+C and Ctrl+Z are keys, as in the workbench.
        termios.tcsetattr(0, termios.TCSANOW, raw)
        tree = self._frame(0, self._left) if self._left else ""
        chat = self._frame(self._left, self._columns - self._left)
        _write(f"{_BEGIN}{_FAINT}{tree}{chat}{_NORMAL}{self._box()}")
        self._reading = threading.Thread(target=self._read, daemon=True)
        self._reading.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING)
        return self

    def __exit__(self, *_: object) -> None:
        if self.hand_over() is not None:
            _write(_END)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, self.cooked)

    def _end(self, number: int, _: object) -> None:
        """An exception in the middle of an import may be swallowed, or crash a library's C code."""
        self.__exit__()
        os._exit(128 + number)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For a program that may ask something on the terminal."""
        self.__exit__()
        yield
        self.__enter__()

    def show_draft(self, draft: str) -> None:
        """The workbench will put what is typed after the session's draft."""
        self._draft = draft.rpartition("\n")[2]
        _write(self._box())

    def hand_over(self) -> bytes | None:
        """Stops reading, and returns the input that is not in `text`. None if that has been done already."""
        if not self._reading:
            return None
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        os.write(self._stop, b"x")
        self._reading.join()
        os.read(self._stopped, 1)
        self._reading = None
        return self._rest or self._decoder.getstate()[0]

    def _frame(self, left: int, width: int) -> str:
        line, gap = "─" * (width - 2), f"\x1b[{width - 2}C"
        rows = [f"╭{line}╮", *[f"│{gap}│"] * (self._rows - 4), f"╰{line}╯"]
        return "".join(f"\x1b[{number};{left + 1}H{row}" for number, row in enumerate(rows, 1))

    def _box(self) -> str:
        place, width = f"\x1b[{self._rows - 3};{self._left + 4}H", self._columns - self._left - 7
        text = "".join(filter(str.isprintable, (self._draft + self.text)[-width:]))
        return f"{place}\x1b[{width}X" + (text or f"{_FAINT}{layout.PLACEHOLDER}{_NORMAL}{place}")

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            while self._stopped not in select.select([0, self._stopped], [], [])[0] and (data := os.read(0, 1 << 16)):
                self._take(data)
                _write(self._box())
                if b"\x03\x03" in self._rest:
                    os.kill(os.getpid(), signal.SIGINT)  # Ctrl+C twice quits, even if the start hangs.

    def _take(self, data: bytes) -> None:
        for index in range(len(data)):
            byte = data[index : index + 1]
            # In an empty box, ? opens the help, and Backspace may be meant for the draft.
            if self._rest or byte < b" " or (byte in b"?\x7f" and not self.text):
                self._rest += data[index:]
                return
            self.text = self.text[:-1] if byte == b"\x7f" else self.text + self._decoder.decode(byte)


def _write(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, text.encode(errors="replace"))
