"""Says what each path in a repository's own folder is for."""

import posixpath
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Role = Literal[
    "state",  # The refs, the stash and the index, which change only through git.
    "object",  # Never changes, and may be needed by any later commit.
    "reflog",
    "work tree",  # Belongs to another work tree.
    "scratch",  # Locks, and notes that git rewrites as it goes.
    "plain",
]
_GIT_FOLDER = re.compile(r"(?:^|.*?/)\.git(?=/|$)", re.DOTALL)
_SUBMODULE = re.compile(
    r"(modules/.+?)/(?=([A-Z_]*(HEAD|MSG)|index|config|packed-refs)(\.lock)?$"
    r"|(refs|logs|objects|hooks|info|modules|worktrees|lfs|reftable|sequencer|rebase-\w+)(/|$))"
)
_ROLES: dict[Role, re.Pattern[str]] = {
    "work tree": re.compile(r"worktrees(/.*)?"),
    "scratch": re.compile(
        r".*\.lock|(.*/)?\.?(tmp[_-]|harness-).*|COMMIT_EDITMSG|(ORIG|FETCH)_HEAD|gc\.\w+|info/refs|packed-refs\.new"
        r"|fsmonitor.*|lfs/(tmp|cache|logs|incomplete)(/.*)?"
    ),
    "state": re.compile(r"HEAD|index|packed-refs|refs/.+|logs/refs/stash"),
    "object": re.compile(r"(objects|lfs)(/.*)?"),
    "reflog": re.compile(r"logs(/.*)?"),
}
_OF_ONE_WORK_TREE = re.compile(r"[A-Z_]+|index|logs/HEAD|(rebase-\w+|sequencer|refs/bisect)(/.*)?")
_OBJECT = re.compile(r"(^/|(^|/)\.git/)(.*/)?objects/(\w\w|pack)/", re.DOTALL)


class GitPath(NamedTuple):
    folder: str  # The repository's own, such as `.git`.
    name: str
    role: Role


def locate(path: str, outside: Sequence[str]) -> GitPath | None:
    """`outside` are the workspace's own git folder and then its common one, where they lie outside it."""
    if not (folder := next((top for top in outside if f"{path}/".startswith(f"{top}/")), "")):
        if ".git" not in path or not (found := _GIT_FOLDER.match(path)):
            return None
        folder = found[0]
    name = path[len(folder) + 1 :]
    while submodule := _SUBMODULE.match(name):
        folder, name = f"{folder}/{submodule[1]}", name[submodule.end() :]
    role = next((role for role, pattern in _ROLES.items() if pattern.fullmatch(name)), None)
    if role != "scratch" and folder in outside[1:] and _OF_ONE_WORK_TREE.fullmatch(name):
        role = "work tree"
    return GitPath(folder, name, role or "plain")


def is_object(path: str) -> bool:
    """Takes a path from a snapshot or the write watch, where only a repository lies outside the workspace."""
    return "objects/" in path and bool(_OBJECT.search(path))


def common_folder(own: str) -> str:
    """The folder with the objects and branches, which differs for a linked work tree."""
    above = posixpath.dirname(own)
    return posixpath.dirname(above) if posixpath.basename(above) == "worktrees" else own
