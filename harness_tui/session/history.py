"""Pages through, renames, forks and rewinds the conversation."""

import bisect
import os
import shutil

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.protocol.events import Event, Recorded
from harness_tui.session.state import Session
from harness_tui.session.turns import require_idle
from harness_tui.store import catalog, log

PAGE = 120


def _page(talk: list[events.Talk], end: int) -> int:
    """Where the page before `end` starts: never between a call and its result."""
    start = max(end - PAGE, 0)
    while start and not isinstance(talk[start], events.Said | events.Replied):
        start -= 1
    return start


def catch_up(session: Session) -> list[Event]:
    """All that a client needs to show the session as it stands. Its cost does not grow with the session."""
    start = _page(session.conversation.talk, len(session.conversation.talk))
    streamed = [
        events.Streamed(text, thinking)
        for thinking in (True, False)
        if (text := "".join(piece.text for piece in session.streamed if piece.thinking == thinking))
    ]
    return [
        events.Reset(more=start > 0),
        *session.conversation.talk[start:],
        *streamed,
        *session.outputs.values(),
        session.status,
        events.FilesChanged(session.ledger.marks),
        events.Asking(session.questions.open),
        events.Ready(),
    ]


async def older(session: Session, request: requests.Older) -> list[object]:
    end = bisect.bisect_left(session.conversation.talk, request.before, key=lambda event: event.seq)
    return list(session.conversation.talk[_page(session.conversation.talk, end) : end])


async def list_messages(session: Session, request: requests.ListMessages) -> list[tuple[int, str]]:
    return [
        (e.seq, e.text) for e in reversed(session.conversation.talk) if isinstance(e, events.Said) and not e.mid_turn
    ]


async def rename(session: Session, request: requests.Rename) -> None:
    session.record(events.Renamed(request.title.strip()[:200]))


async def rewind(session: Session, request: requests.RewindTalk) -> None:
    require_idle(session)
    session.record(events.Rewound(request.seq))
    files = (
        "Files keep the changes that were made after it."
        if any(s.seq >= request.seq for s in session.ledger.steps)
        else ""
    )
    session.note(f"The person rewound the conversation to here. {files}".strip(), "quiet", for_model=True)
    for event in catch_up(session):
        session.broadcast(event)


async def fork(session: Session, request: requests.Fork) -> str:
    """The fork gets the conversation. Undo stays with this session, so that no change can be taken back twice."""
    require_idle(session)
    new_id = catalog.new_id()
    lock = catalog.try_lock(new_id)
    assert lock is not None
    try:
        writer, summary = log.Writer(catalog.log_of(new_id)), catalog.Summary(new_id)
        last = session.history[-1]
        extra: list[Recorded] = [
            events.Renamed(f"{session.summary.title} (fork)", seq=last.seq + 1, time=last.time + 0.001)
        ]
        if session.origin:
            text = "This fork works on a fresh copy, without the changes that had not been applied."
            extra.append(events.Noted(text, "warning", True, seq=last.seq + 2, time=last.time + 0.001))
        for event in [*session.history, *extra]:
            if not isinstance(event, events.Changed | events.Restored):
                writer.append(event)
                summary.follow(event)
        summary.save()
    except HarnessError:
        shutil.rmtree(catalog.folder_of(new_id))
        raise
    finally:
        os.close(lock)
    return new_id
