"""Finds the message and the call that made each hunk, by replaying a file's recorded changes. The functions block."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness_tui.changes.undo_store import UndoStore
from harness_tui.encoding import decode
from harness_tui.files import Change, version
from harness_tui.formats.diffs import line_edits
from harness_tui.journal.ledger import PathChange
from harness_tui.protocol.data import Blame, FileDiff, Hunk, Version
from harness_tui.text import split_lines

_MAX_CHANGES = 100


def with_blame(
    undo_store: UndoStore, history: Sequence[PathChange], change: Change, diff: FileDiff, hunks: Sequence[Hunk]
) -> list[Hunk]:
    if not hunks:
        return []
    base, now = _state(version(change.before)), _state(version(change.after))
    made = [entry for entry in history if entry.author]
    # What came before the file last stood as it does at the base, as at a commit, is not part of this diff.
    start = max((i + 1 for i, entry in enumerate(made) if _state(entry.change.after) == base), default=0)
    made = made[start:][-_MAX_CHANGES:]
    if not made:
        return list(hunks)
    is_plain = len(made) == 1 and (_state(made[0].change.before), _state(made[0].change.after)) == (base, now)
    if is_plain or not diff.edits:
        return [replace(hunk, blame=_in_order(made, {entry.author for entry in made})) for hunk in hunks]
    adders, removers = _replay(split_lines(diff.before), _states(undo_store, made, diff.after, now))
    # A new file has no backup as the agent wrote it. If the file has changed since, someone else had a part.
    is_rewritten = not change.before and _state(made[-1].change.after) != now
    found = []
    for hunk in hunks:
        edits = diff.edits[hunk.first : hunk.end]
        who = {author for _, _, c, d in edits for author in adders[c:d] if not isinstance(author, int)}
        who |= {removers[line] for a, b, _, _ in edits for line in range(a, b) if line in removers}
        found.append(replace(hunk, blame=_in_order(made, who), is_mixed=is_rewritten or (None in who and len(who) > 1)))
    return found


def _state(found: Version | None) -> str:
    """A version's digest, with the one bit of its mode that git knows."""
    return f"{found.digest} {found.mode & 0o100}" if found else ""


def _in_order(made: Sequence[PathChange], who: set[Blame | None]) -> tuple[Blame, ...]:
    return tuple(dict.fromkeys(entry.author for entry in reversed(made) if entry.author and entry.author in who))


def _states(
    undo_store: UndoStore, made: Sequence[PathChange], text: str, now: str
) -> Iterator[tuple[list[str], Blame | None]]:
    """Each state of the file, with its author. If a state has no backup, its author is blamed for the next state."""
    owed: Blame | None = None
    for entry in made:
        for state, author in ((entry.change.before, None), (entry.change.after, entry.author)):
            node = None if _state(state) == now else undo_store.node(state)
            if node and node.data is None:
                owed = author or owed
            else:
                found = text if _state(state) == now else decode(node.data or b"") if node else ""
                yield split_lines(found or ""), author or owed
                owed = None
    yield split_lines(text), owed


def _replay(
    lines: list[str], states: Iterator[tuple[list[str], Blame | None]]
) -> tuple[list[int | Blame | None], dict[int, Blame | None]]:
    """For each final line, its author or its number at the base; and who removed each line of the base."""
    origins: list[int | Blame | None] = list(range(len(lines)))
    removers: dict[int, Blame | None] = {}
    for later, author in states:
        for a, b, c, d in reversed(line_edits(lines, later) if later != lines else []):
            removers |= {origin: author for origin in origins[a:b] if isinstance(origin, int)}
            origins[a:b] = [author] * (d - c)
        lines = later
    return origins, removers
