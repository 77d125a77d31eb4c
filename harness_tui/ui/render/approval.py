"""Lays out an approval: the model's explanation, the call, and what would happen."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from harness_tui.protocol.data import Approval, FileDiff, Preview
from harness_tui.text import count
from harness_tui.ui.render import cells, diff
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Rows, Sheet, Stack, Verbatim, prose

Tick = Callable[[FileDiff], Line]  # What goes before a file's name.

_LISTED = 200  # For each mark, so that many edits cannot hide one deletion.
_SUMMARY = {
    "predicted": "accent",
    "running": "accent",
    "complete": "success",
    "failed": "warning",
    "incomplete": "alarm",
}
_INDENT = [("  ", "text")]
_SAYS = [("model ▏", "muted")]


class _Live(Sheet):
    """Rows that are made each time they are drawn, since a tick in them may have changed."""

    def __init__(self, make: Callable[[int], list[Line]]) -> None:
        self._make = make

    def lay_out(self, width: int) -> None:
        self.width, self.height = width, len(self._make(width))

    def row(self, y: int) -> Line:
        return self._make(self.width)[y]


class Effects:
    def __init__(self, preview: Preview, tick: Tick) -> None:
        self._tick = tick
        self.details: list[Sheet] = []
        self.stops: list[Sheet] = []  # Where in the details each file starts.
        waiting = " · previewing…" if preview.state == "running" else ""
        self.facts: list[Sheet] = [prose(preview.summary + waiting, _SUMMARY[preview.state])] if preview.summary else []
        if preview.spares:
            spared = f"That took {preview.spares} s. k applies this result, where y would run it a second time."
            self.facts.append(prose(spared, "accent"))
        self.facts += [prose(warning, "warning", [("! ", "alarm")]) for warning in preview.warnings]
        for effect in preview.git:
            role = "warning" if effect.loses else "bold"
            self.facts.append(prose(effect.title, role, [("git ", "alarm" if effect.loses else "heading")]))
            self.facts += [prose(line, "text", [("    ", "text")]) for line in effect.lines]
        # Many files must not push what git would do out of sight.
        self.facts += [prose("In the workspace:", "muted")] if preview.git and preview.files else []
        listed = self._list(preview.files)
        with_files = [effect for effect in preview.git if effect.files and set(effect.files) != set(preview.files)]
        for effect in with_files:
            heading = f"{effect.title}:" if len(preview.git) > 1 else "In git:"
            self.facts += [prose(heading, "muted")] if len(preview.git) > 1 or preview.files else []
            listed += [file for file in self._list(effect.files) if file not in listed]
        # Each of several edits has a section, where it can be ticked.
        shown = [file for file in listed if file.edits or file.call]
        for file in shown:
            if file.mark != "D" or file.call:
                self._section(file.path, diff.Diff(file, context=2), file)
        if preview.output:
            self._section("output", prose(preview.output, "text", at_words=False))
        for file in shown:
            if file.mark == "D" and not file.call:
                self._section(f"{file.path} (deleted)", diff.Diff(file))

    def _list(self, files: Sequence[FileDiff]) -> list[FileDiff]:
        def row(file: FileDiff) -> Sheet:
            return _Live(lambda width: cells.wrapped(diff.heading(file), width, first=self._tick(file) or _INDENT))

        places = defaultdict[str, Iterator[int]](itertools.count)
        listed = [file for file in files if file.call or next(places[file.mark]) < _LISTED]
        self.facts += map(row, listed)
        if more := len(files) - len(listed):
            self.facts.append(prose(f"  and {count(more, 'more file')}", "alarm"))
        return listed

    def _section(self, title: str, sheet: Sheet, file: FileDiff | None = None) -> None:
        def rule(width: int) -> list[Line]:
            line = [("── ", "muted"), *(self._tick(file) if file else ()), (f"{title} " + "─" * width, "muted")]
            return [cells.piece(cells.shown(line), 0, width)]

        self.stops.append(_Live(rule))
        self.details += self.stops[-1], sheet


def _explanation(text: str, most: int) -> tuple[Sheet, Sheet]:
    """Returns the text's last rows, which lead up to the call, and a sheet with the whole text if that is longer."""

    def rows(width: int) -> list[Line]:
        lines = (line for line in text.split("\n") if line.strip())
        return [row for line in lines for row in cells.wrapped([(line, "text")], width, first=_SAYS, rest=_SAYS)]

    def end(width: int) -> list[Line]:
        found = rows(width)
        cut = [[*_SAYS, ("… (all of it is below)", "muted")]] if len(found) > most else []
        return [*cut, *found[len(cut) - most :], *([[]] if found and most > 4 else [])]

    return Rows(end), Rows(lambda width: [[], *rows(width)] if len(rows(width)) > most else [])


def sheet_for(approval: Approval, tick: Tick, explanation_rows: int) -> Sheet:
    subject: list[Sheet] = [] if approval.kind == "file" else [prose(approval.subject, "bold")]
    if approval.kind in ("command", "paused", "changes", "terminal", "trust"):
        subject = [Verbatim(approval.subject, "toml" if approval.kind == "trust" else "bash")]
    reason: list[Sheet] = [prose(f"Asks because: {approval.reason}", "muted")] if approval.reason else []
    reason += [prose(option, "text", [(f"{n} ", "heading")]) for n, option in enumerate(approval.options, 1)]
    effects = Effects(approval.preview or Preview("predicted"), tick)
    said, all_said = _explanation(approval.explanation, explanation_rows)
    gap = [prose("")] if subject else []
    parts = [*subject, *gap, *reason, *effects.facts]
    # A long command would push what it does out of sight, so then that comes first.
    is_long = (
        approval.subject.count("\n") > (2 if approval.preview and approval.preview.git else 8)
        or len(approval.subject) > 700
    )
    if is_long and len(approval.preview.files if approval.preview else ()) < 8:
        parts = [*reason, *effects.facts, *gap, *subject]
    return Stack([said, *parts, all_said, *effects.details], effects.stops)
