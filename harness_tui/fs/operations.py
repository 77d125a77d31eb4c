"""The few writes that every sandbox must be able to make for a transaction."""

from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.files import Node


class Create(NamedTuple):
    """A file, link or folder where there is nothing yet."""

    path: str
    node: Node
    replaces: str = ""  # A file whose owner, ACL and extended attributes to copy, where that is allowed.


class Link(NamedTuple):
    """A second name for a file or link, or a copy where the file system gives none."""

    source: str
    path: str


class Move(NamedTuple):
    source: str
    path: str
    replaces: bool = False  # Otherwise the move fails if `path` exists.


class Adjust(NamedTuple):
    path: str
    mode: int
    modified: int = 0  # 0 leaves the time alone.


class RemoveFolder(NamedTuple):
    path: str
    if_empty: bool = False  # Otherwise a folder that is not empty is an error.


class Erase(NamedTuple):
    """Removes a file, a link or a whole tree."""

    path: str


class Sync(NamedTuple):
    """Waits until these files and folders would survive a power cut."""

    paths: Sequence[str]


Operation = Create | Link | Move | Adjust | RemoveFolder | Erase | Sync
MAX_SYNCED = 40  # Past this, one flush of everything is quicker than one for each path.
