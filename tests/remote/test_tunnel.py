import asyncio
import random
import socket

import pytest

from harness_tui.background import in_background
from harness_tui.confinement.network.relay import join
from harness_tui.remote import tunnel
from harness_tui.remote.tunnel import Tunnel


async def echo(stream):
    while data := await stream[0].read(1 << 16):
        stream[1].write(data)
        await stream[1].drain()


async def connect(near, far, bytes_until_cut=float("inf")):
    """Carries both ends until that many bytes have passed, in either direction."""

    async def pass_on(source, target):
        nonlocal bytes_until_cut
        while bytes_until_cut > 0 and (data := await source[0].read(int(min(bytes_until_cut, 1 << 16)))):
            bytes_until_cut -= len(data)
            target[1].write(data)
        source[1].close()
        target[1].close()

    a, b, c, d = [await asyncio.open_connection(sock=end) for _ in range(2) for end in socket.socketpair()]
    work = near.carry(a, lambda: None), pass_on(b, c), pass_on(c, b), far.carry(d, lambda: None)
    await asyncio.gather(*work, return_exceptions=True)


async def echoed(end, data):
    reader, writer = end.open()
    for start in range(0, len(data), 100_000):
        writer.write(data[start : start + 100_000])
        await writer.drain()
    writer.write_eof()
    return await reader.read()


@pytest.mark.parametrize("seed", range(10))
async def test_every_byte_arrives_once_and_in_order_wherever_the_connection_is_cut(seed):
    chance, near, far, cuts = random.Random(seed), Tunnel(True, echo), Tunnel(False, echo), 0

    async def keep_cutting():
        nonlocal cuts
        while True:
            await connect(near, far, chance.choice((10, 30, 70, 40_000, 400_000)) + chance.randrange(20))
            cuts += 1

    sent = [chance.randbytes(size) for size in (1, 70_000, 1_500_000, 5, 300_000)]
    async with in_background(keep_cutting()):
        received = await asyncio.gather(*map(echoed, (near, far, near, far, near), sent))
    assert (received == sent, cuts > 5) == (True, True)


async def test_streams_end_when_the_other_end_is_a_new_process_and_new_ones_work():
    near = Tunnel(True, echo)
    reader, writer = near.open()
    async with in_background(connect(near, Tunnel(False, echo))):
        writer.write(b"one\n")
        assert await reader.readline() == b"one\n"
    writer.write(b"for the old process\n")
    async with in_background(connect(near, Tunnel(False, echo))):
        assert (await reader.read(), await echoed(near, b"two")) == (b"", b"two")


async def test_a_writer_waits_while_much_is_unacknowledged():
    near = Tunnel(True, echo)
    _, writer = near.open()
    writer.write(bytes(2 << 20))
    async with in_background(writer.drain()) as draining:
        await asyncio.sleep(0)
        assert not draining.done()
        async with in_background(connect(near, Tunnel(False, echo))):
            await draining


async def test_a_connection_that_falls_silent_is_given_up(monkeypatch):
    monkeypatch.setattr(tunnel, "SILENCE_SECONDS", 0.05)
    ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    theirs[1].write(b"an id..." + bytes(16))
    was_up = []
    await Tunnel(True, echo).carry(ours, lambda: was_up.append(True))
    assert was_up
    theirs[1].close()


async def test_a_stream_can_be_joined_to_a_socket_that_closes_one_direction_first():
    near = Tunnel(True, echo)
    client, server = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    async with in_background(connect(near, Tunnel(False, echo))), in_background(join(server, near.open())):
        client[1].write(b"a request")
        client[1].write_eof()
        assert await client[0].read() == b"a request"
    for _, writer in (client, server):
        writer.close()


async def test_a_writer_waits_for_a_slow_reader_and_other_streams_go_on():
    written = 0

    async def flood(stream):
        nonlocal written
        if await stream[0].read(1) != b"f":
            return await echo(stream)
        while written < 20 << 20:
            stream[1].write(bytes(1 << 16))
            written += 1 << 16
            await stream[1].drain()
        return None

    near = Tunnel(True, echo)
    async with in_background(connect(near, Tunnel(False, flood))):
        reader, writer = near.open(limit=1 << 16)
        writer.write(b"f")
        assert await echoed(near, b"e" + bytes(8 << 20)) == bytes(8 << 20)
        assert written < 4 << 20
        assert len(await reader.read()) == 20 << 20
