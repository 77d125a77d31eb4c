"""Says in git's terms what a preview did to the repository: its commits, branches, stash and index."""

import asyncio
import contextlib
import re
import shutil
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from harness_tui.files import Change
from harness_tui.formats import diffs
from harness_tui.git import refs
from harness_tui.git.repository import Blob, Difference, Repository
from harness_tui.policy.paths import in_git_folder, is_secret
from harness_tui.protocol.data import FileDiff, GitEffect
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import count, some

MAX_FILES = 200
_MAX_LINES = 20
_MAX_COMMITS = 5  # Up to this many are shown with their message and diff.
# Settings, hooks and `objects/info` are left out, since through them the command could make git run or read something.
_STATE = re.compile(
    r"\.git/(HEAD|index|sharedindex\.\w+|packed-refs|(refs|reftable|objects/(\w\w|pack))/.+|logs/refs/stash)"
)
_BOOKKEEPING = re.compile(
    r"\.git/([A-Z_]+|index|packed-refs|(refs|reftable|logs|rebase-merge|rebase-apply|sequencer|rr-cache)(/.*)?)"
)
_UNFINISHED = {".git/MERGE_HEAD": "merge", ".git/CHERRY_PICK_HEAD": "cherry-pick", ".git/rebase-merge": "rebase"}


def is_bookkeeping(path: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(path))


def listed(lines: Sequence[str]) -> tuple[str, ...]:
    return (*lines[:_MAX_LINES], *([f"and {len(lines) - _MAX_LINES:,} more"] if len(lines) > _MAX_LINES else []))


def commits_taken_off(branch: str, commits: Sequence[str]) -> GitEffect:
    return GitEffect(f"Takes {count(len(commits), 'commit')} off {branch}", listed(commits), loses=True)


def unstashed(titles: Sequence[str], loses: bool) -> GitEffect:
    return GitEffect("Drops stashed changes" if loses else "Brings back stashed changes", listed(titles), loses=loses)


def in_order(effects: Sequence[GitEffect]) -> tuple[GitEffect, ...]:
    """Puts losses first, and adds a warning about secret files that git would store."""
    files = (file for effect in effects if not effect.loses for file in effect.files)
    secret = list(dict.fromkeys(file.path for file in files if file.mark != "D" and is_secret(file.path)))
    warned = [GitEffect(f"Stores {some(secret)}, which may hold secrets", loses=True)] if secret else []
    return tuple(sorted([*warned, *effects], key=lambda effect: not effect.loses))


def _moves(differences: Mapping[str, Difference]) -> dict[str, str]:
    """The old path of each file that git finds unchanged at a new one, by that new path."""
    gone = defaultdict[Blob | None, deque[str]](deque)
    for path in sorted(path for path, sides in differences.items() if not sides.after):
        gone[differences[path].before].append(path)
    added = sorted(path for path, sides in differences.items() if not sides.before)
    return {path: sources.popleft() for path in added if (sources := gone[differences[path].after])}


async def files_of(repo: Repository, differences: Mapping[str, Difference]) -> tuple[FileDiff, ...]:
    moves = _moves(differences)
    paths = sorted(differences.keys() - {*moves, *moves.values()})
    changes = await repo.changes({path: differences[path] for path in paths[:MAX_FILES]})
    shown = await asyncio.to_thread(diffs.describe_all, [c for c in changes if c.before or c.after])
    moved = (FileDiff(new, "M", note=f"moved from {old}") for new, old in moves.items())
    return (*shown, *moved, *(FileDiff(path, differences[path].mark) for path in paths[MAX_FILES:]))


async def of_preview(sandbox: BaseSandbox, changes: Sequence[Change], scratch: Path) -> list[GitEffect]:
    """Rebuilds the repository in the new folder `scratch` as the changes leave it, and compares the two."""
    state = [change for change in changes if _STATE.fullmatch(change.path)]
    is_destroyed = any(change.path == ".git/HEAD" and not (change.before and change.after) for change in state)
    if not state or is_destroyed:
        return []
    before, files = await Repository.open(sandbox), {change.path for change in changes}
    await asyncio.to_thread(_rebuild, Path(sandbox.absolute(".git")), state, scratch)
    found = [effect async for effect in _compare(before, before.using(GIT_DIR=str(scratch)), files)]
    begun = (_UNFINISHED[change.path] for change in changes if change.path in _UNFINISHED and not change.before)
    return found + [GitEffect(f"Stops in the middle of a {name}", loses=True) for name in begun]


def _rebuild(real: Path, state: Sequence[Change], scratch: Path) -> None:
    (scratch / "objects/info").mkdir(parents=True)
    (scratch / "logs/refs").mkdir(parents=True)
    (scratch / "objects/info/alternates").write_text(f"{real}/objects\n")
    shared = [path.name for path in real.glob("sharedindex.*")]
    for name in ("HEAD", "config", "index", "packed-refs", "shallow", "refs", "reftable", "logs/refs/stash", *shared):
        with contextlib.suppress(FileNotFoundError):
            (shutil.copytree if (real / name).is_dir() else shutil.copyfile)(real / name, scratch / name)
    for change in sorted(state, key=lambda change: bool(change.after)):
        path, after = scratch / change.path.removeprefix(".git/"), change.after
        if change.before and change.before.kind == "file":
            path.unlink(missing_ok=True)
        if after and after.kind == "file":
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(after.source, path) if after.data is None else path.write_bytes(after.data)


async def _refs(repo: Repository) -> dict[str, str]:
    lines = (await repo.ask("for-each-ref", "--format=%(refname) %(objectname)")).splitlines()
    found = dict(line.split(" ") for line in lines)
    found.pop(refs.STASH, None)
    return found


async def _compare(before: Repository, after: Repository, files: set[str]) -> AsyncIterator[GitEffect]:
    old, new = await _refs(before), await _refs(after)
    branch, head = await after.ask("symbolic-ref", "-q", "--short", "HEAD"), await after.commit_named("HEAD")
    if branch != before.branch:
        yield GitEffect(f"Switches to {branch or f'a detached HEAD at {head[:7]}'}")
    if not branch:
        old["HEAD"], new["HEAD"] = before.head, head
    for name in sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))[:_MAX_LINES]:
        async for effect in _moved(after, name, old.get(name, ""), new.get(name, ""), before.head):
            yield effect
    was, now = dict(await before.stashes()), dict(await after.stashes())
    if added := [title for name, title in now.items() if name not in was]:
        untracked = await after.commit_named(f"{refs.STASH}^3")
        saved = await after.differences("diff-tree", "-r", await after.empty_tree(), untracked) if untracked else {}
        yield GitEffect("Stashes your changes", listed(added), await files_of(after, saved))
    if dropped := {name: title for name, title in was.items() if name not in now}:
        held = [await before.differences("diff-tree", "-r", f"{name}^", name) for name in list(dropped)[:_MAX_LINES]]
        # A stash of untracked files alone differs from its base in nothing.
        is_applied = all(not files.isdisjoint(paths) if paths else not all(map(in_git_folder, files)) for paths in held)
        yield unstashed(list(dropped.values()), loses=not is_applied)
    staged_before = await before.differences("diff-index", "--cached", before.head)
    staged = await after.differences("diff-index", "--cached", head or before.head)
    if fresh := {path: sides for path, sides in staged.items() if staged_before.get(path) != sides}:
        rows = await files_of(after, fresh)
        yield GitEffect(f"Stages {count(len(rows), 'file')}", files=rows)
    if head == before.head and (unstaged := sorted(staged_before.keys() - staged.keys())):
        yield GitEffect(f"Unstages {count(len(unstaged), 'file')}", listed(unstaged))


async def _moved(repo: Repository, ref: str, old: str, new: str, old_head: str) -> AsyncIterator[GitEffect]:
    name = re.sub(r"^refs/(heads|tags|remotes)/", "", ref)
    noun = "tag" if ref.startswith("refs/tags/") else "branch"
    if not new:
        orphans = await repo.commits(old, "--not", "--all")
        alone = f", with {count(len(orphans), 'commit')} that nothing else has" if orphans else ""
        yield GitEffect(f"Deletes the {noun} {name}{alone}", listed(orphans), loses=bool(orphans))
        return
    if noun == "tag":
        yield GitEffect(f"{'Moves' if old else 'Makes'} the tag {name}", tuple(await repo.commits("-1", new)))
        return
    if not old and (await repo.commit_named(old_head)):
        yield GitEffect(f"Makes the branch {name}")
    if old and (lost := await repo.commits(f"{new}..{old}")):
        yield commits_taken_off(name, lost)
    start = await repo.commit_named(old or old_head)
    made = await repo.commits(new, *(["--not", start] if start else []))
    if len(made) > _MAX_COMMITS:
        files = await files_of(repo, await repo.differences("diff-tree", "-r", start or old_head, new))
        yield GitEffect(f"Adds {count(len(made), 'commit')} to {name}", listed(made), files)
        return
    for commit in (line.split()[0] for line in reversed(made)):
        message = (await repo.ask("cat-file", "commit", commit)).partition("\n\n")[2].strip()
        parent = await repo.commit_named(f"{commit}^") or await repo.empty_tree()
        changed = await files_of(repo, await repo.differences("diff-tree", "-r", parent, commit))
        title = f"Commits {count(len(changed), 'file')} to {name}"
        yield GitEffect(title, tuple(message.split("\n")), changed)
