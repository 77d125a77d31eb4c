"""Has a fresh read-only subagent read a scope, and turns its findings into comments."""

import os
import re

from harness_tui.agent.system_prompt import PromptUpdater
from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.model import context
from harness_tui.protocol.data import Comment
from harness_tui.review import comments, diff_for_model, reviewed_files
from harness_tui.review.scopes import Scope
from harness_tui.text import count, split_lines
from harness_tui.tools import pipeline
from harness_tui.tools.base import Call, OwnAction, Result, Turn
from harness_tui.workspace.workspace import Workspace

_TASK = """\
Review the change below, which someone else made and which is already in the files. Look for faults: wrong results, \
missed cases, broken callers, risks, and missing tests. Read the code around it, and report only what you have checked.
Write each finding as a paragraph that starts with `path:line: `, by the line numbers of the present file. Write \
nothing else. If you find no fault, answer `No findings.`"""
_FINDING = re.compile(
    r"^[\s>*#`-]*(?:\d+[.)] )?[*`]*([^\s:*`][^:*`\n]*):(\d{1,7})(?:[-–](\d{1,7}))?[*`]*[:\s—–-][*`:\s—–-]*",
    re.MULTILINE,
)


async def _run(turn: Turn, call: Call, changes: str) -> Result:
    call.begin()
    report = (await turn.explore(turn, call.id, f"{_TASK}\n\n{changes}", None)).output
    found, rest = await _record(turn.workspace, turn.journal, report)
    if rest:
        turn.journal.note(f"The reviewer says: {rest}")
    return Result(report, count(found, "finding"))


def require_changes(scope: Scope) -> None:
    if not scope.unfolded:
        raise HarnessError("Only generated and ignored files have changed." if scope.rows else scope.nothing)


async def review(turn: Turn, scope: Scope) -> None:
    await PromptUpdater(turn).open()
    files = await reviewed_files.with_hunks(scope, scope.unfolded)
    room = context.result_room((await turn.model.get()).window)
    changes = await diff_for_model.described(turn.workspace, [file.diff for file in files if file.hunks], room)
    call, title = turn.call("person"), f"{scope.branch or scope.name}, {count(len(files), 'file')}"
    await pipeline.run(turn, call, "review", OwnAction(title, lambda: _run(turn, call, changes)))


async def _record(workspace: Workspace, journal: Journal, report: str) -> tuple[int, str]:
    """Returns how many findings have a place, and the rest of the report."""
    places = []
    for found in _FINDING.finditer(report):
        (place,) = await workspace.sandbox.locate([found[1].removeprefix(f"{workspace.sandbox.command_directory}/")])
        if place.relative and (text := await comments.text_of(workspace, place.relative)):
            places.append((found, place.relative, text))
    ends = [*(found.start() for found, _, _ in places), len(report)]
    for (found, path, text), end in zip(places, ends[1:], strict=True):
        lines = split_lines(text)
        first, last = sorted(max(min(int(number), len(lines)) - 1, 0) for number in (found[2], found[3] or found[2]))
        words, quote = report[found.end() : end].strip(), tuple(lines[first : last + 1])
        finding = Comment(os.urandom(6).hex(), path, first, last, words, quote, is_finding=True)
        comments.save(workspace, journal, finding, text)
    return len(places), report[: ends[0]].strip()
