"""How a command is run. A verdict chooses the profile, and `commands/run.py` carries it out."""

from typing import Literal, NamedTuple


class Profile(NamedTuple):
    """The parts are independent, except that the write watch and the view capture only what is confined to them."""

    confinement: Literal[
        "none",
        "read-only",  # The command can write nothing that lasts, and is offline.
        "throw-away",  # The command writes to a view of the workspace that is then dropped, and is offline.
        "writable",  # The command writes only to the workspace, and reaches only the hosts that are allowed.
    ]
    capture: Literal[
        "none",
        "view",  # The caller gets what changed in the throw-away view.
        "watch",
        "snapshot",
        "person",  # Snapshots record the changes as the person's own, which plain undo leaves alone.
    ]
    environment: Literal[
        "project",  # With the project's virtual environment.
        "reading",  # Nothing in the workspace can make the command run a program.
        "terminal",  # The person's own terminal.
    ] = "project"


READ_ONLY = Profile("read-only", "none", "reading")
READING_UNCONFINED = Profile("none", "none", "reading")
PREVIEW = Profile("throw-away", "view")
CHECK = Profile("throw-away", "none")
AUTO = Profile("writable", "watch")
UNCONFINED = Profile("none", "snapshot")
IN_TERMINAL = Profile("none", "snapshot", "terminal")
BY_THE_PERSON = Profile("none", "person")
