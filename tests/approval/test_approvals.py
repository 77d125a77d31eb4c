import pytest

from harness_tui.approval import prediction
from harness_tui.approval.approvals import FRAME_SECONDS
from harness_tui.protocol import events
from harness_tui.sandbox.base import BaseSandbox
from tests.support.clock import StoppedClock
from tests.support.model import call


def asked(world, command, **options):
    world.model.calls("bash", command=command)
    session = world.session("ask", **options)
    session.send()
    return session


def test_a_preview_that_is_ready_within_the_frame_opens_with_the_approval(world, confinement):
    session = asked(world, "touch made", clock=StoppedClock())
    assert session.approval().preview.state == "complete"
    assert len([event for event in session.seen(events.ApprovalChanged) if event.approval]) == 1


def test_after_the_frame_the_approval_opens_with_its_prediction(world, confinement):
    clock = StoppedClock()
    session = asked(world, "touch made; sleep 99", clock=clock)
    session.until(lambda: clock.advance(FRAME_SECONDS) or session.latest(events.ApprovalChanged).approval)
    preview = session.approval().preview
    assert (preview.state, [file.path for file in preview.files]) == ("running", ["made"])


@pytest.mark.parametrize("choice", ["keep", "session", "edit", "terminal"])
def test_an_approval_takes_only_the_answers_that_it_offers(world, choice):
    world.model.calls_all(call("read", path="~/outside"))
    session = world.session("ask")
    session.send()
    assert session.answer(choice) is False
    assert session.status.busy


def test_an_approved_command_is_predicted_and_its_paths_are_located_once(world, monkeypatch):
    predictions, located = [], []
    predict, locate = prediction.predict, BaseSandbox.locate
    monkeypatch.setattr(prediction, "predict", lambda *arguments: predictions.append(1) or predict(*arguments))
    monkeypatch.setattr(BaseSandbox, "locate", lambda self, paths: located.extend(paths) or locate(self, paths))
    world.configure('rules.deny = ["file:other"]')
    world.write("a", "old\n")
    session = asked(world, "sed -i s/old/new/ a")
    session.answer("yes")
    session.finish()
    assert (world.read("a"), len(predictions), located.count("a")) == ("new\n", 1, 1)


def test_undo_covers_an_ignored_file_that_appeared_while_the_approval_was_open(world):
    world.configure("previews = false")
    world.write(".gitignore", "build/\n")
    world.write("build/old")
    session = asked(world, "rm -r build")
    session.approval()
    world.write("build/late", "mine\n")
    session.answer("yes")
    session.finish()
    assert not world.has("build")
    session.restore("undo")
    assert world.read("build/late") == "mine\n"


def test_a_command_edited_at_the_approval_is_still_held_to_deny_rules(world):
    world.configure('rules.deny = ["rm *"]')
    world.write("a")
    session = asked(world, "touch b")
    session.answer("edit", "rm a")
    session.finish()
    assert (session.latest(events.CallEnded).status, world.has("a")) == ("did not run", True)
