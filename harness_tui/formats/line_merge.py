"""A three-way merge of lines, in which only edits that overlap are a conflict.

`git merge-file` would need git, and takes edits to neighbouring lines for a conflict.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from harness_tui.encoding import detect
from harness_tui.formats.diffs import line_edits

_Edit = tuple[int, int, list[str]]  # A span of the base, and the lines that replace it.
_CONTEXT = 3


class ConflictHunk(NamedTuple):
    """Edits that overlap. The texts have a character for each byte, as in Latin-1."""

    line: int
    ours: str
    base: str
    theirs: str
    above: str
    below: str


Settle = Callable[[ConflictHunk], str]


def _lines(data: bytes) -> list[str]:
    # Latin-1 gives each byte back as it was, whatever the real encoding.
    return [line.decode("latin-1") for line in data.splitlines(keepends=True)]


def _edits(base: list[str], other: list[str]) -> list[_Edit]:
    return [(start, end, other[first:last]) for start, end, first, last in line_edits(base, other)]


def is_alike(one: bytes, other: bytes) -> bool:
    """Whether two files share at least half of their lines."""
    ones, others = Counter(one.splitlines()), Counter(other.splitlines())
    return 2 * (ones & others).total() >= max(ones.total(), others.total())


def _regions(lines: list[str], sides: Sequence[list[str]], apart: int) -> Iterator[tuple[int, int, list[list[_Edit]]]]:
    """Each span of the base that holds one edit or several overlapping edits, with the edits of each side."""
    start, end, found = -1, 0, list[list[_Edit]]()
    for edit, side in sorted((edit, side) for side, other in enumerate(sides) for edit in _edits(lines, other)):
        # Of two insertions at one place, nothing says which comes first.
        if (edit[0] >= end + apart or not found) and edit[:2] != (start, end):
            if found:
                yield start, end, found
            start, found = edit[0], [[] for _ in sides]
        end = max(end, edit[1])
        found[side].append(edit)
    if found:
        yield start, end, found


def _edited(lines: list[str], start: int, end: int, edits: list[_Edit]) -> list[str]:
    made: list[str] = []
    for first, last, new in edits:
        made += lines[start:first] + new
        start = last
    return made + lines[start:end]


def marked(ours: str, theirs: str, names: tuple[str, str], base: str | None = None) -> str:
    """Both sides between git's marks of a conflict."""
    ending = "\r\n" if "\r\n" in ours + theirs else "\n"
    between = [] if base is None else ["||||||| before both", base]
    block = [f"<<<<<<< {names[0]}", ours, *between, "=======", theirs, f">>>>>>> {names[1]}"]
    return "".join(part if part.endswith(("\n", "\r")) else part + ending for part in block if part)


def merge(base: bytes, ours: bytes, theirs: bytes, settle: Settle | None = None, apart: int = 0) -> bytes | None:
    """The base with both sides' edits. None for a binary file, or for a conflict if there is nothing to `settle` it.

    Edits with fewer than `apart` lines between them overlap too.
    """
    if not all(map(detect, (base, ours, theirs))):
        return None
    lines, merged, done = _lines(base), list[str](), 0
    for start, end, (own, other) in _regions(lines, [_lines(ours), _lines(theirs)], apart):
        merged += lines[done:start]
        sides = _edited(lines, start, end, own), _edited(lines, start, end, other)
        if not (own and other) or sides[0] == sides[1]:
            merged += sides[not own]
        elif settle and b"\0" not in ours + theirs:  # A line of UTF-16 ends in the middle of a character.
            around = lines[max(start - _CONTEXT, 0) : start], lines[end : end + _CONTEXT]
            texts = map("".join, (sides[0], lines[start:end], sides[1], *around))
            merged += _lines(settle(ConflictHunk(start, *texts)).encode("latin-1"))
        else:
            return None
        done = end
    merged += lines[done:]
    if not all(line.endswith(("\n", "\r")) for line in merged[:-1]):
        return None  # One side ends without a line end, and the other goes on from there.
    return "".join(merged).encode("latin-1")
