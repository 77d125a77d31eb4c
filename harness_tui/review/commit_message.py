"""Drafts a commit's message, and saves the person's edits of it until the commit succeeds."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.git.repository import Repository
from harness_tui.journal.journal import Journal
from harness_tui.model import context
from harness_tui.model.base import ModelRequest
from harness_tui.model.retries import whole_reply
from harness_tui.model.selection import ChosenModel
from harness_tui.protocol import events
from harness_tui.protocol.data import FileDiff
from harness_tui.review import diff_for_model, hunks, reviewed_files
from harness_tui.review.scopes import GitScope
from harness_tui.store import user_state
from harness_tui.text import bounded
from harness_tui.workspace.workspace import Workspace

_TASK = (
    "Write the commit message for this change, in the manner of the repository's latest ones: a first line of at most "
    "72 characters, and a short body only if it needs one. Answer with the message alone."
)
_ROOM = 30_000


def save(workspace: Workspace, message: str) -> None:
    marks = user_state.load(user_state.Acceptance, workspace.name)
    marks.message = message
    user_state.save(marks, workspace.name)


def saved(workspace: Workspace) -> str:
    return user_state.load(user_state.Acceptance, workspace.name).message


async def draft(
    workspace: Workspace, journal: Journal, model: ChosenModel, scope: GitScope, chosen: Mapping[str, Sequence[str]]
) -> str:
    files, folded = [], {row.path for row in scope.rows if row.fold}
    for _, diff, parts in await reviewed_files.with_hunks(scope, list(chosen)):
        spans = [] if diff.path in folded else hunks.spans(diff, parts, chosen[diff.path])
        files.append(diff if spans is None else replace(diff, edits=tuple(spans)))
    return await describe(workspace, journal, model, scope.repo, files)


async def describe(
    workspace: Workspace,
    journal: Journal,
    model: ChosenModel,
    repo: Repository,
    files: Sequence[FileDiff],
    commits: Sequence[str] = (),
    task: str = _TASK,
) -> str:
    """`commits` are the titles of those that the change is made of."""
    if not journal.choice.model:
        raise HarnessError("No model is connected to draft it.")
    room = min(context.result_room((await model.get()).window), _ROOM)
    asked = [event.text for event in journal.conversation.chat if isinstance(event, events.UserMessage)]
    latest = [line.partition(" ")[2] for line in await repo.commits("-8", "HEAD")]
    sections = {
        "The latest commits": "\n".join(latest),
        "What the person asked for": "\n".join(bounded(text, 500) for text in asked[-5:]),
        "The commits of this change": "\n".join(commits[:100]),
        "The change": bounded(await diff_for_model.described(workspace, files, room), 2 * room),
    }
    text = workspace.secrets.blank("\n\n".join(f"{title}:\n{part}" for title, part in sections.items() if part))
    reply = await whole_reply(model, journal, ModelRequest(task, [events.UserMessage(f"{text}\n\n{task}")]))
    journal.record(events.ExtraCost(reply.usage.cost))
    return re.sub(r"\A```\w*\n(.*)\n```\Z", r"\1", reply.text.strip(), flags=re.DOTALL)
