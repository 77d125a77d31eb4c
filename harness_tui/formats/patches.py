"""Reads and applies the patch format that OpenAI's models are trained on."""

import itertools
import re
from dataclasses import dataclass, field

from harness_tui.errors import ToolError
from harness_tui.formats import notebooks, text_edits
from harness_tui.formats.text_edits import Replacement
from harness_tui.text import split_lines

HEADING = re.compile(r"^\*\*\* (Add|Update|Delete) File: *(.*\S)", re.MULTILINE)
_MOVE = "*** Move to:"
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u00a0", "''\"\"-- ")  # As models tend to quote them.


@dataclass
class PatchHunk:
    anchors: list[str] = field(default_factory=list)  # Lines that come before the hunk, such as its function's first.
    lines: list[tuple[str, str]] = field(default_factory=list)  # Each line's sign and text.
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [line for sign, line in self.lines if sign != "+"]


@dataclass
class Section:
    action: str  # "Add", "Update" or "Delete".
    path: str
    moved_to: str = ""
    hunks: list[PatchHunk] = field(default_factory=list)

    @property
    def added(self) -> str:
        return "".join(f"{line}\n" for hunk in self.hunks for _, line in hunk.lines)


def parse(patch: str) -> list[Section]:
    lines = split_lines(patch.strip() + "\n")
    if lines[0].strip() != "*** Begin Patch" or lines[-1].strip() != "*** End Patch":
        raise ToolError("A patch starts with the line *** Begin Patch and ends with *** End Patch.")
    bodies: list[tuple[Section, list[str]]] = []
    for line in lines[1:-1]:
        if heading := HEADING.match(line):
            bodies.append((Section(heading[1], heading[2]), []))
        elif bodies:
            bodies[-1][1].append(line)
        elif line.strip():
            raise ToolError(f"Expected *** Add File:, *** Update File: or *** Delete File:, and found {line[:200]!r}.")
    if not bodies:
        raise ToolError("That patch names no file.")
    return [_filled(section, body) for section, body in bodies]


def _filled(section: Section, body: list[str]) -> Section:
    while body and not body[-1]:
        body.pop()
    is_update, hunks = section.action == "Update", section.hunks
    signs = {"Add": "+", "Update": " +-", "Delete": ""}[section.action]
    for line in body:
        if is_update and line.startswith(_MOVE) and not hunks:
            section.moved_to = line.removeprefix(_MOVE).strip()
            continue
        if not hunks or (line.startswith("@@") and hunks[-1].lines):
            hunks.append(PatchHunk())
        if is_update and line.startswith("@@"):
            anchor = re.sub(r"^@@(?: -[\d,]+ \+[\d,]+ @@.*)?", "", line).strip()
            hunks[-1].anchors += [anchor] if anchor else []
        elif line.strip() == "*** End of File" and line[0] != " ":
            hunks[-1].at_end = True
        elif signs and line[:1] in signs:
            hunks[-1].lines.append((line[:1] or signs[0], line[1:]))
        else:
            expected = f"lines that start with {' or '.join(map(repr, signs))}" if signs else "no lines"
            raise ToolError(f"{section.action} File: {section.path} takes {expected}, and not {line[:200]!r}.")
    if is_update and not section.moved_to and all(sign == " " for hunk in hunks for sign, _ in hunk.lines):
        raise ToolError(f"The patch for {section.path} changes no line.")
    return section


def apply(path: str, data: bytes, hunks: list[PatchHunk]) -> bytes:
    """Each hunk is looked for after the one before it."""
    if not hunks:
        return data
    encoding, text = text_edits.as_text(path, data)
    ends = text_edits.line_ends(text)
    lines, starts = ends.split(text), [0, *(end.end() for end in ends.finditer(text)), len(text)]
    lacks_last_end = bool(lines[-1])
    lines = lines if lacks_last_end else lines[:-1]
    spans, line = [], 0
    for hunk in hunks:
        line = _place(path, text, lines, hunk, line)
        for is_context, group in itertools.groupby(hunk.lines, lambda entry: entry[0] == " "):
            entries, first = list(group), line
            line += sum(sign != "+" for sign, _ in entries)
            new = "".join(f"{added}\n" for sign, added in entries if sign == "+")
            if lacks_last_end and line == len(lines) and new:
                new = new[:-1] if first < line else f"\n{new[:-1]}"
            if not is_context:
                spans.append(Replacement(starts[first], starts[line], new))
    return text_edits.splice(path, data, encoding, text, spans)


def _place(path: str, text: str, lines: list[str], hunk: PatchHunk, earliest: int) -> int:
    start = earliest
    for anchor in hunk.anchors:
        # An anchor that heads several hunks has been passed already.
        places = [at for at, line in enumerate(lines) if line.strip() == anchor]
        places = places or [at for at, line in enumerate(lines) if line.strip().startswith(anchor)]
        if not places:
            raise ToolError(f"{path} has no line {anchor[:200]!r}, so nothing was changed. Read the file again.")
        start = next((at for at in places if at >= start), start)
    if not (old := hunk.old):
        return start + 1 if hunk.anchors and not hunk.at_end and start < len(lines) else len(lines)
    last = len(lines) - len(old)
    for form in (str, str.rstrip, lambda line: line.rstrip().translate(_PLAIN_MARKS)):
        wanted, found = list(map(form, old)), list(map(form, lines))
        for at in range(max(last, start) if hunk.at_end else start, last + 1):
            if found[at] == wanted[0] and found[at : at + len(old)] == wanted:
                return at
    if any(lines[at : at + len(old)] == old for at in range(min(start, len(lines)))):
        hint = "They come earlier: give the hunks in the file's order."
    elif path.endswith(notebooks.SUFFIX):
        hint = "A notebook is JSON: use edit within its cells."
    else:
        hint = text_edits.nearest(text, "".join(f"{line}\n" for line in old))
    order = f" after line {start}" if start else ""
    raise ToolError(f"A hunk's lines are not in {path}{order}, so nothing was changed. {hint}")
