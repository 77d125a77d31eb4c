"""The few writes that a back end must be able to make. Only a transaction makes them."""

from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.files import Node


class Create(NamedTuple):
    """A file, link or folder where there is nothing yet."""

    path: str
    node: Node
    replaces: str = ""  # The file whose owner, ACL and extended attributes it takes, where that is allowed.


class Link(NamedTuple):
    """A second name for a file or link, or a copy where the file system gives none."""

    source: str
    path: str


class Move(NamedTuple):
    source: str
    path: str
    replaces: bool = False  # Otherwise it fails if something is there.


class Adjust(NamedTuple):
    path: str
    mode: int
    modified: int = 0  # 0 leaves the time alone.


class RemoveFolder(NamedTuple):
    path: str
    if_empty: bool = False  # Otherwise it fails if there is something in it.


class Erase(NamedTuple):
    """Whatever is there, with all that is in it."""

    path: str


class Sync(NamedTuple):
    """Waits until these files and folders would survive a power cut."""

    paths: Sequence[str]


Operation = Create | Link | Move | Adjust | RemoveFolder | Erase | Sync
MAX_SYNCED = 40  # Past this, one flush of everything is quicker than one for each path.
