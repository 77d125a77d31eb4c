"""A project's own package and build caches, which confined commands find in place of the person's."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness_tui.fs import disk
from harness_tui.paths import workspace_cache
from harness_tui.store import locks

GENERAL = ".cache"
# In the home folder. Each stays at its usual path, since builds record where their dependencies were.
PLACES = (
    *(GENERAL, ".npm", ".yarn/berry", ".bun/install/cache", ".local/share/pnpm/store", ".cargo", "go/pkg"),
    *(".m2/repository", ".gradle"),
)
_FOLDERS = {place: place.replace("/", "-") for place in PLACES}
UNUSED_SECONDS = 30 * 86_400


class Caches:
    def __init__(self, workspace: str, cap: int) -> None:
        self.folder = workspace_cache(workspace)
        self._cap = cap

    @contextlib.contextmanager
    def in_use(self, even_if_empty: bool) -> Iterator[dict[str, str]]:
        """Yields each cache's folder, by the path at which a command sees it. Nothing is evicted meanwhile."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with locks.held(lock := self.folder / "lock", shared=True, wait=True):
            os.utime(lock)
            found = {}
            for place, name in _FOLDERS.items():
                (folder := self.folder / name).mkdir(exist_ok=True)
                if even_if_empty or place == GENERAL or _holds_packages(folder):
                    found[str(Path.home() / place)] = str(folder)
            yield found

    def evict(self) -> list[str]:
        """Drops whole caches, least recently written first, since a tool may not survive losing part of a cache."""
        units = [self.folder / _FOLDERS[place] for place in PLACES[1:]]
        units += (self.folder / GENERAL).iterdir()
        measured = sorted((*_latest_and_size(unit), unit) for unit in units)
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
                    for name in _FOLDERS.values() if bin_folder else ():
                        with contextlib.suppress(FileNotFoundError):
                            (lock.parent / name).rename(f"{bin_folder}/{name}")
        return dropped


@contextlib.contextmanager
def _unused(caches: Path) -> Iterator[Path | None]:
    """Yields a folder to move evicted caches into, or None if a command is using the caches."""
    with locks.held(caches / "lock") as is_unused:
        yield Path(tempfile.mkdtemp(".evicted", dir=caches)) if is_unused else None
    # Without the lock, a folder here may be one that another session is still filling.
    for evicted in caches.glob("*.evicted") if is_unused else ():
        disk.remove_tree(evicted)


def _holds_packages(folder: Path) -> bool:
    return not {"bin", "config.toml"}.issuperset(os.listdir(folder))


def _latest_and_size(unit: Path) -> tuple[float, int]:
    latest, size = 0.0, 0
    files = (os.path.join(folder, name) for folder, _, names in os.walk(unit) for name in names)
    for path in files if unit.is_dir() and not unit.is_symlink() else [str(unit)]:
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            latest, size = max(latest, found.st_ctime), size + found.st_blocks * 512
    return latest, size
