"""Turns changes to the files in git's folders into what undo needs: changes of git's state, and files to restore."""

import asyncio
import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness_tui.changes.git.state import GitState, checked_out
from harness_tui.files import without_backup_name
from harness_tui.git import layout, refs
from harness_tui.git.layout import GitPath
from harness_tui.protocol.data import FileChange, GitChange, Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import parents

Load = Callable[[FileChange, Version], bytes | None]  # The bytes of one side of a change. It blocks.
_Located = list[tuple[GitPath, FileChange]]
_REF = re.compile(r"|[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/\S+")


@dataclass
class Undoable:
    files: list[FileChange] = field(default_factory=list)
    git: list[GitChange] = field(default_factory=list)
    new_repositories: list[str] = field(default_factory=list)  # These stay, since undo deletes no object.
    work_trees: list[str] = field(default_factory=list)  # The folders of linked work trees that came or went.

    @property
    def stays(self) -> tuple[str, ...]:
        new = (f"the new repository {folder}/" for folder in self.new_repositories)
        return (
            *new,
            *(f"the branch and git's record of the work tree {posixpath.basename(path)}" for path in self.work_trees),
        )


async def sort_out(
    sandbox: BaseSandbox, changes: Sequence[FileChange], load: Load, locked: Mapping[str, tuple[str, str]] | None = None
) -> Undoable:
    """`locked` has each file that git locked, with a ref's old and new value, if the write watch saw that."""
    found, outside = Undoable(), await sandbox.outside_git_folders()
    by_folder: dict[str, _Located] = {}
    unchanged = [FileChange(path, None, None) for path in set(locked or ()) - {change.path for change in changes}]
    for change in (*changes, *unchanged):
        if (place := layout.locate(change.path, outside)) and (place.name or change.is_folder):
            by_folder.setdefault(place.folder, []).append((place, change))
        elif (change.before or change.after) and not change.path.startswith("/"):
            found.files.append(change)
    # A file that has moved between folders goes back by a move, whatever it is to git.
    homes = {change.path: folder for folder, located in by_folder.items() for _, change in located}
    moves = ((c.path, c.moved_from) for c in changes if c.moved_from and homes.get(c.path) != homes.get(c.moved_from))
    moved = {path for pair in moves for path in pair}
    for folder, located in by_folder.items():
        await _Repository(sandbox, folder, located, load, locked).add_to(found, moved)
    found.git += await _pins(sandbox, found.git, outside)
    listed = {change.path for change in found.files}
    found.files = [c if c.moved_from in listed else replace(c, moved_from="") for c in found.files]
    return found


@dataclass
class _Repository:
    _sandbox: BaseSandbox
    _folder: str
    _located: _Located
    _load: Load
    _locked: Mapping[str, tuple[str, str]] | None

    async def add_to(self, found: Undoable, moved: set[str]) -> None:
        real = [(place, change) for place, change in self._located if change.before or change.after]
        by_name = {place.name: change for place, change in real}
        head, gone = by_name.get("HEAD"), {name for name, change in by_name.items() if not change.after}
        is_new = bool(head and not head.before and head.path not in moved)
        is_whole = gone.isdisjoint(("HEAD", "refs")) and not (head and head.path in moved)
        state = await self._state() if is_whole else None
        if state is None:  # Git cannot work on what is left, so its files go back as they were.
            found.files += (c for place, c in real if c.path in moved or _is_damage(place, c))
            return
        changes, as_files = state
        found.git += (replace(c, before=c.after) if is_new and c.name == "HEAD" else c for c in changes)
        if is_new:
            found.new_repositories.append(self._folder)
            return
        names = {change.name for change in changes if change.kind == "ref"}
        above = {folder for name in names for folder in parents(name)}
        for place, change in real:
            if place.role == "work tree" and place.name.count("/") == 1 and not (change.before and change.after):
                found.work_trees.append(change.path)
            elif change.path in moved or place.name in as_files:
                found.files.append(change)
            elif place.role == "reflog":
                ref = place.name.removeprefix("logs/")
                is_in_the_way = ref in above or not names.isdisjoint(parents(ref))  # Of another ref's log.
                if not is_in_the_way and await asyncio.to_thread(self._lost_lines, change):
                    found.files.append(change)
            elif place.name and (place.role == "plain" or (place.role == "object" and _lost_object(change))):
                found.files.append(change)

    def _lost_lines(self, change: FileChange) -> bool:
        if not change.before or change.before.kind != "file":
            return False
        if not change.after:
            return True
        old, new = self._load(change, change.before), self._load(change, change.after)
        return old is not None and new is not None and not new.startswith(old)

    async def _state(self) -> tuple[list[GitChange], set[str]] | None:
        """The changes, and the files that go back as files. None if a ref is damaged."""
        located = [(place.name, change) for place, change in self._located if place.role == "state"]
        changed = {name: change for name, change in located if not change.is_folder}
        if self._locked is None:
            as_files = set[str]()
            old, new = await self._sides(changed)
            names = {*changed, *(name for name, _ in old.packed.items() ^ new.packed.items())}
            values = {name: (old.ref(name), new.ref(name)) for name in self._refs_among(names)}
        else:
            locked = {name: self._locked[change.path] for name, change in located if change.path in self._locked}
            as_files = changed.keys() - locked.keys() - {refs.STASH_LOG}  # Git itself takes a lock first.
            old, new = await self._sides({name: changed[name] for name in changed.keys() & locked.keys() & {"index"}})
            values = {name: locked[name] for name in self._refs_among(set(locked) - {refs.STASH_LOG})}
        if any(not _REF.fullmatch(side) for name, sides in values.items() if name != refs.STASH for side in sides):
            return None
        folder = self._sandbox.absolute(self._folder)
        found = [
            GitChange(folder, "stash" if name == refs.STASH else "ref", name, before, after)
            for name, (before, after) in sorted(values.items())
            # What a remote has is not this workspace's to take back.
            if before != after and not (name.startswith("refs/remotes/") and after)
        ]
        if (staged := await asyncio.to_thread(_index_changes, folder, old, new)) is None:
            as_files.add("index")
        return [*await self._without_other_work_trees(found), *(staged or ())], as_files

    @staticmethod
    def _refs_among(names: set[str]) -> set[str]:
        return {refs.STASH if name == refs.STASH_LOG else name for name in names - {"index", "packed-refs"}}

    async def _sides(self, changed: Mapping[str, FileChange]) -> tuple[GitState, GitState]:
        """The files that did not change are read as they are."""

        def side(versions: Mapping[str, Version | None]) -> dict[str, bytes]:
            loaded = {name: self._load(changed[name], it) for name, it in versions.items() if it and it.kind == "file"}
            return {name: b"unknown" if data is None else data for name, data in loaded.items()}

        old = await asyncio.to_thread(side, {name: change.before for name, change in changed.items()})
        new = await asyncio.to_thread(side, {name: change.after for name, change in changed.items()})
        if not changed.keys() - {"index"}:
            return GitState(old), GitState(new)
        packed = {name for name, _ in GitState(old).packed.items() ^ GitState(new).packed.items()}
        present = await GitState.read(self._sandbox, self._folder, {*packed, refs.STASH})
        same = {name: data for name, data in present.files.items() if name not in changed}
        return GitState(same | old), GitState(same | new)

    async def _without_other_work_trees(self, changes: list[GitChange]) -> list[GitChange]:
        """A branch that another work tree has checked out was moved there."""
        if not any(change.name.startswith("refs/heads/") for change in changes):
            return changes
        heads = await checked_out(self._sandbox, self._folder)
        own, *_ = (*(one for one in await self._sandbox.outside_git_folders() if one in heads), self._folder)
        elsewhere = {head for folder, head in heads.items() if folder != own} - {heads.get(own)}
        return [change for change in changes if f"ref: {change.name}" not in elsewhere]


def _is_damage(place: GitPath, change: FileChange) -> bool:
    if place.role == "object":
        return bool(change.before)
    return not place.name.endswith(".lock") and (place.role != "work tree" or not change.after)


def _lost_object(change: FileChange) -> bool:
    """Git renews an object's time when it would write that object again."""
    before, after = change.before, change.after
    if not before or not after:
        return bool(before)
    sizes = {without_backup_name(side.digest).rpartition(".")[2] for side in (before, after)}
    return layout.is_object(change.path) and len(sizes) > 1


def _index_changes(folder: str, old: GitState, new: GitState) -> list[GitChange] | None:
    if old.index is None or new.index is None:
        return None
    paths = sorted({path for path, _ in old.index.items() ^ new.index.items()})
    return [GitChange(folder, "index", os.fsdecode(p), old.index.get(p, ""), new.index.get(p, "")) for p in paths]


async def _pins(sandbox: BaseSandbox, changes: Sequence[GitChange], outside: Sequence[str]) -> list[GitChange]:
    """Each HEAD and its branch that did not change, since undo must know if they move later."""
    listed = {(change.folder, change.name): change for change in changes if change.kind == "ref"}
    pins = []
    for own in {outside[0] if change.folder in outside else change.folder for change in changes}:
        common, now = layout.common_folder(own), (await GitState.read(sandbox, own, ["HEAD"])).ref("HEAD")
        head = listed.get((own, "HEAD")) or GitChange(own, "ref", "HEAD", now, now)
        names = {side.removeprefix("ref: ") for side in (head.before, head.after) if side.startswith("ref: ")}
        is_staged = any(change.folder == own and change.kind == "index" for change in changes)
        if is_staged or head.before != head.after or any((common, name) in listed for name in names):
            state = await GitState.read(sandbox, common, names)
            branches = (GitChange(common, "ref", name, state.ref(name), state.ref(name)) for name in names)
            pins += [pin for pin in (head, *branches) if (pin.folder, pin.name) not in listed]
    return pins
