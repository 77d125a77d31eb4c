"""Shows the model some of a file: numbered lines, a notebook's cells, a PDF's pages, or an image."""

from typing import NamedTuple

from harness_tui.command_output import MAX_RESULT
from harness_tui.encoding import Encoding, detect
from harness_tui.errors import ToolError
from harness_tui.files import MAX_FILE
from harness_tui.formats import notebooks
from harness_tui.protocol.data import Attachment
from harness_tui.text import count, split_lines

MAX_LINE = 2000
START = 8192  # The bytes that tell whether a file is plain text.


class Excerpt(NamedTuple):
    text: str
    image: Attachment | None = None
    next_line: int = 0  # The first line that was left out at the end, or 0.


def is_plain(data: bytes) -> bool:
    """Whether the data can be no PDF or image, which spares loading their libraries. Every image has an early NUL."""
    return not data.startswith(b"%PDF-") and b"\0" not in data[:START]


def encoding_of(data: bytes, size: int) -> Encoding | None:
    """A file that is too large to read whole, and so to edit, is judged by its start."""
    return detect(data[:START] if size > MAX_FILE else data)


def not_text(size: int) -> str:
    return f"a binary file of {count(size, 'byte')}"


def show(path: str, data: bytes, size: int, offset: int, limit: int) -> Excerpt:
    """Shows a file of any kind. Can take seconds."""
    if not is_plain(data) and size <= MAX_FILE:
        if data.startswith(b"%PDF-"):
            from harness_tui.formats import pdfs

            return Excerpt(pdfs.pages(path, data, max(offset, 1), limit))
        from harness_tui.formats import images

        if found := images.attachment(path, data):
            return Excerpt(found[1], found[0])
    return excerpt(path, data, size, offset, limit)


def excerpt(path: str, data: bytes, size: int, offset: int, limit: int) -> Excerpt:
    encoding = encoding_of(data, size)
    if encoding is None:
        raise ToolError(f"{path} is {not_text(size)}. Inspect it with a command.")
    text = encoding.decode(data)
    lines = split_lines(notebooks.as_cells(text) if path.endswith(notebooks.SUFFIX) else text)
    first = max(offset, 1)
    beyond = ""
    if size > MAX_FILE:
        beyond = f" Only its first {MAX_FILE >> 20} MB of {size >> 20:,} can be read here; use tail or sed."
    if not lines:
        return Excerpt("(The file is empty.)")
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
        more = f" Continue with offset={last + 1}." if last < len(lines) else ""
        rows.append(f"[Cut: lines {first}-{last} of {len(lines)}.{more}{beyond}]")
    if encoding.is_guess:
        rows.append(f"[The file is not UTF-8. It was {encoding.remark}, and an edit is saved in the same.]")
    return Excerpt("\n".join(rows), next_line=last + 1 if last < len(lines) else 0)
