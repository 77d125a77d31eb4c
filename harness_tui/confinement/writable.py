"""Works out the limits of a command that writes the real workspace, and says which zone a path is in."""

import asyncio
import contextlib
import glob
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from harness_tui.confinement.caches import FoundStore
from harness_tui.confinement.confinement import Confinement
from harness_tui.confinement.hidden.masks import MaskFiles
from harness_tui.confinement.limits import ConfinementError, Limits, Namespaces, WorkspaceView
from harness_tui.confinement.network.loopback import Loopback
from harness_tui.confinement.network.ports import Ports
from harness_tui.confinement.scratch import temporary_folder
from harness_tui.fs import disk
from harness_tui.fs.added_folders import AddedFolders
from harness_tui.git import discovery
from harness_tui.git.environment import with_settings
from harness_tui.policy.package_managers import MANAGERS
from harness_tui.policy.paths import PROTECTED_INSIDE, inside, is_protected
from harness_tui.text import some

Zone = Literal[
    "workspace",  # The workspace, its repository's own folders, and the added folders.
    "scratch",
    "cache",
    "protected",  # In the workspace, but mounted read-only or masked.
    "outside",
]
_GIT_SETTINGS = {"gc.auto": "0", "maintenance.auto": "false"}
_NO_EDITOR = {"GIT_EDITOR": "true"}  # So `git rebase --continue` keeps the message. A commit without one still fails.
_IN_GIT_FOLDER = ("hooks", "commondir", "config.worktree", "info/attributes")


class Boundary(NamedTuple):
    limits: Limits
    mask_files: MaskFiles
    zones: dict[str, Zone]  # By where each starts.
    secrets: list[str]  # The workspace's secret files when the command started, masked or not.
    real: Callable[[str], str]  # Where this machine has what the command sees at a path outside the workspace.
    added: AddedFolders
    stores: list[FoundStore]
    outside: list[str]  # As in `HiddenPaths`.

    def zone(self, path: str) -> Zone:
        while path and path not in self.zones:
            path = path.rpartition("/")[0]
        return self.zones.get(path, "outside")

    def name(self, path: str) -> str:
        """A path as messages give it: relative, if it is in the workspace."""
        place = self.limits.workspace.place
        if path.startswith(f"{place}/"):
            return path.removeprefix(f"{place}/")
        if name := self.added.name_of(path):
            return name
        return "." if path == place else self.real(path) if self.zone(path) in ("workspace", "protected") else path

    def shows(self, path: str) -> bool:
        """Whether the command sees what the machine has at that path."""
        shown = (*self.limits.readable, *self.limits.layers)
        return self.zone(path) in ("workspace", "protected") or any(inside(top, path) for top in shown)

    def hides(self, path: str) -> bool:
        """Whether the machine has a file or folder there, and the command finds none."""
        mounts = (*self.zones, "/dev", "/proc")
        if self.shows(path) or path.startswith(("/dev/", "/proc/")) or any(inside(path, top) for top in mounts):
            return False
        own = (
            os.path.join(source, below) for top, source in self.limits.writable.items() if (below := inside(top, path))
        )
        return os.path.exists(path) and not any(map(os.path.lexists, own))


class WritableConfinement:
    """The network and other state that a session's writing commands and jobs share."""

    def __init__(self, confinement: Confinement) -> None:
        self.confinement = confinement
        self.own_specials: set[str] = set()  # The sockets and FIFOs that commands made, at the paths they see.
        self.exposed: dict[str, bool] = {}  # Secret files that cannot be hidden, with whether the person accepts that.
        self.failed_with_eintr: set[str] = set()  # The commands in which a signal has failed a held call.
        self.evicted_at = -float("inf")  # When the caches were last held to their cap.
        self._network: tuple[Loopback, Ports] | None = None
        self._starting = asyncio.Lock()

    async def network(self) -> tuple[Loopback, Ports]:
        async with self._starting:
            if not self._network or not self._network[0].is_up:
                await self.aclose()
                of_task = self.confinement.mounts.loopback if self.confinement.mounts else None
                loopback = of_task or await Loopback.start(self.confinement.bubblewrap.in_new_network())
                # A task must not take the port from the person's server, nor pose as that server to the next task.
                self._network = loopback, Ports(loopback, same_numbers=not self.confinement.options.is_task)
            return self._network

    async def aclose(self) -> None:
        if network := self._network:
            self._network = None
            if not self.confinement.mounts:
                await network[0].close()

    @contextlib.asynccontextmanager
    async def boundary(
        self, env: Mapping[str, str], is_lent: Callable[[str], bool], is_watched: bool = True
    ) -> AsyncIterator[Boundary]:
        confinement, home = self.confinement, str(Path.home())
        mounts, added = confinement.mounts, confinement.added.present
        opened = dict.fromkeys(mounts.overlaid_in(confinement.read_only.place) if mounts else ())
        view, hidden = confinement.read_only._replace(writable=True, opened=opened), await confinement.hidden()
        chosen = {path: mask for path, mask in hidden.masks.items() if mask.is_denied or not is_lent(path)}
        if unhidden := [path for path in confinement.cannot_hide(hidden) if path in chosen]:
            raise ConfinementError(f"{some(unhidden)} cannot be hidden from it on this machine")
        specials = [path for path in hidden.specials if os.path.join(view.place, path) not in self.own_specials]
        hidden = hidden._replace(masks=chosen, specials=specials)
        async with contextlib.AsyncExitStack() as stack:
            limits, mask_files = await stack.enter_async_context(
                confinement.limits(view, hidden, {**_NO_EDITOR, **env}, "downloads", True, is_lent)
            )
            protected = await asyncio.to_thread(self._protected, hidden.found.protected, is_watched)
            own = [*map(confinement.shown, self._git_folders()), *added]
            limits = limits._replace(
                environment=with_settings(limits.environment, _GIT_SETTINGS),
                writable={**limits.writable, **{folder: folder for folder in own}},
                copies=self._rewritten(view, stack),
                protected=list(map(confinement.shown, protected)),
                empty=[],
                locked=[*limits.locked, *([] if inside(view.place, home) or home not in limits.empty else [home])],
                joins=await self._namespaces() if confinement.support.namespaces else None,
                unix_sockets=True,
                caps_files=False,
            )
            real, zones = mounts.real if mounts else str, _zones(limits, own)
            boundary = Boundary(
                limits, mask_files, zones, hidden.found.secrets, real, confinement.added, hidden.stores, hidden.outside
            )
            in_sight = (path for path in _machines_sockets() if boundary.shows(path) and real(path) == path)
            sockets = dict.fromkeys((inside(view.place, path) or path for path in in_sight), "")
            yield boundary._replace(limits=limits._replace(hidden={**sockets, **limits.hidden}))

    def _rewritten(self, view: WorkspaceView, stack: contextlib.AsyncExitStack) -> dict[str, str]:
        """A throw-away copy of each protected folder that an install generates again, by the folder's place."""
        copies = {}
        for name in filter(None, (manager.rewrites for manager in MANAGERS.values())):
            folder = os.path.join(view.source, name)
            if self.confinement.support.namespaces and os.path.isdir(folder) and os.path.realpath(folder) == folder:
                copy = stack.enter_context(temporary_folder(self.confinement.folder("masks")))
                copies[f"{view.place}/{name}"] = shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
        return copies

    async def _namespaces(self) -> Namespaces:
        found = (await self.network())[0].namespaces
        return found if self.confinement.mounts else found._replace(mount="")

    def new_protected_files(self, boundary: Boundary, approved: Collection[str], is_watched: bool) -> list[str]:
        """The protected files that have appeared since the command started, without an approval. Blocks."""
        now = self._protected(self.confinement.index.sensitive_paths().protected, is_watched)
        source, before = self.confinement.read_only.source, set(map(boundary.real, boundary.limits.protected))
        in_added = (os.path.normpath(f"{source}/{path}") for path in approved)
        known, found = before.union(approved, in_added), []
        for path in set(now) - before:
            below = (file for file in disk.walk(source, path) if not file.endswith(".sample"))
            files = below if os.path.isdir(os.path.join(source, path)) else [path]
            found += [file for file in files if file not in known and not os.path.isdir(os.path.join(source, file))]
        return sorted(file for file in found if not _is_of_new_work_tree(file, source))

    def _git_folders(self) -> list[str]:
        """The repository's git folders that lie outside the workspace."""
        place = self.confinement.in_repository
        found = discovery.find_repository(place)
        if self.confinement.borrows_repository or not found or not found.own:
            return []
        return [] if inside(place, found.common) or inside(found.common, place) else [found.common]

    def _protected(self, candidates: list[str], is_watched: bool) -> list[str]:
        """The existing protected files, which make code run later. The watch judges git's settings by key. Blocks."""
        source, git_folders, found = self.confinement.read_only.source, self._git_folders(), []
        added = self.confinement.added.indexes.values()
        in_added = (f"{index.root}/{path}" for index in added for path in index.sensitive_paths().protected)
        parts = _IN_GIT_FOLDER if is_watched else (*_IN_GIT_FOLDER, "config")
        for path in (*candidates, *in_added, *git_folders):
            full, name = os.path.join(source, path), os.path.basename(path)
            if (name == ".git" or path in git_folders) and os.path.isdir(full):
                others = glob.glob("worktrees/*/", root_dir=full) + glob.glob("modules/*/", root_dir=full)
                found += [f"{path}/{other}{part}" for other in ("", *others) for part in parts]
            elif name in PROTECTED_INSIDE:
                found += [f"{path}/{part}" for part in PROTECTED_INSIDE[name]]
            elif is_protected(path):
                found.append(path)
        places = ((path, os.path.join(source, path)) for path in found)
        return [path for path, full in places if os.path.lexists(full) and os.path.realpath(full) == full]


def _is_of_new_work_tree(path: str, workspace: str) -> bool:
    """Whether this is the harmless `commondir` file that git writes for each new work tree."""
    is_pointer = re.search(r"/worktrees/[^/]+/commondir$", path)
    return bool(is_pointer) and disk.small_file(os.path.join(workspace, path)) == b"../..\n"


def _zones(limits: Limits, own: list[str]) -> dict[str, Zone]:
    """The `own` folders lie outside the workspace, and count as part of it."""
    place = limits.workspace.place
    zones: dict[str, Zone] = dict.fromkeys((*limits.readable, *limits.locked), "outside")
    zones |= {path: "scratch" if path == limits.environment["TMPDIR"] else "cache" for path in limits.writable}
    zones |= dict.fromkeys((*limits.layers, *limits.copies), "cache")
    zones |= dict.fromkeys((place, *own), "workspace")
    zones |= {os.path.join(place, name): "outside" for name in limits.workspace.borrowed}
    zones |= {os.path.join(place, name): "cache" for name in limits.workspace.opened}
    for path in (os.path.join(place, path) for path in (*limits.protected, *limits.hidden)):
        zones[path] = "protected" if any(inside(top, path) for top in (place, *own)) else "outside"
    return zones


def _machines_sockets() -> Iterator[str]:
    """The machine's Unix sockets. A read-only mount does not stop a connection, so they need masks."""
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        for path in {line.rstrip("\n").split(None, 7)[-1] for line in table}:
            if path.startswith("/") and os.path.exists(path) and Path(path).is_socket():
                yield os.path.realpath(path)
