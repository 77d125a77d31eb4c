"""Finds the changes of a task that are more likely a side effect than its work, so that they do not land unasked."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.encoding import detect
from harness_tui.files import Change, Node, same
from harness_tui.formats.line_merge import merge
from harness_tui.fs import moves
from harness_tui.git.command import GitError
from harness_tui.sandbox.origin import Copy
from harness_tui.sandbox.worktree import checkout
from harness_tui.tasks import renames
from harness_tui.text import some


class MergeWarnings(NamedTuple):
    reverting: Sequence[str] = ()  # Files whose change would only take back what the person has not committed.
    partly: Sequence[str] = ()  # Files whose change takes back some uncommitted work, and does more.
    data: Sequence[str] = ()  # Ignored, and not text, like a database that tests wrote to.

    @property
    def unticked(self) -> frozenset[str]:
        return frozenset((*self.reverting, *self.data))

    @property
    def notes(self) -> dict[str, str]:
        taking_back = dict.fromkeys((*self.reverting, *self.partly), "erases your uncommitted work")
        return taking_back | dict.fromkeys(self.data, "ignored data")

    @property
    def warnings(self) -> list[str]:
        sentences = {
            "Not ticked, since it would erase your uncommitted work: {}.": self.reverting,
            "It erases some of your uncommitted work in {}.": self.partly,
            "Not ticked, since it is ignored data: {}. /kept can restore what does not land.": self.data,
        }
        return [sentence.format(some(list(paths), 6)) for sentence, paths in sentences.items() if paths]


def find(copy: Copy, changes: Sequence[Change]) -> MergeWarnings:
    """This function blocks."""
    moved = moves.targets(changes)
    files = [one for one in changes if not (one.is_folder or one.conflict or one.path in moved)]
    data = [one.path for one in files if one.after and copy.ignored(one.path) and not _is_text(one.after)]
    with contextlib.suppress(GitError):  # Outside a repository, nothing tells the person's work from the rest.
        committed = checkout.committed(copy.origin.sandbox.working_directory, "HEAD", [one.path for one in files])
        edited = [one for one in files if not same(one.before, committed.get(one.path))]
        reverting = [one.path for one in edited if same(one.after, committed.get(one.path))]
        edited = [one for one in edited if one.after or not renames.moved_to([one.path], changes)]
        partly = [one.path for one in edited if one.path not in reverting and _drops_edit(one, committed.get(one.path))]
        return MergeWarnings(reverting, partly, data)
    return MergeWarnings(data=data)


def _is_text(node: Node) -> bool:
    return node.kind != "file" or (node.data is not None and bool(detect(node.data)))


def _drops_edit(change: Change, committed: Node | None) -> bool:
    base, before, after = (node.data if node else None for node in (committed, change.before, change.after))
    if base is None or before is None:
        return False
    return not change.after or (after is not None and merge(base, before, after) not in (None, after))
