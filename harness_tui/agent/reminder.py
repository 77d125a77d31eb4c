"""Reminds the model to check its work, if a turn changed files and ran nothing afterwards."""

import re
from collections.abc import Sequence

from harness_tui.policy.shell.parser import parse
from harness_tui.protocol import events
from harness_tui.text import some

_CHANGING = ("edit", "write", "delete", "apply_patch")
_HANDLE_FILES = {"cat", "cd", "cp", "echo", "grep", "head", "ls", "mkdir", "mv", "printf", "rm", "sed", "tail", "tee"}
_PROSE = re.compile(r"(?!.*(?:CMakeLists|requirements)).*\.(?:md|txt|rst|adoc)")


def to_check(turn: Sequence[events.Recorded]) -> str:
    """The reminder, if one is due after these events."""
    calls = {event.call_id: event for event in turn if isinstance(event, events.CallBegan)}
    unchecked: list[str] = []
    is_editing = False  # Whether the latest call that was allowed only handles files.
    for event in turn:
        match event:
            case events.CallEnded(status="did not run"):
                return ""  # The model was refused something, and should not be urged on.
            case events.CallEnded() if _checks(calls[event.call_id]):
                unchecked.clear()
            case events.CallAllowed():
                is_editing = _edits(calls[event.call_id])
            case events.Changed(by_job=False) if is_editing:
                unchecked += (change.path for change in event.files if not _PROSE.fullmatch(change.path))
    if not unchecked:
        return ""
    return (
        f"You changed {some(list(dict.fromkeys(unchecked)))} and have run nothing since. If a test or a quick run can "
        "check that, do it now, and then give your whole answer again, in the form that the person asked for. If not, "
        "or if the person asked you not to, your answer stands: end the turn in one line, without repeating yourself."
    )


def _programs(call: events.CallBegan) -> set[str]:
    return {command.name for command in parse(call.subject).commands}


def _edits(call: events.CallBegan) -> bool:
    return call.tool in _CHANGING or (call.tool == "bash" and _programs(call) <= _HANDLE_FILES)


def _checks(call: events.CallBegan) -> bool:
    return call.tool == "job" or (call.tool == "bash" and not _programs(call) <= {*_HANDLE_FILES, "git"})
