"""The changes that an undo, a restore or a landing would make, and the rows in which the person ticks them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.undo_store import UndoStore
from harness_tui.files import Change, Node, with_folders
from harness_tui.formats import diffs
from harness_tui.fs import moves
from harness_tui.git import layout
from harness_tui.journal.ledger import Step, with_moves
from harness_tui.protocol.data import FileDiff, GitChange
from harness_tui.text import count

GIT_ROW = "git's state"
_LISTED = 8  # With more changes in a repository's own folder, the folder is one row.


class Proposal(NamedTuple):
    title: str
    target: UndoStore
    changes: list[Change]
    steps: Sequence[Step] = ()  # The steps to take back.
    warnings: Sequence[str] = ()
    notes: dict[str, str] = {}  # By path.
    unticked: frozenset[str] = frozenset()
    git: tuple[GitChange, ...] = ()
    git_if_ticked: tuple[GitChange, ...] = ()  # In place of `git`, with what may be the person's.
    with_git: frozenset[str] = frozenset()  # If git's state cannot go back: GIT_STATE, and the paths that wait for it.
    sources: dict[str, Node | None] = {}  # As in a `Merge`.
    left_behind: str = ""  # Says what is not taken back.
    is_whole: bool = True  # All that is left can be built again.

    def rows(self, changes: Sequence[Change]) -> tuple[FileDiff, ...]:
        """This blocks."""
        grouped = by_repository(
            [change.path for change in changes if not change.conflict and change.path not in self.unticked]
        )
        rows = [self._annotated(row) for row in diffs.describe_all([c for c in changes if c.path not in grouped])]
        for folder, files in Counter(grouped.values()).items():
            rows.append(FileDiff(folder, "M", note=f"{count(files, 'path')} of git's own"))
        if self.git_if_ticked:
            note = f"may be your own work: {git_restore.described(self.git_if_ticked, self.target.sandbox.added)}"
            rows.append(FileDiff(GIT_ROW, "M", note=note, ticked=False))
        return tuple(rows)

    def _annotated(self, row: FileDiff) -> FileDiff:
        path = row.path.rstrip("/")
        row = replace(row, ticked=not row.conflict and path not in self.unticked)
        return diffs.with_note(row, after=self.notes.get(path, ""))

    def chosen(self, rows: Collection[str]) -> list[Change]:
        """The changes of these rows, with their moves and the folders that come or go around them."""
        wanted = {path.rstrip("/") for path in rows}
        wanted |= {c.path for c in self.changes if _repository_of(c.path) in rows and c.path not in self.unticked}
        wanted = set(with_folders(with_moves(wanted, list(moves.targets(self.changes).items()))))
        return [change for change in self.changes if change.path in wanted]


def _repository_of(path: str) -> str:
    place = layout.locate(path, ())
    return f"{place.folder}/" if place else ""


def by_repository(paths: Sequence[str]) -> dict[str, str]:
    """Those paths that are shown only as their repository's folder, each with that folder."""
    folders = {path: folder for path in paths if (folder := _repository_of(path))}
    sizes = Counter(folders.values())
    return {path: folder for path, folder in folders.items() if sizes[folder] > _LISTED}
