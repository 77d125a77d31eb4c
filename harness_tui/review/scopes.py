"""What a review compares the workspace with: a point in this session's log, or a commit."""

import asyncio
import contextlib
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node, version
from harness_tui.git.command import GitError
from harness_tui.git.repository import IN_WORK_TREE, Difference, Repository
from harness_tui.journal.ledger import Ledger, PathChange
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol.data import FileDiff, ReviewRow, ScopeName, Version
from harness_tui.review import hunks
from harness_tui.text import parents, some, split_lines
from harness_tui.workspace.workspace import Workspace

_MAIN_BRANCHES = ("main", "master", "trunk", "origin/HEAD", "origin/main", "origin/master")
_WITHOUT_FILTER = "This repository's filter is not run here, so a file may show lines that git would leave out."
_NOTHING = {
    "new": "The agent has changed nothing since you last looked.",
    "turn": "The agent has changed nothing since your last message.",
    "session": "The agent has changed nothing in this session.",
}


class Scope(ABC):
    """Making a scope reads no file, so that a review of any size opens at once."""

    name: ScopeName
    branch = remark = ""
    nothing: str  # What to say if the scope has no rows.
    rows: list[ReviewRow]

    @property
    def unfolded(self) -> list[str]:
        return [row.path for row in self.rows if not row.fold]

    @abstractmethod
    async def changes(self, paths: Sequence[str]) -> list[Change]:
        """From the base to the present. A path that is not among its rows is unchanged."""

    def history(self, ledger: Ledger, path: str) -> Sequence[PathChange]:
        return ledger.history.get(path, ())

    async def as_it_was(self, change: Change, diff: FileDiff) -> Node | None:
        return change.before

    async def renames(self) -> dict[str, str]:
        """The renames that the person has staged, from old path to new."""
        return {}


class SessionScope(Scope):
    def __init__(self, name: ScopeName, workspace: Workspace, ledger: Ledger, generated: GeneratedFiles) -> None:
        self.name, self.nothing, self.rows = name, _NOTHING[name], []
        self._workspace, self._ledger = workspace, ledger
        self._since = {"new": ledger.looked, "turn": ledger.turn.seq}.get(name, 0)
        self._bases: dict[str, Version | None] = {}
        for path in sorted(ledger.history):
            made = self.history(ledger, path)
            # The person's own revert or undo is no news to them.
            if not (first := next((one for one in made if one.author), None)):
                continue
            before, after = (
                None if v and v.kind == "folder" else v for v in (first.change.before, made[-1].change.after)
            )
            if before != after:
                self._bases[path] = before
                fold = "" if any(one.by_tool for one in made) else generated.fold(path)
                self.rows.append(ReviewRow(path, "A" if not before else "D" if not after else "M", fold))

    def history(self, ledger: Ledger, path: str) -> Sequence[PathChange]:
        return [one for one in ledger.history.get(path, ()) if one.seq > self._since]

    async def changes(self, paths: Sequence[str]) -> list[Change]:
        found = await self._workspace.sandbox.nodes_at(paths)
        now = {path: node for path, node in found.items() if node.kind != "folder"}
        for path in paths:
            self._ledger.note_version(path, version(now.get(path)))  # The person may have put the file back by hand.
        old = await self._workspace.old_nodes({p: self._bases[p] for p in paths if p in self._bases})
        return [Change(path, old.get(path, now.get(path)), now.get(path)) for path in paths]


class GitScope(Scope):
    def __init__(self, repo: Repository, base: str, branch: str, differences: dict[str, Difference]) -> None:
        self.name, self.branch, self.repo, self.rows = "branch" if branch else "uncommitted", branch, repo, []
        self.nothing = f"Nothing differs from {branch}." if branch else "Everything is committed."
        self.differences = differences
        self._base = base

    async def changes(self, paths: Sequence[str]) -> list[Change]:
        known = self.differences
        # Whatever the index had when it was listed, what counts is the work tree.
        before = {path: known[path].before if path in known else IN_WORK_TREE for path in paths}
        wanted = {path: Difference(blob, IN_WORK_TREE) for path, blob in before.items()}
        found = await self.repo.changes(wanted)
        return [self._of_submodule(c) if c.path in known else c._replace(before=c.after) for c in found]

    async def renames(self) -> dict[str, str]:
        asked = ("diff-index", "--cached", "-M", "--diff-filter=R", "--name-status", "-z", self.repo.head)
        fields = (await self.repo.ask(*asked)).split("\0")
        pairs = zip(fields[1::3], fields[2::3], strict=False)
        return {self.repo.from_workspace(old): self.repo.from_workspace(new) for old, new in pairs}

    def _of_submodule(self, change: Change) -> Change:
        """Shows a changed submodule by its commit, since two folders would look alike."""
        before, after = self.differences[change.path]
        if before and before.is_submodule:
            new = change.after and Node("other", 0, b"another commit\n" if after else b"")
            return Change(change.path, Node("other", 0, f"commit {before.id}\n".encode()), new)
        return change

    async def as_it_was(self, change: Change, diff: FileDiff) -> Node | None:
        """The file without its edits, if git takes that for the old file, so that other lines keep their ends.

        Otherwise the old file as a checkout would write it, with the work tree's line ends and filters such as LFS.
        """
        before = change.before
        if not before or before.kind != "file" or before.data is None:
            return before
        blob, now = self.differences[change.path].before, change.after
        has_other_lines = len(split_lines(diff.after)) > sum(end - start for _, _, start, end in diff.edits)
        if blob and now and diff.edits and has_other_lines and not await self.repo.filtered([change.path]):
            with contextlib.suppress(HarnessError):  # Its encoding has changed.
                if await self.repo.id_of(change.path, data := hunks.reverted(change, diff.edits)) == blob.id:
                    return Node("file", before.mode, data)
        script = f"git cat-file --filters {shlex.quote(f'{self._base}:./{change.path}')}"
        return Node("file", before.mode, await replace(self.repo.git, runs="filters").script(script))


async def load(workspace: Workspace, ledger: Ledger, name: ScopeName | None, branch: str = "") -> Scope:
    """Without a name, loads the first scope that has something to show."""
    generated = await GeneratedFiles.load(workspace.sandbox)
    if name in _NOTHING:
        return SessionScope(name, workspace, ledger, generated)
    if name:
        return await _committed(workspace, ledger, generated, name == "branch", branch)
    if ledger.looked and (new := SessionScope("new", workspace, ledger, generated)).unfolded:
        return new
    if (session := SessionScope("session", workspace, ledger, generated)).rows:
        return session
    try:
        return await _committed(workspace, ledger, generated, False, "")
    except GitError:
        return session


async def _committed(
    workspace: Workspace, ledger: Ledger, generated: GeneratedFiles, has_branch: bool, branch: str
) -> Scope:
    try:
        repo = await Repository.open(workspace.sandbox)
    except GitError as error:
        raise GitError(f"That needs a git repository, and {error}") from error
    base = repo.head
    if has_branch:
        branch = branch or await _nearest_main(repo)
        commit = await repo.commit_named(branch)
        if not (base := await repo.ask("merge-base", commit, "HEAD") if commit else ""):
            problem = "shares no commit with HEAD" if commit else "is no branch or commit"
            raise GitError(f"{branch} {problem}. Name another, as in /diff main.")
    differences, new = await asyncio.gather(repo.differences("diff", base, "--", "."), repo.untracked("."))
    for path in new:  # A file that was taken out of the index is in both lists.
        differences[path] = Difference(differences[path].before if path in differences else None, IN_WORK_TREE)
    scope, untracked = GitScope(repo, base, branch, differences), set(new)
    for path in sorted(differences):
        fold = "" if ledger.is_by_tool(path) else generated.fold(path, is_tracked=path not in untracked)
        scope.rows.append(ReviewRow(path, differences[path].mark, fold))
    remarks = [_WITHOUT_FILTER] if repo.has_own_filter else []
    unlisted = {folder for path in ledger.marks.keys() - differences.keys() for folder in parents(path)}
    nested = await workspace.sandbox.stats([f"{folder}/.git" for folder in unlisted]) if unlisted else {}
    if folders := sorted(path.removesuffix(".git") for path in nested):
        remarks.append(f"Not shown: changes inside {some(folders)}, a repository of its own. Commit those with git.")
    scope.remark = " ".join(remarks)
    return scope


async def branches(repo: Repository) -> list[str]:
    """The other branches, latest first."""
    options = "--sort=-committerdate", "--format=%(refname)"
    listed = await repo.ask("for-each-ref", *options, "refs/heads", "refs/remotes")
    return [name for ref in listed.split() if (name := ref.split("/", 2)[2]) != repo.branch]


async def _nearest_main(repo: Repository) -> str:
    existing = await branches(repo)
    mains = [name for name in _MAIN_BRANCHES if name in existing]
    ahead = {name: await repo.ask("rev-list", "--count", f"{name}..HEAD", "--") for name in mains}
    if not ahead:
        raise GitError("There is no main branch besides this one. Name a branch or commit, as in /diff develop.")
    return min(ahead, key=lambda name: int(ahead[name] or 0))
