"""A real pseudo-terminal with an emulator behind it, to use the program as a person does."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import threading
import time

import pyte

PATIENCE = float(os.environ.get("HARNESS_PATIENCE", "40"))
KEYS = {
    "enter": "\r",
    "escape": "\x1b[27u",
    "tab": "\t",
    "shift+tab": "\x1b[Z",
    "backspace": "\x7f",
    "space": " ",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    "f1": "\x1bOP",
    "f2": "\x1bOQ",
    "f3": "\x1b[13~",
    "f5": "\x1b[15~",
}
# The emulator would print the tail of these as text.
_UNKNOWN = re.compile(rb"\x1b\[[<>=?][\d;]*[umq]|\x1b\[\??\d*\$p|\x1bP.*?\x1b\\", re.DOTALL)
_UNFINISHED = re.compile(rb"\x1b(?:\[[ -?]*)?\Z")
_FRAME_START, _FRAME_END = b"\x1b[?2026h", b"\x1b[?2026l"
_NARROW = re.compile("[ -~─-╿]+")


def until(condition, describe=lambda: "", timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting: {describe()}"
        time.sleep(0.01)
    return value


class _Screen(pyte.Screen):
    def draw(self, data):
        """Most of a frame is runs of blanks and borders, for which pyte would make one cell after another."""
        cursor = self.cursor
        if cursor.x + len(data) > self.columns or pyte.modes.IRM in self.mode or not _NARROW.fullmatch(data):
            super().draw(data)
            return
        cells = {letter: cursor.attrs._replace(data=letter) for letter in set(data)}
        self.buffer[cursor.y].update(enumerate(map(cells.get, data), cursor.x))
        cursor.x += len(data)


class Terminal:
    def __init__(self, argv, env, cwd, size=(160, 45)):
        self.screen = _Screen(*size)
        self.raw = bytearray()
        self.answers = {b"\x1b[?2026$p": b"\x1b[?2026;2$y"}  # What to reply when the program sends a query.
        self._stream = pyte.ByteStream(self.screen)
        self._fed = 0
        self._lines = None
        self.arrived = threading.Condition()
        self.master, self.slave = os.openpty()
        self._set_size(*size)
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "-c", *map(str, argv)], env=env, cwd=cwd, stdin=self.slave, stdout=self.slave, stderr=self.slave
        )
        self._open = True
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        waiting = select.poll()
        waiting.register(self.master, select.POLLIN)
        while self._open:
            if waiting.poll(50):
                data = os.read(self.master, 1 << 16)
                with self.arrived:
                    self.raw += data
                    self.arrived.notify_all()
                for query, answer in self.answers.items():
                    if query in data:
                        os.write(self.master, answer)

    def _set_size(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def resize(self, columns, rows):
        self.lines()
        self.screen.resize(rows, columns)
        self._lines = None
        self._set_size(columns, rows)

    def lines(self):
        new = bytes(self.raw[self._fed :])
        # A terminal with synchronized output shows a frame only once it is whole.
        if (begun := new.rfind(_FRAME_START)) > new.rfind(_FRAME_END):
            new = new[:begun]
        new = _UNFINISHED.sub(b"", new)
        # A waiting test asks a hundred times a second, and must leave the processor to the program.
        if new or self._lines is None:
            self._fed += len(new)
            self._stream.feed(_UNKNOWN.sub(b"", new))
            rows = (self.screen.buffer[y] for y in range(self.screen.lines))
            self._lines = ["".join(row[x].data for x in range(self.screen.columns)) for row in rows]
        return self._lines

    @property
    def text(self):
        return "\n".join(self.lines())

    def sees(self, *texts):
        until(lambda: all(text in self.text for text in texts), lambda: f"{texts} on\n{self.text}")

    def loses(self, text):
        until(lambda: text not in self.text, lambda: f"{text!r} to leave\n{self.text}")

    def find(self, text):
        self.sees(text)
        return next((line.index(text), y) for y, line in enumerate(self.lines()) if text in line)

    def cell(self, text):
        x, y = self.find(text)
        return self.screen.buffer[y][x]

    def type(self, text):
        data = text.encode()
        while data:
            data = data[os.write(self.master, data) :]

    def press(self, *keys):
        self.type("".join(chr(ord(key[5]) & 31) if key.startswith("ctrl+") else KEYS.get(key, key) for key in keys))

    def paste(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")

    def click(self, text):
        x, y = self.find(text)
        self.type(f"\x1b[<0;{x + 2};{y + 1}M\x1b[<0;{x + 2};{y + 1}m")

    def send(self, message):
        self.type(message + "\r")

    def armed(self, hint="n deny"):
        """Waits until an approval takes keys, which it shows by drawing them in bold."""
        until(lambda: self.cell(hint).bold, lambda: f"the approval to take keys\n{self.text}")

    def answer(self, key):
        self.armed("k apply" if key == "k" else "n deny")
        self.press(key)

    def exit_status(self):
        until(lambda: self.process.poll() is not None, lambda: f"the program to end\n{self.text}")
        return self.process.returncode

    def hang_up(self):
        if self._open:
            self._open = False
            self._reader.join()
            os.close(self.master)
            os.close(self.slave)

    def close(self):
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self.process.kill()
        self.process.wait()
