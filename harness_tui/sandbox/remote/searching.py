"""Searches with the far side's grep. That sees only bytes, so files in other encodings are searched here."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness_tui.protocol.data import Match
from harness_tui.sandbox import grep
from harness_tui.sandbox.base import Query
from harness_tui.sandbox.remote import scripts

if TYPE_CHECKING:
    from harness_tui.sandbox.remote.shell import ShellBackend

MAX_FETCHED = 300  # Of one batch.


async def search(backend: "ShellBackend", query: Query, files: Sequence[str]) -> list[Match]:
    found: list[Match] = []
    for start in range(0, len(files), backend.batch):
        found += await _search_batch(backend, query, files[start : start + backend.batch])
        if len(found) >= query.limit:
            break
    return found[: query.limit]


async def _search_batch(backend: "ShellBackend", query: Query, files: Sequence[str]) -> list[Match]:
    order = {path: index for index, path in enumerate(files)}
    output = await backend.ask(scripts.grep(query, files, 5 * grep.MAX_COLUMNS), lane="bulk")
    listed, _, rows = output.partition(b"\0")
    found = []
    for row in rows.split(b"\n"):
        # A name may hold `:1:` itself, so the first split that gives a known name is the right one.
        splits = (split for split in re.finditer(rb":(\d+):", row) if os.fsdecode(row[: split.start()]) in order)
        if split := next(splits, None):
            found.append(grep.to_match(os.fsdecode(row[: split.start()]), int(split[1]), row[split.end() :]))
    doubtful = [*os.fsdecode(listed).split("\n"), *(match.path for match in found if "\r" in match.text)]
    async for batch in backend.read_many([path for path in dict.fromkeys(doubtful) if path in order][:MAX_FETCHED]):
        found = [match for match in found if match.path not in batch] + await _search_here(query, batch)
    return sorted(found, key=lambda match: (order[match.path], match.line))


async def _search_here(query: Query, contents: dict[str, bytes]) -> list[Match]:
    paths = {str(number): path for number, path in enumerate(sorted(contents))}
    with tempfile.TemporaryDirectory(prefix="harness-search-") as folder:
        for name, path in paths.items():
            Path(folder, name).write_bytes(contents[path])
        found = await grep.search(folder, query, list(paths))
    return [Match(paths[match.path], match.line, match.text) for match in found]
