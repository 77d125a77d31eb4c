"""Parses the output of a remote grep, and searches files in other encodings on this machine."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from harness_tui.files import Query
from harness_tui.fs import grep
from harness_tui.protocol.data import Match

MAX_FETCHED = 300  # Of one batch.
ReadMany = Callable[[Sequence[str]], AsyncIterator[dict[str, bytes]]]


async def matches_in(output: bytes, query: Query, files: Sequence[str], read_many: ReadMany) -> list[Match]:
    """`output` is what the script for these files printed."""
    order = {path: index for index, path in enumerate(files)}
    listed, _, rows = output.partition(b"\0")
    found = []
    for row in rows.split(b"\n"):
        # A name may hold `:1:` itself, so the first split that gives a known name is the right one.
        splits = (split for split in re.finditer(rb":(\d+):", row) if os.fsdecode(row[: split.start()]) in order)
        if split := next(splits, None):
            found.append(grep.to_match(os.fsdecode(row[: split.start()]), int(split[1]), row[split.end() :]))
    doubtful = [*os.fsdecode(listed).split("\n"), *(match.path for match in found if grep.is_doubtful(match))]
    async for batch in read_many([path for path in dict.fromkeys(doubtful) if path in order][:MAX_FETCHED]):
        found = [match for match in found if match.path not in batch] + await _search_here(query, batch)
    return sorted(found, key=lambda match: (order[match.path], match.line))


async def across_lines(query: Query, files: Sequence[str], read_many: ReadMany) -> list[Match]:
    """A plain grep sees one line at a time, so the files are searched on this machine."""
    found: list[Match] = []
    async for batch in read_many(files):
        if len(found := found + await _search_here(query, batch)) >= query.limit:
            break
    return found[: query.limit]


async def _search_here(query: Query, contents: dict[str, bytes]) -> list[Match]:
    paths = {str(number): path for number, path in enumerate(sorted(contents))}
    with tempfile.TemporaryDirectory(prefix="harness-search-") as folder:
        for name, path in paths.items():
            Path(folder, name).write_bytes(contents[path])
        found = await grep.search(folder, query, list(paths))
    return [Match(paths[match.path], match.line, match.text) for match in found]
