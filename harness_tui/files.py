"""The types and size limits by which every sandbox describes its files."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar, overload

from harness_tui.protocol.data import Kind, Version

T = TypeVar("T")
MAX_FILE = 32 << 20  # The largest file that is read whole, or edited.
MAX_HELD = 256 << 20  # The most bytes of many files that are held in memory at once.
MAX_LINKS = 100
DIGEST_LENGTH = 40
NOWHERE = "/dev/null/links/too-tangled-to-follow"  # Outside every workspace, and it cannot be opened.
MAX_ENTRIES = 300_000
UNREAD = "large:"  # How the digest of a large file starts. Once it has a backup, "#" and the backup's name follow.
_RELEASED_UNREAD = re.compile(rf"{UNREAD}(\w+)\.\w+\.\w+\.(\w+)")


class Stat(NamedTuple):
    kind: Kind
    mode: int
    size: int
    stamp: str  # Changes whenever the entry does.
    fresh: bool = False  # Written so lately that another write could leave the stamp as it is.
    modified: int = 0  # In nanoseconds, like all file times here.
    changed: int = 0
    inode: int = 0
    links: int = 1

    @property
    def identity(self) -> tuple[int, int, int]:
        """Equal for two names of one file, and across a rename."""
        return self.inode, self.size, self.modified


class Node(NamedTuple):
    """What is at a path. A link's data is its target."""

    kind: Kind
    mode: int = 0
    data: bytes | None = b""  # None if it is not held.
    digest: str = ""  # Required if `data` is not held. Otherwise it only saves hashing that.
    source: str = ""  # A file on this machine that has the same bytes.
    modified: int = 0  # With 0, the file gets the time at which it is written.
    moved_from: str = ""  # If set, the file or folder at this path is renamed, and nothing is written.
    why_unread: str = "too large to show"  # For the person, if `data` is not held.
    pieces: Callable[[], Iterable[bytes]] | None = None  # Reads the bytes of a large file from its backup.

    @property
    def has_bytes(self) -> bool:
        return self.data is not None or bool(self.source or self.pieces)


class Listing(NamedTuple):
    """The workspace without the content of its ignored folders."""

    files: list[str]  # Not ignored.
    secrets: list[str]  # On this machine, includes the secret files in ignored folders.
    links: list[str]
    specials: list[str]  # Sockets and FIFOs.
    complete: bool = True

    def below(self, folder: str) -> "Listing":
        """The same, with this folder in front of each path."""
        if not folder:
            return self
        files, secrets, links, specials = ([f"{folder}/{path}" for path in paths] for paths in self[:4])
        return Listing(files, secrets, links, specials, self.complete)

    def searchable(self, plain: set[str]) -> list[str]:
        """Leaves out links, which may lead outside, and secret files, except the `plain` ones that hold no secret."""
        skipped = set(self.secrets).difference(plain).union(self.links)
        return [path for path in self.files if path not in skipped]


class Query(NamedTuple):
    pattern: str
    limit: int
    literal: bool = False
    ignore_case: bool = False
    multiline: bool = False  # A match may span lines, and each of them is listed.


class Change(NamedTuple):
    path: str
    before: Node | None
    after: Node | None
    conflict: str = ""

    @property
    def is_folder(self) -> bool:
        return all(node.kind == "folder" for node in (self.before, self.after) if node)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def unread_digest(modified: int, size: int) -> str:
    """A digest made of time and size, for a file that is too large to read. A rename does not change it."""
    return f"{UNREAD}{modified:x}.{size:x}"


def is_unread(found: Version) -> bool:
    return found.digest.startswith(UNREAD)


def without_backup_name(name: str) -> str:
    return name.partition("#")[0]


def with_backup_name(name: str, backup: str) -> str:
    return f"{without_backup_name(name)}#{backup}"


def backup_name(name: str) -> str:
    """Empty unless the digest is that of a large file with a backup."""
    return name.partition("#")[2]


def version(node: Node | None) -> Version | None:
    if node is None:
        return None
    return Version(node.kind, node.mode, node.digest or digest(node.data or b""))


@overload
def node_of(found: Version) -> Node: ...
@overload
def node_of(found: Version | None) -> Node | None: ...
def node_of(found: Version | None) -> Node | None:
    """Without its bytes."""
    if found and found.kind != "folder":
        return Node(found.kind, found.mode, None, found.digest)
    return Node("folder", found.mode) if found else None


def same(left: Node | None, right: Node | None) -> bool:
    if left is None or right is None:
        return left is right
    if left.data is not None and right.data is not None:
        return (left.kind, left.mode, left.data) == (right.kind, right.mode, right.data)
    return version(left) == version(right)


def is_at(node: Node | None, wanted: Version | None) -> bool:
    """Whether the node matches a recorded version, even a version that was recorded without reading the file."""
    if node and wanted and is_unread(wanted):
        has = without_backup_name(node.digest) if node.data is None else unread_digest(node.modified, len(node.data))
        # In format 1, such a digest also held the inode and its change time.
        return node.mode == wanted.mode and has == _RELEASED_UNREAD.sub(
            rf"{UNREAD}\1.\2", without_backup_name(wanted.digest)
        )
    return version(node) == wanted


def pieces_of(node: Node, most: int = 1 << 20) -> Iterator[bytes]:
    """A file's bytes, wherever they are held, in pieces of at most `most`."""
    if node.data is None and not node.pieces:
        with open(node.source, "rb") as file:
            yield from iter(lambda: file.read(most), b"")
        return
    for piece in node.pieces() if node.pieces else [node.data or b""]:
        yield from (piece[start : start + most] for start in range(0, len(piece), most))


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def folder_of(path: str) -> str:
    return path.rpartition("/")[0].rstrip("/") or ("/" if path.startswith("/") else ".")


def with_folders(paths: Iterable[str]) -> list[str]:
    """These paths and every folder above them, up to `.` or `/`. A folder comes before what is in it."""
    found: set[str] = set()
    for path in paths:
        while path not in found:
            found.add(path)
            path = folder_of(path)
    return sorted(found, key=lambda path: (path != ".", path))
