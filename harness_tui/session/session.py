"""Wires the parts of a session together. Each of them keeps its own state."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from harness_tui.agent import subagent
from harness_tui.approval.questions import Questions
from harness_tui.background import Background
from harness_tui.clock import Clock
from harness_tui.config import Settings
from harness_tui.journal.journal import Journal
from harness_tui.journal.live import Live
from harness_tui.model import choosing
from harness_tui.model.mcp_servers import McpServers
from harness_tui.protocol import events
from harness_tui.protocol.data import Launch
from harness_tui.providers import DEMO_MODEL
from harness_tui.sandbox import registry
from harness_tui.sandbox.base import Expiring
from harness_tui.sandbox.options import Options
from harness_tui.session.turns import Turns
from harness_tui.store import catalog, log
from harness_tui.tools.call import Turn
from harness_tui.workspace.project import Project
from harness_tui.workspace.workspace import Workspace


class Session:
    def __init__(
        self, session_id: str, launch: Launch, broadcast: Callable[[events.Event], None], clock: Clock
    ) -> None:
        self.background, live = Background(), Live(broadcast)
        self.journal = journal = Journal(session_id, live)
        if first := journal.launch:
            launch = replace(launch, folder=first.folder, sandbox=first.sandbox, demo=first.demo)
        project = Project(launch)
        backend = registry.create(project.settings.sandbox, launch.folder, _options(project.settings, journal))
        backend.report_to(lambda trouble: live.update(link=trouble))
        self.workspace = Workspace(project, backend, self.background, live)
        self.questions = Questions(broadcast, clock)
        self.mcp = McpServers(catalog.folder_of(session_id), self.background, live.warn)
        self.model = choosing.ChosenModel(journal, project, self.background)
        self.started = asyncio.Event()
        new_turn = partial(Turn, self.workspace, journal, self.questions, self.mcp, self.model, subagent.explore)
        self.turns = Turns(self.workspace, journal, self.background, new_turn)
        if not first:
            opened = replace(launch, sandbox=project.settings.sandbox, base_url="")
            journal.record(events.Opened(log.FORMAT, os.uname().nodename, opened))
        self.switch(_first_choice(project, journal.choice))

    def switch(self, choice: events.Switched) -> None:
        self.journal.record(choice)
        self.describe()

    def describe(self) -> None:
        backend, choice = self.workspace.backend, self.journal.choice
        unconfined = self.started.is_set() and choice.mode == "auto" and not backend.abilities.confines
        self.journal.live.update(
            sandbox=backend.type,
            is_copy=self.workspace.origin is not None,
            folder=backend.command_directory,
            mode=choice.mode,
            mode_note="acts as edit: cannot confine here" if unconfined else "",
            model=choice.model,
            effort=choice.effort,
            expires_at=backend.expires_at or None if isinstance(backend, Expiring) else None,
        )


def _options(settings: Settings, journal: Journal) -> Options:
    return Options(
        catalog.folder_of(journal.id) / "sandbox",
        journal.id,
        settings.pass_env,
        settings.toolchains,
        settings.container,
        touched=journal.ledger.first,
    )


def _first_choice(project: Project, last: events.Switched) -> events.Switched:
    """Flags and variables win over what a resumed session last used, and that wins over the settings files."""
    choosing.load_stored_keys()
    launch, settings = project.launch, project.settings
    told = launch.model or launch.base_url or os.environ.get("HARNESS_MODEL") or os.environ.get("HARNESS_BASE_URL")
    if told or not last.model:
        name = DEMO_MODEL if launch.demo else settings.model or choosing.default_name(settings.base_url)
        last = replace(last, model=name, base_url=settings.base_url, effort=settings.effort)
    was_recorded = last.seq > 0
    return replace(last, mode=launch.mode or (last.mode if was_recorded else settings.mode))
