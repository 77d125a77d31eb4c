"""Holds everything that lasts as long as the workspace is open."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import Mapping, Sequence

from harness_tui.background import Background, uninterrupted
from harness_tui.changes import recovery
from harness_tui.changes.apply import change_refs
from harness_tui.changes.recorder import ChangeRecorder
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError
from harness_tui.files import Node, version
from harness_tui.journal.journal import Journal
from harness_tui.policy.file_rules import Anchor, FileRules, fixed_start, lets_read, restricts_files
from harness_tui.policy.intents import Caller, Intent, RunCommand
from harness_tui.policy.judge import judge
from harness_tui.policy.paths import inside
from harness_tui.policy.shell.words import literal_pattern
from harness_tui.policy.verdict import Verdict
from harness_tui.project.git_branch import CurrentBranch
from harness_tui.project.hooks import Hooks
from harness_tui.project.instructions import library
from harness_tui.project.instructions.library import Library
from harness_tui.project.instructions.readers import ProjectFiles, repository_depth
from harness_tui.project.project import Project
from harness_tui.project.secrets import Secrets
from harness_tui.protocol.data import Mode, Rule, Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.origin import Copy
from harness_tui.store import catalog
from harness_tui.workspace.fuzzy_finder import Finder
from harness_tui.workspace.long_outputs import Outputs


class Workspace:
    def __init__(self, project: Project, sandbox: BaseSandbox, background: Background, journal: Journal) -> None:
        self.project = project
        self.sandbox = sandbox
        self.background = background
        self.origin = sandbox.origin if isinstance(sandbox, Copy) else None
        name, cap = sandbox.address or project.launch.folder, project.settings.kept_mb << 20
        self.name = name  # The workspace's state is stored under this name.
        self.branch = CurrentBranch(sandbox, journal.live)
        in_place = sandbox.type in ("local", "ssh")
        self.undo_store = UndoStore(sandbox, name, "" if in_place else journal.id, cap)
        # For a copy, the person's own folder.
        self.in_place: Workspace = Workspace(project, self.origin.sandbox, background, journal) if self.origin else self
        self.original = self.in_place.undo_store
        self.secrets = Secrets(sandbox)
        self.outputs = Outputs(catalog.folder_of(journal.id) / "outputs", self.secrets)
        self.finder = Finder(sandbox)
        self.changes = ChangeRecorder(self.undo_store, journal, background)
        self.hooks = Hooks(project, sandbox, journal)
        self._depth: int | None = None
        self._journal = journal
        sandbox.follow_rules(self.file_rules)

    def rules(self) -> list[Rule]:
        """A copy must touch nothing of the person's, so there an added folder is only read."""
        added = self._journal.choice.added if self.origin else ()
        reading = (Rule("allow", f"read:{literal_pattern(folder)}/*") for folder in added)
        return [*self.project.rules(self._journal.rules), *reading]

    async def file_rules(self) -> FileRules:
        return await file_rules(self.sandbox, self.rules())

    def judge(self, intent: Intent, caller: Caller = "model") -> Verdict:
        if isinstance(intent, RunCommand) and self.is_task and self.sandbox.abilities.local:
            intent = intent._replace(has_unseen_code=True)
        return judge(intent, caller, self.mode, self.rules())

    @property
    def is_task(self) -> bool:
        return self.project.launch.role == "task"

    @property
    def mode(self) -> Mode:
        """A task edits its own copy unasked, unless the check command would then run those edits unconfined."""
        mode, can = self._journal.choice.mode, self.sandbox.abilities
        is_exposed = self.project.settings.check_command and can.local and not can.confines
        return "edit" if mode == "ask" and self.is_task and not is_exposed else mode

    async def publish_branch(self) -> None:
        """Brings a copy's latest commit to the person's repository. What fails is tried again after the next call."""
        if isinstance(copy := self.sandbox, Copy) and await asyncio.to_thread(copy.has_new_commit):
            with contextlib.suppress(HarnessError, OSError):
                await change_refs(self.original, copy.publish_branch)

    async def end_branch(self) -> str:
        return await change_refs(self.original, copy.end_branch) if isinstance(copy := self.sandbox, Copy) else ""

    async def project_files(self) -> ProjectFiles:
        if self._depth is None:
            self._depth = await repository_depth(self.sandbox)
        return ProjectFiles(self.sandbox, self._depth, await file_rules(self.sandbox, self.project.rules()))

    async def library(self) -> Library:
        """Reads the instructions, skills, subagents and commands afresh."""
        return await library.load(await self.project_files())

    async def old_nodes(self, versions: Mapping[str, Version | None]) -> dict[str, Node | None]:
        """What was at these paths. A file that was only moved has no backup, so it is read from its new place."""
        nodes = await asyncio.to_thread(lambda: {path: self.undo_store.node(old) for path, old in versions.items()})
        for path, node in nodes.items():
            if node and not node.has_bytes and (place := self._journal.ledger.moved.get(node.digest)):
                moved = await self.sandbox.node(place)
                nodes[path] = moved if version(moved) == versions[path] else node
        return nodes

    async def recover(self, journal: Journal) -> None:
        """Recovers any session's transactions and commands that were cut short. Takes no lock if there are none."""
        for undo_store in dict.fromkeys((self.original, self.undo_store)):
            if recovery.is_needed(undo_store, journal.id):
                with journal.live.progress() as meter:
                    async with undo_store.locked(meter):
                        await uninterrupted(recovery.recover(undo_store, journal, meter))
                journal.files_changed()


async def file_rules(sandbox: BaseSandbox, rules: Sequence[Rule]) -> FileRules:
    """A rule on the workspace's files holds in its inner work trees and in the added folders too."""
    chosen, reading = list(filter(restricts_files, rules)), list(filter(lets_read, rules))
    anchors: list[Anchor] = []
    for side in (sandbox, sandbox.origin.sandbox) if isinstance(sandbox, Copy) else (sandbox,):
        starts = await side.resolve(list(map(fixed_start, chosen)))
        root, trees = side.working_directory, [*await _inner_work_trees(side), *side.added.values()] if chosen else []
        for rule, start in zip(chosen, starts, strict=True):
            again = [posixpath.normpath(f"{tree}/{below}") for tree in trees if (below := inside(root, start))]
            anchors += (Anchor(rule, root, place) for place in (start, *again))
    starts = await sandbox.resolve(list(map(fixed_start, reading))) if reading else []
    readable = [Anchor(rule, sandbox.working_directory, start) for rule, start in zip(reading, starts, strict=True)]
    return FileRules(anchors, bool(anchors) and await sandbox.ignores_case(), readable)


async def _inner_work_trees(sandbox: BaseSandbox) -> list[str]:
    """Git's linked work trees that lie inside the workspace hold its files a second time."""
    found: list[str] = []
    async for batch in sandbox.read_many(await sandbox.expand(".git/worktrees/*/gitdir")):
        for pointer, data in batch.items():
            own = sandbox.absolute(posixpath.dirname(pointer))
            found.append(posixpath.dirname(posixpath.normpath(posixpath.join(own, os.fsdecode(data).strip()))))
    return [tree for tree in found if inside(sandbox.working_directory, tree)]
