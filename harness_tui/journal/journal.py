"""Records each event in the session's log, updates the state that follows from it, and then broadcasts it."""

import time
from typing import TypeVar

from msgspec.structs import replace

from harness_tui.journal.conversation import Conversation
from harness_tui.journal.goal import Goal
from harness_tui.journal.ledger import Ledger
from harness_tui.journal.live import Live
from harness_tui.protocol import events
from harness_tui.protocol.data import Launch, Rule, Version
from harness_tui.store import catalog, log

R = TypeVar("R", bound=events.Recorded)
_SUMMARISED = events.Opened | events.UserMessage | events.Renamed | events.TurnEnded | events.Restored


class Journal:
    def __init__(self, session_id: str, live: Live) -> None:
        self.id = session_id
        self.live = live
        self.history: list[events.Recorded] = []
        self.conversation = Conversation()
        self.ledger = Ledger()
        self.summary = catalog.Summary(session_id)
        self.launch: Launch | None = None  # What the session was first opened with.
        self.choice = events.Switched("ask")
        self.rules: tuple[Rule, ...] = ()  # The rules for this session alone.
        self.running_jobs: tuple[str, ...] = ()
        self.goal = Goal()
        self.swapped: dict[str, Version | None] = {}
        self.cost = 0.0
        self.cost_at_message = 0.0  # When the person's latest message came.
        self.steps = 0  # The model's replies since then.
        self.subagents: dict[str, float] = {}  # As on the card.
        self._sent = self._cached = 0  # Tokens.
        self._writer: log.Writer | None = None  # A session that fails to open leaves no log.
        self._unwritten: list[events.Recorded] = []
        past, self.problems = log.read(catalog.log_of(session_id))
        for event in past:
            self._follow(event)

    def record(self, event: R) -> R:
        event = replace(event, seq=self.history[-1].seq + 1 if self.history else 1, time=round(time.time(), 3))
        self._unwritten.append(event)
        try:
            self._flush()
        except log.LogError:
            # An outcome must be shown even so, and is written as soon as there is room.
            if not isinstance(event, log.OUTCOMES):
                self._unwritten.pop()
                raise
        first_change = isinstance(event, events.Changed) and not self.summary.changed
        self._follow(event)
        if first_change or isinstance(event, _SUMMARISED):
            self.summary.save()
        if isinstance(event, events.ChatEvent):
            self.live.broadcast(event)
        cached = round(self._cached / max(self._sent, 1), 2)
        todos, goal = self.conversation.todos, self.goal.unmet
        self.live.update(title=self.summary.title, cost=self.cost, cached=cached, todos=todos, goal=goal)
        return event

    def _flush(self) -> None:
        self._writer = self._writer or log.Writer(catalog.log_of(self.id))
        while self._unwritten:
            self._writer.append(self._unwritten[0])
            del self._unwritten[0]

    def close(self) -> None:
        if self._writer:
            self._writer.release()
            self._flush()
            self._writer.close()
            self._writer = None
        self.summary.save()

    def _follow(self, event: events.Recorded) -> None:
        self.history.append(event)
        self.conversation.follow(event)
        self.summary.follow(event)
        self.ledger.follow(event)
        self.goal.follow(event)
        match event:
            case events.Opened():
                self.launch = event.launch
            case events.Switched():
                self.choice = event
            case events.RulesSet():
                self.rules = event.rules
            case events.Swapped():
                self.swapped = event.files
            case events.JobsRunning():
                self.running_jobs = event.names
            case events.UserMessage():
                self.cost_at_message, self.steps = self.cost, 0
            case events.AssistantMessage(usage=usage):
                self.steps += 1
                self.cost += usage.cost
                self._sent += usage.sent
                self._cached += usage.cached
            case events.ExtraCost():
                self.cost += event.cost
            case events.Restored():
                self.summary.changed = self.ledger.steps[-1].time if self.ledger.steps else 0.0

    def note(self, text: str, level: events.Level = "info", *, for_model: bool = False) -> None:
        self.record(events.Notice(text, level, for_model))

    def note_once(self, text: str, level: events.Level = "info", *, for_model: bool = False) -> None:
        if not any(isinstance(event, events.Notice) and event.text == text for event in self.conversation.chat):
            self.note(text, level, for_model=for_model)

    def files_changed(self, follow: str = "") -> None:
        self.live.broadcast(events.FilesChanged(self.ledger.marks, follow))
