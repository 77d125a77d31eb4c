"""Checks a set of changes against what is there now, before any of them is made."""

import asyncio
import contextlib
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.errors import SandboxError
from harness_tui.files import Change, Node, Stat, folder_of, same, with_folders
from harness_tui.fs import moves
from harness_tui.sandbox.base import BaseSandbox

IN_USE = "another program has it open for writing"
NOT_EMPTY = "it holds other files"
_MOVING = "its folder is being moved"
SQLITE = b"SQLite format 3\0"
_SIDE_FILES = ("-wal", "-shm", "-journal")  # A database and these are one unit.


class Checked(NamedTuple):
    ready: list[Change]  # Includes any new folders that the changes need.
    left: list[Change]  # Each with its conflict.
    stats: dict[str, Stat]  # Of what the changes replace, and of the folders above.


async def check(sandbox: BaseSandbox, changes: Sequence[Change]) -> Checked:
    paths = [change.path for change in changes]
    stats = await sandbox.exact_stats(paths)
    now = await sandbox.nodes(stats, paths, room=0)
    if "." not in stats and not all(path.startswith("/") for path in paths):
        raise SandboxError(f"The workspace {sandbox.working_directory} no longer exists. Create it again.")
    names = await sandbox.names([change.path for change in changes if _removes_folder(change)])
    busy, logs = await in_use(sandbox, changes), await _logs_left_behind(sandbox, changes)

    def is_made(change: Change) -> bool:
        return same(now.get(change.path), change.after) and not same(change.before, change.after)

    def judged(change: Change) -> Change:
        if change.conflict:
            return change
        if not same(now.get(change.path), change.before):
            return change._replace(conflict="it has changed since")
        if change.path in logs:
            return change._replace(conflict=f"its database has later writes in {logs[change.path]}")
        return change._replace(conflict=IN_USE) if change.path in busy else change

    def work() -> Checked:
        needed = [judged(change) for change in changes if not is_made(change)]
        stuck = {unit_of(change.path): change.path for change in needed if change.conflict}
        needed = [_with_its_database(change, stuck) for change in needed]
        followed = _Dependencies(needed, stats, names).followed()
        every = [followed[change.path] for change in needed]
        ready = [change for change in every if not change.conflict]
        folder = Node("folder", sandbox.new_file_mode | (sandbox.new_file_mode & 0o444) >> 2)
        above = with_folders(change.path for change in ready if change.after)
        known = stats.keys() | {change.path for change in ready}
        implied = [Change(path, None, folder) for path in above if path not in known]
        return Checked(implied + ready, [change for change in every if change.conflict], stats)

    return await asyncio.to_thread(work)


async def in_use(sandbox: BaseSandbox, changes: Sequence[Change]) -> set[str]:
    """The paths whose replacement would cost a running program its later writes."""
    if not any(change.before and change.before.kind == "file" for change in changes):
        return set()
    opened = {unit_of(path) for path in await sandbox.open_for_writing()}
    return {change.path for change in changes if unit_of(sandbox.absolute(change.path)) in opened}


async def _logs_left_behind(sandbox: BaseSandbox, changes: Sequence[Change]) -> dict[str, str]:
    """An SQLite database is corrupt if it is replaced beneath a log that stays. Returns each with that log."""
    paths, found = {change.path for change in changes}, {}
    replaced = (change.path for change in changes if change.before and change.before.kind == "file")
    logs = {f"{path}-{log}" for path in replaced for log in ("wal", "journal")} - paths
    for log, stat in (await sandbox.stats(sorted(logs))).items():
        if stat.size and await _is_database(sandbox, unit_of(log)):
            found[unit_of(log)] = log
    return found


async def _is_database(sandbox: BaseSandbox, path: str) -> bool:
    with contextlib.suppress(OSError, SandboxError):
        return (await sandbox.read(path, len(SQLITE)))[0] == SQLITE
    return False


def _with_its_database(change: Change, stuck: dict[str, str]) -> Change:
    other = stuck.get(unit_of(change.path))
    return change._replace(conflict=f"it belongs with {other}") if other and not change.conflict else change


def unit_of(path: str) -> str:
    return path.rpartition("-")[0] if path.endswith(_SIDE_FILES) else path


def _removes_folder(change: Change) -> bool:
    before, after = change.before, change.after
    return bool(before and before.kind == "folder" and not (after and after.kind == "folder" and not after.moved_from))


class _Dependencies:
    """Spreads a conflict to each change that depends on the conflicting change."""

    def __init__(self, changes: list[Change], stats: dict[str, Stat], names: dict[str, list[str]]) -> None:
        self._changes = {change.path: change for change in sorted(changes, key=lambda change: change.path)}
        self._stats = stats
        self._names = names
        self._targets = moves.targets(changes)

    def followed(self) -> dict[str, Change]:
        spreading = True
        while spreading:
            spreading = False
            blocked = self._blocked_folders()
            for path, change in reversed(self._changes.items()):
                if not change.conflict and (conflict := self._conflict(change, blocked)):
                    self._changes[path], spreading = change._replace(conflict=conflict), True
        return self._changes

    def _active(self, path: str) -> Change | None:
        change = self._changes.get(path)
        return change if change and not change.conflict else None

    def _blocked_folders(self) -> dict[str, str]:
        """Why nothing can be put below each of these paths."""
        blocked: dict[str, str] = {}
        for path in with_folders(self._changes):
            change = self._active(path)
            final = change.after if change else self._stats.get(path)
            if folder_of(path) in blocked:
                blocked[path] = blocked[folder_of(path)]
            elif change and change.is_folder and (path in self._targets or (change.after and change.after.moved_from)):
                blocked[path] = _MOVING
            elif final and final.kind != "folder":
                blocked[path] = f"{path} is {'a link' if final.kind == 'link' else 'not a folder'}"
        return blocked

    def _conflict(self, change: Change, blocked: dict[str, str]) -> str:
        path, after = change.path, change.after
        above = blocked.get(folder_of(path), "")
        if above and (after or above == _MOVING):
            return above
        if after and after.moved_from and not self._active(after.moved_from):
            return f"{after.moved_from} cannot be moved"
        if path in self._targets:
            return "" if self._active(self._targets[path]) else f"it cannot be moved to {self._targets[path]}"
        if _removes_folder(change):
            inside = (self._active(posixpath.join(path, name)) for name in self._names.get(path, ()))
            return "" if all(child and child.after is None for child in inside) else NOT_EMPTY
        return ""


def real_conflicts(left: Sequence[Change]) -> list[Change]:
    """Leaves out the folders that cannot be removed because the person has put files in them."""
    return [change for change in left if not (change.is_folder and change.conflict == NOT_EMPTY)]
