"""Finds what a watched command did to refs, the index and the stash, and takes that back through git. It blocks."""

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from harness_tui.changes.watch.write_log import WriteLog
from harness_tui.git import discovery, refs
from harness_tui.git.discovery import GitError
from harness_tui.protocol.data import GitChange
from harness_tui.text import count, some

# What marks each as unfinished, and the command that forgets it and leaves all else alone.
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_MAX_MADE = 200
_REASON = "harness-tui: undo or redo"


def _git(folder: str, *arguments: str, given: str = "", index: str = "") -> str:
    """Its own folder stands in for the work tree, which none of these commands needs."""
    env = {"GIT_DIR": folder, "GIT_WORK_TREE": folder} | ({"GIT_INDEX_FILE": index} if index else {})
    return os.fsdecode(discovery.git(folder, *arguments, given=os.fsencode(given), env=env))


def _entries(folder: str, index: str = "") -> set[str]:
    return set(_git(folder, "ls-files", "-sz", index=index).split("\0")) - {""}


def _by_path(entries: Iterable[str], only: set[str]) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for entry in entries:
        stage, _, path = entry.partition("\t")
        if path in only:
            found.setdefault(path, []).append(stage)
    return {path: "\n".join(sorted(stages)) for path, stages in found.items()}


def observed(log: WriteLog, root: str, paths: Iterable[str]) -> list[GitChange]:
    """Ends with each HEAD and its branch even if they stayed, since undo must not go on once those have moved."""
    found = [change for path in paths for change in _changes_at(log, path, os.path.join(root, path))]
    moved = [change for change in found if change.kind == "ref" and change.before != change.after]
    found = [replace(c, made=_made(c, moved)) if c in moved else c for c in found if "refs/remotes/" not in c.name]
    changed = {change.folder for change in found if change.before != change.after}
    homes = {change.folder for change in found if change.kind == "index" or change.name == "HEAD"}
    listed = {(change.folder, change.name): change for change in found if change.kind == "ref"}
    found = [change for change in found if change.before != change.after]
    for folder in homes:
        if changed & {folder, common := discovery.common_folder(folder)}:
            head = listed.get((folder, "HEAD")) or _pin(folder, "HEAD")
            branches = {side.removeprefix("ref: ") for side in (head.before, head.after) if side.startswith("ref: ")}
            pins = [head, *(listed.get((common, name)) or _pin(common, name) for name in branches)]
            found += [pin for pin in pins if pin.before == pin.after]
    return found


def _pin(folder: str, name: str) -> GitChange:
    return GitChange(folder, "ref", name, now := refs.value(folder, name), now)


def _changes_at(log: WriteLog, path: str, full: str) -> Iterator[GitChange]:
    (folder, name), before = posixpath.split(full), log.seen[path]
    is_replaced = not before.mode or log.old_file(before).exists()
    if path in log.refs and (ref := refs.locate(full)):
        if log.refs[path][0] or ref[1] != "HEAD":  # A new repository stays.
            yield GitChange(ref[0], "stash" if ref[1] == refs.STASH else "ref", ref[1], *log.refs[path])
    elif name in _OPERATIONS and refs.is_repository(folder):
        yield GitChange(folder, "operation", name, name if before.mode else "", name if os.path.exists(full) else "")
    elif name == "index" and path in log.refs and is_replaced and refs.is_repository(folder):
        old, new = _entries(folder, str(log.old_file(before))), _entries(folder)
        differing = {entry.partition("\t")[2] for entry in old ^ new}
        was, now = _by_path(old, differing), _by_path(new, differing)
        yield from (GitChange(folder, "index", p, was.get(p, ""), now.get(p, "")) for p in sorted(differing))


def _made(change: GitChange, moved: Sequence[GitChange]) -> tuple[str, ...]:
    """The commits on it that no branch had before."""
    if not change.after or change.after.startswith("ref: ") or change.name.startswith("refs/tags/"):
        return ()
    mine = [c for c in moved if discovery.common_folder(c.folder) == discovery.common_folder(change.folder)]
    others = [other.before for other in mine if other.before and not other.before.startswith("ref: ")]
    for kind, prefix in (("--branches", "refs/heads/"), ("--remotes", "refs/remotes/")):
        others += [*(f"--exclude={c.name.removeprefix(prefix)}" for c in mine if c.name.startswith(prefix)), kind]
    with contextlib.suppress(GitError):
        return tuple(_git(change.folder, "rev-list", change.after, "--not", *others).split()[-_MAX_MADE:])
    return ()


def way_back(made: Sequence[GitChange]) -> list[GitChange]:
    """The changes that take these back. Raises if anything has moved since, or if a commit would go that is pushed."""
    merged: dict[tuple[str, str, str], GitChange] = {}
    for change in made:
        earlier = merged.get(key := (change.folder, change.kind, change.name))
        if earlier and earlier.after != change.before:
            raise GitError(f"{_called(change)} was also moved by someone else, between the agent's commands")
        merged[key] = replace(change, before=earlier.before, made=earlier.made + change.made) if earlier else change
    back = inverse([change for change in merged.values() if refs.is_repository(change.folder)])
    for change, now in _with_present(back):
        if now not in (change.before, change.after) and change.kind != "operation":
            raise GitError(f"{_called(change)} has {'moved' if change.kind == 'ref' else 'changed'} since")
    heads = {change.folder for change in back if change.name == "HEAD"}
    for change in (change for change in back if change.kind == "ref" and change.before != change.after):
        for folder in {change.folder, *glob.glob(f"{glob.escape(change.folder)}/worktrees/*")} - heads:
            if refs.value(folder, "HEAD") == f"ref: {change.name}":
                raise GitError(f"a work tree has checked out {_called(change)}")
    for change in merged.values():
        if change.made and change.before != change.after and refs.is_repository(change.folder):
            unpushed = _git(change.folder, "rev-list", *change.made, "--not", "--remotes").split()
            if pushed := [commit for commit in change.made if commit not in unpushed]:
                raise GitError(f"commit {pushed[0][:7]} has been pushed")
    return back


def inverse(changes: Sequence[GitChange]) -> list[GitChange]:
    return [GitChange(change.folder, change.kind, change.name, change.after, change.before) for change in changes]


def _with_present(changes: Sequence[GitChange]) -> Iterator[tuple[GitChange, str]]:
    staged = {
        folder: _by_path(_entries(folder), {change.name for change in changes})
        for folder in {change.folder for change in changes if change.kind == "index"}
    }
    for change in changes:
        if change.kind == "index":
            yield change, staged[change.folder].get(change.name, "")
        elif change.kind == "operation":
            yield change, change.name if os.path.exists(f"{change.folder}/{change.name}") else ""
        else:
            yield change, refs.value(change.folder, change.name)


def apply(changes: Sequence[GitChange], strictly: bool = True) -> None:
    """Leaves out what is done already, so it can be run again. Unless `strictly`, also what has moved since."""
    wanted = []
    for change, now in _with_present(changes):
        if now == change.before != change.after:
            wanted.append(change)
        elif strictly and now != change.after and change.kind != "operation":
            raise GitError(f"{_called(change)} has changed since")
    for folder in sorted({change.folder for change in wanted}):
        here = [change for change in wanted if change.folder == folder]
        _set_index(folder, [change for change in here if change.kind == "index"])
        _set_refs(folder, [change for change in here if change.kind == "ref"])
        for change in here:
            if change.kind == "stash":
                _set_stash(folder, change.before.splitlines(), change.after.splitlines())
            elif change.kind == "operation" and not change.after and os.path.exists(f"{folder}/{change.name}"):
                is_mail = os.path.exists(f"{folder}/{change.name}/applying")
                _git(folder, "am" if is_mail else _OPERATIONS[change.name], "--quit")


def _set_index(folder: str, changes: Sequence[GitChange]) -> None:
    if changes:
        nothing = "0" * len((changes[0].before or changes[0].after).split()[1])
        lines = [f"0 {nothing} 0\t{change.name}" for change in changes]
        lines += [f"{stage}\t{change.name}" for change in changes for stage in change.after.splitlines()]
        _git(folder, "update-index", "-z", "--index-info", given="\0".join([*lines, ""]))


def _set_refs(folder: str, changes: Sequence[GitChange]) -> None:
    """Git itself checks each old value. HEAD goes last, since it cannot share a transaction with its branch."""
    plain = [c for c in changes if c.name != "HEAD" and not any(s.startswith("ref: ") for s in (c.before, c.after))]
    if plain:
        nothing = "0" * len(plain[0].before or plain[0].after)
        lines = [f"update {c.name} {c.after or nothing} {c.before or nothing}\n" for c in plain]
        _git(folder, "update-ref", "-m", _REASON, "--no-deref", "--stdin", given="".join(lines))
    for change in (change for change in changes if change not in plain):
        if change.after.startswith("ref: "):
            _git(folder, "symbolic-ref", "-m", _REASON, change.name, change.after.removeprefix("ref: "))
        else:
            action = (change.name, change.after) if change.after else ("-d", change.name)
            _git(folder, "update-ref", "-m", _REASON, "--no-deref", *action)


def _set_stash(folder: str, now: list[str], wanted: list[str]) -> None:
    staying = 0
    while staying < min(len(now), len(wanted)) and now[staying] == wanted[staying]:
        staying += 1
    for _ in now[staying:]:
        _git(folder, "stash", "drop", "-q")
    for name, _, message in (entry.partition(" ") for entry in wanted[staying:]):
        _git(folder, "stash", "store", "-q", "-m", message, name)


def _called(change: GitChange) -> str:
    if change.kind == "index":
        return f"what is staged for {change.name}"
    return "the stash" if change.kind == "stash" else _short(change.name)


def _short(name: str) -> str:
    return re.sub(r"^(ref: )?refs/(heads|tags)/|(?<=^[0-9a-f]{7})[0-9a-f]{33,}$", "", name)


def described(changes: Sequence[GitChange]) -> str:
    parts, staged = [], 0
    for change in (change for change in changes if change.before != change.after):
        if change.kind == "index":
            staged += 1
        elif change.kind == "stash":
            parts.append(f"the stash to {count(len(change.after.splitlines()), 'item')}")
        elif change.kind == "operation":
            operation = _OPERATIONS[change.name]
            parts.append(f"the {operation} is not reopened" if change.after else f"the {operation} is dropped")
        else:
            parts.append(f"{_called(change)} " + (f"to {_short(change.after)}" if change.after else "is removed"))
    return some([*parts, *([f"the index for {count(staged, 'file')}"] if staged else [])], 8)
