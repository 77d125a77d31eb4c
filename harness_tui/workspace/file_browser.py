"""Serves the tree, the viewer and search, through the same sandbox that the agent uses."""

import asyncio
import base64
import posixpath
from functools import partial

from harness_tui.changes.apply import ChangeSet, apply_changes
from harness_tui.errors import HarnessError, explain
from harness_tui.files import MAX_FILE, Change, Node, Query, digest, version
from harness_tui.formats import diffs, excerpt
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.project.secrets import plain_among
from harness_tui.protocol import requests
from harness_tui.protocol.data import FolderEntry, Match, Page
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions.steps import WORK_FOLDER
from harness_tui.text import bounded
from harness_tui.workspace.fuzzy_finder import MAX_RESULTS, Finder
from harness_tui.workspace.workspace import Workspace

FIRST_PAGE = 1 << 15
MAX_LINE = 1_000_000
MAX_MATCHES = 300


def _within(sandbox: BaseSandbox, path: str) -> str:
    added = next((name for name in sandbox.added if f"{path}/".startswith(f"{name}/")), "")
    if path.startswith("/") or ".." in path.removeprefix(added).split("/"):
        raise HarnessError(f"{path} is outside the workspace.")
    return path


async def list_folder(sandbox: BaseSandbox, path: str) -> list[FolderEntry] | str:
    try:
        listed = await sandbox.list_folder(_within(sandbox, path))
    except (OSError, HarnessError) as error:
        return getattr(error, "strerror", None) or str(error)
    entries = (entry for entry in listed if entry.name != ".git" and not WORK_FOLDER.fullmatch(entry.name))
    added = (FolderEntry(name, True) for name in sandbox.added if not path)
    return [*sorted(entries, key=lambda entry: (not entry.is_folder, entry.name.casefold(), entry.name)), *added]


def _without_huge_lines(text: str) -> str:
    lines = text.split("\n")
    if max(map(len, lines)) <= MAX_LINE:
        return text
    return "\n".join(bounded(line, 4000).replace("\n", " ") if len(line) > MAX_LINE else line for line in lines)


async def view(workspace: Workspace, journal: Journal, request: requests.ViewFile) -> Page:
    path, ledger = _within(workspace.sandbox, request.path), journal.ledger
    stamp = ""
    if request.whole and (stat := await workspace.sandbox.stat(path)) and stat.kind == "file" and not stat.fresh:
        stamp = f"{stat.stamp} {ledger.marks.get(path)}"
        if stamp == request.unless:
            return Page(unchanged=True)
    before = (await workspace.old_nodes({path: ledger.first[path]}))[path] if path in ledger.first else None
    limit = MAX_FILE if request.whole else diffs.MAX_TEXT if path in ledger.first else FIRST_PAGE
    try:
        data, size = await workspace.sandbox.read(path, limit)
    except (OSError, HarnessError) as error:
        gone = isinstance(error, FileNotFoundError | NotADirectoryError)
        diff = diffs.describe(Change(path, before, None)) if gone and before else None
        return Page(note="This file no longer exists." if gone else explain(error), diff=diff)
    diff = None
    if path in ledger.first and size <= limit and (not before or before.kind == "file"):
        now = Node("file", before.mode if before else 0, data)
        if before and before.data == data:
            # The person may have put the file back by hand.
            marks = dict(ledger.marks)
            ledger.note_version(path, version(await workspace.sandbox.node(path)))
            if marks != ledger.marks:
                journal.files_changed()
        else:
            diff = await asyncio.to_thread(diffs.describe, Change(path, before, now))
    cut = size > limit
    tell = partial(excerpt.encoding_of, data, size)
    encoding = tell() if len(data) <= FIRST_PAGE else await asyncio.to_thread(tell)
    if encoding is None:
        return Page(note=f"{excerpt.not_text(size).capitalize()}.")
    text = encoding.decode(data)
    if len(text) > MAX_LINE:
        text = await asyncio.to_thread(_without_huge_lines, text)
    if cut and not request.whole:
        return Page(text[: text.rfind("\n") + 1 or None], more=True)
    notes = f"first {MAX_FILE >> 20} MB of {size >> 20:,}" if cut else "", encoding.remark
    return Page(text, note=" · ".join(filter(None, notes)), diff=diff, stamp=stamp)


async def find_paths(finder: Finder, ledger: Ledger, query: str) -> list[str]:
    """With no query, the changed files come first."""
    changed = [] if query else [path for path, mark in ledger.marks.items() if mark != "D"]
    return list(dict.fromkeys([*changed, *await finder.find(query)]))[:MAX_RESULTS]


async def search(sandbox: BaseSandbox, text: str) -> list[Match]:
    if not text:
        return []
    query, listing = Query(text, MAX_MATCHES, literal=True, ignore_case=text.islower()), await sandbox.listing()
    return await sandbox.grep(query, listing.searchable(await plain_among(sandbox, listing.secrets)))


async def check_out(sandbox: BaseSandbox, request: requests.CheckOut) -> tuple[str, str]:
    data, size = await sandbox.read(_within(sandbox, request.path), MAX_FILE)
    if size > MAX_FILE:
        raise HarnessError(f"{request.path} is over {MAX_FILE >> 20} MB, too large to hand to an editor.")
    return base64.b64encode(data).decode(), digest(data)


async def check_in(workspace: Workspace, journal: Journal, request: requests.CheckIn) -> None:
    sandbox = workspace.sandbox
    (place,) = await sandbox.locate([_within(sandbox, request.path)])
    now = await sandbox.node(place.path)
    if now is None or digest(now.data or b"") != request.digest:
        raise HarnessError(
            f"{posixpath.basename(request.path)} changed while you were editing it, so it was not overwritten."
        )
    edited = Change(place.path, now, Node(now.kind, now.mode, base64.b64decode(request.content)))
    changes = [edited, *await sandbox.for_hard_links(edited)]
    await apply_changes(workspace.undo_store, journal, ChangeSet(f"Your edit of {place.path}", changes, unlocks=False))
    journal.files_changed()
