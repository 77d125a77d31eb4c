"""Passes a landing from the task that makes it to the person's own session, through the workspace's history.

The task's process changes the files, whether or not the person has a session or that is busy. Its entry waits in the
history until a session in the folder takes it in, and from then on it is a step of that session like a turn.
"""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness_tui.changes.apply import Applied, ChangeSet, apply_changes, check_changes
from harness_tui.changes.backups.history import LANDED, HistoryEntry
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.undo_store import UndoStore
from harness_tui.files import Change, is_at, version
from harness_tui.git import layout
from harness_tui.git.repository import Repository
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange, GitChange
from harness_tui.sandbox.transactions.conflicts import NOT_EMPTY
from harness_tui.store import locks
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

_TITLE = "Landing of "


def title_of(task: Journal) -> str:
    return f"{_TITLE}{task.summary.title or 'a copy'}"


@contextlib.asynccontextmanager
async def one_at_a_time(undo_store: UndoStore) -> AsyncIterator[None]:
    """No session takes in a landing while this is held, since its commits may be yet to come."""
    while (lock := locks.acquire(undo_store.blobs.folder / "landing")) is None:
        await asyncio.sleep(0.05)
    try:
        await end_commits(undo_store, was_cut_short=True)
        yield
    finally:
        os.close(lock)


async def land(original: UndoStore, task: Journal, changes: Sequence[Change]) -> Applied:
    """Applies all of the changes, or none."""
    # A folder that the person has put files in just stays.
    staying = {one.path for one in (await check_changes(original, changes)).left if one.conflict == NOT_EMPTY}
    wanted = [change for change in changes if not (change.is_folder and change.path in staying)]
    return await apply_changes(original, task, ChangeSet(title_of(task), wanted, turn=LANDED, author="agent"))


def commits_file(store: UndoStore) -> Path:
    """While a landing is being committed, this has a line for each commit that has been made."""
    return store.blobs.folder / "landing-commits"


async def begin_commits(store: UndoStore, landing: str, repo: Repository, paths: Sequence[str]) -> None:
    """Notes how the branch and these paths in the index stand, so that undo can tell what the commits did to them."""
    own, pins = repo.git_folder, list[GitChange]()
    names = [GitChange(own, "ref", "HEAD", "", ""), *(GitChange(own, "index", path, "", "") for path in paths)]
    if repo.branch:
        pins.append(GitChange(layout.common_folder(own), "ref", f"refs/heads/{repo.branch}", repo.head, repo.head))
    pins += (replace(one, before=now, after=now) for one, now in await git_restore.with_present(store.sandbox, names))
    commits_file(store).write_text("")
    store.history.amend(replace(store.history.find(landing), git=tuple(pins)))


async def end_commits(store: UndoStore, was_cut_short: bool = False) -> None:
    """Adds the commits to the latest landing, if that was being committed."""
    if not commits_file(store).exists():
        return
    made = commits_file(store).read_text().split()
    for entry in store.history.waiting_landings()[-1:]:
        git = []
        if made and was_cut_short:
            await _catch_up_index(store, entry.git, made[-1])
        for pin, now in await git_restore.with_present(store.sandbox, entry.git) if made else ():
            if pin.kind == "ref":
                git.append(pin if pin.before.startswith("ref: ") else replace(pin, after=made[-1]))
            elif now != pin.before:
                git.append(replace(pin, after=now))
        changes = await _with_hooks_changes(store, entry.changes, made[-1]) if made else entry.changes
        store.history.amend(replace(entry, git=tuple(git), changes=changes))
    commits_file(store).unlink()


async def _catch_up_index(store: UndoStore, pins: Sequence[GitChange], commit: str) -> None:
    """After a crash, the index still has the old files, and the person's next commit would bring those back."""
    repo = await Repository.open(store.sandbox)
    old = next(pin.before for pin in pins if pin.kind == "ref" and not pin.before.startswith("ref: "))
    changes = []
    for path, sides in (await repo.differences("diff-tree", "-r", old, commit)).items() if repo.head == commit else ():
        before, after = (f"{blob.mode} {blob.id} 0" if blob else "" for blob in sides)
        changes.append(GitChange(repo.git_folder, "index", posixpath.normpath(repo.prefix + path), before, after))
    await git_restore.apply(store.sandbox, changes, strictly=False)


async def _with_hooks_changes(store: UndoStore, landed: Sequence[FileChange], commit: str) -> tuple[FileChange, ...]:
    """A later change to a landed file is a hook's if the commit has it. Any other may be the person's."""
    now, repo = await store.sandbox.nodes_at(change.path for change in landed), await Repository.open(store.sandbox)
    changed = {change.path for change in landed if change.path in now and not is_at(now[change.path], change.after)}
    if changed:
        changed -= {*await repo.differences("diff", commit), *await repo.untracked(":/")}
    is_formatted = {path for path in changed if not store.sandbox.ignored(path)}
    return tuple(replace(c, after=version(now[c.path])) if c.path in is_formatted else c for c in landed)


async def take_in(workspace: Workspace, journal: Journal) -> bool:
    """Returns whether there was a landing to take in."""
    store = workspace.undo_store
    if workspace.sandbox.type != "local" or not await asyncio.to_thread(store.history.waiting_landings):
        return False
    with locks.held(store.blobs.folder / "landing") as is_ours:
        if not is_ours:
            return False
        await end_commits(store, was_cut_short=True)
        for entry in store.history.waiting_landings():
            if entry.id not in journal.ledger.backup_ids and (entry.changes or entry.git):
                _record(journal, entry)
            store.history.amend(replace(entry, turn=f"{journal.id}:{journal.history[-1].seq}"))
    journal.files_changed()
    return True


def _record(journal: Journal, entry: HistoryEntry) -> None:
    title, paths = entry.title.removeprefix(_TITLE), [change.path for change in entry.changes if not change.is_folder]
    moved = git_restore.described([change for change in entry.git if change.kind == "ref"], {})
    how = f"with commits: {moved}" if moved else "as uncommitted changes"
    event = events.Changed(
        entry.changes, backup_id=entry.id, happened=entry.time, git=entry.git, call="a landing", by_tool=True
    )
    journal.record(replace(event, landed=title))
    journal.note(f"Landed “{title}” {how}. /undo takes that back.")
    changed = some(sorted(paths), 40) or "no file"
    journal.note(
        f"The person landed the task “{title}” in this folder, {how}. It changed {changed}.", "quiet", for_model=True
    )
