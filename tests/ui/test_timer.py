import itertools
import time
from types import SimpleNamespace

import textual.timer

from harness_tui.ui.widgets import transcript


def test_the_chat_goes_on_drawing_when_the_process_is_held_up_as_a_timer_starts(world, monkeypatch):
    screen, readings = world.screen("all"), itertools.count()
    held_up = SimpleNamespace(get_time=lambda: time.monotonic() + 0.002 * next(readings))
    monkeypatch.setattr(textual.timer, "_time", held_up)
    for pause in ("FRAME_SECONDS", "BURST_SECONDS", "TYPING_SECONDS"):
        monkeypatch.setattr(transcript, pause, 0)
    world.model.calls("bash", command="echo live output; sleep 999", timeout=600)
    screen.send("go")
    screen.sees("│ live output")
