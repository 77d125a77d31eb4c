"""Files as every back end describes them, and the limits that all of them keep to."""

import hashlib
import os
import posixpath
from typing import NamedTuple

from harness_tui.protocol.data import Kind, Version

MAX_FILE = 32 << 20  # The largest file that is read whole, edited or backed up.
MAX_LINKS = 100
NOWHERE = "/dev/null/links/too-tangled-to-follow"  # Outside every workspace, and it cannot be opened.
MAX_ENTRIES = 300_000
TOO_LARGE = "large:"
DRAFTS = ".harness-*.tmp"


def draft_beside(path: str) -> str:
    """Where a file is written before it takes the place of `path`."""
    return posixpath.join(posixpath.dirname(path), DRAFTS.replace("*", os.urandom(6).hex()))


class Stat(NamedTuple):
    kind: Kind
    mode: int
    size: int
    stamp: str  # Changes whenever the entry does.
    fresh: bool = False  # Written so lately that another write could leave the stamp as it is.


class Node(NamedTuple):
    """What is at a path. A link's data is its target. A file too large to hold has no data, only a stamp."""

    kind: Kind
    mode: int = 0
    data: bytes | None = b""
    stamp: str = ""
    source: str = ""  # A file on this machine that has the bytes of a large node.


class Listing(NamedTuple):
    """The workspace without the content of its ignored folders."""

    files: list[str]  # Not ignored.
    secrets: list[str]  # On this machine, also those in ignored folders.
    links: list[str]
    specials: list[str]  # Sockets and FIFOs.
    complete: bool = True

    def searchable(self) -> list[str]:
        """Links are left out, since one may lead outside or to a secret."""
        skipped = {*self.secrets, *self.links}
        return [path for path in self.files if path not in skipped]


class Query(NamedTuple):
    pattern: str
    limit: int
    literal: bool = False
    ignore_case: bool = False


class Change(NamedTuple):
    path: str
    before: Node | None
    after: Node | None
    conflict: str = ""

    @property
    def is_folder(self) -> bool:
        return all(node.kind == "folder" for node in (self.before, self.after) if node)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


def version(node: Node | None) -> Version | None:
    if node is None:
        return None
    return Version(node.kind, node.mode, TOO_LARGE + node.stamp if node.data is None else digest(node.data))


def same(left: Node | None, right: Node | None) -> bool:
    if left is None or right is None:
        return left is right
    return left[:3] == right[:3] and (left.data is not None or left.stamp == right.stamp)
