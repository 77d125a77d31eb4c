"""Shows confined commands what package managers have stored, and keeps what the commands add in the project's cache."""

import contextlib
import glob
import itertools
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness_tui.confinement import toolchains
from harness_tui.confinement.limits import Layers, Overlay
from harness_tui.confinement.tool_settings import ToolSettings
from harness_tui.fs import disk
from harness_tui.paths import holds_private, workspace_cache
from harness_tui.policy.package_managers import MANAGERS, PackageManager, Store
from harness_tui.policy.paths import inside
from harness_tui.store import locks

GENERAL = ".cache"
UNUSED_SECONDS = 30 * 86_400
_LAYERS = "layers"


class FoundStore(NamedTuple):
    """A store, where the person has it. Commands see it at the same path, since builds record that."""

    manager: PackageManager
    store: Store
    path: str
    shared: dict[str, str]  # The folders that exist, each with a name for its layer.
    installed: list[str]


class Caches:
    def __init__(self, workspace: str, cap: int) -> None:
        self.folder = workspace_cache(workspace)
        self._workspace, self._cap = workspace, cap
        self._layers = f"{os.path.realpath(self.folder)}/{_LAYERS}"
        self.may_be_outdated = True  # The person may have installed something since `uncover`.

    def stores(self, settings: ToolSettings) -> list[FoundStore]:
        found = []
        for manager in MANAGERS.values():
            for store in manager.stores:
                path = settings.folder(store.paths, manager)
                if path and not (inside(self._workspace, path) or inside(path, self._workspace) or holds_private(path)):
                    found.append(FoundStore(manager, store, path, *_parts_of(store, path, settings)))
        written = {one.path for one in found if one.store.is_written}
        return [one._replace(installed=[path for path in one.installed if path not in written]) for one in found]

    def own(self, name: str) -> str:
        """The project's folder in place of a store, or of the person's whole cache folder."""
        (folder := self.folder / name).mkdir(exist_ok=True)
        return os.path.realpath(folder)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is evicted meanwhile."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with locks.held(lock := self.folder / "lock", shared=True, wait=True):
            os.utime(lock)
            yield

    @contextlib.contextmanager
    def free_layer(self) -> Iterator[str]:
        """Yields the name of a layer that no other command writes to. Overlays on one layer would not share locks."""
        for name in map(str, itertools.count()):
            with locks.held(self.folder / f"{name}.lock") as is_free:
                if is_free:
                    yield name
                    return

    def layers(self, stores: Sequence[FoundStore], written: str) -> dict[str, Layers]:
        """The person's folders under all of the project's layers. Without a `written` one, writes are dropped."""
        found = {}
        for theirs, name in (part for one in stores for part in one.shared.items()):
            overlay = (
                Overlay(*(f"{self._layers}/{name}/{written}/{part}" for part in Overlay._fields)) if written else None
            )
            for folder in overlay or ():
                os.makedirs(folder, exist_ok=True)
            others = (upper for layer, upper in self._uppers(name).items() if layer != written)
            found[theirs] = Layers([os.path.realpath(theirs), *others], overlay)
        return found

    def _uppers(self, name: str) -> dict[str, str]:
        return {path.parent.name: str(path) for path in sorted(Path(self._layers, name).glob("*/upper"), reverse=True)}

    def uncover(self, stores: Sequence[FoundStore]) -> None:
        """Lets what the person has installed since show through the layers, where builds would read it. Blocks."""
        for theirs, name in (part for one in stores if one.store.is_read_by_builds for part in one.shared.items()):
            for layer, upper in self._uppers(name).items():
                with locks.held(self.folder / f"{layer}.lock") as is_free:
                    if is_free:
                        _uncover(upper, theirs)

    def evict(self) -> list[str]:
        """Drops whole caches, least recently written first, since a tool may not survive losing part of a cache."""
        measured = sorted((*_latest_and_size(unit), unit) for unit in _units(self.folder))
        excess, dropped = sum(size for _, size, _ in measured) - self._cap, list[str]()
        with _unused(self.folder) as bin_folder:
            for _, size, unit in measured:
                if bin_folder and excess > 0 and size:
                    unit.rename(bin_folder / str(len(dropped)))
                    excess -= size
                    dropped.append(unit.name)
        for lock in self.folder.parent.glob("*/lock"):
            if lock.stat().st_mtime < time.time() - UNUSED_SECONDS:
                with _unused(lock.parent) as bin_folder:
                    for number, unit in enumerate(_units(lock.parent)) if bin_folder else ():
                        unit.rename(f"{bin_folder}/{number}")
        return dropped


def _parts_of(store: Store, path: str, settings: ToolSettings) -> tuple[dict[str, str], list[str]]:
    """What shows of the person's folder, as in `FoundStore`."""
    addresses = disk.small_file(f"{path}/{store.addresses}") if store.addresses else None
    if not os.path.isdir(path) or re.search(rb"https?://[^/\s@]+@", addresses or b""):
        return {}, []
    parts = {f"{path}/{part}".rstrip("/"): f"{store.name}-{part}".rstrip("-") for part in store.shared}
    matches = {os.path.normpath(one) for part in store.installed for one in glob.glob(f"{glob.escape(path)}/{part}")}
    if not store.is_written:
        matches |= {python for one in matches for python in toolchains.pythons_of_environments(one)}
    shared = {part: name for part, name in parts.items() if os.path.isdir(part) and not settings.is_denied(part)}
    return shared, sorted(one for one in matches - parts.keys() if not settings.is_denied(one))


def _uncover(upper: str, theirs: str) -> None:
    """Removes a layer's deletions, and each of its files of which the person has a newer version."""
    with contextlib.suppress(OSError), os.scandir(upper) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                ours, other = entry.stat(follow_symlinks=False), os.lstat(below := f"{theirs}/{entry.name}")
                if stat.S_ISDIR(ours.st_mode):
                    with contextlib.suppress(OSError):
                        os.removexattr(entry.path, "user.overlay.opaque")
                    _uncover(entry.path, below)
                elif stat.S_ISCHR(ours.st_mode) or other.st_ctime_ns > ours.st_ctime_ns:
                    os.unlink(entry.path)


def _units(caches: Path) -> list[Path]:
    tops = [top for top in caches.iterdir() if not re.search(r"lock$|\.evicted$", top.name)]
    return [unit for top in tops for unit in (top.iterdir() if top.name in (GENERAL, _LAYERS) else [top])]


@contextlib.contextmanager
def _unused(caches: Path) -> Iterator[Path | None]:
    """Yields a folder to move evicted caches into, or None if a command is using the caches."""
    with locks.held(caches / "lock") as is_unused:
        yield Path(tempfile.mkdtemp(".evicted", dir=caches)) if is_unused else None
    # Without the lock, a folder here may be one that another session is still filling.
    for evicted in caches.glob("*.evicted") if is_unused else ():
        disk.remove_tree(evicted)


def _latest_and_size(unit: Path) -> tuple[float, int]:
    latest, size = 0.0, 0
    files = (os.path.join(folder, name) for folder, _, names in os.walk(unit) for name in names)
    for path in files if unit.is_dir() and not unit.is_symlink() else [str(unit)]:
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            latest, size = max(latest, found.st_ctime), size + found.st_blocks * 512
    return latest, size
