"""Searches files on this machine, with ripgrep where it exists.

The fall-back is this module run as a program, so that a pattern which never finishes can be ended.
"""

import asyncio
import bisect
import contextlib
import itertools
import os
import re
import shutil
import sys
from collections.abc import Sequence

from harness_tui.encoding import decode
from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE, Query, batches
from harness_tui.fs import disk
from harness_tui.paths import module_command
from harness_tui.protocol.data import Match
from harness_tui.text import split_lines

SECONDS = 30
MAX_COLUMNS = 400
TOO_SLOW = f"The search took over {SECONDS} s. Narrow the path or simplify the pattern."
_ROW = re.compile(rb"([^\0]+)\0(\d+):([^\n]*)\n")
_NOTICE = re.compile(rb"\A(?:[^\0\n]*(?:binary file matches|stopped searching binary)[^\n]*\n)+")


def to_match(path: str, line: int, data: bytes) -> Match:
    return Match(path, line, shortened(data[: 4 * MAX_COLUMNS].decode(errors="replace").rstrip("\r")))


def is_doubtful(match: Match) -> bool:
    """A grep sees only bytes, so it misreads a file in another encoding, and one whose lines end in a bare CR."""
    return "\r" in match.text or "\ufffd" in match.text


def shortened(text: str) -> str:
    return text if len(text) <= MAX_COLUMNS else f"{text[:MAX_COLUMNS]} [… line cut]"


async def search(root: str, query: Query, files: Sequence[str]) -> list[Match]:
    pattern = re.escape(query.pattern).replace("\\ ", " ") if query.literal else query.pattern
    flags = "(?i)" if query.ignore_case else ""
    fallback = [*module_command(__name__), "file" if query.multiline else "line", flags + pattern]
    # ripgrep would miss an accented word in a file that is not UTF-8.
    ripgrep = shutil.which("rg") if pattern.isascii() and not query.multiline else None
    argv = fallback
    if ripgrep:
        argv = [ripgrep, "--no-config", "--no-messages", "-j1", "-nH0", "--crlf", "--no-heading"]
        argv += ["--max-columns-preview", f"-M{4 * MAX_COLUMNS}", "-i" if query.ignore_case else "-s"]
        if query.literal:
            argv.append("-F")
        argv += ["-e", query.pattern, "--"]
    found: list[Match] = []
    try:
        async with asyncio.timeout(SECONDS):
            for batch in batches(files, 3000):
                known = len(found)
                if await _run([*argv, *batch], root, found, query.limit):
                    argv = fallback  # ripgrep has no look-behind.
                    del found[known:]
                    if complaint := await _run([*argv, *batch], root, found, query.limit):
                        raise SandboxError(f"The pattern is not a valid regular expression: {complaint}")
                elif again := {match.path for match in found[known:] if is_doubtful(match)}:
                    matches = [match for match in found[known:] if match.path not in again]
                    await _run([*fallback, *sorted(again)], root, matches, 2 * query.limit)
                    order = {path: place for place, path in enumerate(batch)}
                    found[known:] = sorted(matches, key=lambda match: (order[match.path], match.line))
                if len(found) >= query.limit:
                    break
    except TimeoutError:
        raise SandboxError(TOO_SLOW) from None
    return found[: query.limit]


async def _run(argv: list[str], root: str, found: list[Match], limit: int) -> str:
    """Adds matches to `found`, and returns any error message about the pattern."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv, cwd=root, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
    )
    assert process.stdout
    try:
        pending = b""
        while len(found) < limit and (chunk := await process.stdout.read(1 << 16)):
            pending, position = pending + chunk, 0
            while row := _ROW.match(pending, position):
                found.append(to_match(os.fsdecode(_NOTICE.sub(b"", row[1])), int(row[2]), row[3]))
                position = row.end()
            pending = pending[position:]
    finally:
        if not process.stdout.at_eof():
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        complaint = (await process.communicate())[1]
    return complaint.decode(errors="replace").strip()


def _matched_lines(pattern: re.Pattern[str], lines: list[str], unit: str) -> list[int]:
    """Counted from 0. `unit` is what the pattern is matched within: a line, or the file."""
    if unit == "line":
        return [index for index, line in enumerate(lines) if pattern.search(line)]
    ends, found = list(itertools.accumulate(len(line) + 1 for line in lines)), set[int]()
    for match in pattern.finditer("".join(f"{line}\n" for line in lines)):
        first, last = (bisect.bisect_right(ends, at) for at in (match.start(), max(match.start(), match.end() - 1)))
        found.update(range(first, min(last + 1, len(lines))))
    return sorted(found)


def _main(unit: str, source: str, *files: str) -> None:
    try:
        pattern = re.compile(source, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        sys.exit(str(error))
    for path in files:
        with contextlib.suppress(OSError, SandboxError):
            data = disk.read(path, MAX_FILE)[0]
            # Searching a file takes a tenth of the time that decoding it does, and most hold no match.
            if data.isascii() and not _matched_lines(pattern, split_lines(data.decode()), unit):
                continue
            for index in _matched_lines(pattern, lines := split_lines(decode(data) or ""), unit):
                row = lines[index][: 4 * MAX_COLUMNS].encode(errors="replace")
                sys.stdout.buffer.write(b"%s\0%d:%s\n" % (os.fsencode(path), index + 1, row))


if __name__ == "__main__":
    _main(*sys.argv[1:])
