"""Keeps the conversation within the model's context window."""

from harness_tui.journal.journal import Journal
from harness_tui.model import context
from harness_tui.model.base import ModelError
from harness_tui.model.choosing import ChosenModel
from harness_tui.model.retries import whole_reply
from harness_tui.protocol import events
from harness_tui.text import bounded

FULL, ROOMY = 0.8, 0.5
_KEPT_RESULTS = 3
_SUMMARISE = (
    "Summarise this conversation so that a coding agent can carry on from the summary alone: the person's requests "
    "and limits in their own words, decisions, files changed, calls refused, what was verified, and what is left."
)


class Compactor:
    def __init__(self, journal: Journal, model: ChosenModel, instructions: str) -> None:
        self._journal = journal
        self._model = model
        self._instructions = instructions
        self._guesses: dict[int, float] = {}  # For a server that counts no tokens: the size up to each reply.

    def fullness(self, window: int) -> float:
        """The last count plus a guess at what came since, or else a guess at everything."""
        talk = self._journal.conversation.talk
        counted, start = len(self._instructions) / context.CHARACTERS_PER_TOKEN, 0
        for index in reversed(range(len(talk))):
            if isinstance(event := talk[index], events.Compacted):
                break
            if isinstance(event, events.Replied) and (known := event.usage.tokens or self._guesses.get(event.seq)):
                counted, start = known, index
                break
        items = context.items(talk[start:], window)
        guess = counted + context.tokens([i for i in items if not start or i.seq != talk[start].seq])
        self._journal.live.update(context=round(min(guess / window, 1), 2))
        if talk and isinstance(talk[-1], events.Replied):
            self._guesses[talk[-1].seq] = guess
        return guess / window

    async def compact(self, window: int, summarise: bool) -> None:
        items = context.items(self._journal.conversation.talk, window)
        results = [item for item in items if isinstance(item, events.CallEnded)][:-_KEPT_RESULTS]
        if not summarise and any(len(result.output) > 300 for result in results):
            self._journal.record(events.Compacted(results[-1].seq + 1))
            if self.fullness(window) < ROOMY:
                return
            items = context.items(self._journal.conversation.talk, window)
        # What the model must answer next stays word for word: a message, or a reply with its results.
        start = max((index for index, item in enumerate(items) if not isinstance(item, events.CallEnded)), default=0)
        if items and isinstance(items[-1], events.Replied):
            start = len(items)
        if not start:
            return
        self._journal.live.doing("compacting")
        texts = (
            bounded(context.as_text(i), 1000 if isinstance(i, events.CallEnded) else 20_000) for i in items[:start]
        )
        request = events.Said(f"{bounded(chr(10).join(texts), context.message_room(window))}\n\n{_SUMMARISE}")
        reply = await whole_reply(self._model, self._journal.live, _SUMMARISE, [request], [])
        self._journal.record(events.Spent(reply.usage.cost))
        if not reply.text.strip():
            raise ModelError("The model gave an empty summary, so nothing was compacted. Try /compact again, or /new.")
        upto = items[start].seq if start < len(items) else self._journal.history[-1].seq
        self._journal.record(events.Compacted(upto, bounded(reply.text, context.message_room(window) // 2)))
