"""Puts right what a session's last process left half done when it died."""

import contextlib
import posixpath
import time

from harness_tui.policy.words import literal_pattern
from harness_tui.protocol import events
from harness_tui.sandbox.files import DRAFTS
from harness_tui.session import calls
from harness_tui.session.session import Session
from harness_tui.workspace import tracking

_RECOVERY_SECONDS = 300


async def _remove_drafts(session: Session) -> None:
    last = next((event for event in reversed(session.journal.history) if isinstance(event, events.Changed)), None)
    for folder in {posixpath.dirname(change.path) for change in last.files} if last else ():
        for draft in await session.workspace.backend.expand(posixpath.join(literal_pattern(folder), DRAFTS)):
            with contextlib.suppress(OSError):
                await session.workspace.backend.put(draft, None)


async def recover(session: Session) -> None:
    """Ends a turn that the last process left open. Nothing is run again."""
    turn = (
        e
        for e in reversed(session.journal.conversation.talk)
        if isinstance(e, events.Said | events.CallBegan | events.TurnEnded)
    )
    if isinstance(next(turn, None), events.TurnEnded | None):
        return
    await _remove_drafts(session)
    tracked = calls.close_open(session, "the session stopped first")
    session.journal.note(
        "The session stopped in the middle of a turn, and was resumed from its log.", "warning", for_model=True
    )
    session.journal.record(events.TurnEnded("interrupted"))
    # Much later, the difference would be mostly the person's own work.
    if tracked and time.time() - session.journal.last_seen < _RECOVERY_SECONDS:
        await tracking.record_since(session.workspace, session.journal, await session.workspace.checkpoints.last())
