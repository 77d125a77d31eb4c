"""Reminds the model to check its work, if a turn changed files and ran nothing afterwards."""

from collections.abc import Sequence

from harness_tui.protocol import events
from harness_tui.text import some

_CHANGING = ("edit", "write", "delete", "apply_patch")
_RUNNING = ("bash", "job")
_PROSE = (".md", ".txt", ".rst", ".adoc")


def to_check(turn: Sequence[events.Recorded]) -> str:
    """The reminder, if one is due after these events."""
    calls = {event.call_id: event for event in turn if isinstance(event, events.CallBegan)}
    unchecked: dict[str, None] = {}
    for result in (event for event in turn if isinstance(event, events.CallEnded)):
        call = calls[result.call_id]
        if result.status == "did not run":
            return ""  # It was refused something, and should not be urged on.
        if call.tool in _RUNNING:
            unchecked.clear()
        elif call.tool in _CHANGING and result.status == "ok" and not call.subject.endswith(_PROSE):
            unchecked[call.subject] = None
    if not unchecked:
        return ""
    return (
        f"You changed {some(list(unchecked))} and have run nothing since. If a test or a quick run can check that, "
        "do it now. If not, or if the person asked you not to, end the turn in one line, without repeating yourself."
    )
