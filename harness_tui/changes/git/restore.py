"""Takes back changes to refs, the index and the stash, through git itself."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes.git.state import GitState, checked_out
from harness_tui.git import index_file, layout
from harness_tui.git.command import GitError, LocalGit, SandboxGit, printing
from harness_tui.policy.paths import inside
from harness_tui.protocol.data import GitChange
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import count, some

# Only for older logs: the file that marks an operation as unfinished, and the subcommand that has `--quit`.
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_REASON = "harness-tui: undo or redo"
# Git records the intent to add only for a file that exists, so the files are made in a work tree of their own.
_INTEND = """d=$(mktemp -d) && cd "$d" || exit
xargs -0 sh -c 'for f; do mkdir -p "./$(dirname "./$f")" && : > "./$f"; done' sh &&
GIT_WORK_TREE=$d git -c core.sparseCheckout=false add -N -f --ignore-removal .; s=$?; cd /; rm -rf "$d"; exit $s"""


async def _run(sandbox: BaseSandbox, folder: str, script: str, stdin: str = "") -> str:
    """Git's own folder serves as the work tree, which none of these commands needs."""
    env, given = {"GIT_DIR": folder, "GIT_WORK_TREE": folder}, os.fsencode(stdin)
    if sandbox.abilities.local:
        return os.fsdecode(await in_thread(partial(LocalGit(folder, env=env).script, script, stdin=given)))
    return os.fsdecode(await SandboxGit(folder, sandbox, env=env).script(f"{printing(given)} | {{ {script}\n}}"))


async def _git(sandbox: BaseSandbox, folder: str, *arguments: str, stdin: str = "") -> str:
    return await _run(sandbox, folder, shlex.join(["git", *arguments]), stdin)


def _is_pin(change: GitChange) -> bool:
    """A pin changes nothing. It records where a HEAD or its branch was, so that undo knows if that has moved."""
    return change.before == change.after


async def way_back(sandbox: BaseSandbox, made: Sequence[GitChange], since: float) -> list[GitChange]:
    """The changes that take `made` back. Raises if anything has moved, or a commit was pushed after `since`."""
    folders = {change.folder for change in made}
    exist = await sandbox.stats([f"{folder}/HEAD" for folder in folders])
    made = [change for change in made if f"{change.folder}/HEAD" in exist]
    merged: dict[tuple[str, str, str], GitChange] = {}
    for change in made:
        earlier = merged.get(key := (change.folder, change.kind, change.name))
        if earlier and earlier.after != change.before:
            if not (_is_pin(earlier) and await _is_unrelated(sandbox, earlier, change.before, made)):
                raise GitError(f"{_called(change)} was also moved by someone else, between the agent's commands")
            earlier = None
        merged[key] = replace(change, before=earlier.before) if earlier else change
    back = []
    for change, now in await with_present(sandbox, inverse(list(merged.values()))):
        if now in (change.before, change.after) or change.kind == "operation":
            back.append(change)
        elif not (_is_pin(change) and await _is_unrelated(sandbox, change, now, made)):
            raise GitError(f"{_called(change)} has {'moved' if change.kind == 'ref' else 'changed'} since")
    moving = [change for change in back if change.kind == "ref" and not _is_pin(change)]
    own = {change.folder for change in back if change.name == "HEAD"}
    for common in {layout.common_folder(change.folder) for change in moving}:
        here = [change for change in moving if layout.common_folder(change.folder) == common]
        elsewhere = {head for folder, head in (await checked_out(sandbox, common)).items() if folder not in own}
        if taken := [change for change in here if f"ref: {change.name}" in elsewhere]:
            raise GitError(f"a work tree has checked out {_called(taken[0])}")
        if commit := await _pushed(sandbox, common, here, since):
            raise GitError(f"commit {commit[:7]} has been pushed")
    return [] if all(map(_is_pin, back)) else back


async def _is_unrelated(sandbox: BaseSandbox, pin: GitChange, now: str, made: Sequence[GitChange]) -> bool:
    """Whether a branch has only moved by commits that leave alone what was staged, with HEAD where it was."""
    if pin.name == "HEAD" or not (pin.after and now) or any(c.name == "HEAD" and not _is_pin(c) for c in made):
        return False
    changed = await _git(sandbox, pin.folder, "diff-tree", "-r", "-z", "--name-only", pin.after, now)
    return set(changed.split("\0")).isdisjoint(change.name for change in made if change.kind == "index")


async def _pushed(sandbox: BaseSandbox, folder: str, back: Sequence[GitChange], since: float) -> str:
    """A pushed commit that would be left on no branch. A commit that was only pulled may go."""
    logs = await _run(sandbox, folder, "grep -rh 'update by push' logs/refs/remotes; :")
    pushes = re.findall(r"^\w+ (\w+) .*> (\d+) \S+\tupdate by push", logs, re.MULTILINE)
    if not (tips := [commit for commit, time in pushes if int(time) >= int(since)]):
        return ""
    listed = await _git(sandbox, folder, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads")
    branches = dict(line.split() for line in listed.splitlines()) | {change.name: change.after for change in back}
    going = [change.before for change in back if not change.name.startswith(("refs/tags/", "refs/remotes/"))]

    async def beyond_branches(starts: list[str]) -> list[str]:
        lines = [name for name in (*starts, *(f"^{tip}" for tip in branches.values())) if name.strip("^").isalnum()]
        revisions = "".join(f"{line}\n" for line in lines)
        return (await _git(sandbox, folder, "rev-list", "--ignore-missing", "--stdin", stdin=revisions)).split()

    pushed = set(await beyond_branches(tips))
    return next(filter(pushed.__contains__, await beyond_branches(going)), "")


def inverse(changes: Sequence[GitChange]) -> list[GitChange]:
    return [GitChange(change.folder, change.kind, change.name, change.after, change.before) for change in changes]


async def with_present(sandbox: BaseSandbox, changes: Sequence[GitChange]) -> list[tuple[GitChange, str]]:
    found = []
    for folder in sorted({change.folder for change in changes}):
        here = [change for change in changes if change.folder == folder]
        names = {"index" if change.kind == "index" else change.name for change in here if change.kind != "operation"}
        state = await GitState.read(sandbox, folder, names)
        if (index := await in_thread(lambda state: state.index, state)) is None:  # A split or a sparse one.
            rows = (row.partition("\t") for row in (await _git(sandbox, folder, "ls-files", "-sz")).split("\0"))
            index = {os.fsencode(path): facts for facts, _, path in rows}
        for change in here:
            if change.kind == "index":
                found.append((change, index.get(os.fsencode(change.name), "")))
            elif change.kind == "operation":
                found.append((change, change.name if await sandbox.stat(f"{folder}/{change.name}") else ""))
            else:
                found.append((change, state.ref(change.name)))
    return found


async def apply(sandbox: BaseSandbox, changes: Sequence[GitChange], strictly: bool = True) -> None:
    """Skips changes that are made already, so a retry is safe. Unless `strictly`, also skips what has moved."""
    wanted = []
    for change, now in await with_present(sandbox, changes):
        if now == change.before != change.after:
            wanted.append(change)
        elif strictly and now != change.after and change.kind != "operation":
            raise GitError(f"{_called(change)} has changed since")
    for folder in sorted({change.folder for change in wanted}):
        here = [change for change in wanted if change.folder == folder]
        await _set_index(sandbox, folder, [change for change in here if change.kind == "index"])
        await _set_refs(sandbox, folder, [change for change in here if change.kind == "ref"])
        for change in here:
            if change.kind == "stash":
                await _set_stash(sandbox, folder, change.before.splitlines(), change.after.splitlines())
            elif change.kind == "operation" and not change.after:
                is_mail = await sandbox.stat(f"{folder}/{change.name}/applying")
                await _git(sandbox, folder, "am" if is_mail else _OPERATIONS[change.name], "--quit")


async def _set_index(sandbox: BaseSandbox, folder: str, changes: Sequence[GitChange]) -> None:
    if not changes:
        return
    stages = [(change.name, line.split()) for change in changes for line in change.after.splitlines()]
    nothing = "0" * len((changes[0].before or changes[0].after).split()[1])
    lines = [f"0 {nothing} 0\t{change.name}\0" for change in changes]
    lines += [f"{' '.join(fields[:3])}\t{name}\0" for name, fields in stages if index_file.INTENT_TO_ADD not in fields]
    await _git(sandbox, folder, "update-index", "-z", "--index-info", stdin="".join(lines))
    for flag in (index_file.INTENT_TO_ADD, index_file.SKIP_WORKTREE, index_file.ASSUME_UNCHANGED):
        if names := "".join(f"{name}\0" for name, fields in stages if flag in fields):
            script = _INTEND if flag == index_file.INTENT_TO_ADD else f"git update-index --{flag} -z --stdin"
            await _run(sandbox, folder, script, names)


async def _set_refs(sandbox: BaseSandbox, folder: str, changes: Sequence[GitChange]) -> None:
    """Git itself checks each old value. HEAD goes last, since it cannot share a transaction with its branch."""
    git = partial(_git, sandbox, folder)
    symbolic = [c for c in changes if c.name == "HEAD" or "ref: " in c.before + c.after]
    plain = [change for change in changes if change not in symbolic]
    # Deletions go first, since `feat` cannot be made while `feat/login` exists.
    for group in filter(None, ([c for c in plain if not c.after], [c for c in plain if c.after])):
        nothing = "0" * len(group[0].before or group[0].after)
        lines = [f"update {c.name} {c.after or nothing} {c.before or nothing}\n" for c in group]
        await git("update-ref", "-m", _REASON, "--no-deref", "--stdin", stdin="".join(lines))
    for change in symbolic:
        if change.after.startswith("ref: "):
            await git("symbolic-ref", "-m", _REASON, change.name, change.after.removeprefix("ref: "))
        else:
            action = (change.name, change.after) if change.after else ("-d", change.name)
            await git("update-ref", "-m", _REASON, "--no-deref", *action)


async def _set_stash(sandbox: BaseSandbox, folder: str, now: list[str], wanted: list[str]) -> None:
    staying = 0
    while staying < min(len(now), len(wanted)) and now[staying] == wanted[staying]:
        staying += 1
    for _ in now[staying:]:
        await _git(sandbox, folder, "stash", "drop", "-q")
    for name, _, message in (entry.partition(" ") for entry in wanted[staying:]):
        await _git(sandbox, folder, "stash", "store", "-q", "-m", message, name)


def _called(change: GitChange) -> str:
    if change.kind == "index":
        return f"what is staged for {change.name}"
    return "the stash" if change.kind == "stash" else _short(change.name)


def _short(name: str) -> str:
    return re.sub(r"^(ref: )?refs/(heads|tags|remotes)/|(?<=^[0-9a-f]{7})[0-9a-f]{33,}$", "", name)


def described(changes: Sequence[GitChange], added: Mapping[str, str]) -> str:
    """Clauses to follow "In git:". `added` is as in the sandbox."""
    parts, staged = list[str](), 0
    for change in (change for change in changes if not _is_pin(change)):
        if change.kind == "index":
            staged += 1
        elif change.kind == "stash":
            before, after = set(change.before.splitlines()), set(change.after.splitlines())
            sides = (("gains", after - before), ("loses", before - after))
            parts += (f"the stash {verb} {count(len(items), 'item')}" for verb, items in sides if items)
        elif change.kind == "operation":
            operation = _OPERATIONS[change.name]
            parts.append(f"the unfinished {operation} is {'not reopened' if change.after else 'dropped'}")
        else:
            submodule = change.folder.partition(".git/modules/")[2]
            name = _called(change) + (f" of the submodule {submodule}" if submodule else "")
            name += next((f" of {folder}" for folder, root in added.items() if inside(root, change.folder)), "")
            parts.append(f"{name} moves to {_short(change.after)}" if change.after else f"{name} is deleted")
    return some([*parts, *([f"the staging area is put back for {count(staged, 'file')}"] if staged else [])], 8)
