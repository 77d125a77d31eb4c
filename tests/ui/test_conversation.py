"""The chat's entries, folded from what a real session sends."""

import threading

from harness_tui.protocol import events, requests
from harness_tui.ui.render import entries
from harness_tui.ui.render.conversation import ChatEntries
from tests.support.model import Reply


def chat(told, kind):
    conversation = ChatEntries()
    for event in told:
        conversation.take(event)
    return [entry for entry in conversation.entries if isinstance(entry, kind)]


def test_reasoning_after_an_interruption_gets_an_entry_of_its_own(world):
    world.model.script.append(Reply([never := threading.Event()], thinking="first"))
    world.model.says("Done.", thinking="second")
    session = world.session()
    session.send()
    session.until(lambda: session.seen(events.Streamed))
    session.call(requests.Interrupt())
    session.finish()
    session.turn()
    never.set()
    assert [entry.text for entry in chat(session.events, entries.Thinking)] == ["first", "second"]


def test_a_call_that_a_log_leaves_open_stops_running_when_its_turn_ends():
    (call,) = chat([events.CallBegan("1", "!", "make"), events.TurnEnded("interrupted")], entries.CallEntry)
    assert call.ended.status == "may have run"
