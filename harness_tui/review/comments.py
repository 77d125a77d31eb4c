"""Stores review comments, follows their lines as files change, and joins the comments into one message."""

import asyncio
import contextlib
import zlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError
from harness_tui.files import MAX_FILE, digest
from harness_tui.formats.diffs import line_edits
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.protocol import events
from harness_tui.protocol.data import Comment
from harness_tui.review import diff_for_model
from harness_tui.store import user_state
from harness_tui.text import split_lines
from harness_tui.workspace.workspace import Workspace

_MAX_QUOTED = 20
_OPENING = "My review comments. Act on each, or say why not."


def _fingerprints(text: str) -> list[str]:
    """A checksum for each line, which is enough to follow the line and reveals none of the file's content."""
    return [f"{zlib.crc32(line.strip().encode(errors='replace')):x}" for line in split_lines(text)]


def _store(workspace: Workspace, journal: Journal, stored: user_state.Comments) -> None:
    used = {comment.basis for comment in stored.comments}
    stored.bases = {name: lines for name, lines in stored.bases.items() if name in used}
    user_state.save(stored, workspace.name)
    count(workspace, journal)


def count(workspace: Workspace, journal: Journal) -> None:
    found = user_state.load(user_state.Comments, workspace.name).comments
    findings = sum(comment.is_finding for comment in found)
    journal.live.update(comments=len(found) - findings, findings=findings)


def save(workspace: Workspace, journal: Journal, comment: Comment, file_text: str) -> None:
    """`file_text` is what the comment's line numbers refer to. An existing comment stays in its place."""
    stored = user_state.load(user_state.Comments, workspace.name)
    if any(old.id == comment.id for old in stored.comments):
        changed = {"text": comment.text, "is_finding": comment.is_finding}
        stored.comments = [replace(old, **changed) if old.id == comment.id else old for old in stored.comments]
    else:
        lines = " ".join(_fingerprints(file_text))
        stored.bases[basis := digest(lines.encode())] = lines
        stored.comments.append(replace(comment, basis=basis))
    _store(workspace, journal, stored)


def drop(workspace: Workspace, journal: Journal, names: Collection[str]) -> None:
    stored = user_state.load(user_state.Comments, workspace.name)
    stored.comments = [comment for comment in stored.comments if comment.id not in names]
    _store(workspace, journal, stored)


async def located(workspace: Workspace, ledger: Ledger, only: str = "") -> list[Comment]:
    """The comments, each moved to where its lines are now."""
    stored, texts, found = user_state.load(user_state.Comments, workspace.name), dict[str, list[str]](), []
    if not stored.comments:
        return []
    moves = {entry.change.moved_from: path for path, made in ledger.history.items() for entry in made}
    for comment in stored.comments:
        path, passed = comment.path, set()
        while path in moves and path not in passed and not await workspace.sandbox.stat(path):
            passed.add(path)
            path = moves[path]
        if only in ("", path):
            if path not in texts:
                texts[path] = await asyncio.to_thread(_fingerprints, await text_of(workspace, path))
            old = stored.bases.get(comment.basis, "").split()
            found.append(await asyncio.to_thread(followed, replace(comment, path=path), old, texts[path]))
    return sorted(found, key=lambda comment: (comment.path, comment.last))


async def text_of(workspace: Workspace, path: str) -> str:
    with contextlib.suppress(OSError, HarnessError):
        return decode((await workspace.sandbox.read(path, MAX_FILE))[0]) or ""
    return ""


def followed(comment: Comment, old: list[str], new: list[str]) -> Comment:
    if old == new:
        return comment
    edits, lines = line_edits(old, new), old[comment.first : comment.last + 1]

    def now(line: int) -> int:
        a, b, c, d = next((edit for edit in reversed(edits) if edit[0] <= line), (0, 0, 0, 0))
        return max(min(d + line - b if line >= b else min(c + line - a, d - 1), len(new) - 1), 0)

    first, last = now(comment.first), now(comment.last)
    if comment.on_removed or new[first : last + 1] == lines:
        return replace(comment, first=first, last=last)
    # A diff takes lines that were moved for deleted.
    starts, old_starts = (
        [start for start, line in enumerate(file) if line in lines[:1] and file[start : start + len(lines)] == lines]
        for file in (new, old)
    )
    if len(starts) == len(old_starts) == 1:
        return replace(comment, first=starts[0], last=starts[0] + len(lines) - 1)
    return replace(comment, first=first, last=last, is_outdated=True)


async def as_message(
    workspace: Workspace, journal: Journal, remark: str, on_their_way: Collection[str]
) -> events.UserMessage:
    found = [c for c in await located(workspace, journal.ledger) if not c.is_finding and c.id not in on_their_way]
    if not found:
        raise HarnessError("There is no comment to send. Press c on a line, in the review or the viewer.")
    shareable = await diff_for_model.shareable(workspace, [comment.path for comment in found])
    parts = [_described(number, comment, comment.path in shareable) for number, comment in enumerate(found, 1)]
    text = "\n\n".join([remark.strip() or _OPENING, *parts])
    blanked = workspace.secrets.blank(text)
    return events.UserMessage(text, prompt=blanked if blanked != text else "", comments=tuple(c.id for c in found))


def _described(number: int, comment: Comment, with_lines: bool) -> str:
    state = " (on lines that were removed)" if comment.on_removed else ""
    state = state or (" (these lines have changed since)" if comment.is_outdated else "")
    quote: Sequence[str] = comment.quote if with_lines else ()
    if len(quote) > _MAX_QUOTED:
        quote = [*quote[: _MAX_QUOTED - 2], "…", quote[-1]]
    return "\n".join([f"{number}. {comment.place}{state}", *(f"> {line[:300]}" for line in quote), comment.text])
