"""Gathers the evidence by which an attempt is ranked."""

import asyncio

from harness_tui.agent import goal
from harness_tui.formats import diffs
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol.data import Evidence
from harness_tui.tools.base import Turn
from harness_tui.undo import past


async def gather(turn: Turn, has_finished: bool) -> None:
    """The goal is run with the project's tests as they were, so that weakening a test gains nothing."""
    workspace, journal, ledger = turn.workspace, turn.journal, turn.journal.ledger
    generated, command = await GeneratedFiles.load(workspace.sandbox), goal.test_command(workspace, journal)
    changes = await past.changes(workspace, ledger, [path for path in ledger.marks if generated.fold(path) != "output"])
    rows = await asyncio.to_thread(diffs.describe_all, changes)
    lines = sum(row.added + row.removed for row in rows if not generated.fold(row.path))
    tests, passed = await past.changed_tests(workspace, ledger, command), None
    # An edit to build output is lost at the next build.
    output = (path for path, mark in ledger.marks.items() if mark == "M" and generated.fold(path) == "output")
    edited_output = await past.changes(workspace, ledger, filter(ledger.is_by_tool, output))
    if has_finished and journal.goal.applies and journal.goal.passed and not (tests or edited_output):
        passed = True
    elif command:
        # The new tests go too, since they may need the changes to the old ones.
        taken_back = await past.changed_tests(workspace, ledger, command, with_new=True)
        async with past.swapped_in(workspace, journal, [*taken_back, *edited_output]):
            passed = bool(rows) and (await goal.run(turn, command, "goal, with the old tests")).status == "ok"
    journal.live.update(
        evidence=Evidence(passed, tuple(change.path for change in tests), len(rows), lines, has_finished)
    )
