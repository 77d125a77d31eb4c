import asyncio
import gc
import os
import signal

import pytest

from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.sandbox.remote.channel import Channel
from tests.support.terminal import until
from tests.support.world import alive


async def test_a_write_to_a_connection_that_has_just_broken_logs_nothing():
    logged = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context["message"]))
    channel, said = await Channel.open(["sh"]), bytearray()
    await channel.run("echo $$", said.extend)
    os.kill(int(said), signal.SIGKILL)
    until(lambda: not alive(int(said)))  # The event loop does not get to notice.
    with pytest.raises(ResultUnknownError):
        await channel.run("true", said.extend)
    await channel.close()
    del channel
    await asyncio.sleep(0)
    gc.collect()
    assert logged == []
