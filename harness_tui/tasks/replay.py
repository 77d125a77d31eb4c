"""Works out what a task's commits change once the person's uncommitted work is taken out of them. All blocks.

Each file is replayed by itself, commit by commit. If that meets a conflict, the file's last version is taken from what
lands, which holds the person's resolution, and the earlier versions are worked out backwards from that.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from harness_tui.files import Change, Node, same
from harness_tui.git.commits import StoredCommit
from harness_tui.git.repository import Difference
from harness_tui.tasks.blob_merge import BlobMerger, Entry, OverlapError


class Replayed(NamedTuple):
    original: StoredCommit
    entries: dict[str, Entry]  # What it changes.


class LandingFiles(NamedTuple):
    """By their paths from the repository's root."""

    changes: Mapping[str, Change]  # From the person's working file, to the merged one.
    tasks: Mapping[str, Node | None]  # The task's working file.
    left_out: frozenset[str] = frozenset()


class Replay:
    def __init__(self, blobs: BlobMerger, landing: LandingFiles | None = None) -> None:
        """Without a landing, the commits stay on the task's own branch."""
        self._blobs, self._landing = blobs, landing
        self.with_persons_lines: set[str] = set()  # The files in which the task's changes cannot do without those.

    def onto(
        self,
        commit: str,
        commits: Sequence[StoredCommit],
        began: str,
        inherited: Callable[[str], Sequence[Node | None]],
    ) -> list[Replayed]:
        """Leaves out each commit that held only the person's work.

        The task `began` at that commit. `inherited` gives the person's versions of a file, latest first.
        """
        changes = [one.changes(self._blobs.git) for one in commits]
        touching: dict[str, list[int]] = {}
        for number, changed in enumerate(changes):
            for path in changed.keys() - (self._landing.left_out if self._landing else set()):
                touching.setdefault(path, []).append(number)
        starts = self._blobs.in_commit(commit, touching) if commit else {}
        committed, found = self._blobs.in_commit(began, touching), [Replayed(one, {}) for one in commits]
        for path, numbers in touching.items():
            steps, before = [changes[number][path] for number in numbers], starts.get(path)
            persons = [self._blobs.store(path, node, committed.get(path)) for node in inherited(path)]
            versions = self._versions(path, before, committed.get(path), persons, steps)
            for number, after in zip(numbers, versions, strict=True):
                if after != before:
                    found[number].entries[path] = before = after
        return [one for one, changed in zip(found, changes, strict=True) if one.entries or not changed]

    def after_landing(self, path: str, start: Entry) -> Entry:
        """The person's committed file, with all that the landing changes in their working file."""
        if not self._landing or not (change := self._landing.changes.get(path)):
            return start
        before, after = (self._blobs.store(path, node, start) for node in (change.before, change.after))
        return self._merge_or_include(path, before, start, after)

    def _merge_or_include(self, path: str, persons: Entry, committed: Entry, tasks: Entry) -> Entry:
        try:
            return self._blobs.merge(path, persons, committed, tasks)
        except OverlapError:
            self.with_persons_lines.add(path)
            return self._blobs.merge(path, persons, committed, tasks, "theirs")

    def _versions(
        self, path: str, start: Entry, committed: Entry, inherited: Sequence[Entry], steps: Sequence[Difference]
    ) -> list[Entry]:
        """The file after each step, given the file at the `start`, and as it was `committed` when the task began."""
        blobs, landing = self._blobs, self._landing

        @cache
        def tasks_part(entry: Entry, prefer: Literal["ours"] | None = None) -> Entry:
            """With `prefer`, lines that the person has changed too are as they were committed."""
            for persons in inherited:
                entry = blobs.merge(path, persons, committed, entry, prefer)
            return entry

        def without(step: Difference, later: Entry) -> Entry:
            return blobs.merge(path, tasks_part(step.after, "ours"), later, tasks_part(step.before, "ours"), "ours")

        made: list[Entry] = []
        try:
            for before, after in steps:
                made.append(blobs.merge(path, tasks_part(before), made[-1] if made else start, tasks_part(after)))
        except OverlapError:
            pass
        last = steps[-1].after
        if len(made) == len(steps):
            if not (landing and path in landing.changes and self._is_merged(path)):
                return made
            made.pop()  # Only the landing knows of an edit that has followed a move.
        if not landing:
            for persons in inherited:
                last = self._merge_or_include(path, persons, committed, last)
        elif (merged := self.after_landing(path, start)) == start:
            return [start] * len(steps)
        else:
            last = without(Difference(last, blobs.store(path, landing.tasks.get(path), committed)), merged)
        rest = [last]
        for step in reversed(steps[len(made) + 1 :]):
            rest.append(without(step, rest[-1]))
        return [*made, *reversed(rest)]

    def _is_merged(self, path: str) -> bool:
        assert self._landing
        return not same(self._landing.changes[path].after, self._landing.tasks.get(path))
