"""Turns the recorded conversation into what a model is sent."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from harness_tui.model.base import Item, ModelRequest
from harness_tui.protocol.data import Attachment, ToolSchema
from harness_tui.protocol.events import AssistantMessage, CallEnded, Compacted, Notice, Recorded, UserMessage, Withheld
from harness_tui.text import bounded, some

CHARACTERS_PER_TOKEN = 3.5
IMAGE_TOKENS = 1500
CLEARED = "[Old output cleared to save room. Run the call again if you need it.]"
MAY_HAVE_RUN = "This call may have run: its result was lost. It was not run again. Check before you repeat it."
SIDE_QUESTION = "[A side question. Answer it briefly from this conversation. Call no tool, and do not go on working.]"
_NOTE = "[Note from the workbench]"
_UPDATE = "[Update from the workbench, which replaces what you were told on this]"


def items(chat: Sequence[Recorded], window: int, no_result: str = MAY_HAVE_RUN) -> list[Item]:
    """Every call is followed by its result, whatever came between them or never came.

    As the chat grows, the items only grow at their end, unless the chat is compacted or something is withheld.
    """
    compactions = [event for event in chat if isinstance(event, Compacted)]
    cleared = max((event.upto for event in compactions), default=0)
    summarised = next((event for event in reversed(compactions) if event.summary), Compacted(0))
    results = {event.call_id: event for event in chat if isinstance(event, CallEnded)}
    room = message_room(window)
    found: list[Item] = []
    for event in chat:
        if event.seq < summarised.upto:
            continue
        if isinstance(event, UserMessage):
            found.append(_fitted(event, room))
        elif isinstance(event, Notice) and event.for_model:
            found.append(UserMessage(bounded(f"{_UPDATE if event.topic else _NOTE} {event.text}", room), seq=event.seq))
        elif isinstance(event, AssistantMessage) and ((calls := event.calls) or event.text.strip()):
            unheard = _take_after(found, event.heard) if event.heard else []
            found.append(event)
            own = [results.get(call.call_id) or CallEnded(call.call_id, "may have run", no_result) for call in calls]
            share = _share(own, window)
            for result in own:
                if result.seq < cleared and can_be_cleared(result):
                    result = replace(result, output=CLEARED, images=())
                elif len(result.output) > share:
                    result = replace(result, output=bounded(result.output, share))
                found.append(result)
            found += unheard
    if summarised.summary:
        found.insert(0, _summary(summarised, results.values(), room))
    for event in chat:
        if isinstance(event, Withheld):
            found = without(event, found)
    return found


def _share(results: Sequence[CallEnded], window: int) -> int:
    """The most characters for each result of one reply. Together they get the room of one message."""
    room, sizes = message_room(window), sorted((len(result.output) for result in results), reverse=True)
    while sizes and sizes[-1] * len(sizes) <= room:
        room -= sizes.pop()
    return min(room // len(sizes), result_room(window)) if sizes else result_room(window)


def can_be_cleared(result: CallEnded) -> bool:
    return not result.lasts and (len(result.output) > 300 or bool(result.images))


def _summary(compacted: Compacted, results: Iterable[CallEnded], room: int) -> UserMessage:
    text = f"[The conversation so far, summarised]\n{compacted.summary}\n\n{compacted.state}".rstrip()
    if lasting := dict.fromkeys(result.output for result in results if result.lasts and result.seq < compacted.upto):
        text += "\n\n[Skills that you have loaded, which still apply]\n" + bounded("\n\n".join(lasting), room // 2)
    return UserMessage(text, seq=compacted.seq)


def _take_after(found: list[Item], seq: int) -> list[Item]:
    start = len(found)
    while start and isinstance(found[start - 1], UserMessage) and found[start - 1].seq > seq:
        start -= 1
    taken, found[start:] = found[start:], []
    return taken


def images_of(item: Item) -> Sequence[Attachment]:
    return item.attachments if isinstance(item, UserMessage) else item.images if isinstance(item, CallEnded) else ()


def without(withheld: Withheld, found: Sequence[Item]) -> list[Item]:
    def plainer(item: Item) -> Item:
        remark = "".join(f"\n[The image {image.name} was dropped: the model rejected it.]" for image in images_of(item))
        if isinstance(item, UserMessage):
            return replace(item, text=item.text + remark, attachments=())
        if isinstance(item, CallEnded):
            return replace(item, output=item.output + remark, images=())
        if not withheld.reasoning:
            return item
        parts = (replace(part, provider={}) for part in item.parts if part.kind in ("text", "call"))
        return replace(item, parts=tuple(parts), details={})

    return [plainer(item) if withheld.first <= item.seq <= withheld.last else item for item in found]


def message_room(window: int) -> int:
    """The most characters that one message may take: half the window."""
    return int(window * CHARACTERS_PER_TOKEN / 2)


def result_room(window: int) -> int:
    return message_room(window) // 2


def full_text(message: UserMessage) -> str:
    attached = (f'<file name="{a.name}">\n{a.content}\n</file>' for a in message.attachments if not a.media_type)
    return "\n\n".join([message.prompt or message.text, *attached])


def _fitted(message: UserMessage, room: int) -> UserMessage:
    if not message.attachments and not message.prompt and len(message.text) <= room:
        return message
    images = tuple(attachment for attachment in message.attachments if attachment.media_type)
    return UserMessage(bounded(full_text(message), room), images, seq=message.seq)


def as_text(item: Item) -> str:
    if isinstance(item, UserMessage):
        return f"Person: {item.text}"
    if isinstance(item, CallEnded):
        return f"Result: {item.output}"
    return "\n".join([f"Agent: {item.text}", *(f"Call: {call.name} {call.text}" for call in item.calls)])


def tokens(found: Sequence[Item]) -> int:
    images = sum(len(images_of(item)) for item in found)
    return int(sum(len(as_text(item)) for item in found) / CHARACTERS_PER_TOKEN) + images * IMAGE_TOKENS


def tool_text(tool: ToolSchema) -> str:
    return f"{tool.name} {tool.description} {tool.parameters}"


def opening(request: ModelRequest) -> str:
    """What a request starts with, as text."""
    return " ".join([request.instructions, *map(tool_text, request.tools)])


def fallbacks(items: Sequence[Item], last: int) -> Iterator[tuple[Withheld, str]]:
    """Things to withhold, each with a message for the person. Each leaves out more than the one before."""
    answered = max((item.seq for item in items if isinstance(item, AssistantMessage)), default=0)
    new = [image.name for item in items if item.seq > answered for image in images_of(item)]
    every = [image.name for item in items for image in images_of(item)]
    if new:
        yield Withheld(answered, last), f"{some(new)} was dropped"
    if len(every) > len(new):
        yield Withheld(0, last), f"{some(every)} was dropped"
    replies = (item for item in items if isinstance(item, AssistantMessage))
    if any(part.provider for reply in replies for part in reply.parts):
        yield Withheld(0, last, reasoning=True), f"{some([*every, 'its earlier reasoning'][::-1])} was dropped"
