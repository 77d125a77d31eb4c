"""What a confined command may reach, in terms that name no mechanism."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.errors import SandboxError

MAX_PROCESSES = 512
MAX_DISK = 1 << 30


class ConfinementError(SandboxError):
    """The walls could not be built, so the command did not start."""


class Overlay(NamedTuple):
    """Two empty folders on one file system. What the command writes ends up in the first."""

    upper: str
    work: str


class View(NamedTuple):
    """The workspace as a command sees it."""

    source: str
    place: str  # Where the command finds it.
    writable: bool = False
    overlay: Overlay | None = None  # Takes the writes in place of the source.
    borrowed: Mapping[str, str] = {}  # Folders from elsewhere that show in it, read-only, under these names.


class Network(NamedTuple):
    """The paths of a user namespace and of a network namespace that belongs to it."""

    user: str
    net: str


class Spec(NamedTuple):
    """The command sees nothing but what is named here."""

    workspace: View
    environment: Mapping[str, str]
    readable: Sequence[str]
    writable: Mapping[str, str]  # Each place, with the folder that takes what is written there.
    empty: Sequence[str]  # Writable too, and dropped afterwards.
    # The file that shows in place of each, whatever the rest says. With none, it cannot be opened.
    hidden: Mapping[str, str]  # Absolute, or from the workspace, like the next.
    guarded: Sequence[str] = ()  # Read-only, inside what is writable.
    locked: Sequence[str] = ()  # Empty and read-only.
    network: Network | None = None  # Without one, it has no network and opens no Unix socket.
    caps_files: bool = True


class Support(NamedTuple):
    """What this machine can enforce."""

    obstacle: str = ""  # Empty if it can confine.
    remedy: str = ""
    overlay: bool = False
