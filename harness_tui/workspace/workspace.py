"""All that lasts as long as the workspace is open."""

import os
import posixpath
from collections.abc import Sequence

from harness_tui.background import Background, uninterrupted
from harness_tui.journal.journal import Journal
from harness_tui.policy.file_rules import Anchor, FileRules, fixed_start, restricts_files
from harness_tui.policy.paths import inside
from harness_tui.protocol.data import Rule
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.origin import Copy
from harness_tui.store import catalog
from harness_tui.workspace import landing
from harness_tui.workspace.branch import Branch
from harness_tui.workspace.checkpoints import Checkpoints
from harness_tui.workspace.finder import Finder
from harness_tui.workspace.hooks import Hooks
from harness_tui.workspace.jobs import Jobs
from harness_tui.workspace.outputs import Outputs
from harness_tui.workspace.project import Project
from harness_tui.workspace.secrets import Secrets
from harness_tui.workspace.setup import library
from harness_tui.workspace.setup.library import Library
from harness_tui.workspace.setup.readers import ProjectFiles, repository_depth
from harness_tui.workspace.watching import Watching


class Workspace:
    def __init__(self, project: Project, backend: Backend, background: Background, journal: Journal) -> None:
        self.project = project
        self.backend = backend
        self.background = background
        self.origin = backend.origin if isinstance(backend, Copy) else None
        name, cap = backend.address or project.launch.folder, project.settings.kept_mb << 20
        self.name = name  # What its state is stored under.
        self.branch = Branch(backend, journal.live)
        in_place = backend.type in ("local", "ssh")
        self.checkpoints = Checkpoints(backend, name, "" if in_place else journal.id, cap)
        self.original = Checkpoints(self.origin.backend, name, "", cap) if self.origin else self.checkpoints
        self.secrets = Secrets(backend)
        self.outputs = Outputs(catalog.folder_of(journal.id) / "outputs", self.secrets)
        self.finder = Finder(backend)
        self.watching = Watching(self.checkpoints, journal)
        self.jobs = Jobs(background, journal, self.secrets)
        self.hooks = Hooks(project, backend, journal)
        self._depth: int | None = None
        backend.follow_rules(lambda: file_rules(backend, project.rules(journal.rules)))

    async def project_files(self) -> ProjectFiles:
        if self._depth is None:
            self._depth = await repository_depth(self.backend)
        return ProjectFiles(self.backend, self._depth, await file_rules(self.backend, self.project.rules()))

    async def library(self) -> Library:
        """As its files are now."""
        return await library.load(await self.project_files())

    async def settle(self, journal: Journal) -> None:
        """Deals with whatever was cut short here, by any session. It costs nothing if there is none."""
        for checkpoints in dict.fromkeys((self.original, self.checkpoints)):
            if checkpoints.pending.needs(journal.id):
                with journal.live.progress() as meter:
                    async with checkpoints.locked(meter):
                        await uninterrupted(landing.settle(checkpoints, journal, meter))
                journal.files_changed()


async def file_rules(backend: Backend, rules: Sequence[Rule]) -> FileRules:
    chosen = list(filter(restricts_files, rules))
    anchors: list[Anchor] = []
    for side in (backend, backend.origin.backend) if isinstance(backend, Copy) else (backend,):
        starts = await side.resolve(list(map(fixed_start, chosen)))
        root, trees = side.working_directory, await _inner_work_trees(side) if chosen else []
        for rule, start in zip(chosen, starts, strict=True):
            again = [posixpath.normpath(f"{tree}/{below}") for tree in trees if (below := inside(root, start))]
            anchors += (Anchor(rule, root, place) for place in (start, *again))
    return FileRules(anchors, ignore_case=bool(anchors) and await backend.ignores_case())


async def _inner_work_trees(backend: Backend) -> list[str]:
    """Git's linked work trees that lie inside the workspace hold its files a second time."""
    found: list[str] = []
    async for batch in backend.read_many(await backend.expand(".git/worktrees/*/gitdir")):
        for pointer, data in batch.items():
            own = backend.absolute(posixpath.dirname(pointer))
            found.append(posixpath.dirname(posixpath.normpath(posixpath.join(own, os.fsdecode(data).strip()))))
    return [tree for tree in found if inside(backend.working_directory, tree)]
