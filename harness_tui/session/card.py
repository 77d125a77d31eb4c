"""Keeps a session's card on the board up to date, from what its clients are told."""

import asyncio
import contextlib
import time
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.files import Change
from harness_tui.formats import diffs
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.protocol.answer import FinalAnswer
from harness_tui.protocol.data import Approval, Card, FileDiff, State
from harness_tui.store import board, catalog
from harness_tui.tasks import merge_task
from harness_tui.text import bounded
from harness_tui.workspace.workspace import Workspace

_WRITE_SECONDS = 0.15
_STREAM_SECONDS = 2  # Every screen in the folder reads each card that is written.
_MAX_STEP, _MAX_WORDS, _MAX_LISTED, _MAX_COUNTED = 200, 4000, 50, 1000
# From one process of a session to the next.
_LASTING = ("step", "words", "outcome", "branch", "pull_request", "evidence")
_URGENT = attrgetter("state", "cost", "cost_left", "subagents", "evidence")  # Other sessions act on these.


class OwnCard:
    def __init__(self, workspace: Workspace, journal: Journal) -> None:
        self._workspace, self._journal = workspace, journal
        launch = workspace.project.launch
        self._folder = launch.folder
        new = Card(journal.id, journal.history[0].time, launch.role == "task", bool(workspace.origin))
        new = replace(new, parent=launch.parent, attempt=launch.attempt)
        old = board.read(self._folder, journal.id) if len(journal.history) > 1 else None
        self._card = replace(new, **{name: getattr(old, name) for name in _LASTING}) if old else new
        self._approval: Approval | None = None
        self._doing, self._outcome = self._card.step, self._card.outcome
        self._answer, self._streamed_at = FinalAnswer(), 0.0
        self._written: Card | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._counting: asyncio.Task[None] | None = None
        self._is_stale = self._is_closed = False

    def follow(self, event: events.Event) -> None:
        self._answer.follow(event)
        match event:
            case events.UserMessage():
                self._doing, self._card = "thinking", replace(self._card, evidence=None)
            case events.CallBegan():
                self._doing = f"{event.tool} {event.subject}"
            case events.AssistantMessage() if event.text.strip():
                self._take_words(self._answer.text or event.text)
            case events.Streamed(thinking=False) if time.monotonic() - self._streamed_at > _STREAM_SECONDS:
                self._streamed_at = time.monotonic()
                self._take_words(self._journal.live.streamed(thinking=False))
            case events.Notice(level="error"):
                self._doing = event.text
            case events.TurnEnded():
                self._outcome = event.outcome
            case events.ApprovalChanged():
                self._approval = event.approval
            case events.FilesChanged():
                self.list_changes()
            case events.Status():
                pass
            case _:
                return
        self._show()

    def _take_words(self, text: str) -> None:
        self._doing, self._card = "", replace(self._card, words=bounded(text, _MAX_WORDS))

    def _show(self) -> None:
        status, approval, card = self._journal.live.status, self._approval, self._card
        is_starting = card.is_task and not self._journal.summary.messages
        state: State = "waiting" if approval else "working" if status.busy or status.awaited or is_starting else "idle"
        is_queued = status.activity == "waiting for another task to end"
        step = f"{approval.title} {approval.subject}" if approval else self._doing
        step = f"waiting for {status.awaited}" if status.awaited and not approval else step
        journal, max_cost = self._journal, self._workspace.project.settings.max_cost
        self._card = replace(
            card,
            sandbox=status.sandbox,
            title=status.title or self._workspace.project.launch.title,
            state=state,
            outcome="queued" if is_queued else "" if state == "working" else self._outcome,
            branch=status.branch or card.branch,
            pull_request=status.pull_request or card.pull_request,
            step=(status.activity or "") if is_queued or is_starting else " ".join(step[:_MAX_STEP].split()),
            approval=approval.id if approval else "",
            cost=journal.cost,
            model=status.model,
            subagents=dict(journal.subagents),
            cost_left=max_cost - (journal.cost - journal.cost_at_message),
            evidence=status.evidence or card.evidence,
            ports=tuple(outside for job in status.running_jobs for _, outside in job.ports),
        )
        if not self._written or _URGENT(self._card) != _URGENT(self._written):
            self._write()
        elif not self._timer and self._card != self._written:
            self._timer = asyncio.get_running_loop().call_later(_WRITE_SECONDS, self._write)

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._written = None, self._card
        if not self._is_closed:
            board.write(self._folder, self._card)

    def list_changes(self) -> None:
        self._is_stale = True
        if not self._is_closed and (not self._counting or self._counting.done()):
            self._counting = self._workspace.background.spawn(self._count_until_current())

    async def _count_until_current(self) -> None:
        while self._is_stale:
            self._is_stale = False
            with contextlib.suppress(HarnessError, OSError):
                rows, changed = await self._changed_files()
                added, removed = sum(row.added for row in rows), sum(row.removed for row in rows)
                self._card = replace(
                    self._card, added=added, removed=removed, files=rows[:_MAX_LISTED], changed=changed
                )
                self._show()
            await asyncio.sleep(_WRITE_SECONDS)

    async def _changed_files(self) -> tuple[tuple[FileDiff, ...], int]:
        """The first rows, and how many there are. Counting lines takes time, so only a copy does it."""
        workspace, ledger = self._workspace, self._journal.ledger
        if not workspace.origin:
            return tuple(FileDiff(*marked) for marked in islice(ledger.marks.items(), _MAX_LISTED)), len(ledger.marks)
        changed = [path for path in ledger.marks if not workspace.sandbox.ignored(path)]
        paths = sorted(changed)[:_MAX_COUNTED]
        now = await workspace.sandbox.nodes_at(paths) if paths else {}
        first = {path: ledger.first.get(path) for path in paths}

        def count() -> tuple[FileDiff, ...]:
            before = {
                path: merge_task.base_of(workspace, path) or workspace.undo_store.node(first[path]) for path in paths
            }
            rows = [diffs.describe(Change(path, before[path], now.get(path))) for path in paths]
            return tuple(FileDiff(row.path, row.mark, row.added, row.removed) for row in rows)

        return await asyncio.to_thread(count), len(changed)

    def close(self) -> None:
        """The card stays for as long as the session's copy does."""
        self._is_closed = True
        if catalog.has_copy(self._journal.id):
            board.write(self._folder, replace(self._card, state="ended", approval="", ports=()))
        else:
            board.remove(self._folder, self._journal.id)
