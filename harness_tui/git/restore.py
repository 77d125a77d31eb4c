"""Takes back changes to refs, the index and the stash, through git itself. The functions block."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from harness_tui.git import refs
from harness_tui.git.command import GitError, LocalGit
from harness_tui.protocol.data import GitChange
from harness_tui.text import count, some

# The file that marks an operation as unfinished, and the subcommand whose `--quit` forgets that operation.
OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_REASON = "harness-tui: undo or redo"


def git_in(folder: str, index: str = "") -> LocalGit:
    """Git's own folder serves as the work tree, which none of these commands needs."""
    env = {"GIT_DIR": folder, "GIT_WORK_TREE": folder} | ({"GIT_INDEX_FILE": index} if index else {})
    return LocalGit(folder, env=env)


def index_entries(folder: str, index: str = "") -> set[str]:
    return set(git_in(folder, index).run("ls-files", "-sz").split("\0")) - {""}


def entries_by_path(entries: Iterable[str], only: set[str]) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for entry in entries:
        stage, _, path = entry.partition("\t")
        if path in only:
            found.setdefault(path, []).append(stage)
    return {path: "\n".join(sorted(stages)) for path, stages in found.items()}


def way_back(made: Sequence[GitChange]) -> list[GitChange]:
    """The changes that take `made` back. Raises if anything has moved since, or if a pushed commit would go."""
    merged: dict[tuple[str, str, str], GitChange] = {}
    for change in made:
        earlier = merged.get(key := (change.folder, change.kind, change.name))
        if earlier and earlier.after != change.before:
            raise GitError(f"{_called(change)} was also moved by someone else, between the agent's commands")
        merged[key] = replace(change, before=earlier.before, made=earlier.made + change.made) if earlier else change
    back = inverse([change for change in merged.values() if refs.is_git_folder(change.folder)])
    for change, now in _with_present(back):
        if now not in (change.before, change.after) and change.kind != "operation":
            raise GitError(f"{_called(change)} has {'moved' if change.kind == 'ref' else 'changed'} since")
    heads = {change.folder for change in back if change.name == "HEAD"}
    for change in (change for change in back if change.kind == "ref" and change.before != change.after):
        for folder in {change.folder, *glob.glob(f"{glob.escape(change.folder)}/worktrees/*")} - heads:
            if refs.value(folder, "HEAD") == f"ref: {change.name}":
                raise GitError(f"a work tree has checked out {_called(change)}")
    for change in merged.values():
        if change.made and change.before != change.after and refs.is_git_folder(change.folder):
            unpushed = git_in(change.folder).run("rev-list", *change.made, "--not", "--remotes").split()
            if pushed := [commit for commit in change.made if commit not in unpushed]:
                raise GitError(f"commit {pushed[0][:7]} has been pushed")
    return back


def inverse(changes: Sequence[GitChange]) -> list[GitChange]:
    return [GitChange(change.folder, change.kind, change.name, change.after, change.before) for change in changes]


def _with_present(changes: Sequence[GitChange]) -> Iterator[tuple[GitChange, str]]:
    staged = {
        folder: entries_by_path(index_entries(folder), {change.name for change in changes})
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
    """Skips changes that are made already, so a retry is safe. Unless `strictly`, also skips what has moved."""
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
                git_in(folder).run("am" if is_mail else OPERATIONS[change.name], "--quit")


def _set_index(folder: str, changes: Sequence[GitChange]) -> None:
    if changes:
        nothing = "0" * len((changes[0].before or changes[0].after).split()[1])
        lines = [f"0 {nothing} 0\t{change.name}" for change in changes]
        lines += [f"{stage}\t{change.name}" for change in changes for stage in change.after.splitlines()]
        git_in(folder).run("update-index", "-z", "--index-info", stdin="\0".join([*lines, ""]))


def _set_refs(folder: str, changes: Sequence[GitChange]) -> None:
    """Git itself checks each old value. HEAD goes last, since it cannot share a transaction with its branch."""
    plain = [c for c in changes if c.name != "HEAD" and not any(s.startswith("ref: ") for s in (c.before, c.after))]
    if plain:
        nothing = "0" * len(plain[0].before or plain[0].after)
        lines = [f"update {c.name} {c.after or nothing} {c.before or nothing}\n" for c in plain]
        git_in(folder).run("update-ref", "-m", _REASON, "--no-deref", "--stdin", stdin="".join(lines))
    for change in (change for change in changes if change not in plain):
        if change.after.startswith("ref: "):
            git_in(folder).run("symbolic-ref", "-m", _REASON, change.name, change.after.removeprefix("ref: "))
        else:
            action = (change.name, change.after) if change.after else ("-d", change.name)
            git_in(folder).run("update-ref", "-m", _REASON, "--no-deref", *action)


def _set_stash(folder: str, now: list[str], wanted: list[str]) -> None:
    staying = 0
    while staying < min(len(now), len(wanted)) and now[staying] == wanted[staying]:
        staying += 1
    for _ in now[staying:]:
        git_in(folder).run("stash", "drop", "-q")
    for name, _, message in (entry.partition(" ") for entry in wanted[staying:]):
        git_in(folder).run("stash", "store", "-q", "-m", message, name)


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
            operation = OPERATIONS[change.name]
            parts.append(f"the {operation} is not reopened" if change.after else f"the {operation} is dropped")
        else:
            parts.append(f"{_called(change)} " + (f"to {_short(change.after)}" if change.after else "is removed"))
    return some([*parts, *([f"the index for {count(staged, 'file')}"] if staged else [])], 8)
