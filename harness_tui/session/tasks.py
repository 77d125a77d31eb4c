"""What a session does for tasks: it reads the wish for a new one, and readies its own work for landing."""

import asyncio
import re

from harness_tui.agent import user_commands
from harness_tui.errors import HarnessError
from harness_tui.fs.files import Change
from harness_tui.protocol import requests
from harness_tui.protocol.data import MODES, Launch, NewTask
from harness_tui.providers import HOW_TO_CONNECT, is_hosted
from harness_tui.sandbox.origin import Copy
from harness_tui.session.session import Session
from harness_tui.tasks import merge_task
from harness_tui.text import title_of
from harness_tui.tools.base import MAX_TIMEOUT, Turn

USAGE = "/task [--model NAME] [--mode MODE] [--sandbox SPEC] PROMPT"
_OPTION = re.compile(r"--([a-z-]+)(?:=|\s+)(\S+)\s*")
_COPIES = ("worktree", "memory", "container:", "k8s:")
_RESOLVE = (
    "Your work is to land in the person's workspace, which has changed since you began. Its changes are now in your "
    "copy. Resolve these conflicts so that the aims of both sides hold, and test the result:"
)
_MEND = "Your work is to land, but the check fails on it, merged with the workspace. Mend that."


def plan(session: Session, text: str) -> NewTask:
    """It takes after this session, but for what its options say."""
    own, choice, options = session.workspace.project.launch, session.journal.choice, dict[str, str]()
    while found := _OPTION.match(text):
        if found[1] not in ("model", "mode", "sandbox"):
            raise HarnessError(f"A task has no option --{found[1]}. Write: {USAGE}")
        options[found[1]], text = found[2], text[found.end() :]
    if not text.strip():
        raise HarnessError(f"Say what the task is to do: {USAGE}")
    if not (model := options.get("model", choice.model)):
        raise HarnessError(HOW_TO_CONNECT)
    asked = options.get("mode", choice.mode)
    if not (mode := next((mode for mode in MODES if mode == asked), None)):
        raise HarnessError(f"There is no mode {asked}. The modes are {', '.join(MODES)}.")
    current = session.journal.summary.sandbox
    is_like_this = current.startswith(("container:", "k8s:", "ssh:"))
    if not (sandbox := options.get("sandbox", current if is_like_this else "worktree")).startswith(_COPIES):
        raise HarnessError(
            f"A task needs a copy of this machine's folder, which {sandbox} is not. "
            "Give --sandbox worktree, memory, container:IMAGE or k8s:IMAGE."
        )
    base_url = "" if model != choice.model and is_hosted(model) else choice.base_url
    return NewTask(Launch(own.folder, sandbox, model, base_url, mode, own.demo, "task", title_of(text)), text)


def _copy_of(session: Session) -> Copy:
    if not isinstance(sandbox := session.workspace.sandbox, Copy):
        raise HarnessError(f"The {sandbox.type} sandbox works in place, so there is nothing to land.")
    return sandbox


async def check_merged(session: Session) -> str:
    _copy_of(session)
    failure = "The check did not run to its end."

    async def work(turn: Turn) -> None:
        nonlocal failure
        await merge_task.catch_up(turn.workspace, turn.journal, marks_conflicts=False)
        failure = await user_commands.run_check(turn, turn.workspace.project.settings.check_command, MAX_TIMEOUT)

    await asyncio.wait([session.turns.start(work)])
    return failure


async def hand_over(session: Session) -> None:
    _copy_of(session)
    workspace, journal = session.workspace, session.journal
    fresh = await merge_task.catch_up(workspace, journal, marks_conflicts=True)
    changes = (await merge_task.outgoing(workspace, journal.ledger)).changes
    marked = [change for change in changes if change.conflict and not workspace.sandbox.ignored(change.path)]
    rows = {change.path: _conflict(change._replace(conflict="")) for change in marked}
    rows |= {change.path: _conflict(change) for change in fresh}
    await session.turns.send(requests.Send("\n".join([_RESOLVE, *rows.values()]) if rows else _MEND))


def _conflict(change: Change) -> str:
    path, ours, theirs, unmarked = change
    if not unmarked:
        return f"- {path}: see the marks from `<<<<<<< {merge_task.SIDES[0]}` to `>>>>>>> {merge_task.SIDES[1]}`"
    if not ours:
        return f"- {path}: you deleted or moved it, and the workspace has changed it since. Your copy lacks that change"
    return f"- {path}: the workspace has {'changed' if theirs else 'deleted or moved'} it. You still have your version"


async def decide_on_branch(session: Session, keeps: bool) -> str:
    copy = _copy_of(session)
    await session.turns.stop()
    for job in session.journal.live.status.jobs:
        if job.exit_code is None:
            await session.jobs.stop(job.id)
    return await asyncio.to_thread(copy.decide_on_branch, keeps)
