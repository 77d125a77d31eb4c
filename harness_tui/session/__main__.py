"""Runs a session. The client that starts it hands over the lock and the listening socket."""

import asyncio
import os
import socket
import sys

import msgspec

from harness_tui.protocol import wire
from harness_tui.protocol.data import Launch
from harness_tui.session.server import Server

if __name__ == "__main__":
    session_id, lock, listener, launch = sys.argv[1:]
    server = Server(session_id, int(lock), socket.socket(fileno=int(listener)))
    asyncio.new_event_loop().run_until_complete(server.run(msgspec.convert(wire.parse(os.fsencode(launch)), Launch)))
    # All is saved by now. A normal exit would wait for any thread that is still importing a provider.
    sys.stderr.flush()
    os._exit(0)
