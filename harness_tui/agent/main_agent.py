"""The agent that the person talks to. Its conversation is the journal's."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable

from harness_tui.agent import own_commands, prompt
from harness_tui.agent.loop import Loop
from harness_tui.errors import HarnessError
from harness_tui.model import context
from harness_tui.model.base import ModelError, ToolSchema
from harness_tui.model.compaction import FULL, Compactor
from harness_tui.model.retries import whole_reply
from harness_tui.protocol import events
from harness_tui.protocol.data import Part
from harness_tui.tools.base import Turn
from harness_tui.tools.pipeline import TOOLS
from harness_tui.workspace import library

MAX_REPEATS = 4


async def answer(turn: Turn, said: events.Said, deliver_queued: Callable[[], None]) -> None:
    journal, backend = turn.journal, turn.workspace.backend
    instructions, problems = await prompt.instructions(backend)
    turn.skills, unread = await library.load(backend, "skills")
    for problem in [*problems, *unread]:
        journal.note(problem, "warning")
    journal.live.doing("connecting")
    if len(context.full_text(said)) > context.message_room((await turn.model.get()).window):
        journal.note(
            "That message is over half the context window, so the model gets its start and its end.", "warning"
        )
    await turn.mcp.settle()
    reply = await _MainAgent(turn, instructions, deliver_queued).run()
    if not reply.text.strip() and not reply.cut_by:
        journal.note("The model ended its turn without an answer.", "warning")


async def compact(turn: Turn) -> None:
    compactor = Compactor(turn.journal, turn.model, (await prompt.instructions(turn.workspace.backend))[0])
    window = (await turn.model.get()).window
    await compactor.compact(window, summarise=True)
    compactor.fullness(window)


class _MainAgent(Loop):
    caller = "model"

    def __init__(self, turn: Turn, instructions: str, deliver_queued: Callable[[], None]) -> None:
        super().__init__(turn, instructions)
        self._journal = turn.journal
        self._settings = turn.workspace.project.settings
        self._deliver_queued = deliver_queued
        self._compactor = Compactor(turn.journal, turn.model, self.instructions)
        self._window = 0
        self._can_compact = True
        self._checked_at = turn.journal.ledger.seq
        self._failures: Counter[tuple[str, str]] = Counter()

    @contextlib.asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        prompt.tell_walls(self._journal, self.turn.workspace.backend.abilities)
        self._deliver_queued()
        # In a copy, a waiting layer would leave its mount points on show.
        previews = self._settings.previews and self._journal.choice.mode in ("ask", "edit")
        async with self.turn.spare_layer.during_step(previews and not self.turn.workspace.origin):
            yield

    async def request(self, tools: list[ToolSchema]) -> events.Replied:
        self._journal.live.doing("connecting")
        window = self._window = (await self.turn.model.get()).window
        if self._compactor.fullness(window) > FULL and self._can_compact:
            await self._compactor.compact(window, summarise=False)
            # If that did not help, doing it again at every step would not either.
            self._can_compact = self._compactor.fullness(window) <= FULL
        try:
            return await self._stream(window, tools)
        except ModelError as error:
            if not error.overflow or not self._can_compact:
                raise
        # The real window is smaller than the assumed one, and smaller than what was just sent.
        window = min(window, max(context.tokens(context.items(self._journal.conversation.talk, window)) // 2, 1000))
        await self._compactor.compact(window, summarise=True)
        return await self._stream(window, tools)

    async def _stream(self, window: int, tools: list[ToolSchema]) -> events.Replied:
        live, items = self._journal.live, context.items(self._journal.conversation.talk, window)
        live.doing("thinking")
        try:
            return await whole_reply(self.turn.model, live, self.instructions, items, tools, shown=True)
        except asyncio.CancelledError:
            if text := live.streamed(thinking=False):
                self._journal.record(events.Replied((Part("text", text),)))
            raise
        finally:
            live.end_stream()
            live.doing(None)

    def record(self, event: events.Recorded) -> None:
        self._journal.record(event)
        if isinstance(event, events.Replied):
            self._compactor.fullness(self._window)

    async def after_step(self, reply: events.Replied, results: list[events.CallEnded]) -> None:
        settings = self._settings
        if reply.cut_by:
            self._journal.note(f"That reply was cut short by {reply.cut_by}.", "warning", for_model=True)
        if not reply.calls:
            return
        for part, result in zip(reply.calls, results, strict=True):
            if result.status != "ok":
                self._failures[part.name, part.text] += 1
            elif not (part.name in TOOLS and TOOLS[part.name].only_reads):
                self._failures.clear()  # Something may have changed, so the same call may fare better now.
        if settings.check_command:
            await self.turn.tracker.wait()
        if settings.check_command and self._journal.ledger.seq != self._checked_at:
            await own_commands.run_check(self.turn, settings.check_command)
            self._checked_at = self._journal.ledger.seq
        if max(self._failures.values(), default=0) >= MAX_REPEATS:
            raise HarnessError(
                f"Stopped: the model repeated one failing call {MAX_REPEATS} times. Tell it how to go on."
            )
        if self.turn.over_budget or self.steps >= settings.max_steps:
            limit = f"${settings.max_cost:g} (max_cost)" if self.turn.over_budget else f"{self.steps} steps (max_steps)"
            raise HarnessError(f"Stopped at this turn's limit of {limit}. Send a message to go on.")
