"""Proposes how to take back a turn, an undo, or one operation of the history."""

import asyncio
import contextlib
import posixpath
from collections.abc import Sequence

from harness_tui.background import in_thread
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.reversal import Reversal, loader
from harness_tui.changes.snapshot.coverage import changed_since
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError
from harness_tui.fs.snapshot import REBUILDABLE, UNLISTED, folders_of
from harness_tui.git import discovery
from harness_tui.git import status as git_status
from harness_tui.git.command import GitError, SandboxGit
from harness_tui.git.refs import belongs_to_git
from harness_tui.journal.ledger import Ledger, Step, only
from harness_tui.policy.paths import inside, is_cache
from harness_tui.progress import Meter
from harness_tui.protocol import requests
from harness_tui.protocol.data import DOUBTS, GitChange
from harness_tui.protocol.events import GIT_STATE
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import some
from harness_tui.undo.proposal import Proposal

_TOGETHER = "Git's branches and staged files cannot be put back, since {}. So only ignored files start ticked."
_NOTES = {**DOUBTS, "during": "changed during a command"}


async def propose(undo_store: UndoStore, ledger: Ledger, request: requests.PlanRestore) -> Proposal:
    if request.action == "redo":
        if not ledger.undone:
            raise HarnessError("There is nothing to redo.")
        undone = ledger.undone[-1][1]
        return await reverse(undo_store, "Redo", [Step(0, "", undone.time, 0, [undone.files], [*undone.git])])
    if request.action == "revert":
        changes = only([made for step in ledger.steps for made in step.changes], [request.path])
        return await reverse(undo_store, f"Revert {request.path}", [Step(0, "", 0, 0, changes)])
    if request.action == "rewind":
        title, steps = "Rewind", [step for step in ledger.steps if step.seq >= request.seq]
    elif steps := ledger.steps[-1:]:
        title = f"Undo {'the rest of ' if steps[0].is_rest else ''}“{steps[0].title}”"
    else:
        raise HarnessError(f"There is nothing to undo. {_built_again(ledger.turn.built)}".rstrip())
    left, is_whole = await _left(undo_store, steps) if steps else ("", True)
    proposal = await reverse(undo_store, title, steps)
    left = f"{proposal.left_behind} {left}".strip()
    return proposal._replace(steps=steps, left_behind=left, is_whole=is_whole and proposal.is_whole)


async def _left(undo_store: UndoStore, steps: Sequence[Step]) -> tuple[str, bool]:
    """Says what stays, and whether a tool can build all of that again. Snapshots do not look into some folders."""
    async with undo_store.locked(Meter()):
        await in_thread(undo_store.baseline.load)
        marked, unlisted = (folders_of(undo_store.baseline.rows, kind) for kind in (REBUILDABLE, UNLISTED))
    for folder, is_built in undo_store.sandbox.shared_folders().items():
        (marked if is_built else unlisted).append(folder)
    built = {folder for step in steps for folder in step.built}.difference(unlisted)
    unseen = [folder for folder in marked if folder not in built and not is_cache(folder)]
    built.update(await changed_since(undo_store.sandbox, unseen, steps[0].began))
    stays = list(dict.fromkeys(what for step in steps for what in step.stays))
    changed = await changed_since(undo_store.sandbox, unlisted, steps[0].began)
    stays += (f"what has changed in {folder or '.'}/" for folder in changed)
    stays += await _in_other_repositories(undo_store.sandbox, steps[0].began)
    said = f"Undo does not take back {some(stays, 12)}." if stays else "", _built_again(built)
    return " ".join(filter(None, said)), not stays


async def _in_other_repositories(sandbox: BaseSandbox, since: float) -> list[str]:
    """An added folder's repository is covered only if it lies in that folder, or is the workspace's own."""
    logs, own = {}, discovery.find_repository(sandbox.working_directory) if sandbox.added else None
    for name, root in sandbox.added.items():
        if (found := discovery.find_repository(root)) and found != own and not inside(root, found.own):
            logs[f"{found.own}/logs/HEAD"] = name
    return [f"what git did in the repository of {logs[log]}" for log in await changed_since(sandbox, list(logs), since)]


def _built_again(folders: set[str]) -> str:
    named = some([f"{folder}/" for folder in sorted(folders, key=lambda folder: (is_cache(folder), folder))], 6)
    return f"Not taken back, since building or installing again restores it: {named}." if folders else ""


async def reverse(undo_store: UndoStore, title: str, steps: Sequence[Step]) -> Proposal:
    made, sandbox = [group for step in steps for group in step.changes], undo_store.sandbox
    # Where the agent surely changed a file, a change of unknown origin in between counts as the person's.
    unsure = DOUBTS.keys() - {"open"}
    surely = {change.path for group in made for change in group if change.doubt not in unsure}
    made = [[change for change in group if change.doubt not in unsure or change.path not in surely] for group in made]
    doubts = {change.path: change.doubt for group in made for change in group if change.doubt}
    now = await sandbox.nodes_at({change.path for group in made for change in group})
    reversal = await asyncio.to_thread(Reversal, made, now, loader(undo_store))
    changes = await asyncio.to_thread(reversal.changes)
    with_git, refusal = set[str](), ""
    try:
        git, git_if_ticked = await _in_git(undo_store, steps)
        if any(change.conflict and ".git/reftable/" in change.path for change in changes):
            raise GitError("the repository's refs have moved since")  # Its tables are whole only as a set.
    except GitError as error:
        await sandbox.listing()  # Loads the ignore rules.
        paths = (change.path for change in changes)
        with_git = {GIT_STATE, *(path for path in paths if belongs_to_git(path) or not sandbox.ignored(path))}
        git, git_if_ticked, refusal = (), (), _TOGETHER.format(str(error).rstrip("."))
    returning = {sandbox.absolute(change.path) for change in changes if change.after and not change.before}
    if not refusal and any(f"{change.folder}/HEAD" in returning for step in steps for change in step.git):
        with_git, refusal = {GIT_STATE}, "The repository comes back as it was just before it was removed."
    warnings = [f"In git: {said}."] if (said := git_restore.described(git, sandbox.added)) else []
    if changes and not (refusal or git) and (staged := await git_status.staged(sandbox) & {c.path for c in changes}):
        warnings.append(f"What you have staged for {some(sorted(staged))} stays staged.")
    back = [path for path in reversal.already_back() if not belongs_to_git(path)] if not changes else []
    left_behind = refusal or (f"Already as it was: {some(back)}." if back else "")
    if partial := reversal.partial():
        warnings.append(
            f"You edited {some(partial)} between the agent's changes, so it goes back only to your version."
        )
    notes = {path: _NOTES[doubt] for path, doubt in doubts.items()}
    for path in reversal.merged:
        notes[path] = ", ".join(filter(None, ("keeps your edits", notes.get(path))))
    unticked = frozenset(path for path, doubt in doubts.items() if doubt in DOUBTS)
    proposal = Proposal(
        title, undo_store, changes, (), warnings, notes, unticked | (with_git - {GIT_STATE}), git, git_if_ticked
    )
    return proposal._replace(left_behind=left_behind, is_whole=not refusal, with_git=frozenset(with_git))


async def _in_git(undo_store: UndoStore, steps: Sequence[Step]) -> tuple[tuple[GitChange, ...], tuple[GitChange, ...]]:
    """The way back for what was surely the agent's, and for all of it if that is more and possible."""
    every, since = [change for step in steps for change in step.git], steps[0].began if steps else 0
    recorded = {change.path for step in steps for group in step.changes for change in group}
    sure = [change for change in every if change.is_sure]
    back = tuple(await git_restore.way_back(undo_store.sandbox, sure, since))
    if outside := sorted(set(await _written_outside(undo_store.sandbox, back, since)) - recorded):
        raise GitError(f"git also changed {some(outside)}, outside the workspace")
    with contextlib.suppress(GitError):
        if len(sure) < len(every):
            return back, tuple(await git_restore.way_back(undo_store.sandbox, every, since))
    return back, ()


async def _written_outside(sandbox: BaseSandbox, back: Sequence[GitChange], since: float) -> list[str]:
    """From a sub-folder, git also writes files that undo cannot reach. A stash may hold their only copy."""
    folders, git = await sandbox.outside_git_folders(), SandboxGit(".", sandbox)
    changes = [change for change in back if change.folder in folders]
    if not changes or not (prefix := await git.ask("rev-parse", "--show-prefix")):
        return []
    may_be_deleted, names = {change.name for change in changes if change.kind == "index"}, set[str]()
    for change in (change for change in changes if change.kind == "stash"):
        now, wanted = ({line.split()[0] for line in side.splitlines()} for side in (change.before, change.after))
        for stash in now ^ wanted:
            tracked = f"git diff-tree -r -z --name-only {stash}^ {stash}"
            script = f"{tracked}; git ls-tree -rz --name-only --full-tree {stash}^3; :"
            (may_be_deleted if stash in now else names).update((await git.ask_script(script)).split("\0")[:-1])
    paths = {posixpath.relpath(name, prefix): name for name in names | may_be_deleted if not name.startswith(prefix)}
    stats = await sandbox.stats(list(paths))
    return sorted(p for p in paths if (stats[p].changed / 1e9 >= since if p in stats else paths[p] in may_be_deleted))
