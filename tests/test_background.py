import asyncio

import pytest

from harness_tui.background import wait_at_most


async def test_an_interruption_that_comes_just_as_the_work_ends_is_not_lost():
    work = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(wait_at_most(work, 60))
    await asyncio.sleep(0)
    work.set_result(None)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
