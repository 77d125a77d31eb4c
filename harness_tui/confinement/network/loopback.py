"""A network of one session's own, with nothing on it but the loopback addresses."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness_tui import process
from harness_tui.confinement.limits import ConfinementError, Namespaces

START_SECONDS = 30
# A socket stays in the network that it was made in, so this script runs there and makes sockets on request.
_HOLDER = """
import _socket, os
link = _socket.socket(fileno=0)
def send(*fds):
    data = b"".join(fd.to_bytes(4, "little") for fd in fds)
    link.sendmsg([b"x"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, data)] if fds else [])
    for fd in fds:
        os.close(fd)
send(*(os.open("/proc/self/" + name, os.O_RDONLY) for name in ("ns/user", "ns/net", "ns/mnt", "root", "net")))
while family := link.recv(1):
    try:
        send(_socket.socket(family[0]).detach())
    except OSError:
        send()
"""


class Listening(NamedTuple):
    address: str  # A loopback address that reaches the socket.
    port: int
    inode: int


def listeners(tables: str = "/proc/net") -> list[Listening]:
    """The TCP sockets that take connections to a loopback address."""
    found = []
    for name, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with contextlib.suppress(FileNotFoundError), Path(tables, name).open() as table:
            next(table)
            for _, local, _, state, *_, inode in (line.split()[:10] for line in table):
                if state != "0A":
                    break  # Listeners come first.
                words, port = local.split(":")
                packed = b"".join(bytes.fromhex(words[at : at + 8])[::-1] for at in range(0, len(words), 8))
                if address := as_loopback(socket.inet_ntop(family, packed).removeprefix("::ffff:")):
                    found.append(Listening(address, int(port, 16), int(inode)))
    return found


def as_loopback(address: str) -> str:
    """The loopback address that a connection to `address` reaches. Empty if it would leave the machine."""
    if address in ("::", "::1"):
        return "::1"
    return "127.0.0.1" if address == "0.0.0.0" else address if address.startswith("127.") else ""


class Loopback:
    def __init__(self, link: socket.socket, holder: asyncio.subprocess.Process, fds: Sequence[int]) -> None:
        self._link = link
        self._holder = holder
        self._fds = fds
        # By descriptor, since a process's number could come to name another, on the machine's own network.
        user, net, mount, self.root, self._tables = (f"/proc/{os.getpid()}/fd/{fd}" for fd in fds)
        self.namespaces = Namespaces(user, net, mount)

    @classmethod
    async def start(cls, in_new_network: Sequence[str]) -> "Loopback":
        link, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        link.settimeout(START_SECONDS)
        with far:
            argv = [*in_new_network, sys.executable, "-I", "-S", "-c", _HOLDER]
            quiet, piped = asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE
            holder = await asyncio.create_subprocess_exec(
                *argv, stdin=far.fileno(), stdout=quiet, stderr=piped, cwd="/", start_new_session=True
            )
        with contextlib.suppress(OSError):
            if fds := await asyncio.to_thread(process.receive_descriptors, link, 5):
                return cls(link, holder, fds)
        link.close()
        said = (await holder.communicate())[1].decode(errors="replace").strip()
        raise ConfinementError(f"the session's own network could not be made ({said[-300:]})")

    @property
    def is_up(self) -> bool:
        return self._holder.returncode is None

    def socket_for(self, address: str) -> socket.socket:
        self._link.send(bytes([socket.AF_INET6 if ":" in address else socket.AF_INET]))
        if not (fds := process.receive_descriptors(self._link, 5)):
            raise OSError(f"the session's network has no socket for {address}")
        made = socket.socket(fileno=fds[0])
        made.setblocking(False)
        return made

    def listeners(self) -> list[Listening]:
        return listeners(self._tables)

    async def close(self) -> None:
        self._link.close()
        for fd in self._fds:
            os.close(fd)
        await self._holder.communicate()
