"""Runs a turn: the model replies, its calls run one by one, and so on until it has no more."""

import asyncio
import contextlib
import functools
import itertools
import operator
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec.structs import replace

from harness_tui.agent import prompt
from harness_tui.errors import HarnessError, explain
from harness_tui.model import context
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import MAX_MESSAGE
from harness_tui.providers import HOW_TO_CONNECT
from harness_tui.session import calls, checking, mentions
from harness_tui.session.requesting import Requester
from harness_tui.session.session import Session
from harness_tui.store.log import LogError
from harness_tui.workspace import library, snapshots

MAX_REPEATS = 4


async def send(session: Session, request: requests.Send) -> None:
    if not request.text.strip() or len(request.text) > MAX_MESSAGE:
        raise HarnessError(
            f"A message holds 1 to {MAX_MESSAGE:,} characters. Put a longer text in a file, and name it."
        )
    if not session.journal.choice.model:
        raise HarnessError(HOW_TO_CONNECT)
    async with session.sending:
        said = await mentions.compose(session, request.text)
        if session.journal.live.status.busy:
            session.queue.append(said)
            _show_queue(session)
        else:
            _begin(session, said)


def take_back(session: Session) -> str:
    text = session.queue.pop().text if session.queue else ""
    _show_queue(session)
    return text


def interrupt(session: Session) -> None:
    if session.work and not session.work.cancelling():
        # Scheduled, so that a task which has not had its first step still gets to clean up.
        asyncio.get_running_loop().call_soon(session.work.cancel)


async def compact(session: Session, request: requests.Compact) -> None:
    async def work() -> None:
        requester = Requester(session, (await prompt.instructions(session.workspace.backend))[0])
        window = (await session.model.get()).window
        await requester.compact(window, summarise=True)
        requester.fullness(window)

    start(session, work)


def _show_queue(session: Session) -> None:
    session.journal.live.update(queued=tuple(said.text for said in session.queue))


def _begin(session: Session, said: events.Said) -> None:
    planning = session.journal.choice.mode == "read-only"
    told = (
        e.text
        for e in reversed(session.journal.conversation.talk)
        if isinstance(e, events.Noted) and e.text in (prompt.PLANNING, prompt.NOT_PLANNING)
    )
    if planning != (next(told, "") == prompt.PLANNING):
        session.journal.note(prompt.PLANNING if planning else prompt.NOT_PLANNING, "quiet", for_model=True)
    session.journal.record(said)
    start(session, lambda: _converse(session), plans=planning)


def start(session: Session, work: Callable[[], Awaitable[None]], plans: bool = False) -> None:
    """Runs the one piece of work that Esc interrupts."""
    session.journal.live.update(busy=True)
    session.work = session.background.spawn(_supervise(session, work, plans))


async def _supervise(session: Session, work: Callable[[], Awaitable[None]], plans: bool) -> None:
    outcome: Literal["done", "failed", "interrupted"] = "done"
    problem = ""
    try:
        await work()
    except asyncio.CancelledError:
        outcome = "interrupted"
    except Exception as error:
        if not isinstance(error, HarnessError | OSError):
            traceback.print_exc()
        outcome, problem = "failed", explain(error)
    with contextlib.suppress(asyncio.CancelledError):
        await snapshots.save(session.workspace.backend, session.journal.live)
    ended = events.TurnEnded(outcome, planned=plans and outcome == "done")
    session.work = None
    try:
        calls.close_open(session, "the turn ended first")
        if problem:
            session.journal.note(problem, "error")
        session.journal.record(ended)
    except LogError as error:
        session.journal.live.broadcast(events.Noted(str(error), "error"))
        session.journal.live.broadcast(events.TurnEnded("failed"))
    session.journal.live.update(busy=False, activity="")
    if session.queue:
        with contextlib.suppress(LogError):
            _begin(session, session.queue[0])
            del session.queue[0]
        _show_queue(session)


async def _converse(session: Session) -> None:
    settings = session.workspace.project.settings
    session.budget = session.journal.live.status.cost + settings.max_cost
    instructions, problems = await prompt.instructions(session.workspace.backend)
    session.skills, unread = await library.load(session.workspace.backend, "skills")
    for problem in [*problems, *unread]:
        session.journal.note(problem, "warning")
    requester = Requester(session, session.workspace.secrets.blank(instructions))
    said = next(event for event in reversed(session.journal.conversation.talk) if isinstance(event, events.Said))
    session.journal.live.update(activity="connecting")
    if len(context.full_text(said)) > context.message_room((await session.model.get()).window):
        session.journal.note(
            "That message is over half the context window, so the model gets its start and its end.", "warning"
        )
    await session.mcp.settle()
    failures: Counter[tuple[str, str]] = Counter()
    for _ in range(settings.max_steps):
        while session.queue:
            session.journal.record(replace(session.queue[0], mid_turn=True))
            del session.queue[0]
            _show_queue(session)
        # In a copy, a waiting layer would leave its mount points on show.
        previews = (
            settings.previews
            and session.journal.choice.mode in ("ask", "edit")
            and not session.journal.live.status.is_copy
        )
        async with session.standby.during_step(previews):
            reply = await requester.next_reply(calls.offered(session))
            results = await calls.run_all(session, reply.calls)
        if reply.cut_by:
            session.journal.note(f"That reply was cut short by {reply.cut_by}.", "warning", for_model=True)
        if not reply.calls:
            if not reply.text.strip() and not reply.cut_by:
                session.journal.note("The model ended its turn without an answer.", "warning")
            return
        for part, result in zip(reply.calls, results, strict=True):
            if result.status != "ok":
                failures[part.name, part.text] += 1
            elif part.name not in ("read", "grep", "glob"):
                failures.clear()  # Something may have changed, so the same call may fare better now.
        since = itertools.takewhile(functools.partial(operator.is_not, reply), reversed(session.journal.history))
        if settings.check_command and any(isinstance(event, events.Changed) for event in since):
            await checking.check(session)
        if max(failures.values(), default=0) >= MAX_REPEATS:
            raise HarnessError(
                f"Stopped: the model repeated one failing call {MAX_REPEATS} times. Tell it how to go on."
            )
        if session.journal.live.status.cost >= session.budget:
            raise HarnessError(
                f"Stopped at this turn's limit of ${settings.max_cost:g} (max_cost). Send a message to go on."
            )
    raise HarnessError(
        f"Stopped at this turn's limit of {settings.max_steps} steps (max_steps). Send a message to go on."
    )
