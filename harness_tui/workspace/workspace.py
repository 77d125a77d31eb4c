"""All that lasts as long as the workspace is open."""

from collections.abc import Sequence

from harness_tui.background import Background
from harness_tui.journal.live import Live
from harness_tui.policy.file_rules import Anchor, FileRules, fixed_start, restricts_files
from harness_tui.protocol.data import Rule
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.origin import Copy
from harness_tui.workspace.checkpoints import Checkpoints
from harness_tui.workspace.finder import Finder
from harness_tui.workspace.jobs import Jobs
from harness_tui.workspace.project import Project
from harness_tui.workspace.secrets import Secrets


class Workspace:
    def __init__(self, project: Project, backend: Backend, background: Background, live: Live) -> None:
        self.project = project
        self.backend = backend
        self._background = background
        self.origin = backend.origin if isinstance(backend, Copy) else None
        self.checkpoints = Checkpoints(backend, project.launch.folder)
        self.secrets = Secrets(backend)
        self.finder = Finder(backend)
        self.jobs = Jobs(backend, background, live)

    def warm_up(self) -> None:
        self._background.spawn(self.checkpoints.warm_up())


async def file_rules(backend: Backend, rules: Sequence[Rule]) -> FileRules:
    chosen = list(filter(restricts_files, rules))
    anchors = []
    for side in (backend, backend.origin.backend) if isinstance(backend, Copy) else (backend,):
        starts = await side.resolve(list(map(fixed_start, chosen)))
        anchors += [Anchor(rule, side.working_directory, start) for rule, start in zip(chosen, starts, strict=True)]
    return FileRules(anchors)
