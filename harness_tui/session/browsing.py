"""Serves the tree, the viewer and search, through the same sandbox that the agent uses."""

import asyncio
import base64
import posixpath
import time

from harness_tui.agent.reading import searchable
from harness_tui.encoding import decode
from harness_tui.errors import HarnessError, explain
from harness_tui.protocol import requests
from harness_tui.protocol.data import Entry, Match, Page
from harness_tui.sandbox.files import MAX_FILE, Change, Node, Query, digest, version
from harness_tui.session.state import Session
from harness_tui.text import bounded, count
from harness_tui.workspace import diffs
from harness_tui.workspace.finder import MAX_RESULTS, Finder

FIRST_PAGE = 1 << 15
MAX_LINE = 1_000_000
MAX_MATCHES = 300
_FRESH_SECONDS = 2


def _within(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise HarnessError(f"{path} is outside the workspace.")
    return path


async def list_folder(session: Session, request: requests.ListFolder) -> list[Entry]:
    entries = [entry for entry in await session.backend.list_folder(_within(request.path)) if entry.name != ".git"]
    return sorted(entries, key=lambda entry: (not entry.is_folder, entry.name.casefold(), entry.name))


def _without_huge_lines(text: str) -> str:
    lines = text.split("\n")
    if max(map(len, lines)) <= MAX_LINE:
        return text
    return "\n".join(bounded(line, 4000).replace("\n", " ") if len(line) > MAX_LINE else line for line in lines)


async def view(session: Session, request: requests.View) -> Page:
    path, ledger = _within(request.path), session.ledger
    stamp = ""
    if request.whole and (stat := await session.backend.stat(path)) and stat.kind == "file" and not stat.fresh:
        stamp = f"{stat.stamp} {ledger.marks.get(path)}"
        if stamp == request.unless:
            return Page(unchanged=True)
    before = session.checkpoints.node(ledger.first.get(path))
    limit = MAX_FILE if request.whole else diffs.MAX_TEXT if path in ledger.first else FIRST_PAGE
    try:
        data, size = await session.backend.read(path, limit)
    except (OSError, HarnessError) as error:
        gone = isinstance(error, FileNotFoundError | NotADirectoryError)
        diff = diffs.describe(Change(path, before, None)) if gone and before else None
        return Page(note="This file no longer exists." if gone else explain(error), diff=diff)
    diff = None
    if path in ledger.first and size <= limit and (not before or before.kind == "file"):
        now = Node("file", before.mode if before else 0, data)
        if before and before.data == data:
            # The person may have put it back by hand.
            marks = dict(ledger.marks)
            ledger.observe(path, version(await session.backend.node(path)))
            if marks != ledger.marks:
                session.files_changed()
        else:
            diff = await asyncio.to_thread(diffs.describe, Change(path, before, now))
    cut = size > limit
    text = decode(data) if len(data) <= FIRST_PAGE else await asyncio.to_thread(decode, data)
    if text is None:
        return Page(note=f"A binary file of {count(size, 'byte')}.")
    if len(text) > MAX_LINE:
        text = await asyncio.to_thread(_without_huge_lines, text)
    if cut and not request.whole:
        return Page(text[: text.rfind("\n") + 1 or None], more=True)
    return Page(text, note=f"first {MAX_FILE >> 20} MB of {size >> 20:,}" * cut, diff=diff, stamp=stamp)


async def find_paths(session: Session, request: requests.FindPaths) -> list[str]:
    finder = session.finder
    # The listing is checked when a search begins, not at every key of it.
    if finder is None or not request.query or time.monotonic() - finder.checked > _FRESH_SECONDS:
        files = (await session.backend.listing()).files
        if finder is None or (finder.files is not files and finder.files != files):
            finder = session.finder = await asyncio.to_thread(Finder, files)
    finder.checked = time.monotonic()
    if request.query:
        return finder.find(request.query)
    changed = [path for path, mark in session.ledger.marks.items() if mark != "D"]
    return list(dict.fromkeys([*changed, *finder.find("")]))[:MAX_RESULTS]


async def search(session: Session, request: requests.Search) -> list[Match]:
    query = Query(request.text, MAX_MATCHES, literal=True, ignore_case=request.text.islower())
    return await session.backend.grep(query, searchable(await session.backend.listing())) if request.text else []


async def check_out(session: Session, request: requests.CheckOut) -> tuple[str, str]:
    data, size = await session.backend.read(_within(request.path), MAX_FILE)
    if size > MAX_FILE:
        raise HarnessError(f"{request.path} is over {MAX_FILE >> 20} MB, too large to hand to an editor.")
    return base64.b64encode(data).decode(), digest(data)


async def check_in(session: Session, request: requests.CheckIn) -> None:
    ((real, _),) = await session.backend.locate([_within(request.path)])
    now = await session.backend.node(real)
    if now is None or digest(now.data or b"") != request.digest:
        raise HarnessError(
            f"{posixpath.basename(request.path)} changed while you were editing it, so it was not overwritten."
        )
    await session.backend.put(real, now._replace(data=base64.b64decode(request.content)))
    session.files_changed()
