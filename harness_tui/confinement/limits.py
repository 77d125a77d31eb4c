"""What a confined command may reach, in terms that name no mechanism."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.errors import SandboxError

MAX_PROCESSES = 512
MAX_HIDDEN = 2000  # Each is a mount, and takes three of the 9,000 arguments that bubblewrap accepts.
MAX_DISK = 1 << 30
SHARED_MEMORY = "/dev/shm"


class ConfinementError(SandboxError):
    """The walls could not be built, so the command did not start."""


class Overlay(NamedTuple):
    """Two empty folders on one file system. What the command writes ends up in the first."""

    upper: str
    work: str


class WorkspaceView(NamedTuple):
    """The workspace as a command sees it."""

    source: str
    place: str  # Where the command finds it.
    writable: bool = False
    overlay: Overlay | None = None  # Takes the writes in place of the source.
    borrowed: Mapping[str, str] = {}  # Folders from elsewhere that show in it, read-only, under these names.
    opened: Mapping[str, Overlay | None] = {}  # Those of them that it may write, each with what takes the writes.


class Namespaces(NamedTuple):
    """The paths of a user namespace, and of those of its own that a command is to start from."""

    user: str
    net: str = ""  # Without one, the command is offline.
    mount: str = ""  # All sources are then looked up in there.


class Limits(NamedTuple):
    """The command can open nothing but what is named here.

    Without namespaces, nothing can be shown at another path than its own, but for a writable SHARED_MEMORY. No folder
    is then `empty` or `locked`, and no file is `hidden` or `guarded` inside what is writable.
    """

    workspace: WorkspaceView
    environment: Mapping[str, str]
    readable: Sequence[str]
    writable: Mapping[str, str]  # Each place, with the folder that takes what is written there.
    empty: Sequence[str]  # Writable too, and dropped afterwards.
    # The file that shows in place of each, whatever the rest says. With none, it cannot be opened.
    hidden: Mapping[str, str]  # Absolute, or from the workspace, like the next.
    protected: Sequence[str] = ()  # Read-only, inside what is writable.
    locked: Sequence[str] = ()  # Empty and read-only.
    given: Mapping[str, str] = {}  # Read-only places, each with the folder that shows there.
    joins: Namespaces | None = None
    unix_sockets: bool = False
    caps_files: bool = True


class Support(NamedTuple):
    """What this machine can enforce."""

    obstacle: str = ""  # Empty if it can confine.
    namespaces: bool = False  # A command can have its own network and /tmp, and see one file in place of another.
    overlay: bool = False
    name: str = ""  # Of what does it.
    no_bubblewrap: str = ""  # Why that does not.
    own_proc: bool = True
