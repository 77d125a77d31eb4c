"""Carries files from a parent's copy to its subagent's, and the subagent's changes back."""

import asyncio
from collections.abc import Sequence

from harness_tui.errors import HarnessError
from harness_tui.files import MAX_FILE, Change, Node, is_at, same, version
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.policy.paths import is_cache
from harness_tui.protocol.data import DelegatedWork, FileContent, FileEdit
from harness_tui.sandbox.origin import BOTH_CHANGED, Copy
from harness_tui.tasks import merge_task, merge_warnings
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

MAX_BYTES = 128 << 20  # They travel in one line of the protocol.


def _content(node: Node | None) -> FileContent | None:
    return FileContent(node.kind, node.mode, node.data, found.digest) if node and (found := version(node)) else None


def node_of_content(content: FileContent | None) -> Node | None:
    return Node(content.kind, content.mode, content.data, content.digest) if content else None


def _edits(changes: Sequence[Change]) -> tuple[FileEdit, ...]:
    sides = (node for change in changes for node in (change.before, change.after) if node)
    large = [change.path for change in changes if change.after and change.after.data is None]
    if large or sum(len(node.data or b"") for node in sides) > MAX_BYTES:
        named = f" ({some(large)})" if large else ""
        limits = f"{MAX_FILE >> 20} MB a file, and {MAX_BYTES >> 20} MB in all"
        raise HarnessError(f"The changed files are too large to hand over{named}: the limits are {limits}.")
    return tuple(FileEdit(path, _content(before), _content(after)) for path, before, after, _ in changes)


async def _edited(copy: Copy, ledger: Ledger) -> dict[str, Node | None]:
    """Of the ignored files, only those that a file tool wrote."""
    written = filter(ledger.is_by_tool, ledger.history)
    return await copy.origin.edited(copy, [path for path in written if not path.startswith("/")])


async def parents_files(workspace: Workspace, ledger: Ledger) -> tuple[FileEdit, ...]:
    """Where a parent's copy differs from the person's folder, from which the subagent's copy is made."""
    if not isinstance(copy := workspace.sandbox, Copy):
        return ()
    paths = {*await _edited(copy, ledger), *(change.path for change in await copy.origin.incoming(copy))}
    nodes = await copy.nodes_at(paths)
    return _edits([Change(path, None, nodes.get(path)) for path in sorted(paths)])


async def start_from(workspace: Workspace, journal: Journal, edits: Sequence[FileEdit]) -> None:
    wanted = {edit.path: node_of_content(edit.new) for edit in edits}
    now = await workspace.sandbox.nodes_at(wanted)
    changes = [Change(path, now.get(path), node) for path, node in wanted.items() if not same(now.get(path), node)]
    await merge_task.take_in(workspace, journal, changes, wanted)


async def read(workspace: Workspace, ledger: Ledger) -> DelegatedWork:
    copy = workspace.sandbox
    assert isinstance(copy, Copy)
    edited = await _edited(copy, ledger)

    made = (path for path, mark in sorted(ledger.marks.items()) if mark != "D" and path not in edited)
    ignored = [path for path in made if copy.ignored(path) and not is_cache(path)]

    def work() -> DelegatedWork:
        found = [Change(path, merge_task.base_of(workspace, path), node) for path, node in sorted(edited.items())]
        files = [change for change in found if not change.is_folder]
        doubts = merge_warnings.find(copy, files)
        left_out = tuple(f"{path} ({doubts.notes[path].replace('your', 'the')})" for path in sorted(doubts.unticked))
        left_out += tuple(f"{path} (ignored by git)" for path in ignored)
        folders = tuple(change.path for change in found if change.is_folder and not change.after)
        return DelegatedWork(_edits([one for one in files if one.path not in doubts.unticked]), left_out, folders)

    return await asyncio.to_thread(work)


def merged(edit: FileEdit, now: Node | None) -> Change:
    """The subagent's edit, made to the parent's file as it is now."""
    base, new = node_of_content(edit.base), node_of_content(edit.new)
    if is_at(now, version(base)) or same(now, new):
        return Change(edit.path, now, new)
    return merge_task.merged(Change(edit.path, now, new, BOTH_CHANGED), base)
