"""The state of one session. Every change to it is recorded first, and then broadcast."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from msgspec.structs import replace

from harness_tui.approval.questions import Questions
from harness_tui.approval.spare_layer import SpareLayer
from harness_tui.config import Settings
from harness_tui.journal.conversation import Conversation
from harness_tui.journal.ledger import Ledger
from harness_tui.mcp.servers import McpServers
from harness_tui.model import choosing
from harness_tui.model.base import Model
from harness_tui.protocol import events
from harness_tui.protocol.data import Launch, Rule, Usage
from harness_tui.protocol.events import Event, Recorded
from harness_tui.providers import DEMO_MODEL
from harness_tui.sandbox import registry
from harness_tui.sandbox.base import Expiring
from harness_tui.sandbox.options import Options
from harness_tui.sandbox.origin import Copy
from harness_tui.session.guards import Guards
from harness_tui.store import catalog, log
from harness_tui.workspace.checkpoints import Checkpoints
from harness_tui.workspace.finder import Finder
from harness_tui.workspace.jobs import Jobs
from harness_tui.workspace.library import Document, Library
from harness_tui.workspace.project import Project
from harness_tui.workspace.secrets import Secrets

R = TypeVar("R", bound=Recorded)
T = TypeVar("T")


class Session:
    def __init__(self, session_id: str, launch: Launch, broadcast: Callable[[Event], None]) -> None:
        self.id = session_id
        self.broadcast = broadcast
        past, self.log_problems = log.read(catalog.log_of(session_id))
        opened = next((event for event in past if isinstance(event, events.Opened)), None)
        if opened:
            launch = replace(
                launch, folder=opened.launch.folder, sandbox=opened.launch.sandbox, demo=opened.launch.demo
            )
        self.project = Project(launch)
        self.launch = replace(launch, sandbox=self.settings.sandbox)
        self.ledger = Ledger()
        self.backend = registry.create(self.settings.sandbox, launch.folder, self._options())
        self.backend.report_to(lambda trouble: self.update(link=trouble))
        self.origin = self.backend.origin if isinstance(self.backend, Copy) else None
        self.checkpoints = Checkpoints(self.backend, self.launch)
        self.questions = Questions(broadcast)
        self.secrets = Secrets(self.backend)
        self.library = Library(self.backend)
        self.summary = catalog.Summary(session_id)
        self.jobs = Jobs(self.backend, self.spawn, lambda jobs: self.update(jobs=jobs))
        self.servers = McpServers(
            catalog.folder_of(session_id), self.spawn, lambda text: broadcast(events.Told(text, "warning"))
        )
        self.skills: dict[str, Document] = {}
        self.finder: Finder | None = None
        self.standby = SpareLayer(self.backend)
        self.budget = 0.0  # The total cost at which the running turn stops.
        self.status = events.Status(self.backend.type, is_copy=self.origin is not None)
        self.history: list[Recorded] = []
        self.conversation = Conversation()
        self.own_rules: tuple[Rule, ...] = ()
        self.choice = events.Switched(self.settings.mode)
        self.streamed: list[events.Streamed] = []
        self.outputs: dict[str, events.CallOutput] = {}
        self.pending: object = None  # The plan that a client is looking at.
        self.last_seen = past[-1].time if past else 0.0
        self.queue: list[events.Said] = []
        self.work: asyncio.Task[None] | None = None
        self.started = asyncio.Event()
        self.sending = asyncio.Lock()  # Keeps messages in the order they were sent.
        self._model: asyncio.Task[Model] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._writer = log.Writer(catalog.log_of(session_id))
        for event in past:
            self._follow(event)
        if not opened:
            self.record(events.Opened(log.FORMAT, os.uname().nodename, replace(self.launch, base_url="")))
        self._choose()

    @property
    def settings(self) -> Settings:
        return self.project.settings

    def _options(self) -> Options:
        settings, limits = self.settings, self.settings.container
        home = catalog.folder_of(self.id) / "sandbox"
        return Options(
            home,
            self.id,
            settings.pass_env,
            settings.toolchains,
            limits.network,
            limits.memory_mb,
            limits.cpus,
            limits.lifetime_minutes,
            touched=self.ledger.first,
        )

    def _choose(self) -> None:
        """Flags and variables win over what a resumed session last used, and that wins over the settings files."""
        choosing.load_stored_keys()
        settings, last = self.settings, self.choice
        told = (
            self.launch.model
            or self.launch.base_url
            or os.environ.get("HARNESS_MODEL")
            or os.environ.get("HARNESS_BASE_URL")
        )
        if told or not last.model:
            name = DEMO_MODEL if self.launch.demo else settings.model or choosing.default_name(settings.base_url)
            last = replace(last, model=name, base_url=settings.base_url, effort=settings.effort)
        self.switch(replace(last, mode=self.launch.mode or last.mode))

    def switch(self, choice: events.Switched) -> None:
        old = self.choice
        self.record(choice)
        if (old.model, old.base_url, old.effort) != (choice.model, choice.base_url, choice.effort):
            self._model = None
        self.describe()

    def describe(self) -> None:
        backend, choice = self.backend, self.choice
        unconfined = self.started.is_set() and choice.mode == "auto" and not self.confines
        self.update(
            folder=backend.command_directory,
            mode=choice.mode,
            mode_note="acts as edit: cannot confine here" if unconfined else "",
            model=choice.model,
            effort=choice.effort,
            expires_at=backend.expires_at or None if isinstance(backend, Expiring) else None,
        )

    @property
    def confines(self) -> bool:
        return self.backend.abilities.confines

    def load_model(self, again: bool = False) -> "asyncio.Task[Model]":
        task = self._model
        if again or task is None or (task.done() and task.exception()):
            choice = self.choice
            task = self.spawn(choosing.load(choice.model, choice.base_url, choice.effort, self.settings.context_window))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._model = task
        return task

    async def model(self) -> Model:
        model = await asyncio.shield(self.load_model())
        self.update(model=model.name)
        return model

    def rules(self) -> list[Rule]:
        return [*self.project.rules(), *self.own_rules]

    async def guards(self) -> Guards:
        return await Guards.of(self.backend, self.rules())

    def spawn(self, job: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=10)

    def record(self, event: R) -> R:
        event = replace(event, seq=self.history[-1].seq + 1 if self.history else 1, time=round(time.time(), 3))
        self._writer.append(event)
        before, first_change = self.status, isinstance(event, events.Changed) and not self.summary.changed
        self._follow(event)
        if (
            isinstance(event, events.Opened | events.Said | events.Renamed | events.TurnEnded | events.Restored)
            or first_change
        ):
            self.summary.save()
        if isinstance(event, events.Talk):
            self.broadcast(event)
        if self.status != before:
            self.broadcast(self.status)
        return event

    def _follow(self, event: Recorded) -> None:
        self.history.append(event)
        self.conversation.follow(event)
        self.summary.follow(event)
        self.ledger.follow(event)
        match event:
            case events.Switched():
                self.choice = event
            case events.RulesSet():
                self.own_rules = event.rules
            case events.TodosSet() | events.Rewound():
                self.status = replace(self.status, todos=self.conversation.todos)
            case events.Replied(usage=Usage(cost=cost)) | events.Spent(cost=cost) if cost:
                self.status = replace(self.status, cost=self.status.cost + cost)
            case events.Restored():
                self.summary.changed = self.ledger.steps[-1].time if self.ledger.steps else 0.0

    def update(self, **fields: object) -> None:
        status = replace(self.status, **fields)
        if status != self.status:
            self.status = status
            self.broadcast(status)

    def note(self, text: str, level: events.Level = "info", *, for_model: bool = False) -> None:
        self.record(events.Noted(text, level, for_model))

    def show_output(self, call_id: str, tail: str) -> None:
        self.outputs[call_id] = events.CallOutput(call_id, tail)
        self.broadcast(self.outputs[call_id])

    def files_changed(self, follow: str = "") -> None:
        self.broadcast(events.FilesChanged(self.ledger.marks, follow))
