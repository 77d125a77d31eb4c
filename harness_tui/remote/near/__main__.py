"""Runs the near end. The client that starts it hands over the listening socket."""

import asyncio
import socket
import sys

from harness_tui.remote.near.near_end import NearEnd

if __name__ == "__main__":
    asyncio.run(NearEnd(sys.argv[2]).run(socket.socket(fileno=int(sys.argv[1]))))
