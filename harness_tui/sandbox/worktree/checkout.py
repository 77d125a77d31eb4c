"""Says whether a folder can have a work tree, and reads files as a checkout would write them. The functions block."""

import contextlib
import os
import tempfile
from collections.abc import Collection

from harness_tui.files import MAX_FILE, Node, with_folders
from harness_tui.fs import disk
from harness_tui.git import discovery
from harness_tui.git.command import GitError, LocalGit
from harness_tui.paths import state_folder
from harness_tui.policy.paths import inside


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


def committed(folder: str, commit: str, paths: Collection[str] | None = None) -> dict[str, Node]:
    """The commit's files at these paths, or at all, and the folders above them. Paths start from `folder`."""
    with tempfile.TemporaryDirectory() as scratch:
        git = LocalGit(folder, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        up, prefix, _ = git.script("git rev-parse --show-cdup --show-prefix", compares_files=False).split(b"\n")
        git.run("read-tree", commit)
        known = set(git.paths("ls-files", "-z", "--", os.fsdecode(up) or "."))
        known = known if paths is None else known.intersection(paths)
        git.run("checkout-index", "-z", "--stdin", f"--prefix={scratch}/files/", stdin="\0".join(known))
        top = f"{scratch}/files/{os.fsdecode(prefix)}"
        nodes = ((path, disk.node(os.path.normpath(top + path), MAX_FILE)) for path in with_folders(known))
        return {path: node for path, node in nodes if node and not is_above(path)}


def is_above(path: str) -> bool:
    """Whether a path from the workspace names the workspace itself, or a folder above it."""
    return os.path.basename(path) in (".", "..")
