"""What the client knows of a scope: its rows at once, their hunks soon after, and the text of the files nearby."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from harness_tui.protocol import requests
from harness_tui.protocol.data import Comment, FileDiff, Hunk, ReviewedFile, ReviewList, ReviewRow
from harness_tui.ui.session_link import SessionLink

FOLD = "/"  # In place of a path, the row that stands for the generated and ignored files.
_BATCH = 50
_NEARBY = 8


class Changes:
    def __init__(self, session: SessionLink, listed: ReviewList, is_unfolded: bool = False) -> None:
        self._call = session.call
        self.listed = listed
        self.rows = {row.path: row for row in listed.rows}
        self.is_unfolded = is_unfolded
        self.counted: dict[str, ReviewedFile] = {}  # Without their text.
        self.loaded: dict[str, ReviewedFile] = {}
        self.items: list[str] = []
        self._marks: dict[str, dict[str, bool]] = {}  # Made here, and so newer than any reply.
        self._take(listed.files, with_text=True)
        self.set_comments(listed.comments)

    def set_comments(self, comments: Iterable[Comment]) -> None:
        self.comments = list(comments)
        self.commented = Counter(comment.path for comment in self.comments)
        self.arrange()

    def arrange(self) -> None:
        """A file that has turned out to be unchanged goes, unless it has comments."""
        plain = [path for path, row in self.rows.items() if not row.fold or path in self.commented]
        self.folded: list[ReviewRow] = [r for r in self.rows.values() if r.fold and r.path not in self.commented]
        self.items = plain + [path for path in self.commented if path not in self.rows]
        if self.folded:
            self.items += [FOLD, *(row.path for row in self.folded if self.is_unfolded)]

    def _take(self, files: Iterable[ReviewedFile], with_text: bool) -> None:
        for file in files:
            path = file.diff.path
            self.counted[path] = file.without_text()
            if with_text:
                self.loaded[path] = file
            if not file.hunks:
                self.rows.pop(path, None)

    async def load(self, *paths: str) -> None:
        """Also forgets the text of files that were loaded long ago, which may have changed since."""
        for path in [path for path in self.loaded if path not in paths][:-_NEARBY]:
            del self.loaded[path]
        self._take(await self._call(requests.ReadChanges(paths)), with_text=True)
        self.arrange()

    async def count_some(self) -> bool:
        """False once all are counted. Output is left until it is unfolded."""
        waiting = (path for path, row in self.rows.items() if row.fold != "output" or self.is_unfolded)
        if batch := [path for path in waiting if path not in self.counted][:_BATCH]:
            found = await self._call(requests.ReadChanges(tuple(batch), with_text=False))
            self._take((file for file in found if file.diff.path not in self.counted), with_text=False)
            self.arrange()
        return bool(batch)

    def diff(self, path: str) -> FileDiff | None:
        return self.counted[path].diff if path in self.counted else None

    def hunks(self, path: str) -> list[Hunk]:
        found = self.counted[path].hunks if path in self.counted else ()
        return [replace(hunk, **self._marks[hunk.id]) if hunk.id in self._marks else hunk for hunk in found]

    def folded_hunks(self) -> list[Hunk]:
        return [hunk for row in self.folded for hunk in self.hunks(row.path)]

    def all_hunks(self) -> list[Hunk]:
        return [hunk for path in self.rows for hunk in self.hunks(path)]

    def ticked(self) -> dict[str, tuple[str, ...]]:
        found = {path: tuple(hunk.id for hunk in self.hunks(path) if hunk.ticked) for path in self.rows}
        return {path: names for path, names in found.items() if names}

    def mark(self, hunks: Iterable[Hunk], **marks: bool) -> requests.MarkHunks:
        """Returns the request that stores the marks."""
        names = tuple(hunk.id for hunk in hunks)
        for name in names:
            self._marks.setdefault(name, {}).update(marks)
        return requests.MarkHunks(names, **marks)
