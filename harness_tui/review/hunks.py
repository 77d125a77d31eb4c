"""Groups a file's edits into hunks, names each by its content, and carries some of them from one side to the other."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence

from harness_tui.encoding import Encoding, detect
from harness_tui.errors import HarnessError
from harness_tui.files import Change, digest, same, version
from harness_tui.protocol.data import FileDiff, Hunk
from harness_tui.text import split_lines

Span = tuple[int, int, int, int]  # As an edit of a `FileDiff`.

_APART = 3  # Edits with fewer lines between them are one hunk.


def of(change: Change, diff: FileDiff) -> list[Hunk]:
    """A change that has no lines to show is one hunk."""
    if same(change.before, change.after):
        return []
    if not diff.edits:
        return [Hunk(_name(change.path, version(change.before), version(change.after)), 0, 0)]
    edits, old, new = diff.edits, split_lines(diff.before), split_lines(diff.after)
    starts = [index for index, edit in enumerate(edits) if not index or edit[0] - edits[index - 1][1] >= _APART]
    text, offsets = "\n".join(old), list(itertools.accumulate((len(line) + 1 for line in old), initial=0))
    found, alike = [], Counter[str]()
    for first, end in zip(starts, [*starts[1:], len(edits)], strict=True):
        (a, _, c, _), (_, b, _, d) = edits[first], edits[end - 1]
        # The lines around a hunk, and how often they come before, tell it from the same small change elsewhere.
        start, stop = offsets[max(a - 1, 0)], offsets[min(b + 1, len(old))]
        block = text[start:stop]
        name = _name(change.path, diff.mark, block, new[c:d], text.count(block, 0, start) if len(starts) < 500 else 0)
        found.append(Hunk(_name(name, alike[name]), first, end))
        alike[name] += 1
    return found


def _name(*parts: object) -> str:
    return digest(repr(parts).encode())[:16]


def spans(diff: FileDiff, hunks: Sequence[Hunk], chosen: Collection[str]) -> list[Span] | None:
    """The edits of the chosen hunks, or None if every hunk is chosen."""
    if not {hunk.id for hunk in hunks}.issuperset(chosen):
        raise HarnessError(f"{diff.path} has changed since it was shown, so nothing was done. Look at it again.")
    if all(hunk.id in chosen for hunk in hunks):
        return None
    return [edit for hunk in hunks if hunk.id in chosen for edit in diff.edits[hunk.first : hunk.end]]


def applied(change: Change, chosen: Sequence[Span]) -> bytes:
    """The old bytes with only these edits."""
    assert change.before and change.after
    return _spliced(change.path, change.before.data or b"", change.after.data or b"", chosen)


def reverted(change: Change, chosen: Sequence[Span]) -> bytes:
    """The new bytes without these edits."""
    assert change.before and change.after
    backwards = [(c, d, a, b) for a, b, c, d in chosen]
    return _spliced(change.path, change.after.data or b"", change.before.data or b"", backwards)


def _lines(data: bytes) -> tuple[Encoding, list[str], str]:
    """The encoding, the lines with their ends, and the usual end. Lines are numbered as by `split_lines`."""
    encoding = detect(data) or Encoding()
    text = encoding.decode(data)
    end = "\r" if "\r" in text and "\n" not in text else "\n"
    lines = re.findall(f"[^{end}]*{end}|[^{end}]+", text)
    return encoding, lines, "\r\n" if 2 * text.count("\r\n") > len(lines) else end


def _spliced(path: str, target: bytes, source: bytes, chosen: Sequence[Span]) -> bytes:
    """The target keeps its encoding, its line ends and every byte outside these spans."""
    (encoding, lines, end), (_, others, other_end) = _lines(target), _lines(source)
    converted = [line.removesuffix(other_end) + end if line.endswith(other_end) else line for line in others]
    # The two sides may differ in all of their line ends, as under `core.autocrlf`. Otherwise each line keeps its own.
    others = max(others, converted, key=lambda side: len(set(side).intersection(lines)))
    result, length = list(lines), len(lines)
    for a, b, c, d in reversed(chosen):
        result[a:b] = others[c:d]
    result = [line if line.endswith(end[-1]) else line + end for line in result]
    last = others if any(b == length for _, b, _, _ in chosen) else lines
    if result and last and not last[-1].endswith(end[-1]):
        result[-1] = result[-1].removesuffix(end)
    try:
        old, made = (
            encoding.mark + "".join(side).encode(encoding.codec, "surrogateescape") for side in (lines, result)
        )
    except UnicodeError:
        old = made = b""
    if old != target:
        raise HarnessError(f"The encoding of {path} has changed, so it cannot be taken apart. Choose the whole file.")
    return made
