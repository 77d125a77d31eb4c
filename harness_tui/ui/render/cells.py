"""Runs of text with a role, and how they become cells. All outside text passes through `shown`."""

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from harness_tui.text import visible
from harness_tui.ui.theme import Palette

Run = tuple[str, str]  # Text, and the palette's roles for it, joined by "+".
Line = list[Run]
MAX_COLUMNS = 5000


def shown(line: Iterable[Run]) -> Line:
    """With control characters spelled out, and tabs as spaces."""
    runs, column = [], 0
    for text, role in line:
        text = visible(text).replace("\n", "\\n")
        if "\t" in text:
            text = (" " * (column % 4) + text).expandtabs(4)[column % 4 :]
        runs.append((text, role))
        column += len(text)
    return runs


def plain(line: Iterable[Run]) -> str:
    return "".join(text for text, _ in line)


def width_of(line: Iterable[Run]) -> int:
    return cell_len(plain(line))


def piece(line: Line, start: int, end: int) -> Line:
    """By characters."""
    runs, position = [], 0
    for text, role in line:
        if position < end and position + len(text) > start:
            runs.append((text[max(start - position, 0) : end - position], role))
        position += len(text)
    return runs


def marked(line: Line, spans: Iterable[tuple[int, int]], role: str) -> Line:
    runs: Line = []
    position = 0
    for start, end in spans:
        runs += piece(line, position, start) + [(text, f"{old}+{role}") for text, old in piece(line, start, end)]
        position = end
    return runs + piece(line, position, 1 << 60)


def breaks(text: str, width: int, at_words: bool = False) -> list[int]:
    """Where each row of a wrapped text starts. No character is dropped."""
    width, starts = max(width, 2), [0]
    while len(rest := text[starts[-1] : starts[-1] + 2 * width + 2]) > width or cell_len(rest) > width:
        row = rest[:width] if rest.isascii() else chop_cells(rest, width)[0]
        if len(row) == len(rest):
            starts.append(starts[-1] + len(row))
            continue
        space = re.search(r" +(?=\S*$)", rest[: len(row) + 1]) if at_words else None
        starts.append(starts[-1] + (space.end() if space and space.start() else max(len(row), 1)))
    return starts if len(starts) == 1 or starts[-1] < len(text) else starts[:-1]


def wrapped(
    line: Line, width: int, at_words: bool = True, first: Sequence[Run] = (), rest: Sequence[Run] | None = None
) -> list[Line]:
    """`first` and `rest` go before the first row and the later ones."""
    line = shown(line)
    rest = [(" " * width_of(first), "text")] if rest is None else rest
    starts = breaks(plain(line), width - width_of(first), at_words)
    ends = [*starts[1:], 1 << 60]
    return [[*(rest if start else first), *piece(line, start, end)] for start, end in zip(starts, ends, strict=True)]


def paragraphs(text: str, role: str, width: int, first: Sequence[Run] = (), at_words: bool = True) -> list[Line]:
    indent = [(" " * width_of(first), "text")]
    return [
        row
        for index, line in enumerate(text.split("\n"))
        for row in wrapped([(line, role)], width, at_words, indent if index else first)
    ]


def fitted(line: Line, width: int) -> Line:
    """Cut with an ellipsis if it is too wide."""
    line = shown(piece(line, 0, 2 * width + 2))
    if width_of(line) <= width:
        return line
    return [*piece(line, 0, breaks(plain(line), width - 1)[1]), ("…", "muted")] if width > 2 else []


def padded(line: Line, width: int) -> Line:
    return [*line, (" " * max(width - width_of(line), 0), "text")]


def spread(left: Line, right: Line, width: int) -> Line:
    """The right part keeps its place at the edge, and the left one gives way."""
    right = fitted(right, width // 2)
    room = width - width_of(right)
    return padded(fitted(left, room - bool(right)), room) + right


def under(line: Line, role: str) -> Line:
    return [(text, f"{role}+{old}") for text, old in line]


def style_of(role: str, palette: Palette) -> Style:
    if role not in palette:
        parts = (palette[part] if part in palette else Style.parse(part) for part in role.split("+"))
        palette[role] = Style.combine(parts)
    return palette[role]


def strip(line: Line, width: int, palette: Palette, base: Style) -> Strip:
    segments = [Segment(text, base + style_of(role, palette)) for text, role in line if text]
    return Strip(segments).adjust_cell_length(width, base).simplify()
