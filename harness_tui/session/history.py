"""Pages through the conversation, forks it and rewinds it."""

import bisect
import shutil

from msgspec.structs import replace

from harness_tui.approval.approvals import Approvals
from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.store import catalog, log

PAGE = 120
_NOT_FORKED = events.Changed | events.Restored | events.JobsRunning | events.Proved | events.Swapped


def _page(chat: list[events.ChatEvent], end: int) -> int:
    """Where the page before `end` starts: never between a call and its result."""
    start = max(end - PAGE, 0)
    while start and not isinstance(chat[start], events.UserMessage | events.AssistantMessage):
        start -= 1
    return start


def catch_up(journal: Journal, approvals: Approvals) -> list[events.Event]:
    """All that a client needs to show the session as it stands. Its cost does not grow with the session."""
    start = _page(journal.conversation.chat, len(journal.conversation.chat))
    return [
        events.Reset(more=start > 0),
        *journal.conversation.chat[start:],
        *journal.live.so_far(),
        events.FilesChanged(journal.ledger.marks),
        events.ApprovalChanged(approvals.open),
        events.Ready(),
    ]


def older(chat: list[events.ChatEvent], before: int) -> list[events.ChatEvent]:
    end = bisect.bisect_left(chat, before, key=lambda event: event.seq)
    return chat[_page(chat, end) : end]


def list_messages(chat: list[events.ChatEvent]) -> list[tuple[int, str]]:
    return [(e.seq, e.text) for e in reversed(chat) if isinstance(e, events.UserMessage) and not e.mid_turn]


def rewind(journal: Journal, approvals: Approvals, seq: int) -> None:
    journal.record(events.Rewound(seq))
    text = "The person rewound the conversation to here."
    if any(step.seq >= seq for step in journal.ledger.steps):
        text += " Files keep the changes that were made after it."
    journal.note(text, "quiet", for_model=True)
    for event in catch_up(journal, approvals):
        journal.live.broadcast(event)


def fork(journal: Journal, works_on_copy: bool) -> str:
    """The fork gets the conversation. Jobs and undo stay with this session, so that nothing is taken back twice."""
    new_id, last = catalog.new_id(), journal.history[-1]
    copied = [event for event in journal.history if not isinstance(event, _NOT_FORKED)]
    if isinstance(opened := copied[0], events.Opened):
        copied[0] = replace(opened, launch=replace(opened.launch, parent="", attempt=None))
    copied.append(events.Renamed(f"{journal.summary.title} (fork)", seq=last.seq + 1, time=last.time + 0.001))
    if works_on_copy:
        text = "This fork works on a fresh copy, without the changes that had not been applied."
        copied.append(events.Notice(text, "warning", True, seq=last.seq + 2, time=last.time + 0.001))
    with catalog.locked(new_id):
        writer, summary = log.Writer(catalog.log_of(new_id)), catalog.Summary(new_id)
        try:
            for event in copied:
                writer.append(event)
                summary.follow(event)
        except HarnessError:
            shutil.rmtree(catalog.folder_of(new_id))
            raise
        finally:
            writer.close()
        summary.save()
    return new_id
