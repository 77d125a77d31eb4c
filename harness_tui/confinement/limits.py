"""What a confined command may reach, in terms that name no mechanism."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.errors import SandboxError

MAX_PROCESSES = 512
MAX_HIDDEN = 2000  # Each is a mount, and takes three of the 9,000 arguments that bubblewrap accepts.
MAX_DISK = 1 << 30
SHARED_MEMORY = "/dev/shm"


class ConfinementError(SandboxError):
    """The command could not be confined, so it did not start."""


class Overlay(NamedTuple):
    """Two empty folders on one file system. What the command writes ends up in the first."""

    upper: str
    work: str


class Layers(NamedTuple):
    """Folders that show as one, and that no write reaches."""

    lower: Sequence[str]  # A later one covers an earlier one.
    overlay: Overlay | None  # Without one, what the command writes is dropped.


class WorkspaceView(NamedTuple):
    """The workspace as a command sees it."""

    source: str
    place: str  # Where the command finds it.
    writable: bool = False
    overlay: Overlay | None = None  # Takes the writes in place of the source.
    borrowed: Mapping[str, str] = {}  # Folders from elsewhere that show in it, read-only, under these names.
    opened: Mapping[str, Overlay | None] = {}  # The borrowed folders that are writable, each with any overlay.


class Namespaces(NamedTuple):
    """The paths of the namespaces that a command joins. The user namespace owns the other two."""

    user: str
    net: str = ""  # If empty, the command is offline.
    mount: str = ""  # If set, the source of every mount is looked up in this namespace.


class Limits(NamedTuple):
    """The command can open nothing but what is named here.

    Without namespaces, nothing can be shown at another path than its own, but for a writable SHARED_MEMORY. No folder
    is then `empty` or `locked`, and no file is `hidden` or `protected` inside what is writable.
    """

    workspace: WorkspaceView
    environment: Mapping[str, str]
    readable: Sequence[str]
    writable: Mapping[str, str]  # Each place, with the folder that takes what is written there.
    empty: Sequence[str]  # Writable too, and dropped afterwards.
    # Each hidden path, with the file that masks it, or "" if it cannot be opened. This overrides the other fields.
    hidden: Mapping[str, str]  # Here and in `protected`, paths are absolute or start from the workspace.
    protected: Sequence[str] = ()  # Read-only, inside what is writable.
    copies: Mapping[str, str] = {}  # Places inside what is protected, each with a writable copy that shows there.
    locked: Sequence[str] = ()  # Empty and read-only.
    given: Mapping[str, str] = {}  # Read-only places, each with the file or folder that shows there.
    layers: Mapping[str, Layers] = {}  # By the place at which they show.
    joins: Namespaces | None = None
    unix_sockets: bool = False
    caps_files: bool = True


class Support(NamedTuple):
    """What this machine can enforce."""

    obstacle: str = ""  # Why commands cannot be confined. Empty if they can.
    namespaces: bool = False  # A command can have its own network and /tmp, and see one file in place of another.
    overlay: bool = False
    name: str = ""  # Of the enforcer.
    no_bubblewrap: str = ""  # Why bubblewrap is not used.
    own_proc: bool = True
    no_watch: str = ""  # Why a command's calls cannot be held, so that snapshots must find its changes.
