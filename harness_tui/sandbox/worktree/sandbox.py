"""Creates a task's work tree, mounts its shared folders, and removes it."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path

from harness_tui.background import in_thread, uninterrupted
from harness_tui.confinement.limits import ConfinementError
from harness_tui.confinement.mounts import TaskMounts
from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import SandboxError
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_installed, is_regenerated
from harness_tui.fs.index import Index
from harness_tui.fs.operations import Operation, Sync
from harness_tui.git import discovery, work_tree
from harness_tui.policy.paths import inside
from harness_tui.sandbox.local import LocalSandbox
from harness_tui.sandbox.local_copy import LocalCopy
from harness_tui.sandbox.origin import StrayFiles
from harness_tui.sandbox.read_tree import Advance
from harness_tui.sandbox.worktree import branch, merge_base, migration, populate
from harness_tui.sandbox.worktree.merge_base import WorktreeOrigin, WorktreeState
from harness_tui.sandbox.worktree.shared_changes import SharedChanges
from harness_tui.sandbox.worktree.unmerged import UnmergedWork
from harness_tui.store import versioned
from harness_tui.text import some

_NOT_IN_PLACE = (
    "Without bubblewrap, this work tree is at {tree}, and it shares the machine's ports. "
    "A script that names {root} reaches the original."
)
_MIXED = "The original's {} has changed. While this task has a job, its commands may see a mix of old and new there."
_OWN_REPOSITORY = "Its git repository is a copy too, as of your start. The person sees your commits on {}."


class WorktreeSandbox(LocalCopy):
    type = "worktree"
    origin: WorktreeOrigin

    def __init__(self, folder: str, options: SandboxOptions) -> None:
        original, self._home = LocalSandbox(folder, options), Path(os.path.realpath(options.home))
        self._folder = folder  # Unresolved, since this path names the workspace's state folder.
        if not (saved := versioned.load(self._home / "worktree.json", WorktreeState, merge_base.FORMAT)):
            if not (found := discovery.find_repository(real := original.working_directory)) or not found.own:
                raise SandboxError(f"{real} is no longer in a git repository. Use --sandbox memory.")
            saved = WorktreeState(found.root, found.common)
        self._saved = saved
        self._mounts = TaskMounts(saved.root, self._home)
        self._shared_changes, self._outdated = SharedChanges(self._mounts, saved), set[str]()
        within = os.path.normpath(f"{self._mounts.tree}/{inside(saved.root, original.working_directory)}")
        super().__init__(within, WorktreeOrigin(original, self._home, saved), options, self._mounts)
        self._unmerged = UnmergedWork(self._mounts, self.origin, within)
        self.branch = branch.TaskBranch(self._mounts, self.origin)
        original.reach_up_to(saved.root)
        self.reach_up_to(self._mounts.tree)

    async def prepare(self) -> None:
        is_new = not await asyncio.to_thread(self.origin.load)
        if not is_new and self._saved.format < merge_base.FORMAT:
            await in_thread(migration.migrate, self._mounts, self.origin, self.working_directory)
        populator = populate.Populator(self._mounts, self.origin)
        await asyncio.gather(self.probe(), *([in_thread(self._create, populator)] if is_new else []))
        if self.abilities.namespaces and not shutil.which("nsenter"):
            raise SandboxError("A work tree needs nsenter, from util-linux. Install that, or use --sandbox memory.")
        steps = [self._mount(is_new), *([in_thread(populator.fill)] if is_new else [])]
        for result in await asyncio.gather(*steps, return_exceptions=True):  # Neither may go on once this has failed.
            if isinstance(result, BaseException):
                raise result
        if is_new:
            await asyncio.to_thread(self.origin.save)

    async def _mount(self, is_new: bool) -> None:
        await self._mounts.take_down()
        if not await self._overlay():
            await self._do_without_overlay(is_new)

    async def update_shared_folders(self, has_jobs: bool, release: Callable[[], Awaitable[None]]) -> str:
        """Mounts the shared folders again after a change, since a mount goes on showing replaced folders."""
        if not (self._mounts.loopback and self._saved.large):
            return ""
        news = await asyncio.to_thread(self._shared_changes.look) - self._outdated
        self._outdated |= news
        if self._outdated and not has_jobs:
            await release()
            await uninterrupted(self._mount(False))
            self._outdated.clear()
        return _MIXED.format(some(sorted(news))) if news and has_jobs else ""

    def _create(self, populator: populate.Populator) -> None:
        saved = self._saved
        if saved.branch:  # An earlier process did not finish creating the tree.
            self._remove()
            saved.large, saved.repositories, saved.inherited, saved.format = [], {}, {}, merge_base.FORMAT
        self._home.mkdir(0o700, exist_ok=True)
        branches = work_tree.branches(saved.root)
        if "HEAD" not in branches:
            raise SandboxError(f"{saved.root} has no commit checked out. Use --sandbox memory.")
        saved.commit, saved.tips = branches["HEAD"], list(branches.values())
        saved.branch = branch.new_name(branches, self.options.title, self.options.name)
        self.origin.save_own(durable=False)  # So that a sweep finds a tree that is left half made.
        saved.began = (self._home / "worktree.json").stat().st_mtime_ns
        populator.list_files()

    @property
    def _mountable(self) -> list[str]:
        return list(filter(self._mounts.can_mount, self._saved.large))

    @property
    def _large(self) -> list[str]:
        return [name for name in self._mountable if os.path.exists(f"{self._saved.root}/{name}")]

    async def _overlay(self) -> bool:
        if not self.abilities.overlay or self.options.standalone:
            return False
        sides = {name: (f"{self._saved.root}/{name}", self._mounts.upper(name)) for name in self._mountable}
        folders = [name for name in sides if any(map(os.path.isdir, sides[name]))]
        files = sorted(set(self._large).difference(folders))
        try:
            await self._mounts.set_up(self._confinement.bubblewrap, folders, files)
        except ConfinementError:
            return False  # Not every disk can hold an overlay's files.
        self._describe([])
        return True

    async def _do_without_overlay(self, is_new: bool) -> None:
        mounts, is_moved = self._mounts, self.command_directory != self._original
        for name in self._large if is_new else ():
            if await in_thread(populate.copy_if_cheap, mounts, name, is_moved):
                self._saved.large.remove(name)
        if not is_moved:
            # A build could not write to its output, so output folders are left out.
            sources = {name: f"{mounts.root}/{name}" for name in self._large}
            wanted = [name for name, source in sources.items() if is_installed(source) or not is_regenerated(source)]
            await mounts.set_up(self._confinement.bubblewrap, [], wanted)
        self._describe([name for name in self._large if name not in mounts.read_only])

    def _describe(self, missing: list[str]) -> None:
        mounts = self._mounts
        cause = "there is no overlay here" if self.abilities.namespaces else "bubblewrap is missing"
        blocked = [name for name in self._saved.large if not mounts.can_mount(name)]
        data = [name for name, is_built in self.shared_folders().items() if not is_built]
        self.caveats = [
            *([] if mounts.loopback else [_NOT_IN_PLACE.format(tree=self.working_directory, root=self._original)]),
            *([f"Too large to copy, and so read-only here: {some(mounts.read_only, 8)}."] if mounts.read_only else []),
            *([f"Too large to copy, and not shared since {cause}: {some(missing, 8)}."] if missing else []),
            *([f"Not shared, since a file or link is in the way: {some(blocked, 8)}."] if blocked else []),
            *([f"Too large to copy, so undo does not cover this task's changes in: {some(data, 8)}."] if data else []),
        ]

    def shared_folders(self) -> Mapping[str, bool]:
        return {name: is_regenerated(f"{self._original}/{name}") for name in self._mounts.overlaid_in(self._original)}

    def hints(self) -> list[str]:
        mounts = " ".join(self._mounts.overlaid_in(self._original)[:9])
        return [
            _OWN_REPOSITORY.format(self.branch.name),
            *([f"Mounted, so empty rather than remove: {mounts}."] if mounts else []),
        ]

    def command_prefix(self, borrowed: dict[str, str], directory: str) -> list[str]:
        return self._mounts.command_prefix(directory)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[dict[str, str]]:
        yield self._mounts.shared_in(self._original)

    async def resolve(self, paths: Sequence[str]) -> list[str]:
        """The rest of the repository is the work tree's too."""
        mounts, found = self._mounts, await super().resolve(paths)
        outside = (inside(mounts.root, path) for path in found)
        return [
            disk.resolve(f"{mounts.tree}/{name}") if name else path for path, name in zip(found, outside, strict=True)
        ]

    def absolute(self, path: str) -> str:
        return self._mounts.reaching(super().absolute(path))

    def _is_shared(self, path: str) -> bool:
        return not path.startswith("/") and self.absolute(path) != super().absolute(path)

    def _index_for(self, path: str) -> Index:
        """A shared folder shows only inside the task's mounts."""
        if self._mounts.loopback and self._is_shared(path):
            return Index(f"{self._mounts.loopback.root}{self._original}", self.working_directory)
        return self.index

    async def read_many(self, paths: Sequence[str]) -> AsyncIterator[dict[str, bytes]]:
        named = {self.absolute(path): path for path in paths}
        async for batch in super().read_many(list(named)):
            yield {named[full]: data for full, data in batch.items()}

    async def perform(self, operations: Sequence[Operation], advance: Advance) -> None:
        for path in (one.path for one in operations if not isinstance(one, Sync) and self._is_shared(one.path)):
            top = next(name for name in self._mounts.shared_in(self._original) if inside(name, path))
            raise SandboxError(f"{top} is shared with the original, so only a command can change it here")
        await super().perform(operations, advance)

    def ignored_work(self) -> list[str]:
        return self._unmerged.in_new_repositories()

    def ignored_outside(self) -> list[str]:
        return self._unmerged.ignored_outside()

    def stray_files(self) -> list[StrayFiles]:
        """Shared folders are read from the overlay's upper layer, which has the data even after a move."""
        if not (paths := self._unmerged.in_shared_folders()):
            return []
        os.makedirs(upper := self._mounts.upper(self.origin.root_path(".")), exist_ok=True)
        return [StrayFiles("Written to shared folders", LocalSandbox(upper, self.options), paths, self._folder)]

    def unmerged_warnings(self) -> list[str]:
        staying = [*self._unmerged.in_shared_folders(), *self._unmerged.new_repositories()]
        return [f"This does not land, but /kept will have a backup of it: {some(staying)}."] if staying else []

    def has_other_work(self) -> bool:
        return bool(self.branch.commits() or self.unmerged_warnings())

    def has_new_commit(self) -> bool:
        return self.branch.tip() != self._saved.published

    def publish_branch(self) -> None:
        self.branch.publish()

    def end_branch(self) -> str:
        return self.branch.end()

    async def detach(self) -> None:
        await super().detach()
        await self._mounts.take_down()

    async def stop(self) -> None:
        await self.detach()
        await in_thread(self._remove)

    def _remove(self) -> None:
        (self._home / "copied.json").unlink(missing_ok=True)
        self.branch.remove()
        disk.remove_tree(self._home)
