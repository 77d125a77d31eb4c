"""Things with rows that are drawn one at a time: code, plain rows, and a stack of other sheets."""

import bisect
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness_tui.protocol.data import Comment
from harness_tui.text import visible
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.highlight import Source


class Span(NamedTuple):
    """Lines of a file. Removed ones stand at the line before them."""

    first: int
    last: int
    lines: Sequence[str] = ()
    is_removed: bool = False


class Sheet:
    height = 0
    sources: Sequence[Source] = ()
    stops: Sequence[int] = ()  # The rows that "next change" goes to.
    found: re.Pattern[str] | None = None
    shift = 0  # How far it is scrolled sideways, if it does not wrap.

    def lay_out(self, width: int) -> None:
        self.width = width

    def row(self, y: int) -> Line:
        return []

    def line_at(self, y: int) -> int:
        return y

    def row_of(self, line: int) -> int:
        return line

    def row_after(self, line: int, is_removed: bool) -> int:
        return min(line + 1, self.height)

    def comment_at(self, y: int) -> Comment | None:
        return None

    def span(self, first: int, last: int) -> Span:
        """What these rows show."""
        return Span(first, last, self.sources[0].lines[first : last + 1]) if self.sources else Span(0, 0)

    def with_matches(self, line: Line) -> Line:
        if not self.found:
            return line
        return cells.marked(line, (match.span() for match in self.found.finditer(cells.plain(line))), "match")


class Rows(Sheet):
    """Rows that a function makes for a width."""

    def __init__(self, make: Callable[[int], list[Line]]) -> None:
        self._make = make
        self._rows: list[Line] = []

    def lay_out(self, width: int) -> None:
        self._rows = self._make(width)
        self.height = len(self._rows)

    def row(self, y: int) -> Line:
        return self._rows[y]


def prose(text: str, role: str = "text", first: Sequence[cells.Run] = (), at_words: bool = True) -> Rows:
    return Rows(lambda width: cells.paragraphs(text, role, width, first, at_words))


class Code(Sheet):
    """A file with line numbers."""

    def __init__(self, source: Source) -> None:
        self.sources = [source]
        self.height = len(source.lines)

    def row(self, y: int) -> Line:
        line = cells.shown(self.with_matches(self.sources[0].line(y)))
        gutter = f"{y + 1:>{max(len(str(self.height)), 3)}}  "
        return [(gutter, "muted"), *cells.fitted(cells.piece(line, self.shift, 1 << 60), self.width - len(gutter))]


class Verbatim(Sheet):
    """Highlighted and wrapped, with every character shown, since what is read must be what runs."""

    def __init__(self, text: str, language: str) -> None:
        self._source = Source(visible(text), language)
        self.sources = [self._source]

    def lay_out(self, width: int) -> None:
        self._rows = [
            (index, start, end)
            for index, line in enumerate(self._source.lines)
            for start, end in itertools.pairwise([*cells.breaks(line.expandtabs(4), width - 2), 1 << 60])
        ]
        self.height = len(self._rows)

    def row(self, y: int) -> Line:
        index, start, end = self._rows[y]
        text = self._source.lines[index]
        if len(text) > cells.MAX_COLUMNS:
            return [("↪ " if start else "  ", "muted"), (text.expandtabs(4)[start:end], "bold")]
        line = cells.under(cells.piece(cells.shown(self._source.line(index)), start, end), "bold")
        return [("↪ " if start else "  ", "muted"), *line]


class Stack(Sheet):
    def __init__(self, sheets: Sequence[Sheet], stops: Sequence[Sheet] = ()) -> None:
        self._sheets = sheets
        self._stops = stops
        self.sources = [source for sheet in sheets for source in sheet.sources]

    def lay_out(self, width: int) -> None:
        for sheet in self._sheets:
            sheet.lay_out(width)
        *self._tops, self.height = itertools.accumulate((sheet.height for sheet in self._sheets), initial=0)
        self.stops = [top for top, sheet in zip(self._tops, self._sheets, strict=True) if sheet in self._stops]

    def row(self, y: int) -> Line:
        index = bisect.bisect_right(self._tops, y) - 1
        return self._sheets[index].row(y - self._tops[index])
