"""The work of `read`, `grep` and `glob`, on paths that have already been allowed."""

import asyncio
import re
from collections.abc import Callable

from harness_tui.encoding import decode
from harness_tui.errors import ToolError
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import MAX_FILE, Listing, Query
from harness_tui.sandbox.ignore import glob_matcher
from harness_tui.sandbox.output import MAX_RESULT
from harness_tui.text import count, one_line, split_lines

MAX_LINE = 2000
MAX_MATCHES = 200
MAX_PATHS = 500


def page(path: str, data: bytes, size: int, offset: int, limit: int) -> str:
    text = decode(data)
    if text is None:
        raise ToolError(f"{path} is a binary file of {count(size, 'byte')}. Inspect it with a command.")
    lines, first = split_lines(text), max(offset, 1)
    beyond = f" Only its first {MAX_FILE >> 20} MB of {size >> 20:,} can be read here; use tail or sed." * (
        size > MAX_FILE
    )
    if not lines:
        return "(The file is empty.)"
    if first > len(lines):
        raise ToolError(f"{path} has {count(len(lines), 'line')}, so offset {first} is past its end.{beyond}")
    rows, room = [], MAX_RESULT - 400
    for number, line in enumerate(lines[first - 1 : first - 1 + limit], first):
        cut = f" [… {len(line) - MAX_LINE:,} characters cut]" if len(line) > MAX_LINE else ""
        row = f"{number}\t{line[:MAX_LINE]}{cut}"
        if (room := room - len(row) - 1) < 0:
            break
        rows.append(row)
    last = first + len(rows) - 1
    if last < len(lines) or beyond:
        more = f" Continue with offset={last + 1}." * (last < len(lines))
        rows.append(f"[Cut: lines {first}-{last} of {len(lines)}.{more}{beyond}]")
    return "\n".join(rows)


def _matching(files: list[str], pattern: str, folder: str = "") -> list[str]:
    try:
        matches = glob_matcher(pattern.removeprefix("./"))
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern!r} is not a valid glob: {error}") from error
    return [path for path in files if matches(path) or (folder and matches(path[len(folder) + 1 :]))]


def _partial(listing: Listing) -> list[str]:
    return [] if listing.complete else ["[Cut: the workspace is too large to list whole. Name a folder.]"]


async def glob(backend: Backend, pattern: str) -> str:
    pattern = pattern.removeprefix(f"{backend.command_directory}/")
    if pattern.startswith(("/", "~")) or ".." in pattern.split("/"):
        raise ToolError("glob only looks inside the workspace. Give a pattern from its root.")
    listing = await backend.listing()
    found = await asyncio.to_thread(_matching, listing.files, pattern)
    rows = [one_line(path) for path in found[:MAX_PATHS]] or ["No files match."]
    if len(found) > MAX_PATHS:
        rows.append(f"[Cut: {MAX_PATHS} of {len(found):,} files. Narrow the pattern.]")
    return "\n".join(rows + _partial(listing))


async def grep(backend: Backend, pattern: str, path: str, glob: str, keep: Callable[[str], bool] | None) -> str:
    found = await backend.stat(path)
    if found is None:
        raise ToolError(f"{path} does not exist.")
    if found.kind == "other" or "\0" in pattern:
        raise ToolError(f"{path} cannot be searched for that pattern.")
    listing = Listing([path], [], [], [])
    if found.kind == "folder":
        listing = await backend.listing("" if path == "." else path)
    files = list(filter(keep, listing.searchable()))
    if glob:
        files = await asyncio.to_thread(_matching, files, glob, "" if path == "." else path)
    matches = await backend.grep(Query(pattern, MAX_MATCHES + 1), files)
    rows = [f"{one_line(m.path)}:{m.line}:{m.text}" for m in matches[:MAX_MATCHES]] or ["No matches."]
    if len(matches) > MAX_MATCHES:
        rows.append(f"[Cut at {MAX_MATCHES} matches. Narrow the pattern or the path.]")
    return "\n".join(rows + _partial(listing))
