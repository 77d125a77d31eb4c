"""Answers a question from the conversation, beside any turn, and records only its cost."""

from msgspec.structs import replace

from harness_tui.agent import mentions
from harness_tui.agent.system_prompt import PromptUpdater, opening_request
from harness_tui.errors import HarnessError
from harness_tui.model import context
from harness_tui.protocol import events, requests
from harness_tui.providers import HOW_TO_CONNECT
from harness_tui.tools.base import Turn

_NO_RESULT_YET = "This call has no result yet: it is running, or waits for its turn or for the person's approval."


async def answer(turn: Turn, question: str) -> str:
    """The request starts as the turn's own do, tools included, so that the provider's cache serves it."""
    journal = turn.journal
    if not journal.choice.model:
        raise HarnessError(HOW_TO_CONNECT)
    typed = requests.Send(f"{context.SIDE_QUESTION}\n\n{question}", may_be_command=False)
    asked = await mentions.compose(turn.workspace, typed, journal.live.warn)
    prompt, model = await PromptUpdater(turn).current(), await turn.model.get()
    chat = [*journal.conversation.chat, replace(asked, seq=journal.history[-1].seq + 1)]
    items = context.items(chat, model.window, no_result=_NO_RESULT_YET)
    request = opening_request(turn, prompt, model.name)._replace(items=items)
    # Not through `whole_reply`, whose retries and errors would show as the running turn's.
    reply = await model.reply(request)
    journal.record(events.ExtraCost(reply.usage.cost))
    if reply.calls or not reply.text.strip():
        return f"{reply.text}\n\n*The conversation does not hold the answer. Send the question as a message.*".strip()
    return reply.text + (f"\n\n*This answer was cut short by {reply.cut_by}.*" if reply.cut_by else "")
