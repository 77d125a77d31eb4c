"""Finds the work in a work tree that cannot land, and decides what becomes of its branch, with blocking calls."""

import contextlib
import os

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.errors import SandboxError
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_installed, is_regenerated
from harness_tui.git import work_tree
from harness_tui.git.command import GitError, LocalGit
from harness_tui.policy.paths import inside, is_cache
from harness_tui.sandbox.worktree import merge_base
from harness_tui.text import count, some


class UnmergedWork:
    def __init__(self, mounts: TaskMounts, origin: merge_base.WorktreeOrigin, workspace: str) -> None:
        self._mounts, self._origin, self._saved = mounts, origin, origin.saved
        self._workspace = workspace  # In the tree.

    def _written(self, name: str) -> list[str]:
        upper = self._mounts.upper(name)
        return [path for path in disk.walk(upper) if os.path.isfile(f"{upper}/{path}") and not is_cache(path)]

    def in_shared_folders(self) -> list[str]:
        """The data files that the task wrote in shared folders, by their paths in the original workspace."""
        found: list[str] = []
        for name in self._saved.large:
            source = f"{self._saved.root}/{name}"
            if (top := inside(self._origin.sandbox.working_directory, source)) and not is_regenerated(source):
                found += (f"{top}/{path}" for path in self._written(name))
        return sorted(found)

    def in_shared_folders_outside(self) -> list[str]:
        """The data files that the task wrote in shared folders outside the workspace, from the root."""
        names = filter(self._is_data_outside, self._saved.large)
        return sorted(f"{name}/{path}" for name in names for path in self._written(name))

    def ignored_outside(self) -> list[str]:
        """The files that the task wrote outside the workspace and that its branch cannot hold, from the root."""
        if (tree := self._mounts.tree) == self._workspace:
            return []
        tops = {*work_tree.uncommitted_paths(tree)[1], *map(os.path.dirname, work_tree.nested_repositories(tree))}
        paths = (path for top in filter(self._is_data_outside, tops) for path in (top, *disk.walk(tree, top)))
        return sorted(path for path in paths if not is_cache(path) and self._is_newly_written(path))

    def _is_data_outside(self, name: str) -> bool:
        original, own = f"{self._saved.root}/{name}", f"{self._mounts.tree}/{name}"
        return not (inside(self._workspace, own) or is_regenerated(original) or is_regenerated(own))

    def _is_newly_written(self, path: str) -> bool:
        """A copied file has its old time, and an empty file in place of a large one is only a mount point."""
        found = disk.lstat(f"{self._mounts.tree}/{path}")
        if not found or found.kind != "file" or (path in self._saved.large and not found.size):
            return False
        return found.modified >= self._saved.began

    def in_repositories(self) -> list[str]:
        """The files of the nested repositories that the task made."""
        repositories = work_tree.nested_repositories(self._workspace)
        return [path for top in repositories for path in disk.walk(self._workspace, top)]

    def commits(self) -> int:
        """The number of commits that only the task's branch has."""
        with contextlib.suppress(GitError):
            span = f"{self._saved.commit}..refs/heads/{self._saved.branch}"
            return int(LocalGit(self._saved.root).line("rev-list", "--count", span, "--not", "HEAD", "--"))
        return 0

    def outside(self) -> list[str]:
        """The task's changes to the rest of the repository."""
        now = merge_base.around(self._mounts.tree, self._workspace, self._saved.commit)
        changed = {path for path, _ in now.items() ^ self._saved.around.items()}
        return sorted(path for path in changed if not work_tree.is_repository(self._mounts.tree, path))

    def described(self) -> list[str]:
        said = []
        if commits := self.commits():
            said.append(f"Its {count(commits, 'commit')} would land as uncommitted changes.")
            said.append("Keep its branch to keep those.")
        installed = (name for name in self._saved.large if is_installed(f"{self._saved.root}/{name}"))
        if changed := [name for name in installed if any(not path.startswith(".") for path in self._written(name))]:
            said.append(f"What it changed in {some(changed)} does not land, so install that again.")
        if staying := [*self.in_shared_folders(), *work_tree.nested_repositories(self._workspace)]:
            said.append(f"This does not land, but /kept will have a backup of it: {some(staying)}.")
        if at_root := [*self.in_shared_folders_outside(), *self.ignored_outside()]:
            said.append(f"Outside the workspace, so only backed up, for /kept in {self._saved.root}: {some(at_root)}.")
        if outside := self.outside():
            said.append(f"It changed {some(outside)}, outside the workspace. That does not land, so its branch stays.")
        return said

    def decide_on_branch(self, keeps: bool, message: str) -> str:
        saved, tree = self._saved, self._mounts.tree
        if not (keeps or saved.keeps_branch or self.outside()):
            last = self.commits() and LocalGit(saved.root).line("rev-parse", "--short", f"refs/heads/{saved.branch}")
            return f"Its last commit was {last}." if last else ""
        if not (keeps or saved.keeps_branch) and work_tree.has_own_filter(tree):
            raise SandboxError(
                f"Its changes to {some(self.outside())} need a commit, which would run this repository's filter. "
                "Choose to keep its branch."
            )
        work_tree.commit_all(tree, message)
        if not (branch := LocalGit(tree).line("branch", "--show-current")):
            LocalGit(tree).line("branch", branch := f"{saved.branch}-{os.urandom(2).hex()}")
        saved.keeps_branch = branch == saved.branch or bool(self.commits())
        self._origin.save_own()
        return f"Its work is on the branch {branch}."
