"""Runs the goal or the check on the old code with the new tests, and then on the new code."""

import asyncio
import contextlib
import hashlib
from collections.abc import Sequence

from harness_tui.agent import goal
from harness_tui.commands.job import ShellCommand
from harness_tui.errors import HarnessError
from harness_tui.files import Change
from harness_tui.git.refs import belongs_to_git
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import is_cache
from harness_tui.policy.profile import CHECK, UNCONFINED
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.project.test_files import is_test
from harness_tui.protocol import events
from harness_tui.protocol.data import Proof
from harness_tui.text import parents
from harness_tui.tools import command_results, pipeline
from harness_tui.tools.base import MAX_TIMEOUT, OwnAction, Result, Turn
from harness_tui.undo import past
from harness_tui.workspace.workspace import Workspace

_NOT_RUN = (None, past.NOT_IN_PLACE, 126, 127)  # A time-out, and a command that could not be started.


async def plan(workspace: Workspace, journal: Journal) -> list[Change]:
    """The changes to take back for the first run. Raises if no proof can be had."""
    if not (command := goal.test_command(workspace, journal)):
        raise HarnessError("A proof needs a command that runs the tests. Set one with /goal, or as check_command.")
    if not (workspace.sandbox.abilities.confines or workspace.origin):
        cause = workspace.sandbox.abilities.cannot_confine
        raise HarnessError(f"A proof needs a throw-away view or a task's copy, and {cause}.")
    await workspace.changes.record_all_jobs()
    ledger, tests = journal.ledger, await past.changed_tests(workspace, journal.ledger, command)
    # Ignored files stay too, or the old code could fail only for want of a build.
    kept = {path for path in ledger.first if is_test(path, command) or workspace.sandbox.ignored(path)}
    kept |= {change.path for change in tests}
    kept |= {folder for path in kept for folder in parents(path)}
    found = await past.to_take_back(workspace, ledger, ledger.first.keys() - kept)
    if all(change.is_folder or is_cache(change.path) for change in found):
        raise HarnessError("The agent has changed no code in this session, so there is nothing to prove.")
    return found


async def prove(turn: Turn, taken_back: Sequence[Change]) -> None:
    workspace, journal = turn.workspace, turn.journal
    command, has_view = goal.test_command(workspace, journal), workspace.sandbox.abilities.confines
    files = await _state_of_files(workspace)
    async with contextlib.nullcontext() if has_view else past.swapped_in(workspace, journal, taken_back):
        before = await _run(turn, "before", ShellCommand(command, MAX_TIMEOUT, taken_back=taken_back))
    after = await _run(turn, "after", ShellCommand(command, MAX_TIMEOUT))
    if after and has_view and journal.goal.passed:
        journal.note("The goal has passed, but a proof runs offline, with no service or secret file.", "warning")
    proved = events.Proved(command, before, after, files if has_view else await _state_of_files(workspace))
    journal.record(proved)
    verdict = _verdict(proved)
    journal.note(verdict.text, "info" if verdict.level == "success" else "warning")


async def _run(turn: Turn, when: str, command: ShellCommand) -> int | None:
    call, code = turn.call("person"), None

    async def run() -> Result:
        nonlocal code
        profile = CHECK if turn.workspace.sandbox.abilities.confines else UNCONFINED
        job = turn.runner.run(command._replace(on_start=call.begin), profile)
        call.cleanup.push_async_callback(job.close)
        with call.streaming(job):
            await job.wait()
        code = job.exit_code
        return command_results.of_exit(job)

    await pipeline.run(turn, call, f"proof, {when}:", OwnAction(command.text, run))
    return code


def _verdict(proved: events.Proved) -> Proof:
    command, before, after = proved.command, proved.before, proved.after
    if before in _NOT_RUN or after in _NOT_RUN:
        when = "after" if after in _NOT_RUN else "before"
        return Proof(f"Proof: {command} could not run to its end {when}, so nothing is proved", "warning")
    if before and not after:
        return Proof(f"Proof: {command} fails before, passes after", "success")
    if not after:
        return Proof(f"Proof: {command} passes before too, so no test shows the change", "warning")
    return Proof(f"Proof: {command} fails after, and {'also fails' if before else 'passed'} before", "warning")


async def _state_of_files(workspace: Workspace) -> str:
    """Changes with any file that is not build output, whoever writes it."""
    stats, generated = await workspace.sandbox.all_stats(), GeneratedFiles(workspace.sandbox)

    def digest() -> str:
        files = (path for path, stat in stats.items() if stat.kind != "folder" and not belongs_to_git(path))
        sources = (path for path in files if not is_cache(path) and generated.fold(path) != "output")
        stamps = sorted((path, stats[path].size, stats[path].modified, stats[path].mode) for path in sources)
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()

    return await asyncio.to_thread(digest)


async def shown(workspace: Workspace, journal: Journal) -> Proof | None:
    """None if there is no proof, and no command to make one with."""
    proved = next((event for event in reversed(journal.history) if isinstance(event, events.Proved)), None)
    command = goal.test_command(workspace, journal)
    if not proved and not (command and journal.ledger.marks):
        return None
    tests = await goal.about_tests(workspace, journal)
    if not proved:
        found = Proof(f"No proof yet: p runs {command} before and after the change")
    elif proved.files != await _state_of_files(workspace):
        found = Proof(f"Stale proof: files have changed since {proved.command} ran. p runs it again", "warning")
    else:
        found = _verdict(proved)
    return Proof(found.text, found.level, tests)
