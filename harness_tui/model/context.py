"""Turns the recorded conversation into what a model is sent."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness_tui.model.base import Item
from harness_tui.protocol.events import CallEnded, Compacted, Noted, Recorded, Replied, Said
from harness_tui.text import bounded

CHARACTERS_PER_TOKEN = 3.5
IMAGE_TOKENS = 1500
CLEARED = "[Old output cleared to save room. Run the call again if you need it.]"
MAY_HAVE_RUN = "This call may have run: its result was lost. It was not run again. Check before you repeat it."


def items(talk: Sequence[Recorded], window: int) -> list[Item]:
    """Every call is followed by its result, whatever came between them or never came."""
    compactions = [event for event in talk if isinstance(event, Compacted)]
    cleared = max((event.upto for event in compactions), default=0)
    summarised = next((event for event in reversed(compactions) if event.summary), Compacted(0))
    results = {event.call_id: event for event in talk if isinstance(event, CallEnded)}
    room = message_room(window)
    found: list[Item] = []
    if summarised.summary:
        found.append(Said(f"[The conversation so far, summarised]\n{summarised.summary}", seq=summarised.seq))
    for event in talk:
        if event.seq < summarised.upto:
            continue
        if isinstance(event, Said):
            found.append(_fitted(event, room))
        elif isinstance(event, Noted) and event.for_model:
            found.append(Said(bounded(f"[Note from the workbench] {event.text}", room), seq=event.seq))
        elif isinstance(event, Replied) and ((calls := event.calls) or event.text.strip()):
            found.append(event)
            for call in calls:
                result = results.get(call.call_id) or CallEnded(call.call_id, "may have run", MAY_HAVE_RUN)
                if result.seq < cleared and len(result.output) > 300:
                    result = replace(result, output=CLEARED)
                elif len(result.output) > room // 2:
                    result = replace(result, output=bounded(result.output, room // 2))
                found.append(result)
    return found


def message_room(window: int) -> int:
    """The most characters that one message may take: half the window."""
    return int(window * CHARACTERS_PER_TOKEN / 2)


def full_text(said: Said) -> str:
    attached = (f'<file name="{a.name}">\n{a.content}\n</file>' for a in said.attachments if not a.media_type)
    return "\n\n".join([said.prompt or said.text, *attached])


def _fitted(said: Said, room: int) -> Said:
    if not said.attachments and not said.prompt and len(said.text) <= room:
        return said
    images = tuple(attachment for attachment in said.attachments if attachment.media_type)
    return Said(bounded(full_text(said), room), images, seq=said.seq)


def as_text(item: Item) -> str:
    if isinstance(item, Said):
        return f"Person: {item.text}"
    if isinstance(item, CallEnded):
        return f"Result: {item.output}"
    return "\n".join([f"Agent: {item.text}", *(f"Call: {call.name} {call.text}" for call in item.calls)])


def tokens(found: Sequence[Item]) -> int:
    images = sum(len(item.attachments) for item in found if isinstance(item, Said))
    return int(sum(len(as_text(item)) for item in found) / CHARACTERS_PER_TOKEN) + images * IMAGE_TOKENS
