"""Copies the person's working files into a fresh work tree, with a repository wherever they have one. This blocks."""

import errno
import glob
import itertools
import os
import re
import shutil
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.files import DIGEST_LENGTH, MAX_FILE, Node, node_of
from harness_tui.fs import disk, snapshot_worker
from harness_tui.fs.ignored_folders import is_environment, is_installed
from harness_tui.fs.workers import side_by_side
from harness_tui.git import discovery, work_tree
from harness_tui.git.work_tree import FileState
from harness_tui.policy.paths import is_cache
from harness_tui.protocol.data import Version
from harness_tui.sandbox.origin import Copied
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
_FILES_PER_PROCESS = 500


class _File(NamedTuple):
    path: str  # From the root.
    name: str  # From the workspace.
    state: FileState


class Populator:
    """Records each file in the origin, so that the base of a later merge is the real bytes."""

    def __init__(self, mounts: TaskMounts, origin: WorktreeOrigin) -> None:
        self._root, self._tree, self._history = mounts.root, mounts.tree, mounts.history
        self._origin, self._saved = origin, origin.saved
        self._states: dict[str, FileState] = {}  # From the root, for the paths that are not as they were committed.
        self._files: list[_File] = []
        self._folders: dict[str, int] = {}  # With their modes.
        self._overlooked: list[str] = []  # `git status` does not tell whether these are as they were committed.
        self._repositories: list[Callable[[], None]] = []

    def list_files(self) -> None:
        """After this, `large` is known."""
        os.makedirs(self._tree)
        self._add_folder("", f"{self._origin.workspace_path('')}/".removeprefix("./"), "committed")

    def fill(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            repositories = pool.map(lambda copy: copy(), self._repositories)
            unchanged = self._copy_files()
            list(repositories)
        usual = stat.S_IMODE(os.stat(self._tree).st_mode)
        for folder, mode in self._folders.items():
            if mode != usual or not os.path.isdir(f"{self._tree}/{folder}"):  # The others came with their files.
                os.makedirs(f"{self._tree}/{folder}", exist_ok=True)
                os.chmod(f"{self._tree}/{folder}", mode | 0o700)
        for folder, commit in self._saved.repositories.items():
            repository.mark_unchanged(self._tree, folder, commit, unchanged)
        for path in self._overlooked:
            self._origin.inherit(self._origin.workspace_path(path), disk.node(f"{self._tree}/{path}", MAX_FILE))
        for path, state in self._states.items():
            if state == "changed" and (name := self._origin.workspace_path(path)) not in self._origin.record:
                self._origin.inherit(name, None)

    def _add_folder(self, folder: str, above: str, inherited: FileState) -> None:
        """`above` is the folder's path from the workspace, with a final slash."""
        with os.scandir(f"{self._root}/{folder}") as listing:
            entries = {entry.name: entry for entry in listing}
        if entries.pop(".git", None) and inherited != "ignored" and self._add_repository(folder):
            inherited = "committed"
        for name, entry in entries.items():
            state = self._states.get(path := f"{folder}/{name}" if folder else name, inherited)
            try:
                if state == "ignored" and is_cache(path):
                    continue
                if _is_shared(entry, state):
                    self._saved.large.append(path)
                elif entry.is_dir(follow_symlinks=False):
                    self._folders[path] = mode = stat.S_IMODE(entry.stat().st_mode)
                    own = self._origin.workspace_path(path) if is_above(above.rstrip("/")) else above + name
                    if not is_above(own):
                        self._origin.remember(own, Node("folder", mode))
                    self._add_folder(path, "" if own == "." else f"{own}/", state)
                elif entry.is_symlink() or entry.is_file():
                    self._files.append(_File(path, above + name, state))
            except (PermissionError, FileNotFoundError):
                continue

    def _add_repository(self, folder: str) -> bool:
        source, tree = (os.path.normpath(f"{top}/{folder}") for top in (self._root, self._tree))
        if not (found := discovery.find_repository(source)) or not found.own:
            return False
        head, commit = work_tree.head_of(source) if folder else (f"refs/heads/{self._saved.branch}", self._saved.commit)
        self._saved.repositories[folder] = commit
        history = f"{self._history}/{len(self._saved.repositories)}"

        def copy() -> None:
            repository.copy(found, f"{tree}/.git", history)
            repository.make_own(f"{tree}/.git", tree, head, commit)
            repository.add_conditional_settings(source, tree)
            self._overlooked += (os.path.join(folder, path) for path in work_tree.overlooked(source))

        self._repositories.append(copy)
        self._states |= {os.path.join(folder, path): state for path, state in work_tree.states(source).items()}
        return True

    def _copy_files(self) -> dict[str, bytes]:
        """Returns the stat for git's index of each file that is surely as it was committed."""
        work = [
            (f"{self._root}/{path}", f"{self._tree}/{path}", MAX_FILE, self._saved.began) for path, *_ in self._files
        ]
        parts = side_by_side(snapshot_worker.copy, work, _FILES_PER_PROCESS, parts_per_core=1)
        copied, origin, unchanged = itertools.chain(*parts), self._origin, {}
        for (path, name, state), (source, target, *_), found in zip(self._files, work, copied, strict=True):
            if not isinstance(found, int):
                origin.record[name] = Copied(Version("file", found[0], found[1][:DIGEST_LENGTH]), found[2], found[3])
                unchanged[path] = found[4] if state == "committed" else b""
            elif found in (errno.EFBIG, errno.ELOOP):  # A large file, or a link.
                os.makedirs(os.path.dirname(target), exist_ok=True)
                _copy(source, target)
                origin.remember(name, disk.node(target, MAX_FILE))
            elif found not in (errno.EACCES, errno.ENOENT):
                raise OSError(found, os.strerror(found), source)
            if state in ("changed", "untracked"):
                origin.inherit(name, disk.node(target, MAX_FILE))
            elif state == "ignored" and name in origin.record:  # A task may stop ignoring it.
                origin.inherit(name, node_of(origin.record[name].version))
        return unchanged


def _is_shared(entry: os.DirEntry[str], state: FileState) -> bool:
    if not entry.is_dir(follow_symlinks=False):
        return state == "ignored" and entry.stat(follow_symlinks=False).st_size > MAX_BYTES
    if state != "ignored" and not (state == "untracked" and is_installed(entry.path)):
        return False
    most = MAX_INSTALLED_ENTRIES if is_installed(entry.path) else MAX_ENTRIES
    return is_environment(entry.path) or disk.is_larger(entry.path, MAX_BYTES, most)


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
