"""Says what fills the model's context window."""

from collections import Counter

from harness_tui.agent import system_prompt
from harness_tui.model import context
from harness_tui.protocol.data import ContextUse
from harness_tui.protocol.events import AssistantMessage, CallBegan, CallEnded, Compacted, UserMessage
from harness_tui.tools import pipeline
from harness_tui.tools.base import Turn

_LARGEST = 5


def _tokens(text: str) -> int:
    return int(len(text) / context.CHARACTERS_PER_TOKEN)


async def measure(turn: Turn) -> ContextUse:
    """Estimates each part from its length, and scales the parts to the provider's last token count."""
    model, chat = await turn.model.get(), turn.journal.conversation.chat
    prompt = await system_prompt.PromptUpdater(turn).current()
    files = {title: _tokens(prompt.facts.get(topic, "")) for topic, title in system_prompt.FROM_FILES.items()}
    about_servers = (text for topic, text in prompt.facts.items() if topic.startswith(system_prompt.MCP))
    files["MCP tools"] = sum(map(_tokens, about_servers))
    parts = Counter({"System prompt": _tokens(prompt.instructions) - sum(files.values()), **files})
    for title, tools in (("Tools", pipeline.offered(turn, "model", model.name)), ("MCP tools", prompt.tools)):
        parts[title] += sum(_tokens(context.tool_text(tool)) for tool in tools)
    calls = {event.call_id: f"{event.tool} {event.subject}" for event in chat if isinstance(event, CallBegan)}
    typed, largest = {event.seq for event in chat if isinstance(event, UserMessage)}, []
    for item in context.items(chat, model.window):
        size = context.tokens([item])
        if isinstance(item, CallEnded):
            title, name = "Tool results", calls.get(item.call_id, "a call")
        elif isinstance(item, AssistantMessage):
            title, name = "The agent's replies and calls", item.text or "a reply with calls"
        else:
            title, name = "Your messages and attachments" if item.seq in typed else "Summaries and notes", item.text
        parts[title] += size
        largest.append((" ".join(name[:200].split()), size))
    last = next((event for event in reversed(chat) if isinstance(event, AssistantMessage | Compacted)), None)
    counted = last.usage.tokens if isinstance(last, AssistantMessage) and not last.calls else 0
    scale = counted / parts.total() if counted else 1
    largest.sort(key=lambda entry: -entry[1])
    return ContextUse(
        model.window,
        tuple((title, round(size * scale)) for title, size in parts.items() if size),
        tuple((name, round(size * scale)) for name, size in largest[:_LARGEST]),
    )
