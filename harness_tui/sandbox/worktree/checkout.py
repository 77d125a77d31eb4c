"""Makes and removes a task's work tree and its branch, with blocking calls."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.files import MAX_FILE, Node, with_folders
from harness_tui.fs import disk
from harness_tui.git import discovery
from harness_tui.git.command import GitError, LocalGit
from harness_tui.paths import state_folder
from harness_tui.policy.paths import inside
from harness_tui.store import locks

_SLUG = 32


def obstacle(folder: str) -> str:
    """Why this folder cannot have a work tree."""
    if not (found := discovery.find_repository(folder)) or not found.own:
        return "it is no git repository"
    if inside(found.root, os.path.realpath(state_folder())):
        return "its repository holds this program's own state"
    with contextlib.suppress(GitError):
        if LocalGit(folder).run("ls-tree", "HEAD"):
            return ""
    return "git has no commit with its files"


def branch_name(root: str, title: str, session: str) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    slug = words if len(words) <= _SLUG else words[: _SLUG + 1].rpartition("-")[0]
    taken = LocalGit(root).line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/task").split()
    # A branch cannot lie below another's name.
    name = f"task{'-' if 'task' in taken else '/'}{'-'.join(filter(None, (slug, session[-6:-2])))}"
    return f"{name}-{os.urandom(2).hex()}" if name in taken else name


def add(mounts: TaskMounts, branch: str, commit: str) -> None:
    """Adds a locked work tree, since git would prune an unlocked one from where its path cannot be seen."""
    os.makedirs(os.path.dirname(mounts.alias), exist_ok=True)
    os.symlink(mounts.common, mounts.alias)
    with locks.held(mounts.common, wait=True):  # Git fails if it meets another work tree that is half made.
        LocalGit(mounts.root).run("worktree", "add", "-q", "--lock", "--no-checkout", "-b", branch, mounts.tree, commit)
    name = os.path.basename(LocalGit(mounts.tree).line("rev-parse", "--git-dir"))
    Path(mounts.tree, ".git").write_bytes(os.fsencode(f"gitdir: {mounts.alias}/worktrees/{name}\n"))
    LocalGit(mounts.tree).run("-c", "checkout.workers=0", "reset", "-q", "--hard", "--no-recurse-submodules")


def remove(mounts: TaskMounts, branch: str) -> None:
    """Removes the work tree, and `branch` too unless that is empty."""
    if not os.path.isdir(mounts.common):
        return
    with contextlib.suppress(FileNotFoundError), locks.held(mounts.common, wait=True):
        for pointer in Path(mounts.common).glob("worktrees/*/gitdir"):
            if os.path.realpath(pointer.parent / os.fsdecode(pointer.read_bytes()).strip()) == f"{mounts.tree}/.git":
                disk.remove_tree(pointer.parent)
        with contextlib.suppress(OSError):
            os.rmdir(f"{mounts.common}/worktrees")
        if branch:
            with contextlib.suppress(GitError):  # The branch has been renamed, or the person has it checked out.
                LocalGit(mounts.root).run("branch", "-q", "-D", branch)


def committed(folder: str, commit: str, paths: Collection[str]) -> dict[str, Node]:
    """The commit's files at these paths, and the folders above them, as a checkout would write them."""
    with tempfile.TemporaryDirectory() as scratch:
        git = LocalGit(folder, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        git.run("read-tree", commit)
        known, prefix = set(paths).intersection(git.paths("ls-files", "-z")), git.line("rev-parse", "--show-prefix")
        git.run("checkout-index", "-z", "--stdin", f"--prefix={scratch}/files/", stdin="\0".join(known))
        nodes = ((path, disk.node(f"{scratch}/files/{prefix}{path}", MAX_FILE)) for path in with_folders(known)[1:])
        return {path: node for path, node in nodes if node}
