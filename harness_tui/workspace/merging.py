"""A three-way merge of lines, in which only edits that overlap are a conflict."""

from collections import Counter

from harness_tui.encoding import detect
from harness_tui.workspace.diffs import line_edits

_Edit = tuple[int, int, list[str]]  # These lines take the place of that span of the base.


def _lines(data: bytes) -> list[str]:
    # Latin-1 gives each byte back as it was, whatever the real encoding.
    return [line.decode("latin-1") for line in data.splitlines(keepends=True)]


def _edits(base: list[str], other: list[str]) -> list[_Edit]:
    return [(start, end, other[first:last]) for start, end, first, last in line_edits(base, other)]


def is_alike(one: bytes, other: bytes) -> bool:
    """Whether they share at least half of their lines."""
    ones, others = Counter(one.splitlines()), Counter(other.splitlines())
    return 2 * (ones & others).total() >= max(ones.total(), others.total())


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The base with the edits of both sides. None if they overlap, or if it is not text."""
    if not all(map(detect, (base, ours, theirs))):
        return None
    lines = _lines(base)
    edits = sorted([*_edits(lines, _lines(ours)), *_edits(lines, _lines(theirs))])
    merged: list[str] = []
    last: _Edit = (-1, 0, [])
    for edit in edits:
        start, end, new = edit
        if edit == last:
            continue
        # Of two insertions at one place, nothing says which comes first.
        if start < last[1] or (start, end) == last[:2]:
            return None
        merged += lines[last[1] : start] + new
        last = edit
    merged += lines[last[1] :]
    if not all(line.endswith(("\n", "\r")) for line in merged[:-1]):
        return None  # One side ends without a line end, and the other goes on from there.
    return "".join(merged).encode("latin-1")
