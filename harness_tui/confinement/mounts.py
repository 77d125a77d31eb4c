"""Shows a task's work tree at the repository's own path, with the original's large folders in it."""

import os
from pathlib import Path

from harness_tui.confinement.limits import ConfinementError, Namespaces, Overlay, WorkspaceView
from harness_tui.confinement.linux.bubblewrap import Bubblewrap, joining
from harness_tui.confinement.network.loopback import Loopback
from harness_tui.fs.ignored_secrets import IgnoredSecrets
from harness_tui.policy.paths import inside


class TaskMounts:
    """All of a task's commands start from one set of mounts, since two overlays on one folder would disagree."""

    def __init__(self, root: str, home: Path) -> None:
        self.root = root
        self.tree = str(home / "tree" / (os.path.basename(root) or "root"))
        self.history = str(home / "history")  # The objects that the task's repositories started with.
        self.overlaid: list[str] = []  # The shared folders, from the repository's root, here and in `read_only`.
        self.read_only: list[str] = []
        self.loopback: Loopback | None = None
        self._overlays = home / "layers"
        self._secrets = IgnoredSecrets(root)

    @property
    def shared(self) -> list[str]:
        return [*self.overlaid, *self.read_only]

    @property
    def namespaces(self) -> Namespaces | None:
        """The task's user and mount namespaces, without its network."""
        return self.loopback.namespaces._replace(net="") if self.loopback else None

    def command_prefix(self, directory: str) -> list[str]:
        """The start of a command line that runs in these mounts, with no limits."""
        return [*joining(self.namespaces), "sh", "-c", 'cd "$0" && exec "$@"', directory] if self.loopback else []

    def upper(self, name: str) -> str:
        """Where what is written to a shared folder ends up."""
        return str(self._overlays / "upper" / name)

    def can_mount(self, name: str) -> bool:
        """False if the task has put a link at or above the mount point, or a file above it."""
        point = Path(self.tree, name)
        return os.path.realpath(point) == str(point) and not any(folder.is_file() for folder in point.parents)

    async def set_up(self, bubblewrap: Bubblewrap, overlaid: list[str], read_only: list[str]) -> None:
        views = [WorkspaceView(self.tree, self.root, writable=True)]
        for name in (*overlaid, *read_only):
            source = place = f"{self.root}/{name}"
            point = f"{self.tree}/{name}"
            if not self.can_mount(name):
                raise ConfinementError(f"a file or link is in the way of {point}, where something has to be mounted")
            overlay = Overlay(self.upper(name), str(self._overlays / "work" / name)) if name in overlaid else None
            if overlay and not os.path.isdir(source):  # The original's has gone, and the task keeps what it wrote.
                os.makedirs(source := str(self._overlays / "nothing"), exist_ok=True)
            for folder in (*(overlay or ()), point if os.path.isdir(source) else os.path.dirname(point)):
                os.makedirs(folder, exist_ok=True)
            views.append(WorkspaceView(source, place, overlay=overlay))
        self.loopback = await Loopback.start(bubblewrap.in_new_network(views))
        self.overlaid, self.read_only = overlaid, read_only

    async def take_down(self) -> None:
        if loopback := self.loopback:
            self.loopback, self.overlaid, self.read_only = None, [], []
            await loopback.close()

    def shared_in(self, place: str) -> dict[str, str]:
        """The shared folders below `place` that the task has not moved, each by its name from there."""
        paths = (f"{self.root}/{name}" for name in self.shared if os.path.lexists(f"{self.tree}/{name}"))
        return {name: path for path in paths if (name := inside(place, path))}

    def overlaid_in(self, place: str) -> list[str]:
        return [name for name, path in self.shared_in(place).items() if inside(self.root, path) in self.overlaid]

    def secrets(self) -> list[str]:
        """The secret files in shared folders, which a listing of the tree does not find. Blocks."""
        return [f"{self.tree}/{path}" for path in self._secrets.below(self.shared)]

    def shown(self, path: str) -> str:
        """Where commands see a path of this machine."""
        return _mapped(path, self.tree, self.root) if self.loopback else path

    def real(self, path: str) -> str:
        return _mapped(path, self.root, self.tree) if self.loopback else path

    def reaching(self, path: str) -> str:
        """A path by which this process finds a file of the tree as commands do."""
        name = path.removeprefix(f"{self.tree}/")
        if self.loopback and any(f"{name}/".startswith(f"{top}/") for top in self.shared):
            return f"{self.loopback.root}{self.root}/{name}"
        return path


def _mapped(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if f"{path}/".startswith(f"{old}/") else path
