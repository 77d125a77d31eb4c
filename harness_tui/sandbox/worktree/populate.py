"""Copies the original's uncommitted and ignored files into a fresh work tree, with blocking calls."""

import contextlib
import glob
import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.files import Stat
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_environment, is_installed
from harness_tui.policy.paths import is_cache

# Past these, what is ignored is shared. A build removes its output whole, which a mount does not allow.
MAX_BYTES, MAX_ENTRIES, MAX_INSTALLED_ENTRIES = 32 << 20, 2000, 200
MAX_INSTALLED_COPY = 1 << 30
_NAMING_THEIR_PLACE = (
    "bin/*",
    *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "__editable__*.py")),
)


class Populator:
    def __init__(self, mounts: TaskMounts, ignored: Collection[str]) -> None:
        self._mounts = mounts
        self._ignored = ignored
        self.copied: dict[str, bool] = {}  # From the root, each with whether it is ignored. Some are deleted.
        self.large: list[str] = []

    def bring(self, paths: Iterable[str], all_ignored: bool = False) -> None:
        for path in paths:
            source, target = f"{self._mounts.root}/{path}", f"{self._mounts.tree}/{path}"
            is_ignored = all_ignored or path in self._ignored
            if path in self.copied or (is_ignored and is_cache(path)) or path.endswith("/.git"):
                continue
            with contextlib.suppress(PermissionError, FileNotFoundError):
                found = disk.lstat(source)
                if found and (is_ignored or is_installed(source)) and _is_large(source, found):
                    self.large += [path] * (path not in self.large)
                elif not found or found.kind != "other":
                    _put(source, target, found)
                    self.copied[path] = is_ignored
                    if found and found.kind == "folder":
                        self.bring((f"{path}/{name}" for name in os.listdir(source)), is_ignored)


def _is_large(source: str, found: Stat) -> bool:
    if found.kind != "folder":
        return found.size > MAX_BYTES
    most = MAX_INSTALLED_ENTRIES if is_installed(source) else MAX_ENTRIES
    return is_environment(source) or disk.is_larger(source, MAX_BYTES, most)


def _put(source: str, target: str, found: Stat | None) -> None:
    if os.path.realpath(above := os.path.dirname(target)) != above:
        return  # A link has taken the place of its folder.
    is_folder = bool(found and found.kind == "folder")
    if not (is_folder and os.path.isdir(target) and not os.path.islink(target)):
        disk.erase(target)
    if found:
        os.makedirs(target if is_folder else above, exist_ok=True)
    if found and not is_folder:
        _copy(source, target)


def _copy(source: str, target: str) -> None:
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
    elif os.path.isfile(source):
        if not _clone(source, target):
            shutil.copyfile(source, target)
        shutil.copystat(source, target)


def _clone(source: str, target: str) -> bool:
    with open(source, "rb") as old, open(target, "wb") as new:
        return disk.clone(old.fileno(), new.fileno())


def copy_if_cheap(mounts: TaskMounts, path: str, is_moved: bool) -> bool:
    """Copies a large path where there is no overlay. `is_moved` if commands will see the tree at its own path."""
    source, target = f"{mounts.root}/{path}", f"{mounts.tree}/{path}"
    if is_moved and os.path.exists(f"{source}/conda-meta"):
        return False  # Its programs have its path built in.
    if not (_can_clone(source, mounts) or (is_installed(source) and not disk.is_larger(source, MAX_INSTALLED_COPY))):
        return False
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.isdir(source):
            shutil.copytree(source, target, symlinks=True, copy_function=_copy, dirs_exist_ok=True)
        else:
            _copy(source, target)
        if is_moved and is_environment(source):
            _point_at_tree(mounts, target)
    except OSError:
        disk.remove_tree(target)
        return False
    return True


def _can_clone(source: str, mounts: TaskMounts) -> bool:
    paths = (f"{source}/{path}" for path in disk.walk(source)) if os.path.isdir(source) else [source]
    trial = f"{mounts.tree}.trial"
    try:
        return _clone(next(path for path in paths if os.path.isfile(path)), trial)
    except (OSError, StopIteration):
        return False
    finally:
        disk.remove_tree(trial)


def _point_at_tree(mounts: TaskMounts, environment: str) -> None:
    """Rewrites a copied environment's paths, or it would start the original's Python and import its code."""
    pattern = re.compile(re.escape(os.fsencode(mounts.root)) + rb"(?![\w.-])")
    for names in _NAMING_THEIR_PLACE:
        for path in map(Path, glob.glob(f"{glob.escape(environment)}/{names}")):
            if path.is_file() and not path.is_symlink() and b"\0" not in (data := path.read_bytes()):
                path.write_bytes(pattern.sub(lambda _: os.fsencode(mounts.tree), data))
