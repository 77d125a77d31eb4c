"""Textual's terminal driver, made thriftier: it sleeps when nobody types, and repeats no colour code."""

import codecs
import os
import re
import select
import signal
from functools import lru_cache

from textual import constants
from textual.drivers.linux_driver import LinuxDriver

from harness_tui.ui.early_input import ALTERNATE_SCREEN
from harness_tui.ui.key_codes import REPORT_LAYOUT, KeyCodes, KeyParser

_STYLED = re.compile(r"\x1b\[([\d;]+)m([^\x1b]*)\x1b\[0m")
_PARAMETER = re.compile(r"[34]8;2;\d+;\d+;\d+|[34]8;5;\d+|\d+")
_MOVES_ONLY = re.compile(r"(?:\x1b\[\d+;\d+H)*")
_ALERT_TICKS = 20  # Textual tells Esc from the start of a code by ticks, so they go on for a while after a key.


@lru_cache(maxsize=4096)
def _transition(old: str, new: str) -> str:
    """The shortest code that turns one style into another."""

    def parts(style: str) -> dict[str, str]:
        layers = {"3": "ink", "9": "ink", "4": "paper", "10": "paper"}
        return {layers.get(p.partition(";")[0][:-1], p): p for p in _PARAMETER.findall(style)}

    before, after = parts(old), parts(new)
    if before.keys() - after.keys():
        return f"\x1b[0;{new}m"
    changed = [parameter for name, parameter in after.items() if before.get(name) != parameter]
    return f"\x1b[{';'.join(changed)}m" if changed else ""


def without_repeats(data: str) -> str:
    """Textual sets every colour anew for each run of text, which is most of what a frame weighs."""
    pieces, style, position = [], "", 0
    for run in _STYLED.finditer(data):
        between = data[position : run.start()]
        if style and between and not _MOVES_ONLY.fullmatch(between):
            pieces.append("\x1b[0m")
            style = ""
        pieces += (between, _transition(style, run[1]), run[2])
        style, position = run[1], run.end()
    return "".join((*pieces, "\x1b[0m" if style else "", data[position:]))


class Driver(LinuxDriver):
    _wake: tuple[int, int] | None = None
    _unread = b""
    _is_taking_over = False

    def start_application_mode(self) -> None:
        if (early := getattr(self._app, "early", None)) and (unread := early.hand_over()) is not None:
            self._unread, self._is_taking_over = unread, True
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self._is_taking_over = False
        if not constants.DISABLE_KITTY_KEY:
            self.write(REPORT_LAYOUT)

    def write(self, data: str) -> None:
        if not (self._is_taking_over and data == ALTERNATE_SCREEN):  # A second switch would blank the screen.
            super().write(without_repeats(data))

    def _sigtstp_application(self, *_: object) -> None:
        """Left to `job_control`."""

    def _sigcont_application(self, *_: object) -> None:
        """Left to `job_control`."""

    def disable_input(self) -> None:
        if self._wake and not self.exit_event.is_set():
            os.write(self._wake[1], b"x")
        super().disable_input()

    def run_input_thread(self) -> None:
        self._wake = wake = self._wake or os.pipe()
        parser, codes, alert = KeyParser(self._debug), KeyCodes(), 0
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while not self.exit_event.is_set():
            ready = select.select([self.fileno, wake[0]], [], [], 0 if self._unread else 0.05 if alert else None)[0]
            alert = _ALERT_TICKS if ready or self._unread else alert - 1
            if wake[0] in ready:
                os.read(wake[0], 64)
            text, self._unread = decoder.decode(self._unread), b""
            if self.fileno in ready:
                try:
                    data = os.read(self.fileno, 1 << 16)
                except OSError:
                    data = b""
                if not data:
                    # Not every dropped terminal sends the signal itself.
                    os.kill(os.getpid(), signal.SIGHUP)
                    return
                text += decoder.decode(data)
            text = codes.feed(text)
            for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                self.process_message(message)
