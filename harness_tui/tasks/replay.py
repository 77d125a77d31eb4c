"""Works out what a task's commits change once the person's uncommitted work is taken out of them. This blocks.

Each file is replayed by itself, commit by commit. Where that meets a conflict, the task's side wins for now. The last
version is then taken from what lands, and each resolution goes into the last commit that changed those lines.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from harness_tui.files import Change, Node, same
from harness_tui.git.commits import StoredCommit
from harness_tui.git.repository import Difference
from harness_tui.tasks.blob_merge import BlobMerger, Entry, OverlapError, Preference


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
        renamed = self._blobs.renames(began, commit) if self._landing else {}
        renamed = {old: new for old, new in renamed.items() if new not in touching}
        starts = self._blobs.in_commit(commit, {*touching, *renamed.values()}) if commit else {}
        committed, found = self._blobs.in_commit(began, touching), [Replayed(one, {}) for one in commits]
        for path, numbers in touching.items():
            steps, place = [changes[number][path] for number in numbers], renamed.get(path, path)
            before = starts.get(place)
            persons = [self._blobs.store(path, node, committed.get(path)) for node in inherited(path)]
            versions = self._versions(place, before, committed.get(path), persons, steps)
            for number, after in zip(numbers, versions, strict=True):
                if after != before:
                    found[number].entries[place] = before = after
        return [one for one, changed in zip(found, changes, strict=True) if one.entries or not changed]

    def after_landing(self, path: str, start: Entry) -> Entry:
        """The person's committed file, with all that the landing changes in their working file."""
        if not self._landing or not (change := self._landing.changes.get(path)):
            return start
        before, after = (self._blobs.store(path, node, start) for node in (change.before, change.after))
        try:
            return self._blobs.merge(path, before, start, after)
        except OverlapError:
            self.with_persons_lines.add(path)
            return self._blobs.merge(path, before, start, after, "theirs")

    def _versions(
        self, path: str, start: Entry, committed: Entry, inherited: Sequence[Entry], steps: Sequence[Difference]
    ) -> list[Entry]:
        """The file after each step, given the file at the `start`, and as it was `committed` when the task began."""
        merge, landing = partial(self._blobs.merge, path), self._landing

        @cache
        def tasks_part(entry: Entry, prefer: Preference) -> Entry:
            for persons in inherited:
                entry = merge(persons, committed, entry, prefer)
            return entry

        def replayed(prefer: Preference) -> list[Entry]:
            made = [start]
            for before, after in steps:
                made.append(merge(tasks_part(before, prefer), made[-1], tasks_part(after, prefer), prefer))
            return made[1:]

        try:
            made = replayed(None)
            if not self._is_merged(path):  # Otherwise only the landing may know of an edit that has followed a move.
                return made
        except OverlapError:
            made = replayed("theirs")
        if not landing:
            self.with_persons_lines.add(path)
            return made
        if (landed := self.after_landing(path, start)) == start:
            return [start] * len(steps)
        # What the task has not committed stays out, except at a conflict, where it is the resolution.
        persons, tip = inherited[0] if inherited else committed, tasks_part(steps[-1].after, "theirs")
        task_wins, person_wins = merge(committed, persons, tip, "theirs"), merge(committed, persons, tip, "ours")
        working = self._blobs.store(path, landing.tasks.get(path), committed)
        with_rest = merge(task_wins, person_wins, working, "ours", apart=1)
        last = merge(tasks_part(with_rest, "ours"), landed, tasks_part(person_wins, "ours"), "ours")
        return [merge(made[-1], last, version, "theirs", apart=1) for version in made]

    def _is_merged(self, path: str) -> bool:
        if not self._landing or not (change := self._landing.changes.get(path)):
            return False
        return not same(change.after, self._landing.tasks.get(path))
