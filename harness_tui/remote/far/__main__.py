"""The far side's commands: `attach` for each connection, `run` for a terminal, and the far end's own process."""

import os
import socket
import sys

from harness_tui.host import spawn, tunnel_sockets
from harness_tui.remote.far import login
from harness_tui.store import locks

# Whichever direction ends first ends the connection.
_PASS_BYTES = "exec 4<&0; (cat <&4 >&3; kill $$) 2>/dev/null & exec cat <&3"


def attach(tunnel_id: str, computer: str, folder: str) -> None:
    """Joins this ssh connection to the tunnel's far end, which outlives it."""
    login.renew_agent(tunnel_id)
    arguments = ["serve", spawn.LISTENER, tunnel_id, computer, folder]
    connection = spawn.connect_to_shared("remote.far", f"far-{tunnel_id}", tunnel_sockets.error_log(), arguments)
    os.set_inheritable(os.dup2(connection.detach(), 3), True)
    os.execvp("sh", ["sh", "-c", _PASS_BYTES])


def serve(listening: str, tunnel_id: str, computer: str, folder: str) -> None:
    locks.acquire(f"{sys.prefix}/lock", shared=True)
    login.take_environment(computer, tunnel_id)
    import asyncio

    from harness_tui.remote.far.far_end import FarEnd

    asyncio.run(FarEnd(folder, tunnel_id, computer).run(socket.socket(fileno=int(listening))))


def run(computer: str, folder: str, *argv: str) -> None:
    login.take_environment(computer)
    os.chdir(folder)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    {"attach": attach, "serve": serve, "run": run}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
