"""Makes and removes a work tree and its branch, and asks git about it. All of it blocks."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.fs import disk
from harness_tui.fs.files import MAX_FILE, Node, with_folders
from harness_tui.git import discovery
from harness_tui.git.discovery import GitError, git
from harness_tui.paths import state_folder
from harness_tui.policy.paths import inside, is_secret
from harness_tui.store import locks

_SLUG = 32


def text(folder: str, *arguments: str) -> str:
    return os.fsdecode(git(folder, *arguments)).strip()


def _names(folder: str, *arguments: str, env: dict[str, str] | None = None) -> list[str]:
    return [name.rstrip("/") for name in os.fsdecode(git(folder, *arguments, env=env)).split("\0") if name]


def obstacle(folder: str) -> str:
    """Why this folder cannot have a work tree."""
    if not (found := discovery.around(folder)) or not found.own:
        return "it is no git repository"
    if inside(found.root, os.path.realpath(state_folder())):
        return "its repository holds this program's own state"
    with contextlib.suppress(GitError):
        if git(folder, "ls-tree", "HEAD"):
            return ""
    return "git has no commit with its files"


def branch_name(root: str, title: str, session: str) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    slug = words if len(words) <= _SLUG else words[: _SLUG + 1].rpartition("-")[0]
    taken = text(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/task").split()
    # A branch cannot lie below another's name.
    name = f"task{'-' if 'task' in taken else '/'}{'-'.join(filter(None, (slug, session[-6:-2])))}"
    return f"{name}-{os.urandom(2).hex()}" if name in taken else name


def add(mounts: TaskMounts, branch: str, commit: str) -> None:
    """It is locked, since git would prune it from where its path cannot be seen."""
    os.makedirs(os.path.dirname(mounts.alias), exist_ok=True)
    os.symlink(mounts.common, mounts.alias)
    with locks.held(mounts.common, wait=True):  # Git fails if it meets another work tree that is half made.
        git(mounts.root, "worktree", "add", "-q", "--lock", "--no-checkout", "-b", branch, mounts.tree, commit)
    name = os.path.basename(text(mounts.tree, "rev-parse", "--git-dir"))
    Path(mounts.tree, ".git").write_bytes(os.fsencode(f"gitdir: {mounts.alias}/worktrees/{name}\n"))
    git(mounts.tree, "-c", "checkout.workers=0", "reset", "-q", "--hard", "--no-recurse-submodules")


def remove(mounts: TaskMounts, branch: str) -> None:
    """Without a branch's name, that stays."""
    if not os.path.isdir(mounts.common):
        return
    with contextlib.suppress(FileNotFoundError), locks.held(mounts.common, wait=True):
        for pointer in Path(mounts.common).glob("worktrees/*/gitdir"):
            if os.path.realpath(pointer.parent / os.fsdecode(pointer.read_bytes()).strip()) == f"{mounts.tree}/.git":
                disk.remove_tree(pointer.parent)
        with contextlib.suppress(OSError):
            os.rmdir(f"{mounts.common}/worktrees")
        if branch:
            with contextlib.suppress(GitError):  # It has been renamed, or the person has it checked out.
                git(mounts.root, "branch", "-q", "-D", branch)


def beyond_the_commit(root: str) -> tuple[list[str], set[str]]:
    """The paths that a checkout lacks or has otherwise, and those of them that are ignored."""
    options = ("--porcelain", "-z", "--no-renames", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
    rows = _names(root, "status", *options)
    paths = [row[3:] for row in rows]
    if os.path.exists(f"{root}/.gitmodules"):
        paths += (row.partition("\t")[2] for row in _names(root, "ls-files", "-sz") if row.startswith("160000"))
    return sorted(set(paths)), {row[3:] for row in rows if row.startswith("!!")}


def tracked(folder: str) -> list[str]:
    return _names(folder, "ls-files", "-z")


def _untracked(folder: str) -> list[str]:
    return _names(folder, "ls-files", "-z", "--others", "--exclude-standard")


def is_repository(folder: str, path: str) -> bool:
    return os.path.isdir(f"{folder}/{path}/.git")


def nested_repositories(folder: str) -> list[str]:
    return [f"{path}/.git" for path in _untracked(folder) if is_repository(folder, path)]


def overlooked(root: str) -> list[str]:
    """The files whose edits the person has told git to pass over."""
    rows = (row for row in _names(root, "ls-files", "-vz") if row[0] == "S" or row[0].islower())
    return [row[2:] for row in rows if os.path.lexists(f"{root}/{row[2:]}")]


def overlook(tree: str, paths: Collection[str]) -> None:
    if known := paths and set(paths).intersection(tracked(tree)):
        git(tree, "update-index", "--skip-worktree", "-z", "--stdin", given=os.fsencode("\0".join(known)))


def differing(folder: str, commit: str) -> list[str]:
    """From the folder, all paths below it that are not as the commit has them. Neither index is written."""
    with tempfile.TemporaryDirectory() as scratch:
        own, index = f"{scratch}/index", os.path.join(folder, text(folder, "rev-parse", "--git-path", "index"))
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(index, own)
        options = ("--name-only", "-z", "--relative", "--no-renames", "--ignore-submodules=all")
        changed = _names(folder, "diff", *options, commit, "--", ".", env={"GIT_INDEX_FILE": own})
    return [*changed, *_untracked(folder)]


def committed(folder: str, commit: str, paths: Collection[str]) -> dict[str, Node]:
    """Those of these paths that the commit has, with the folders above them, as a checkout would write them."""
    with tempfile.TemporaryDirectory() as scratch:
        env, prefix = {"GIT_INDEX_FILE": f"{scratch}/index"}, text(folder, "rev-parse", "--show-prefix")
        git(folder, "read-tree", commit, env=env)
        known = set(paths).intersection(_names(folder, "ls-files", "-z", env=env))
        given = b"".join(os.fsencode(path) + b"\0" for path in known)
        git(folder, "checkout-index", "-z", "--stdin", f"--prefix={scratch}/files/", given=given, env=env)
        nodes = ((path, disk.node(f"{scratch}/files/{prefix}{path}", MAX_FILE)) for path in with_folders(known)[1:])
        return {path: node for path, node in nodes if node}


def commit_all(tree: str, message: str) -> None:
    """No hook runs, and no new secret file or repository goes in."""
    new = [path for path in _untracked(tree) if not (is_secret(path) or is_repository(tree, path))]
    git(tree, "add", "--update")
    if new:
        git(tree, "add", "--pathspec-from-file=-", "--pathspec-file-nul", given=os.fsencode("\0".join(new)))
    if text(tree, "diff-index", "--cached", "--name-only", "HEAD"):
        who: tuple[str, ...] = ()
        try:
            git(tree, "var", "GIT_COMMITTER_IDENT")
        except GitError:
            who = ("-c", "user.name=harness-tui", "-c", "user.email=harness-tui@localhost")
        git(tree, *who, "commit", "-q", "--no-gpg-sign", "-m", message)
