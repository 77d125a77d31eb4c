"""A prompt takes keys only once it has been seen. The clock is the test's own."""

import pytest

from harness_tui.protocol import events
from harness_tui.ui.dialogs.approval import QUIET_SECONDS


@pytest.fixture
def screen(world):
    world.model.calls("write", path="a", content="x")
    screen = world.screen()
    screen.send("go")
    screen.armed()
    return screen


def answers(screen):
    screen.sees("Done.")
    return [event.status for event in screen.session.seen(events.CallEnded)]


def test_a_key_that_waited_in_the_queue_never_answers_a_later_approval(screen):
    screen.press("y", at=-1)
    screen.press("n")
    assert answers(screen) == ["did not run"]


def test_each_early_key_starts_the_quiet_period_anew(world):
    world.model.calls("write", path="a", content="x")
    screen = world.screen()
    screen.send("go")
    screen.sees("Create this file?")
    for _ in range(4):
        screen.press("y")
        screen.clock.advance(QUIET_SECONDS * 0.75)
    screen.answer("n")
    assert answers(screen) == ["did not run"]
