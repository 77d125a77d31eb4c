"""Runs the screen, and leaves the terminal as it was found."""

import contextlib
import os
import sys
import termios

from harness_tui import config
from harness_tui.fast_import import uncollected
from harness_tui.host.host import Host
from harness_tui.host.spawn import SessionSocket
from harness_tui.text import visible


def run(host: Host, link: SessionSocket) -> int:
    found = termios.tcgetattr(0)
    try:
        # Keys typed while the screen loads wait unechoed, and Enter stays Enter.
        quiet = termios.tcgetattr(0)
        quiet[0] &= ~(termios.ICRNL | termios.IXON)
        quiet[3] &= ~(termios.ECHO | termios.ICANON)
        termios.tcsetattr(0, termios.TCSANOW, quiet)
        settings = config.for_screen(link.launch)
        # At Textual's usual 60 frames a second, a key typed while text streams waits for the next frame.
        os.environ.setdefault("TEXTUAL_FPS", "1000")
        # Threads read keys and write frames, and would otherwise wait 5 ms for their turn while a frame is drawn.
        sys.setswitchinterval(0.0002)
        with uncollected():
            from harness_tui.clock import Clock
            from harness_tui.ui.app import HarnessApp

            app = HarnessApp(host, link, settings, Clock(), cooked=found)
        if os.environ["TEXTUAL_FPS"] == "1000":
            del os.environ["TEXTUAL_FPS"]  # Not for the editor or the next session to inherit.
        farewell = app.run()
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, found)
    if isinstance(farewell, Exception):
        raise farewell
    if farewell:
        print(visible(farewell), file=sys.stderr)
    return app.return_code or 0
