import pytest

from harness_tui.protocol import events, requests
from tests.support.model import call


def resumed_after_a_crash(world, session):
    """Its log is put back as it stood while the session was running."""
    path = world.state / f"sessions/{session.id}/log.jsonl"
    as_it_stood = path.read_bytes()
    session.close()
    path.write_bytes(as_it_stood)
    return world.session(resume=session.id)


@pytest.mark.parametrize("tool", ["!", "check", "bash"])
def test_a_command_that_a_crash_cut_off_may_have_run(world, tool):
    command = "echo began; sleep 99"
    world.configure(f"check_command = '{command}'")
    session = world.session("all")
    if tool == "!":
        session.call(requests.RunUserCommand(command))
    else:
        world.model.calls_all(call("bash", command=command) if tool == "bash" else call("write", path="a", content=""))
        session.send()
    session.until(lambda: session.seen(events.CallOutput))
    resumed = resumed_after_a_crash(world, session)
    began, ended = resumed.latest(events.CallBegan), resumed.latest(events.CallEnded)
    assert (began.tool, ended.call_id, ended.status) == (tool, began.call_id, "may have run")
