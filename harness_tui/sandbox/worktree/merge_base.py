"""Records what a work tree started from, as far as its commit does not say."""

import asyncio
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from harness_tui.files import MAX_FILE, Change, Node, Stat, version
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_regenerated
from harness_tui.git import work_tree
from harness_tui.paths import write_private
from harness_tui.policy.paths import inside
from harness_tui.protocol import wire
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.origin import Origin
from harness_tui.sandbox.worktree import checkout
from harness_tui.text import parents


class WorktreeState(msgspec.Struct):
    root: str
    common: str
    branch: str = ""
    commit: str = ""
    began: int = 0  # In nanoseconds, by the clock that stamps files.
    large: list[str] = []  # From the root: what was neither checked out nor copied.
    absent: set[str] = set()  # From the workspace: not there to begin with, whatever the commit says.
    around: dict[str, str] = {}  # From the root: what lay outside the workspace, and not as the commit has it.
    keeps_branch: bool = False
    format: int = 1


class WorktreeOrigin(Origin):
    def __init__(self, sandbox: BaseSandbox, home: Path, saved: WorktreeState) -> None:
        super().__init__(sandbox, home)
        self.saved = saved
        self._home = home

    def save_own(self) -> None:
        write_private(self._home / "worktree.json", wire.encode(self.saved), durable=True)

    def save(self) -> None:
        self.save_own()
        super().save()

    def remember(self, path: str, node: Node | None, original: Stat | None = None, copy: Stat | None = None) -> None:
        super().remember(path, node, original, copy)
        if node:
            self.saved.absent.discard(path)
        else:
            self.saved.absent.add(path)

    def remember_copied(self, workspace: str, copied: Mapping[str, bool]) -> None:
        """`copied` maps absolute paths to whether they are ignored. An ignored file is known by size and time."""
        for full, is_ignored in copied.items():
            if (path := inside(workspace, full)) and path != ".":
                self.remember_whole(path, disk.node(full, -1 if is_ignored else MAX_FILE))

    async def pending(self, copy: BaseSandbox, also: Iterable[str] = ()) -> list[Change]:
        """Leaves out what a build or an install wrote."""

        def is_work(path: str) -> bool:
            ignored = (above for above in (*parents(path), path) if copy.ignored(above, True))
            sides = (copy.working_directory, self.sandbox.working_directory)
            return path != ".git" and not any(is_regenerated(f"{side}/{top}") for top in ignored for side in sides)

        await copy.listing()
        return await super().pending(copy, await asyncio.to_thread(list, filter(is_work, list(also))))

    async def candidates(self, side: BaseSandbox, extra: set[str]) -> tuple[dict[str, Stat], Iterable[str]]:
        await side.listing()  # Loads the ignore rules.
        paths = await asyncio.to_thread(self._differing, side, extra)
        return await side.exact_stats(paths), paths

    def _differing(self, side: BaseSandbox, extra: set[str]) -> list[str]:
        folder, saved = side.working_directory, self.saved
        paths = {*(path for path in work_tree.differing(folder, saved.commit) if not side.ignored(path)), *extra}
        if unknown := paths - self.record.keys() - saved.absent:
            for path, node in checkout.committed(folder, saved.commit, unknown).items():
                if path not in self.record and path not in saved.absent:
                    self.remember_whole(path, node)
        return [*paths, *self.record, *saved.absent]


def around(tree: str, workspace: str, commit: str) -> dict[str, str]:
    """The digest of each file outside the workspace that differs from the commit."""
    if tree == workspace:
        return {}
    paths = (path for path in work_tree.differing(tree, commit) if not inside(workspace, f"{tree}/{path}"))
    return {path: found.digest if (found := version(disk.node(f"{tree}/{path}", MAX_FILE))) else "" for path in paths}
