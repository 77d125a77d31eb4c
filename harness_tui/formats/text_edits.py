"""Computes a file's new bytes for `edit` and `write`, preserving every byte that was not asked to change."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from harness_tui.encoding import Encoding, detect
from harness_tui.errors import ToolError
from harness_tui.project.secrets import BLANK
from harness_tui.text import some, split_lines

_LINE_END = re.compile(r"\r*\n")
_OLD_LINE_END = re.compile("\r")


class Replacement(NamedTuple):
    """Characters of a file's text, and what takes their place."""

    start: int
    end: int
    new: str


def _encode(encoding: Encoding, text: str, path: str) -> bytes:
    try:
        return text.encode(encoding.codec, "surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{path} is saved as {encoding.codec}, which cannot hold {text[error.start]!a}. "
            "Nothing was changed. Use an escape or another character."
        ) from error


def line_ends(text: str) -> re.Pattern[str]:
    return _OLD_LINE_END if "\n" not in text and "\r" in text else _LINE_END


def _with_ends(new: str, old: str, ends: re.Pattern[str], nearby: str) -> str:
    """Lines that stay keep their own ends, and new lines take their neighbour's."""
    had = dict(zip(ends.split(old), ends.findall(old), strict=False))
    *lines, last = _LINE_END.split(new)
    pieces = []
    for line in lines:
        nearby = had.get(line, nearby)
        pieces.append(line + nearby)
    return "".join(pieces) + last


def as_text(path: str, data: bytes) -> tuple[Encoding, str]:
    encoding = detect(data)
    if encoding is None:
        raise ToolError(f"{path} is a binary file, which cannot be edited as text.")
    return encoding, encoding.decode(data)


def replace(path: str, data: bytes, old: str, new: str, everywhere: bool) -> bytes:
    encoding, text = as_text(path, data)
    if old == new or not old:
        raise ToolError("old_string must not be empty, and must differ from new_string. To make a file, use write.")
    ends = line_ends(text)
    found = list(re.finditer(ends.pattern.join(map(re.escape, _LINE_END.split(old))), text))
    if not found:
        raise ToolError(f"old_string is not in {path}, so nothing was changed. {nearest(text, old)}")
    if len(found) > 1 and not everywhere:
        lines = [str(len(ends.findall(text, 0, match.start())) + 1) for match in found[:20]]
        raise ToolError(
            f"old_string occurs {len(found)} times in {path}, at lines {some(lines, 20)}, so nothing was changed. "
            "Add the lines around it, or set replace_all."
        )
    return splice(path, data, encoding, text, [Replacement(*match.span(), new) for match in found])


def splice(path: str, data: bytes, encoding: Encoding, text: str, spans: Iterable[Replacement]) -> bytes:
    """Works on the bytes, to preserve even those that a codec would write back differently."""
    ends = line_ends(text)
    pieces, position, offset = [encoding.mark], 0, len(encoding.mark)
    any_end = ends.search(text)
    for start, end, new in spans:
        unchanged = len(_encode(encoding, text[position:start], path))
        nearby = ends.search(text, start, end + 10_000) or any_end
        written = _with_ends(new, text[start:end], ends, nearby[0] if nearby else "\n")
        pieces += [data[offset : offset + unchanged], _encode(encoding, written, path)]
        position, offset = end, offset + unchanged + len(_encode(encoding, text[start:end], path))
    return b"".join([*pieces, data[offset:]])


def rewrite(path: str, data: bytes | None, content: str) -> bytes:
    """A file that exists keeps its encoding and its line ends."""
    encoding = detect(data) if data else None
    if data is None or encoding is None:
        return _encode(Encoding(), content, path)
    text = encoding.decode(data)
    ends = line_ends(text)
    if (first := ends.search(text)) and "\r" not in content:
        content = _with_ends(content, text, ends, first[0])
    return encoding.mark + _encode(encoding, content.removeprefix("\ufeff") if encoding.mark else content, path)


def _odd_characters(theirs: str, ours: str) -> str:
    """Names the characters beyond ASCII that only one side has, since they may look like others, or like nothing."""
    said = []
    for side, has, other in (("the file", theirs, ours), ("old_string", ours, theirs)):
        if odd := sorted(letter for letter in set(has) - set(other) if not letter.isascii()):
            names = [f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip() for letter in odd]
            said.append(f"only {side} has {some(names)}")
    return ", and ".join(said)


def nearest(text: str, old: str) -> str:
    if BLANK in old:
        return f"{BLANK} stands for a value that you cannot see. Choose text beside it."
    from rapidfuzz import fuzz, process

    lines, wanted = split_lines(text), split_lines(old)
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    bare = [line[:300].strip() for line in lines]
    starts = [
        max(hit[2] - anchor, 0)
        for hit in process.extract(wanted[anchor][:300].strip(), bare, scorer=fuzz.ratio, limit=20, score_cutoff=50)
    ]
    if not starts:
        return "Nothing like it is there. Read the file again."
    start = max(
        starts,
        key=lambda at: fuzz.ratio("".join(bare[at : at + len(wanted)])[:5000], "".join(map(str.strip, wanted))[:5000]),
    )
    near = lines[start : start + len(wanted)]
    theirs, ours = "\n".join(near), "\n".join(wanted)
    if odd := _odd_characters(theirs, ours):
        difference = odd
    elif "".join(theirs.split()) != "".join(ours.split()):
        difference = "its text differs"
    elif ("\t" in theirs) != ("\t" in ours):
        has, lacks = ("tabs", "spaces") if "\t" in theirs else ("spaces", "tabs")
        difference = f"the file has {has} where old_string has {lacks}"
    else:
        difference = "only white space differs"
    shown = "\n".join(f"{number}\t{line[:300]}" for number, line in enumerate(near[:30], start + 1))
    return f"The nearest match is at line {start + 1}; {difference}:\n{shown}"
