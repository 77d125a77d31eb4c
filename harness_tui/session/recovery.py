"""Puts right what a session's last process, or another's, left half done when it died."""

from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.tools.pipeline import close_open
from harness_tui.workspace.workspace import Workspace

_TURN = events.UserMessage | events.CallBegan | events.TurnEnded


async def recover(workspace: Workspace, journal: Journal) -> None:
    """Ends a turn that the last process left open. Nothing is run again."""
    turn = (event for event in reversed(journal.history) if isinstance(event, _TURN))
    if not isinstance(next(turn, None), events.TurnEnded | None):
        close_open(journal, "the session stopped first")
        text = "The session stopped in the middle of a turn, and was resumed from its log."
        journal.note(text, "warning", for_model=True)
        journal.record(events.TurnEnded("interrupted"))
    await settle_or_warn(workspace, journal)


async def settle_or_warn(workspace: Workspace, journal: Journal) -> None:
    """A warning is enough, since each later change and undo tries the recovery again, and fails if that does."""
    try:
        await workspace.settle(journal)
    except (HarnessError, OSError) as error:
        journal.note(explain(error), "warning")
