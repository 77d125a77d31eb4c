"""Finds the work in a work tree that no listing shows, or that cannot land. The methods block."""

import os

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_regenerated
from harness_tui.git import work_tree
from harness_tui.git.command import GitError
from harness_tui.policy.paths import in_git_folder, inside, is_cache
from harness_tui.sandbox.worktree.merge_base import WorktreeOrigin


class UnmergedWork:
    """The paths that it returns start from the workspace."""

    def __init__(self, mounts: TaskMounts, origin: WorktreeOrigin, workspace: str) -> None:
        self._mounts, self._origin, self._saved = mounts, origin, origin.saved
        self._workspace = workspace  # In the tree.

    def in_shared_folders(self) -> list[str]:
        """The data files that the task wrote in shared folders."""
        upper = self._mounts.upper("")
        tops = (name for name in self._saved.large if not is_regenerated(f"{self._saved.root}/{name}"))
        paths = (path for top in tops for path in disk.walk(upper, top) if os.path.isfile(f"{upper}/{path}"))
        return sorted(self._origin.workspace_path(path) for path in paths if not is_cache(path))

    def ignored_outside(self) -> list[str]:
        """The ignored files that the task wrote outside the workspace, where no snapshot looks."""
        if (tree := self._mounts.tree) == self._workspace or not os.path.isdir(f"{tree}/.git"):
            return []
        tops = (top for top, state in work_tree.states(tree).items() if state == "ignored" and self._is_data(top))
        paths = (path for top in tops for path in (top, *disk.walk(tree, top)) if self._is_newly_written(path))
        return sorted(self._origin.workspace_path(path) for path in paths)

    def _is_data(self, name: str) -> bool:
        original, own = f"{self._saved.root}/{name}", f"{self._mounts.tree}/{name}"
        return not (inside(self._workspace, own) or is_regenerated(original) or is_regenerated(own))

    def _is_newly_written(self, path: str) -> bool:
        """A copied file has its old time, and an empty file in place of a large one is only a mount point."""
        found = disk.lstat(f"{self._mounts.tree}/{path}")
        if not found or found.kind != "file" or (path in self._saved.large and not found.size):
            return False
        return found.modified >= self._saved.began and not (is_cache(path) or in_git_folder(path))

    def new_repositories(self) -> list[str]:
        """The `.git` folders of the repositories that the task made inside its own."""
        try:
            nested = work_tree.nested_repositories(self._mounts.tree)
        except GitError:
            return []
        return [self._origin.workspace_path(f"{top}/.git") for top in nested if top not in self._saved.repositories]

    def in_new_repositories(self) -> list[str]:
        return [path for top in self.new_repositories() for path in disk.walk(self._workspace, top)]
