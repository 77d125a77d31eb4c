"""`/btw` is answered from the conversation, and leaves no trace in it."""

import threading

import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from tests.support.model import Reply, bash


def test_every_provider_takes_a_side_question_while_a_call_waits(world, provider):
    world.write(".env", "API_TOKEN=hunter2-hunter2\n")
    world.model.script += [Reply("", [bash("touch made")], thinking="Hm."), Reply("A file."), Reply("Finished.")]
    session = world.session()
    session.send("the task")
    session.approval()
    assert session.call(requests.SideQuestion("what of hunter2-hunter2?")) == "A file."
    heard = world.model.heard
    assert [part in heard for part in ("the task", "no result yet", "what of", "hunter2")] == [True, True, True, False]
    assert session.finish("yes") == "done"
    log = (world.state / "sessions" / session.id / "log.jsonl").read_text()
    assert [part in world.model.heard + log for part in ("what of", "A file.")] == [False, False]


def test_a_failed_side_question_does_not_disturb_a_streaming_reply(world, http_model):
    go_on = threading.Event()
    world.model.script += [Reply(["First half", go_on, ", second half"]), Reply("overloaded", status=529)]
    session = world.session()
    session.send()
    session.until(lambda: session.seen(events.Streamed))
    with pytest.raises(HarnessError, match="overloaded"):
        session.call(requests.SideQuestion("why?"))
    go_on.set()
    assert (session.finish(), session.seen(events.StreamDropped), session.notes) == ("done", [], [])
    assert session.latest(events.AssistantMessage).text == "First half, second half"


def test_a_side_question_runs_no_call(world):
    world.model.calls("write", path="made", content="")
    session = world.session("all")
    assert "Send the question as a message" in session.call(requests.SideQuestion("what is in here?"))
    assert not world.has("made")
