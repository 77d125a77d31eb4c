"""Decides which backups go when room runs out. The functions block."""

import enum
import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from harness_tui.changes.backups.history import BackupFile, HistoryEntry, WorkspaceHistory
from harness_tui.files import is_unread, without_backup_name
from harness_tui.protocol.data import Version

IsIgnored = Callable[[str], bool]
_State = tuple[str, str, str]  # A root, a path and a digest.


class Worth(enum.IntEnum):
    """The least goes first."""

    MID_TURN = enum.auto()
    BUILD_OUTPUT = enum.auto()
    IN_GIT = enum.auto()
    AGENTS = enum.auto()  # Any other version that the agent wrote.
    ONLY_COPY = enum.auto()
    PROTECTED = enum.auto()


@dataclass
class _Blob:
    worth: Worth = Worth.AGENTS
    file: BackupFile | None = None  # None if the blob only serves as the base of a merge.
    holders: list[bytes] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.file.size if self.file else 0


def _state(root: str, path: str, found: Version) -> _State:
    return root, path, without_backup_name(found.digest)


class Provenance:
    """Follows the history, to tell which versions the agent wrote."""

    def __init__(self, is_ignored: IsIgnored) -> None:
        self._is_ignored = is_ignored
        self._turns: dict[_State, str] = {}
        self._from_nothing: set[_State] = set()

    def follow(self, entry: HistoryEntry) -> None:
        for change in entry.changes if entry.author in ("agent", "command") else ():
            if change.after and not change.moved_from and change.doubt in ("", "during"):
                self._turns[state := _state(entry.root, change.path, change.after)] = entry.turn
                is_new = not change.before or _state(entry.root, change.path, change.before) in self._from_nothing
                if entry.author == "command" and is_new:
                    self._from_nothing.add(state)

    def is_build_output(self, root: str, path: str, found: Version) -> bool:
        """An ignored file that a command made, and that only commands have written to since."""
        return _state(root, path, found) in self._from_nothing and self._is_ignored(path)

    def worth(self, entry: HistoryEntry, file: BackupFile) -> Worth:
        if (turn := self._turns.get(_state(entry.root, file.path, file.version))) is None:
            return Worth.ONLY_COPY
        if turn and turn == entry.turn:
            return Worth.MID_TURN
        return Worth.BUILD_OUTPUT if self.is_build_output(entry.root, file.path, file.version) else Worth.AGENTS


def _blobs(history: WorkspaceHistory, entries: Sequence[HistoryEntry], is_ignored: IsIgnored) -> dict[str, _Blob]:
    """Oldest first. A blob is worth as much as the most that it is needed for."""
    provenance, protected = Provenance(is_ignored), history.protected() | {entry.id for entry in entries[-1:]}
    found: dict[str, _Blob] = {}
    latest: dict[tuple[str, str], Version | None] = {}
    for entry in entries:
        is_protected, held = entry.id in protected, history.blobs.held_by(entry.holder)
        for name in held:
            found.setdefault(name, _Blob()).holders.append(entry.holder)
        for file in (file for file in entry.files if file.blob in held):
            worth, blob = provenance.worth(entry, file), found[file.blob]
            worth = Worth.PROTECTED if is_protected and worth != Worth.MID_TURN else worth
            if not blob.file or worth > blob.worth:
                blob.worth, blob.file = worth, file
        latest |= {(entry.root, c.path): c.after for c in entry.changes} if is_protected else {}
        provenance.follow(entry)
    for version in latest.values():  # Undo needs these to merge around later edits.
        if version and version.digest in found:
            found[version.digest].worth = Worth.PROTECTED
    return found


def _in_order(
    history: WorkspaceHistory, blobs: dict[str, _Blob], in_git: Callable[[], Collection[str]]
) -> Iterator[str]:
    def of(*worths: Worth) -> list[str]:
        return [name for name, blob in blobs.items() if blob.worth in worths]

    yield from of(Worth.MID_TURN) + of(Worth.BUILD_OUTPUT)
    objects = in_git()
    for name in of(Worth.AGENTS, Worth.ONLY_COPY) if objects else ():
        file = blobs[name].file
        data = history.blobs.get(name) if file and not is_unread(file.version) else None
        if data is not None and hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() in objects:
            blobs[name].worth = Worth.IN_GIT
            yield name
    yield from of(Worth.AGENTS)
    yield from sorted(of(Worth.ONLY_COPY), key=lambda name: -blobs[name].size)


def evict(
    history: WorkspaceHistory, most: int, up_to: Worth, is_ignored: IsIgnored, in_git: Callable[[], Collection[str]]
) -> list[str]:
    """Drops backups until the store is within `most` bytes. Returns the paths of which an only copy went.

    Where what must stay takes nearly all of that room, dropping the last few backups would gain nothing.
    """
    entries, lost = history.entries(), []
    blobs = _blobs(history, entries, is_ignored)
    order = _in_order(history, blobs, in_git)
    to_gain = sum(blob.size for blob in blobs.values() if blob.worth <= up_to)
    with history.blobs.open():
        while to_gain > most // 4 and history.blobs.size() > most and (name := next(order, "")):
            if (blob := blobs[name]).worth > up_to:
                break
            history.blobs.release(name, blob.holders)
            to_gain -= blob.size
            if blob.file and blob.worth == Worth.ONLY_COPY and not history.blobs.has(name):
                lost.append(blob.file.path)
        protected = history.protected()
        for entry in entries:
            if entry.files and entry.id not in protected and not history.backed_up(entry):
                history.drop(entry.id)
    return lost
