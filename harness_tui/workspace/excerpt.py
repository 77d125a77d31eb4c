"""Shows the model some of a file, as numbered lines."""

from harness_tui.encoding import decode
from harness_tui.errors import ToolError
from harness_tui.sandbox.files import MAX_FILE
from harness_tui.sandbox.output import MAX_RESULT
from harness_tui.text import count, split_lines

MAX_LINE = 2000


def excerpt(path: str, data: bytes, size: int, offset: int, limit: int) -> str:
    text = decode(data)
    if text is None:
        raise ToolError(f"{path} is a binary file of {count(size, 'byte')}. Inspect it with a command.")
    lines, first = split_lines(text), max(offset, 1)
    beyond = ""
    if size > MAX_FILE:
        beyond = f" Only its first {MAX_FILE >> 20} MB of {size >> 20:,} can be read here; use tail or sed."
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
        more = f" Continue with offset={last + 1}." if last < len(lines) else ""
        rows.append(f"[Cut: lines {first}-{last} of {len(lines)}.{more}{beyond}]")
    return "\n".join(rows)
