"""Gets one whole reply, and retries after a transient error. No tool runs meanwhile, so no tool can run twice."""

import math
import re

from harness_tui.background import in_background
from harness_tui.clock import Clock
from harness_tui.journal.journal import Journal
from harness_tui.model.base import BusyError, ModelError, ModelRequest, TransientError
from harness_tui.model.live_reply import LiveReply
from harness_tui.model.selection import ChosenModel
from harness_tui.protocol.data import Retry
from harness_tui.protocol.events import AssistantMessage

RETRIES = 4
RETRIES_WHEN_BUSY = 25  # About ten minutes.
_LONGEST_PAUSE = 30
_LONGEST_NAMED_PAUSE = 3600


async def whole_reply(
    model: ChosenModel, journal: Journal, request: ModelRequest, shown: bool = False
) -> AssistantMessage:
    live, retry, faults, told = journal.live, 0, 0, ""
    while True:
        loaded, listener = await model.get(), LiveReply(journal, model.clock, shown)
        try:
            async with in_background(listener.show_silence()):
                return await loaded.reply(request, listener)
        except TransientError as error:
            live.end_stream(void=True)
            retry += 1
            faults += not isinstance(error, BusyError)
            if faults > RETRIES or retry > RETRIES_WHEN_BUSY or (error.wait or 0) > _LONGEST_NAMED_PAUSE:
                raise ModelError(f"{error} Send a message to try again, or switch with /model.") from error
            wait = _pause(retry, error.wait)
            left = RETRIES_WHEN_BUSY - retry if isinstance(error, BusyError) else RETRIES - faults
            # A long wait is one line in the chat, whatever numbers its messages hold.
            if told != (told := re.sub(r"\d+", "", str(error))):
                live.warn(f"{error} Trying again in {wait:g} s.")
        except ModelError:
            live.end_stream(void=True)
            raise
        finally:
            listener.close()
        await _count_down(journal, model.clock, retry, retry + left, wait)


def _pause(retry: int, named: float | None) -> float:
    """A provider that keeps naming short waits would use up the retries in no time."""
    growing = min(2.0 ** (retry - 2), _LONGEST_PAUSE)
    if named is None:
        return growing
    return named if retry <= RETRIES else max(named, growing)


async def _count_down(journal: Journal, clock: Clock, retry: int, of: int, seconds: float) -> None:
    """The wait ends early if the person switches to another model."""
    live, until, asked = journal.live, clock.now() + seconds, journal.choice.model
    try:
        while (left := until - clock.now()) > 0 and journal.choice.model == asked:
            live.update(retry=Retry(retry, of, math.ceil(left)))
            await clock.sleep(min(left, 1))
    finally:
        live.update(retry=None)
