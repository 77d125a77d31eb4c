"""Keys do what the screen promised, however far they run ahead of it or of the session."""

import threading

import pytest

from harness_tui.protocol import events
from harness_tui.store import log
from tests.support.model import Reply
from tests.support.terminal import until

pytestmark = pytest.mark.usefixtures("program")


def modes_and_messages(world):
    (path,) = world.state.glob("sessions/*/log.jsonl")
    wanted = (event for event in log.read(path)[0] if isinstance(event, events.Switched | events.UserMessage))
    return [event.text if isinstance(event, events.UserMessage) else event.mode for event in wanted]


def test_a_late_status_does_not_move_the_mode_that_was_chosen_since(world):
    terminal = world.open()
    with world.stalled():
        terminal.send("/mode auto")
        terminal.send("/rename late")
        terminal.sees("· auto ·")
        terminal.press("shift+tab")
        terminal.sees("· all ·")
    terminal.sees("Renamed")
    terminal.press("shift+tab")
    until(lambda: modes_and_messages(world)[-1] == "read-only", lambda: terminal.text)
    terminal.sees("· read-only ·")


def test_modes_on_the_way_never_take_effect_and_a_message_gets_the_one_on_screen(world):
    terminal = world.open()
    terminal.press(*["shift+tab"] * 4)
    until(lambda: modes_and_messages(world)[-1] == "read-only")
    terminal.press("shift+tab", "shift+tab", "g", "o", "enter")
    terminal.sees("Done.")
    assert modes_and_messages(world) == ["ask", "read-only", "edit", "go"]
    terminal.press("shift+tab")
    until(lambda: modes_and_messages(world)[-1] == "auto")


def test_escape_interrupts_a_message_that_the_session_has_yet_to_take(world):
    world.model.script.append(Reply([never := threading.Event()]))
    terminal = world.open()
    with world.stalled():
        terminal.press("g", "o", "enter", "escape", *"oops")
        terminal.sees("oops")
    terminal.sees("› go", "Interrupted.")
    never.set()


def test_typing_is_kept_while_a_queued_message_is_on_its_way_back(world):
    world.model.script.append(Reply(["Thinking", never := threading.Event()]))
    terminal = world.open()
    terminal.send("go")
    terminal.sees("Thinking")
    terminal.send("use tabs")
    terminal.sees("queued")
    with world.stalled():
        terminal.press("up")
        terminal.sees("working… ·")
        terminal.type("and spaces")
        terminal.sees("and spaces")
    terminal.loses("queued")
    terminal.sees("use tabs", "and spaces")
    never.set()


def test_what_follows_a_command_in_one_burst_goes_where_the_command_leads(world):
    terminal = world.open()
    terminal.send("first")
    terminal.sees("Done.")
    terminal.loses("interrupt")
    terminal.press("up", "!", "enter")
    terminal.sees("› first!")
    until(lambda: terminal.text.count("Done.") == 2)
    terminal.loses("interrupt")
    with world.stalled():
        terminal.type("/new\rsecond\rthird")
        terminal.sees("third")
    terminal.loses("first")
    terminal.sees("› second", "Done.", "third")
    assert "first" not in [message["content"] for message in world.model.requests[-1]["messages"]]
    terminal.press("ctrl+c")
    terminal.type("/rename\r\x15Named\r")
    terminal.sees("Renamed to “Named”")
