"""Gets one whole reply, trying again after a passing fault. No tool runs before that, so none can run twice."""

import asyncio
import math
import time
from collections.abc import Sequence

from harness_tui.journal.live import Live
from harness_tui.model.base import Item, ModelError, ToolSchema
from harness_tui.model.choosing import ChosenModel
from harness_tui.protocol.data import Retry
from harness_tui.protocol.events import Replied

RETRIES = 4


async def whole_reply(
    model: ChosenModel, live: Live, prompt: str, items: Sequence[Item], tools: Sequence[ToolSchema], shown: bool = False
) -> Replied:
    retry, on_text = 0, live.stream if shown else lambda text, thinking: None
    while True:
        try:
            return await (await model.get()).reply(prompt, items, tools, on_text)
        except ModelError as error:
            live.end_stream(void=True)
            if not error.passing or retry == RETRIES:
                raise
            wait, retry = 2.0 ** (retry - 1) if error.wait is None else error.wait, retry + 1
            live.warn(f"{error} Trying again in {wait:g} s.")
        until = time.monotonic() + wait
        try:
            while (left := until - time.monotonic()) > 0:
                live.update(retry=Retry(retry, RETRIES, math.ceil(left)))
                await asyncio.sleep(min(left, 1))
        finally:
            live.update(retry=None)
