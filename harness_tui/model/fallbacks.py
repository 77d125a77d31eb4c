"""What to leave out of a request that the provider rejects, so that one bad part cannot end a conversation."""

from collections.abc import Iterator, Sequence

from harness_tui.model.base import Item
from harness_tui.model.context import images_of
from harness_tui.protocol.events import AssistantMessage, Withheld
from harness_tui.text import some


def candidates(items: Sequence[Item], last: int) -> Iterator[tuple[Withheld, str]]:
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
