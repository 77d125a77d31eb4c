"""The `grep` tool."""

import asyncio
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from harness_tui.command_output import MAX_RESULT
from harness_tui.encoding import decode
from harness_tui.errors import ToolError
from harness_tui.files import Listing, Query
from harness_tui.formats import excerpt
from harness_tui.fs import grep
from harness_tui.policy.intents import Harmless, UseFile
from harness_tui.project.secrets import plain_among
from harness_tui.protocol.data import Match
from harness_tui.text import count, one_line, split_lines
from harness_tui.tools.base import Plan, Result, SimplePlan, Tool
from harness_tui.tools.file_access import FileAccess, missing
from harness_tui.tools.search_paths import cut_notice, left_out, matching, named, named_folder
from harness_tui.workspace.long_outputs import Outputs

MAX_MATCHES = 200
_MAX_COUNTED = 20_000
_CLASS_OR_BACKSLASH, _LINE_END = re.compile(r"\\[\\\[]|\[\^[^\]]*\]"), re.compile(r"\n|\\n")


class Grep(Tool, frozen=True):
    """Search file contents by regular expression, skipping ignored and secret files. `context` adds lines around
    each match, `files_only` lists files with their counts, and `multiline` lets `.` match a line end.
    WHEN TO USE: to find code. WHEN NOT TO USE: to see a known file (read).
    DO NOT USE FOR: file names (glob)."""

    tool_name = "grep"
    only_reads = True
    for_subagents = True
    side_by_side = True

    pattern: str
    path: str = "."
    glob: str = ""
    context: Annotated[int, Meta(ge=0)] = 0
    files_only: bool = False
    ignore_case: bool = False
    multiline: bool = False
    head_limit: Annotated[int, Meta(ge=0)] = 0

    async def plan(self, files: FileAccess, outputs: Outputs) -> Plan:
        if "\0" in self.pattern:
            raise ToolError("A pattern cannot hold a NUL character.")
        if saved := outputs.find(self.path):
            return SimplePlan(lambda: self._search_output(saved), Harmless())
        search = self
        if self.path in ("", ".") and self._globs == [self.glob] and re.match(r"[^!*/]+/.", self.glob):
            path, glob = await named_folder(files.sandbox, ".", self.glob)
            search = replace(self, path=path, glob=glob)
        intent = await files.locate(search.path or ".", writes=False)
        title = "Let the agent search this?"
        return SimplePlan(lambda: search._search(files, intent), intent, title, intent.place.path)

    @property
    def _globs(self) -> list[str]:
        """Models also write several globs in one, as in `*.ts,*.tsx` or `*.py !test_*`."""
        return re.split(r"(?:,\s*|\s+)(?=[*!])(?![^{]*\})", self.glob)

    @property
    def _query(self) -> Query:
        limit = _MAX_COUNTED if self.files_only else min(self.head_limit or MAX_MATCHES, _MAX_COUNTED)
        pattern = f"(?s){self.pattern}" if self.multiline else self.pattern
        spans_lines = self.multiline or bool(_LINE_END.search(_CLASS_OR_BACKSLASH.sub("", self.pattern)))
        return Query(pattern, limit + 1, ignore_case=self.ignore_case, multiline=spans_lines)

    async def _search_output(self, saved: Path) -> Result:
        found = await grep.search(str(saved.parent), self._query, [saved.name])
        matches = [Match(self.path, match.line, match.text) for match in found]
        contents = {self.path: await asyncio.to_thread(saved.read_bytes)} if self.context else {}
        return Result("\n".join(await asyncio.to_thread(self._rows, matches, contents)) or self._nothing_in(1))

    async def _search(self, files: FileAccess, intent: UseFile) -> Result:
        sandbox, path = files.sandbox, intent.place.path
        found, folder = await sandbox.stat(path), "" if path == "." else path
        if found is None:
            raise await missing(sandbox, path)
        if found.kind == "other":
            raise ToolError(f"{path} is not a file that can be searched.")
        is_folder = found.kind == "folder"
        listing = await sandbox.listing(folder) if is_folder else Listing([path], [], [], [])
        plain = await plain_among(sandbox, listing.secrets)
        searchable = await asyncio.to_thread(self._chosen, listing.searchable(plain), folder if is_folder else "")
        paths = intent.file_rules.approved_with(path, searchable)
        matches = await sandbox.grep(self._query, paths)
        contents: dict[str, bytes] = {}
        if self.context and not self.files_only:
            async for batch in sandbox.read_many(list(dict.fromkeys(match.path for match in matches))):
                contents |= batch
        rows = await asyncio.to_thread(self._rows, matches, contents)
        if not rows:
            sentences = [self._nothing_in(len(paths))]
            if is_folder:
                sentences += ["Binary files were left out.", *await left_out(sandbox, folder, listing)]
                secrets = [path for path in listing.secrets if path not in plain]
                if hidden := self._chosen(secrets, folder) + sorted(set(searchable) - set(paths)):
                    sentences.append(f"Secret files and files under a rule were left out: {named(hidden)}.")
            elif not excerpt.is_plain((await sandbox.read(path, excerpt.START))[0]):
                sentences.append("It is not plain text. Use read for a PDF, or else `grep -a` in bash.")
            rows.append(" ".join(sentences))
        return Result(files.as_named(intent, "\n".join(rows + cut_notice(listing))))

    def _nothing_in(self, paths: int) -> str:
        if self.glob and not paths:
            return "No file fits the glob."
        return f"No matches in {count(paths, 'file')}."

    def _chosen(self, paths: list[str], folder: str) -> list[str]:
        """`glob` may start from the workspace or from the folder."""
        if not self.glob:
            return paths

        def fitting(globs: Iterable[str]) -> set[str]:
            return {path for glob in globs for start in {"", folder} for path in matching(paths, glob, start)}

        wanted = [glob for glob in self._globs if not glob.startswith("!")]
        unwanted = fitting(glob[1:] for glob in self._globs if glob.startswith("!"))
        return sorted((fitting(wanted) if wanted else set(paths)) - unwanted)

    def _rows(self, matches: Sequence[Match], contents: Mapping[str, bytes]) -> list[str]:
        limit = self._query.limit - 1
        if self.files_only:
            counts = Counter(match.path for match in matches[:limit])
            rows = [f"{one_line(path)}:{number}" for path, number in counts.items()]
        elif self.context:
            rows = list(_with_context(matches[:limit], contents, self.context))
        else:
            rows = [f"{one_line(m.path)}:{m.line}:{m.text}" for m in matches[:limit]]
        fitting = sum(size <= MAX_RESULT for size in itertools.accumulate(map(len, rows)))
        if self.files_only and self.head_limit:
            fitting = min(fitting, self.head_limit)
        if fitting < len(rows):
            return [*rows[:fitting], f"[Cut at {fitting} of {len(rows):,} lines. Narrow the pattern or the path.]"]
        if len(matches) > limit:
            rows.append(f"[Cut at {limit:,} matches. Narrow the pattern or the path.]")
        return rows


def _with_context(matches: Sequence[Match], contents: Mapping[str, bytes], around: int) -> Iterator[str]:
    """The matches and the lines around them, as grep prints them."""
    last = None
    for path, group in itertools.groupby(matches, lambda match: match.path):
        lines = split_lines(decode(contents.get(path, b"")) or "")
        found = {match.line: match.text for match in group}
        near = {n for line in found for n in range(max(line - around, 1), min(line + around, len(lines)) + 1)}
        for number in sorted(near | found.keys()):
            if last and last != (path, number - 1):
                yield "--"
            last = path, number
            if number in found:
                yield f"{one_line(path)}:{number}:{found[number]}"
            else:
                yield f"{one_line(path)}-{number}-{grep.shortened(lines[number - 1])}"
