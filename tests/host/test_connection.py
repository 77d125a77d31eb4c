from harness_tui.protocol import events
from harness_tui.ui.widgets.transcript import Transcript


def test_a_fault_in_showing_an_event_is_reported_and_the_screen_goes_on(world, monkeypatch):
    take = Transcript.take

    def fail_at_a_call(transcript, event):
        if isinstance(event, events.CallBegan):
            raise ValueError("a fault of ours")
        take(transcript, event)

    monkeypatch.setattr(Transcript, "take", fail_at_a_call)
    world.model.calls("glob", pattern="*")
    screen = world.screen()
    screen.send("go")
    screen.sees("could not be shown", "a fault of ours", "Done.")
    (log,) = world.state.glob("sessions/*/errors.log")
    assert "Traceback" in log.read_text()
    log.unlink()
