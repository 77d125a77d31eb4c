"""Puts right what a session's last process left half done when it died."""

import contextlib
import posixpath
import time

from harness_tui.journal.journal import Journal
from harness_tui.policy.words import literal_pattern
from harness_tui.protocol import events
from harness_tui.sandbox.files import DRAFTS
from harness_tui.tools.pipeline import close_open
from harness_tui.workspace import tracking
from harness_tui.workspace.workspace import Workspace

_RECOVERY_SECONDS = 300
_TURN = events.Said | events.CallBegan | events.TurnEnded


async def _remove_drafts(workspace: Workspace, journal: Journal) -> None:
    last = next((event for event in reversed(journal.history) if isinstance(event, events.Changed)), None)
    for folder in {posixpath.dirname(change.path) for change in last.files} if last else ():
        for draft in await workspace.backend.expand(posixpath.join(literal_pattern(folder), DRAFTS)):
            with contextlib.suppress(OSError):
                await workspace.backend.put(draft, None)


async def recover(workspace: Workspace, journal: Journal) -> None:
    """Ends a turn that the last process left open. Nothing is run again."""
    turn = (event for event in reversed(journal.history) if isinstance(event, _TURN))
    if isinstance(next(turn, None), events.TurnEnded | None):
        return
    await _remove_drafts(workspace, journal)
    tracked = close_open(journal, "the session stopped first")
    text = "The session stopped in the middle of a turn, and was resumed from its log."
    journal.note(text, "warning", for_model=True)
    journal.record(events.TurnEnded("interrupted"))
    # Much later, the difference would be mostly the person's own work.
    if tracked and time.time() - journal.last_seen < _RECOVERY_SECONDS:
        await tracking.record_since(workspace, journal, await workspace.checkpoints.last())
