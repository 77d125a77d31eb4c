"""Plans the commits of a landing, on top of the person's branch. This blocks."""

import os
from collections.abc import Collection, Mapping, Sequence

from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node
from harness_tui.git import commits, discovery, work_tree
from harness_tui.git.commit_script import CommitScript, NewCommit
from harness_tui.policy.paths import is_secret
from harness_tui.sandbox.origin import Copy
from harness_tui.sandbox.worktree.sandbox import WorktreeSandbox
from harness_tui.tasks.blob_merge import BlobMerger, Entry, OverlapError
from harness_tui.tasks.replay import LandingFiles, Replay
from harness_tui.text import count, parents


class LandingCommits:
    def __init__(
        self,
        copy: Copy,
        head: str,
        changes: Sequence[Change],
        own: Mapping[str, Node | None],
        left_out: Collection[str],
    ) -> None:
        """`own` are the task's files. All paths that are given or returned as text start from the workspace."""
        self._copy, self._head, self._folder = copy, head, copy.origin.sandbox.working_directory
        found = discovery.find_repository(self._folder)
        assert found
        self._root, self._blobs = found.root, BlobMerger(found.root)
        self._landing = LandingFiles(
            {self._from_root(change.path): change for change in changes if not change.is_folder},
            {self._from_root(path): node for path, node in own.items()},
            frozenset(map(self._from_root, left_out)),
        )

    def _from_root(self, path: str) -> str:
        return os.path.relpath(f"{self._folder}/{path}", self._root)

    def _from_workspace(self, path: str) -> str:
        return os.path.relpath(f"{self._root}/{path}", self._folder)

    def as_one(self, message: str) -> tuple[list[NewCommit], list[str]]:
        """Also returns the files in which the commit takes in some of the person's uncommitted lines."""
        committed = self._blobs.in_commit(self._head, changes := self._landing.changes)
        wanted = {path for path, change in changes.items() if path in committed or self._may_be_added(path, change)}
        staged = self._blobs.in_index(wanted)
        edited = wanted & {*work_tree.differing(self._root, self._head), *work_tree.overlooked(self._root)}
        edited |= {path for path in wanted if staged.get(path) != committed.get(path)}
        replay = Replay(self._blobs, self._landing)
        entries = {path: replay.after_landing(path, committed.get(path)) for path in edited}
        entries = {path: entry for path, entry in entries.items() if entry != committed.get(path)}
        whole = sorted(map(self._from_workspace, wanted - edited))
        made = [NewCommit(entries, whole, message)] if entries or whole else []
        return made, sorted(map(self._from_workspace, replay.with_persons_lines))

    def _may_be_added(self, path: str, change: Change) -> bool:
        is_nested = any(os.path.lexists(f"{self._root}/{folder}/.git") for folder in parents(path))
        return bool(change.after) and not (is_nested or is_secret(path) or self._copy.ignored(change.path))

    def as_they_were(self) -> list[NewCommit]:
        copy = self._copy
        assert isinstance(copy, WorktreeSandbox)
        origin, tip = copy.origin, copy.branch.tip()
        copy.branch.fetch("HEAD")
        known = (f"^{commit}" for commit in (origin.saved.commit, self._head, origin.saved.landed) if commit)
        replay = Replay(self._blobs, self._landing)
        replayed = replay.onto(
            self._head, commits.read(self._blobs.git, tip, *known), origin.saved.commit, copy.branch.inherited
        )
        return [NewCommit(one.entries, original=one.original.id) for one in replayed]

    def prepare(self, script: CommitScript, made: Sequence[NewCommit]) -> tuple[str, list[str]]:
        """The script that prepares these commits, and the paths that they change, from the root."""
        paths = {path for commit in made for path in (*commit.entries, *map(self._from_root, commit.whole))}
        flags = {self._from_workspace(p): flag for p, flag in work_tree.overlooked(self._root).items() if p in paths}
        return script.prepare_series(made, self._staged_after(made), flags), sorted(paths)

    def _staged_after(self, made: Sequence[NewCommit]) -> dict[str, Entry]:
        """What the person has staged in the files that these commits change, on top of the commits."""
        final = {path: entry for commit in made for path, entry in commit.entries.items()}
        committed, staged = self._blobs.in_commit(self._head, final), self._blobs.in_index(final)
        paths = (path for path in final if staged.get(path) != committed.get(path))
        return {path: self._staged(path, committed.get(path), staged.get(path), final[path]) for path in paths}

    def _staged(self, path: str, committed: Entry, staged: Entry, final: Entry) -> Entry:
        try:
            return self._blobs.merge(path, committed, staged, final)
        except OverlapError:
            change = self._landing.changes.get(path)
        if change and self._blobs.store(path, change.before, committed) == staged:  # The landing has settled that.
            return self._blobs.store(path, change.after, committed)
        return self._blobs.merge(path, committed, staged, final, "ours")

    def require_others_commits(self) -> None:
        """Made anew, commits that the task has pulled or merged would part the person's branch from their source."""
        if isinstance(copy := self._copy, WorktreeSandbox) and (others := copy.branch.others_commits()):
            copy.branch.fetch("HEAD")
            if lacking := self._blobs.git.run("rev-list", "--stdin", f"^{self._head}", stdin="\n".join(others)).split():
                raise HarnessError(
                    f"The task has taken in {count(len(lacking), 'commit')} from another branch, such as "
                    f"{lacking[0][:7]}. Pull or merge that branch first, or land the files uncommitted."
                )
