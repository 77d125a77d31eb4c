"""Copies the person's working files into a fresh work tree, with a repository wherever they have one. All blocks."""

import glob
import os
import re
import shutil
import stat
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.files import MAX_FILE, Node
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_environment, is_installed
from harness_tui.git import discovery, work_tree
from harness_tui.git.command import LocalGit
from harness_tui.git.work_tree import FileState
from harness_tui.policy.paths import is_cache
from harness_tui.sandbox.worktree import repository
from harness_tui.sandbox.worktree.checkout import is_above
from harness_tui.sandbox.worktree.merge_base import WorktreeOrigin

# Past these, what is ignored is shared. A build removes its output whole, which a mount does not allow.
MAX_BYTES, MAX_ENTRIES, MAX_INSTALLED_ENTRIES = 32 << 20, 2000, 200
MAX_INSTALLED_COPY = 1 << 30
_NAMING_THEIR_PLACE = (
    "bin/*",
    *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "__editable__*.py")),
)
_WORTH_CLONING = 1 << 16


class Populator:
    """Records each file in the origin as it goes, so that the base of a later merge is the real bytes."""

    def __init__(self, mounts: TaskMounts, origin: WorktreeOrigin) -> None:
        self._mounts, self._origin, self._saved = mounts, origin, origin.saved
        self._states: dict[str, FileState] = {}  # From the root, for the paths that are not as they were committed.
        self._pool = ThreadPoolExecutor(1)
        self._repositories: list[Future[None]] = []

    def copy_all(self) -> None:
        with self._pool:
            os.makedirs(self._mounts.tree)
            self._copy_folder("", "committed")
        for made in self._repositories:
            made.result()
        for path, state in self._states.items():
            if state == "changed" and (name := self._origin.from_workspace(path)) not in self._origin.record:
                self._origin.inherit(name, None)
        for folder in self._saved.repositories:  # Otherwise each `git status` would read every file again.
            LocalGit(f"{self._mounts.tree}/{folder}").script("git update-index -q --refresh; :")

    def _copy_folder(self, folder: str, inherited: FileState) -> None:
        source = os.path.join(self._mounts.root, folder)
        with os.scandir(source) as listing:
            entries = {entry.name: entry for entry in listing}
        if entries.pop(".git", None) and inherited != "ignored" and self._copy_repository(folder):
            inherited = "committed"
        above = os.path.join(self._origin.from_workspace(folder), "").removeprefix("./")
        for name, entry in entries.items():
            state = self._states.get(path := f"{folder}/{name}" if folder else name, inherited)
            if state == "ignored" and is_cache(path):
                continue
            try:
                if _is_shared(entry, state):
                    self._saved.large.append(path)
                elif entry.is_dir(follow_symlinks=False):
                    self._add_folder(path, entry.stat().st_mode, state)
                elif entry.is_symlink() or entry.is_file():
                    self._add_file(entry, f"{self._mounts.tree}/{path}", above + name, state)
            except (PermissionError, FileNotFoundError):
                continue

    def _add_folder(self, path: str, mode: int, state: FileState) -> None:
        os.makedirs(target := f"{self._mounts.tree}/{path}", exist_ok=True)
        os.chmod(target, stat.S_IMODE(mode) | 0o700)
        if not is_above(name := self._origin.from_workspace(path)):
            self._origin.remember(name, Node("folder", stat.S_IMODE(mode)))
        self._copy_folder(path, state)

    def _add_file(self, entry: os.DirEntry[str], target: str, name: str, state: FileState) -> None:
        found = entry.stat(follow_symlinks=False)
        if entry.is_symlink() or found.st_size > _WORTH_CLONING:
            _copy(entry.path, target)
            node = disk.node(target, MAX_FILE)
        else:
            node = _copy_small(entry.path, target, found)
        self._origin.remember(name, node, disk.stat_of(found), disk.lstat(target))
        if state in ("changed", "untracked"):
            self._origin.inherit(name, node)

    def _copy_repository(self, folder: str) -> bool:
        source, tree = (os.path.normpath(f"{top}/{folder}") for top in (self._mounts.root, self._mounts.tree))
        if not (found := discovery.find_repository(source)) or not found.own:
            return False
        head, commit = work_tree.head_of(source) if folder else (f"refs/heads/{self._saved.branch}", self._saved.commit)
        self._saved.repositories[folder] = commit
        history = f"{self._mounts.history}/{len(self._saved.repositories)}"

        def copy() -> None:
            repository.copy(found, f"{tree}/.git", history)
            repository.make_own(f"{tree}/.git", tree, head, commit)
            repository.add_conditional_settings(source, tree)

        self._repositories.append(self._pool.submit(copy))
        self._states |= {os.path.join(folder, path): state for path, state in work_tree.states(source).items()}
        return True


def _is_shared(entry: os.DirEntry[str], state: FileState) -> bool:
    if not entry.is_dir(follow_symlinks=False):
        return state == "ignored" and entry.stat(follow_symlinks=False).st_size > MAX_BYTES
    if state != "ignored" and not (state == "untracked" and is_installed(entry.path)):
        return False
    most = MAX_INSTALLED_ENTRIES if is_installed(entry.path) else MAX_ENTRIES
    return is_environment(entry.path) or disk.is_larger(entry.path, MAX_BYTES, most)


def _copy_small(source: str, target: str, found: os.stat_result) -> Node:
    """Takes a third of the time that `shutil` does, which is most of the time that a task takes to start."""
    data, mode = b"", stat.S_IMODE(found.st_mode)
    fd = os.open(source, os.O_RDONLY)
    try:
        while piece := os.read(fd, _WORTH_CLONING):
            data += piece
    finally:
        os.close(fd)
    fd = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        written = 0
        while written < len(data):
            written += os.write(fd, data[written:])
        os.fchmod(fd, mode)
        os.utime(fd, ns=(found.st_atime_ns, found.st_mtime_ns))
    finally:
        os.close(fd)
    return Node("file", mode, data)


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
