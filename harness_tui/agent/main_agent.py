"""Runs the agent that the person chats with, on the journal's conversation."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from harness_tui.agent import user_commands
from harness_tui.agent.loop import Loop, limit_met
from harness_tui.agent.system_prompt import PromptUpdater, opening_request
from harness_tui.errors import HarnessError
from harness_tui.model import context
from harness_tui.model.base import Item, ModelError, ModelRequest, RejectedError, WindowError
from harness_tui.model.compaction import FULL, Compactor
from harness_tui.model.retries import whole_reply
from harness_tui.protocol import events
from harness_tui.protocol.data import Part
from harness_tui.text import one_line, some
from harness_tui.tools import pipeline
from harness_tui.tools.base import OwnAction, Turn
from harness_tui.tools.builtin import delegate
from harness_tui.tools.registry import tool_named

MAX_REPEATS = 4
MAX_CONTINUATIONS = 3
_LONG = 8000  # In tokens. A shorter conversation fits any hosted model.
_GO_ON = "Go on from the very character at which it stopped. Repeat nothing, and add no introduction."
_MAX_FILES = 100
_VERBS = {"A": "added", "M": "modified", "D": "deleted"}
_INTERRUPTED = "The person interrupted your reply. Go on with it only if they ask you to."


async def _opening(turn: Turn, updater: PromptUpdater) -> ModelRequest:
    return opening_request(turn, await updater.open(), (await turn.model.get()).name)


def _known_state(turn: Turn) -> str:
    """What the model is told again after a summary, which may have left it out."""
    todos = [f"- [{todo.status}] {todo.text}" for todo in turn.journal.conversation.todos]
    changed = [f"{one_line(path)} ({_VERBS[mark]})" for path, mark in sorted(turn.journal.ledger.marks.items())]
    sections = {
        "Your to-do list": "\n".join(todos),
        "Jobs that are running": "\n".join(turn.runner.jobs.running),
        "Files changed in this session": some(changed, _MAX_FILES),
    }
    return turn.workspace.secrets.blank("\n\n".join(f"[{title}]\n{text}" for title, text in sections.items() if text))


def _compactor(turn: Turn, opening: ModelRequest) -> Compactor:
    return Compactor(turn.journal, turn.model, opening, lambda: _known_state(turn))


async def compact(turn: Turn) -> None:
    compactor = _compactor(turn, await _opening(turn, PromptUpdater(turn)))
    window = (await turn.model.get()).window
    await compactor.compact(window, summarise=True)
    compactor.fullness(window)


def _window_below(assumed: int, refused: Sequence[Item]) -> int:
    """The real window is smaller than assumed, and smaller than what was just sent."""
    return min(assumed, max(context.tokens(refused) // 2, 1000))


async def prepared(turn: Turn, deliver_queued: Callable[[], None]) -> "MainAgent":
    updater = PromptUpdater(turn)
    return MainAgent(turn, updater, await _opening(turn, updater), deliver_queued)


class MainAgent(Loop):
    caller = "model"

    def __init__(
        self, turn: Turn, updater: PromptUpdater, opening: ModelRequest, deliver_queued: Callable[[], None]
    ) -> None:
        super().__init__(turn)
        self._journal = turn.journal
        self._settings = turn.workspace.project.settings
        self._updater = updater
        self._opening = opening
        self._deliver_queued = deliver_queued
        self._compactor = _compactor(turn, opening)
        self._can_compact = True
        self._checked_at = turn.journal.ledger.seq
        self._failures: Counter[tuple[str, str]] = Counter()
        self._was_just_reminded = False

    async def run(self) -> events.AssistantMessage:
        """An answer that reaches the output limit is continued."""
        continuations = 0
        while (reply := await super().run()).cut_by:
            if (continuations := continuations + 1) > MAX_CONTINUATIONS:
                raise HarnessError(
                    f"The answer is incomplete: it was cut short by {reply.cut_by}. Ask for it in parts."
                )
            self._journal.note(f"Your reply was cut short. {_GO_ON}", "quiet", for_model=True)
        return reply

    async def remind(self, text: str) -> None:
        self._journal.live.broadcast(events.Toast("Reminded the agent to check its changes."))
        self._journal.note(text, "quiet", for_model=True)
        self._was_just_reminded = True
        await self.run()
        self._was_just_reminded = False

    @contextlib.asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        await self.turn.task_limits.take_place()
        await self._take_finished_work()
        self._deliver_queued()
        previews = self._settings.previews and self._journal.choice.mode in ("ask", "edit")
        async with self.turn.runner.standby.during_step(previews):
            yield

    async def _take_finished_work(self) -> None:
        """From the subagents that ended while no call was waiting for them."""
        while finished := self.turn.delegations.finished:
            call, title = self.turn.call("model"), (delegation := finished.pop(0)).launch.title
            action = OwnAction(title, partial(delegate.come_back, delegation, call, self.turn))
            ended = await pipeline.run(self.turn, call, "delegate", action)
            self._journal.note(f"From the subagent “{title}”: {ended.output}", "quiet", for_model=True)

    @property
    def may_go_on(self) -> bool:
        return not self.turn.over_budget and self._journal.steps < self._settings.max_steps

    def check_limits(self) -> None:
        super().check_limits()
        if not self.may_go_on:
            raise limit_met(f"{self._journal.steps} steps (max_steps)")

    async def request(self) -> events.AssistantMessage:
        self._journal.live.doing("connecting")
        window = (await self.turn.model.get()).window
        if self._compactor.fullness(window) > FULL and self._can_compact:
            await self._compactor.compact(window, summarise=False)
            self.check_limits()
            # If that did not help, doing it again at every step would not either.
            self._can_compact = self._compactor.fullness(window) <= FULL
        try:
            return await self._reply(window)
        except WindowError:
            if not self._can_compact:
                raise
        window = _window_below(window, context.items(self._journal.conversation.chat, window))
        await self._compactor.compact(window, summarise=True)
        self.check_limits()
        return await self._reply(window)

    async def _reply(self, window: int) -> events.AssistantMessage:
        journal = self._journal
        self._updater.record_updates()
        items, heard = context.items(journal.conversation.chat, window), journal.history[-1].seq
        try:
            return await self._stream(items, heard)
        except RejectedError as error:
            rejection = error
        for withheld, outcome in context.fallbacks(items, heard):
            with contextlib.suppress(RejectedError):
                reply = await self._stream(context.without(withheld, items), heard)
                journal.record(withheld)
                journal.note(f"{rejection} So {outcome}, and the conversation goes on.", "warning")
                return reply
        if context.tokens(items) > _LONG and (answered := await self._reply_to_summary(window, items, heard)):
            journal.note(f"{rejection} So the conversation was summarised, and goes on.", "warning")
            return answered
        if any(isinstance(item, events.AssistantMessage) for item in items):
            advice = "If it objects to the conversation, /compact or /rewind lets you go on."
            raise ModelError(f"{rejection} {advice}") from rejection
        raise rejection

    async def _reply_to_summary(self, window: int, items: Sequence[Item], heard: int) -> events.AssistantMessage | None:
        """Providers have many words for a full window. The summary is recorded only if the provider then answers."""
        window = _window_below(window, items)
        with contextlib.suppress(ModelError):
            if summary := await self._compactor.summary(window):
                reply = await self._stream(context.items([*self._journal.conversation.chat, summary], window), heard)
                self._journal.record(summary)
                return reply
        return None

    async def _stream(self, items: Sequence[Item], heard: int) -> events.AssistantMessage:
        live = self._journal.live
        live.doing("thinking")
        try:
            reply = await whole_reply(self.turn.model, self._journal, self._opening._replace(items=items), shown=True)
            return replace(reply, heard=heard, to_reminder=self._was_just_reminded)
        except asyncio.CancelledError:
            if text := live.streamed(thinking=False):
                self._journal.record(events.AssistantMessage((Part("text", text),), heard=heard))
            self._journal.note(_INTERRUPTED, "quiet", for_model=True)
            raise
        finally:
            live.end_stream()
            live.doing(None)

    def record(self, event: events.Recorded) -> None:
        self._journal.record(event)
        if isinstance(event, events.AssistantMessage):
            self._compactor.fullness(self.turn.model.window)
            for search in (part for part in event.parts if part.kind == "search" and part.text):
                self._journal.note(f"The model searched the web: {search.text}")

    async def after_step(self, reply: events.AssistantMessage, results: list[events.CallEnded]) -> None:
        settings = self._settings
        if not reply.calls:
            return
        self._was_just_reminded = False
        for part, result in zip(reply.calls, results, strict=True):
            if result.status != "ok":
                self._failures[part.name, part.text] += 1
            elif not ((tool := tool_named(part.name)) and tool.only_reads):
                self._failures.clear()  # Something may have changed, so the same call may fare better now.
        if settings.check_command:
            await self.turn.workspace.changes.record_jobs()
            if self._journal.ledger.seq != self._checked_at:
                await user_commands.run_check(self.turn, settings.check_command)
                self._checked_at = self._journal.ledger.seq
        if max(self._failures.values(), default=0) >= MAX_REPEATS:
            raise HarnessError(
                f"Stopped: the model repeated one failing call {MAX_REPEATS} times. Tell it how to go on."
            )
