"""Builds the walls of a command that writes the real workspace, and says on which side of them a path lies."""

import asyncio
import contextlib
import glob
import os
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from harness_tui.confinement import repository
from harness_tui.confinement.loopback import Loopback
from harness_tui.confinement.ports import Ports
from harness_tui.confinement.spec import ConfinementError, Namespaces, Spec
from harness_tui.policy.paths import RUN_LATER_INSIDE, inside, runs_later
from harness_tui.sandbox import disk, masks
from harness_tui.sandbox.confined import Confined
from harness_tui.sandbox.masks import StandIns
from harness_tui.text import some

Zone = Literal[
    "kept",  # The workspace, and its repository's own folders.
    "scratch",
    "cache",
    "walled",  # Inside what is kept, but mounted read-only or masked.
    "outside",
]
_GIT_SETTINGS = {"gc.auto": "0", "maintenance.auto": "false"}
_TOOL_SETTINGS = {
    "GIT_EDITOR": "true",  # So `git rebase --continue` keeps the message. A commit without one still fails.
    "UV_LINK_MODE": "copy",  # The cache is another mount.
}
# Each would send a tool past its cache, to a folder that it cannot write.
_CACHES = ("npm_config_cache", "NPM_CONFIG_CACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "YARN_CACHE_FOLDER", "GOCACHE")
_DOWNLOADS = ("CARGO_HOME", "GOMODCACHE", "GRADLE_USER_HOME")  # An offline command needs what the person's have.
_IN_GIT_FOLDER = ("hooks", "commondir", "config.worktree", "info/attributes")


class Walls(NamedTuple):
    spec: Spec
    stand_ins: StandIns
    zones: dict[str, Zone]  # By where each starts.
    secrets: list[str]  # The workspace's secret files when the walls were built, masked or not.
    real: Callable[[str], str]  # Where this machine has what the command sees at a path outside the workspace.

    def zone(self, path: str) -> Zone:
        while path and path not in self.zones:
            path = path.rpartition("/")[0]
        return self.zones.get(path, "outside")

    def name(self, path: str) -> str:
        """From the workspace, if it lies there."""
        place = self.spec.workspace.place
        if path.startswith(f"{place}/"):
            return path.removeprefix(f"{place}/")
        return "." if path == place else self.real(path) if self.zone(path) in ("kept", "walled") else path

    def shows(self, path: str) -> bool:
        """Whether the command sees what the machine has at that path."""
        return self.zone(path) in ("kept", "walled") or any(inside(top, path) for top in self.spec.readable)

    def hides(self, path: str) -> bool:
        """Whether the machine has a file or folder there, and the command finds none."""
        mounts = (*self.zones, "/dev", "/proc")
        if self.shows(path) or path.startswith(("/dev/", "/proc/")) or any(inside(path, top) for top in mounts):
            return False
        own = (
            os.path.join(source, below) for top, source in self.spec.writable.items() if (below := inside(top, path))
        )
        return os.path.exists(path) and not any(map(os.path.lexists, own))


class InPlace:
    """What a session's commands and jobs share."""

    def __init__(self, confined: Confined) -> None:
        self.confined = confined
        self.own_specials: set[str] = set()  # The sockets and FIFOs that they have made, as they see them.
        self.exposed: dict[str, bool] = {}  # Secret files that cannot be hidden, with whether the person accepts that.
        self._network: tuple[Loopback, Ports] | None = None
        self._starting = asyncio.Lock()

    async def network(self) -> tuple[Loopback, Ports]:
        async with self._starting:
            if not self._network or not self._network[0].is_up:
                await self.close()
                staged = self.confined.stage.loopback if self.confined.stage else None
                loopback = staged or await Loopback.start(self.confined.bubblewrap.in_new_network())
                # A task must not take the port from the person's server, nor pose as that to the next task.
                self._network = loopback, Ports(loopback, keeps_numbers=not self.confined.options.is_task)
            return self._network

    async def close(self) -> None:
        if network := self._network:
            self._network = None
            if not self.confined.stage:
                await network[0].close()

    @contextlib.asynccontextmanager
    async def walls(self, env: Mapping[str, str], is_lent: Callable[[str], bool]) -> AsyncIterator[Walls]:
        confined, home = self.confined, str(Path.home())
        opened = dict.fromkeys(stage.overlaid_in(confined.read_only.place) if (stage := confined.stage) else ())
        view, hidden = confined.read_only._replace(writable=True, opened=opened), await confined.hidden()
        chosen = {path: mask for path, mask in hidden.masks.items() if mask.is_denied or not is_lent(path)}
        has_namespaces = confined.support.namespaces
        if unhidden := [path for path in confined.cannot_hide(hidden) if path in chosen]:
            raise ConfinementError(f"{some(unhidden)} cannot be hidden from it on this machine")
        settings = dict(masks.package_settings(view.place, is_lent))
        specials = [path for path in hidden.specials if os.path.join(view.place, path) not in self.own_specials]
        hidden = hidden._replace(masks=chosen | settings, specials=specials)
        env = {**_TOOL_SETTINGS, **env, **repository.with_settings(os.environ, _GIT_SETTINGS)}
        with confined.caches.in_use(even_if_empty=True) as caches:
            async with confined.walls(view, hidden, env, caches) as (spec, stand_ins):
                guarded = self._guarded(hidden.found.run_later, self._git_folders())
                git_folders = list(map(confined.shown, self._git_folders()))
                spec = spec._replace(
                    environment=_environment(spec, _CACHES + _DOWNLOADS if has_namespaces else _CACHES),
                    writable={**spec.writable, **{folder: folder for folder in git_folders}},
                    guarded=list(map(confined.shown, guarded)),
                    empty=[],
                    locked=[*spec.locked, *([] if inside(view.place, home) or home not in spec.empty else [home])],
                    joins=await self._namespaces() if has_namespaces else None,
                    unix_sockets=True,
                    caps_files=False,
                )
                walls = Walls(
                    spec, stand_ins, _zones(spec, git_folders), hidden.found.secrets, stage.real if stage else str
                )
                in_sight = (path for path in _machines_sockets() if walls.shows(path) and walls.real(path) == path)
                sockets = dict.fromkeys(map(walls.name, in_sight), "")
                yield walls._replace(spec=spec._replace(hidden={**sockets, **spec.hidden}))

    async def _namespaces(self) -> Namespaces:
        found = (await self.network())[0].namespaces
        return found if self.confined.stage else found._replace(mount="")

    def unannounced(self, walls: Walls, approved: Collection[str]) -> list[str]:
        """The run-later files that are new since these walls were built, and that nobody was asked about. It blocks."""
        now = self._guarded(self.confined.index.hazards().run_later, self._git_folders())
        source, known = self.confined.read_only.source, (*map(walls.real, walls.spec.guarded), *approved)
        found = []
        for path in set(now).difference(map(walls.real, walls.spec.guarded)):
            is_folder = os.path.isdir(os.path.join(source, path))
            files = (
                [below for below in disk.walk(source, path) if not below.endswith(".sample")] if is_folder else [path]
            )
            found += [file for file in files if file not in known and not os.path.isdir(os.path.join(source, file))]
        return sorted(file for file in found if not _is_of_new_work_tree(file, source))

    def _git_folders(self) -> list[str]:
        """Those outside the workspace."""
        place = self.confined.in_repository
        found = repository.around(place)
        if self.confined.borrows_repository or not found or not found.own:
            return []
        return [] if inside(place, found.common) or inside(found.common, place) else [found.common]

    def _guarded(self, candidates: list[str], git_folders: list[str]) -> list[str]:
        """The files that make something run later. Git's settings are judged by key."""
        source, found = self.confined.read_only.source, []
        for path in (*candidates, *git_folders):
            full, name = os.path.join(source, path), os.path.basename(path)
            if (name == ".git" or path in git_folders) and os.path.isdir(full):
                others = glob.glob("worktrees/*/", root_dir=full) + glob.glob("modules/*/", root_dir=full)
                found += [f"{path}/{other}{part}" for other in ("", *others) for part in _IN_GIT_FOLDER]
            elif name in RUN_LATER_INSIDE:
                found += [f"{path}/{part}" for part in RUN_LATER_INSIDE[name]]
            elif runs_later(path):
                found.append(path)
        places = ((path, os.path.join(source, path)) for path in found)
        return [path for path, full in places if os.path.lexists(full) and os.path.realpath(full) == full]


def _is_of_new_work_tree(path: str, workspace: str) -> bool:
    """As git writes it for each task, it leads to the repository that it lies in."""
    is_pointer = re.search(r"/worktrees/[^/]+/commondir$", path)
    return bool(is_pointer) and masks.small_file(os.path.join(workspace, path)) == b"../..\n"


def _environment(spec: Spec, leading_elsewhere: Collection[str]) -> dict[str, str]:
    own = [spec.workspace.place, *(place for place, source in spec.writable.items() if place == source)]
    strays = [name for name in leading_elsewhere if not any(inside(top, spec.environment.get(name, "")) for top in own)]
    return {name: value for name, value in spec.environment.items() if name not in strays}


def _zones(spec: Spec, git_folders: list[str]) -> dict[str, Zone]:
    place = spec.workspace.place
    zones: dict[str, Zone] = dict.fromkeys((*spec.readable, *spec.locked), "outside")
    zones |= {path: "scratch" if path == spec.environment["TMPDIR"] else "cache" for path in spec.writable}
    zones |= dict.fromkeys((place, *git_folders), "kept")
    zones |= {os.path.join(place, name): "outside" for name in spec.workspace.borrowed}
    zones |= {os.path.join(place, name): "cache" for name in spec.workspace.opened}
    for path in (os.path.join(place, path) for path in (*spec.guarded, *spec.hidden)):
        zones[path] = "walled" if any(inside(top, path) for top in (place, *git_folders)) else "outside"
    return zones


def _machines_sockets() -> Iterator[str]:
    """A read-only mount does not stop a connection, so each that is in sight must be masked."""
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        for path in {line.rstrip("\n").split(None, 7)[-1] for line in table}:
            if path.startswith("/") and os.path.exists(path) and Path(path).is_socket():
                yield os.path.realpath(path)
