"""What a confined command is about to do, while its system call is held."""

import os
from typing import Literal, NamedTuple

Action = Literal[
    "write",  # In place, to a file that exists.
    "create",
    "special",  # Creates a socket or a FIFO.
    "link",
    "remove",
    "rename",
    "swap",
    "chmod",
]


class Target(NamedTuple):
    path: str
    found: os.stat_result | None


class WriteCall(NamedTuple):
    pid: int
    action: Action
    target: Target
    source: Target | None = None
    is_folder: bool = False  # For "create".


class ConnectCall(NamedTuple):
    address: str
    port: int


class LocalConnectCall(NamedTuple):
    """A connection to a Unix socket, or a write to a FIFO."""

    target: Target


class ProgramStart(NamedTuple):
    """A program makes sure of its standard streams, by opening /dev/null. Git does that before all else."""

    pid: int


class ListenCall(NamedTuple):
    inode: int


class ReadCall(NamedTuple):
    """Reported only to a monitor with `sees_reads`."""

    pid: int
    target: Target
    opens: bool


class BlockedCall(NamedTuple):
    """A call that was refused, since there are no namespaces to make it harmless."""

    doing: str
    kind: Literal["network", "probe", "file", "other"] = "other"
    path: str = ""


Syscall = ProgramStart | WriteCall | ConnectCall | LocalConnectCall | ListenCall | ReadCall | BlockedCall
