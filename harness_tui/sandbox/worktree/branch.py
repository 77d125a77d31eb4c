"""Brings a task's commits to the person's repository, where a branch shows them. The functions block."""

import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import Container

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.errors import HarnessError
from harness_tui.files import MAX_FILE, Node, is_at
from harness_tui.fs import disk
from harness_tui.git import discovery, refs, work_tree
from harness_tui.git.command import GitError, LocalGit, printing
from harness_tui.git.commit_script import adding
from harness_tui.policy.paths import is_secret
from harness_tui.sandbox.worktree import repository
from harness_tui.sandbox.worktree.merge_base import WorktreeOrigin
from harness_tui.text import slug, some

_FETCH = """git -c protocol.file.allow=always -c gc.auto=0 -c maintenance.auto=false -c fetch.writeCommitGraph=false \
fetch -q --no-tags --no-prune --no-recurse-submodules --no-write-fetch-head "$@\""""
_FROM_STDIN = "--pathspec-from-file=- --pathspec-file-nul"


def new_name(taken: Container[str], title: str, session: str) -> str:
    # A branch cannot lie below another's name.
    name = f"task{'-' if 'task' in taken else '/'}{'-'.join(filter(None, (slug(title), session[-6:-2])))}"
    return f"{name}-{os.urandom(2).hex()}" if name in taken else name


class TaskBranch:
    def __init__(self, mounts: TaskMounts, origin: WorktreeOrigin) -> None:
        self._tree, self._origin, self._saved = mounts.tree, origin, origin.saved
        # If the task has removed its repository, git must not find another above the state folder.
        self._tasks = LocalGit(mounts.tree, env={"GIT_CEILING_DIRECTORIES": os.path.dirname(mounts.tree)})
        self._persons = LocalGit(mounts.root)

    @property
    def name(self) -> str:
        return self._saved.branch

    def tip(self) -> str:
        """Empty if the task has no commit checked out. Git is asked only if the files do not tell."""
        head = refs.value(f"{self._tree}/.git", "HEAD")
        if found := refs.value(f"{self._tree}/.git", head.removeprefix("ref: ")) if head.startswith("ref: ") else head:
            return found
        return _commit_of(self._tasks, "HEAD")

    def commits(self) -> list[str]:
        """The title of each commit that the task has made and not landed, oldest first."""
        with contextlib.suppress(GitError):
            options = ("--oneline", "--no-color", "--first-parent", "--reverse")
            known = (f"^{commit}" for commit in (self._saved.commit, self._saved.landed) if commit)
            return [
                line.partition(" ")[2]
                for line in self._tasks.run("rev-list", *options, "HEAD", *known, "--").split("\n")[:-1]
            ]
        return []

    def others_commits(self) -> set[str]:
        """The commits that the task has taken in from the person's other branches, or from a remote's."""
        with contextlib.suppress(GitError):
            since = ("rev-list", "--stdin", "HEAD", f"^{self._saved.commit}")
            known = "".join(f"^{commit}\n" for commit in self._saved.tips)
            own = self._tasks.run(*since, "--not", f"--exclude=*/{self.name}", "--remotes", stdin=known)
            return set(self._tasks.run(*since).split()).difference(own.split())
        return set()

    def inherited(self, path: str) -> list[Node | None]:
        """The versions of a file, named from the root, that came from the person's working files. Latest first."""
        return self._origin.inherited(self._tree, path)

    def fetch(self, *refspecs: str, folder: str = "") -> None:
        """Copies commits from the task's repository in that folder to the person's, with their files in Git LFS."""
        own, theirs = os.path.join(self._tree, folder), os.path.join(self._saved.root, folder)
        if (found := discovery.find_repository(theirs)) and found.common:
            repository.link_missing(f"{own}/.git/lfs/objects", f"{found.common}/lfs/objects")
        LocalGit(theirs).script(_FETCH, own, *refspecs, compares_files=False)

    def _shown(self) -> str:
        return _commit_of(self._persons, f"refs/heads/{self.name}")

    def is_untouched(self) -> bool:
        """False once the person has put commits of their own on the branch."""
        shown = self._shown()
        return shown in ("", self._saved.shown, self.tip())

    def publish(self) -> None:
        """Git refuses if the person has the branch checked out."""
        if (tip := self.tip()) and tip != self._saved.published and self.is_untouched():
            if tip == self._saved.commit:
                self._persons.run("branch", "-qf", self.name, tip)
            else:
                self.fetch(f"+HEAD:refs/heads/{self.name}")
            self.note_published(tip)

    def note_published(self, tip: str) -> None:
        self._saved.published, self._saved.shown = tip, self._shown()
        self._origin.save_own()

    def keep(self) -> None:
        self._saved.keeps_branch = True
        self.note_published(self.tip())

    def note_landed(self) -> None:
        self._saved.landed = self.tip()
        self._origin.save_own()

    def uncommitted(self) -> list[str]:
        """The task's own changes since its last commit, from the root. No new secret file or repository is in them."""
        tracked, found = set(work_tree.tracked(self._tree)), []
        committed = set(self._tasks.paths("diff-tree", "-r", "-z", "--name-only", self._saved.commit, "HEAD"))
        for path in work_tree.differing(self._tree, "HEAD"):
            name, node = self._origin.workspace_path(path), disk.node(f"{self._tree}/{path}", MAX_FILE)
            is_inherited = path not in committed and any(is_at(node, v) for v in self._saved.inherited.get(name, ()))
            if not (is_inherited or (node and node.kind == "folder") or (is_secret(path) and path not in tracked)):
                found.append(path)
        return found

    def committing(self, paths: list[str], message: str) -> str:
        """A script that commits these files, with the hooks. The commit is signed when it is replayed."""
        names = printing(b"".join(os.fsencode(f":(top,literal){path}") + b"\0" for path in paths))
        add = adding(list(map(self._origin.workspace_path, paths)))
        commit = f"{names} | git commit -q --no-gpg-sign -m {shlex.quote(message)} {_FROM_STDIN}"
        return f"{add} && {{ git diff --cached --quiet || {commit}; }}"

    def with_uncommitted(self, paths: list[str], message: str) -> str:
        """A commit on no branch that `committing` would make, which the person's repository gets too."""
        with tempfile.TemporaryDirectory() as scratch:
            git = LocalGit(self._tree, env={"GIT_INDEX_FILE": f"{scratch}/index"}, runs="filters")
            git.run("read-tree", "HEAD")
            git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin="\0".join(paths))
            commit = git.line("commit-tree", "-p", "HEAD", "-m", message, git.line("write-tree"))
        self.fetch(commit)
        return commit

    def end(self) -> str:
        """Leaves each commit of the task's within reach, removes the branch unless it is kept, and says so."""
        saved, said = self._saved, []
        if not os.path.isdir(saved.common):
            return ""
        try:
            if held := self._hold_commits():
                said.append(f"Its commits stay within reach as {some(held)}.")
            for folder, commit in saved.repositories.items():
                if folder and (head := self._head_in(folder)) and head != commit:
                    self.fetch(f"+HEAD:refs/heads/{self.name}", folder=folder)
                    reset = shlex.join(["git", "-C", self._origin.workspace_path(folder), "reset", self.name])
                    said.append(
                        f"Its commits in {folder} are on the branch {self.name} there, which `{reset}` goes to."
                    )
        except GitError as error:
            raise HarnessError(f"The task's commits could not be saved, so it stays. {error}") from error
        self.remove()
        return " ".join([f"Its work is on the branch {self.name}.", *said] if saved.keeps_branch else said)

    def _head_in(self, folder: str) -> str:
        is_there = all(os.path.exists(f"{top}/{folder}/.git") for top in (self._tree, self._saved.root))
        return work_tree.head_of(f"{self._tree}/{folder}")[1] if is_there else ""

    def _hold_commits(self) -> list[str]:
        """Refs outside `refs/heads` hold what is on no branch of the person's, and stay out of `git branch`."""
        saved, tip, name = self._saved, self.tip(), re.sub("^task.", "tasks/", self.name)
        known = {"", saved.landed, *saved.tips}
        if not os.path.isdir(f"{self._tree}/.git/objects"):
            if saved.keeps_branch or saved.shown in known:
                return []
            self._persons.run("update-ref", f"refs/{name}", saved.shown)
            return [name]
        wanted = {} if saved.keeps_branch or tip in known else {name: "HEAD"}
        unmerged = [f"--no-merged={tip}"] if tip else []
        others = self._tasks.run("for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", *unmerged, "refs/heads")
        for commit, branch in map(str.split, others.splitlines()):
            if commit not in known:
                wanted[f"{name}-branches/{branch}"] = f"refs/heads/{branch}"
        if _commit_of(self._tasks, refs.STASH):
            wanted[f"{name}-stash"] = refs.STASH
        if wanted:
            self.fetch(*(f"+{ref}:refs/{held}" for held, ref in wanted.items()))
        return list(wanted)

    def remove(self) -> None:
        if self.name and not self._saved.keeps_branch and self._shown() and self.is_untouched():
            with contextlib.suppress(GitError):  # The person has it checked out.
                self._persons.run("branch", "-q", "-D", self.name)
                self.note_published("")


def _commit_of(git: LocalGit, name: str) -> str:
    with contextlib.suppress(GitError):
        return git.line("rev-parse", "-q", "--verify", name)
    return ""
