"""Shows a Jupyter notebook as its cells, and edits inside them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from harness_tui.errors import ToolError
from harness_tui.formats import text_edits
from harness_tui.formats.text_edits import Replacement
from harness_tui.text import bounded, clean_output

SUFFIX = ".ipynb"
_MAX_OUTPUT = 2000
_SOURCE = re.compile(r'"source"\s*:\s*(?=["\[])')
_HEADING = re.compile(r"^\[(?:Cell \d+: \w+|Output of cell \d+[^]]*)\]$", re.MULTILINE)
_LAYOUT = re.compile(r'\[(\s*)".*"(\s*)\]', re.DOTALL)


def refuse_headings(path: str, text: str) -> None:
    """`read` adds the cell headings. Written to a file, they would only look like cells."""
    if path.endswith(SUFFIX) and _HEADING.search(text):
        raise ToolError(
            f"Lines such as [Cell 1: code] are not in {path}, which is JSON, so nothing was changed. "
            "Use edit within one cell. To add, remove or move cells, run a script."
        )


def as_cells(text: str) -> str:
    """A broken notebook, such as after a merge conflict, stays JSON so that it can be repaired."""
    try:
        return "\n".join(row for number, cell in enumerate(json.loads(text)["cells"], 1) for row in _rows(number, cell))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return text


def _rows(number: int, cell: Any) -> Iterator[str]:
    yield f"[Cell {number}: {cell['cell_type']}]"
    yield "".join(cell["source"])
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        shown = "".join(output.get("text") or data.get("text/plain", "")) or "\n".join(output.get("traceback", ()))
        others = ", ".join(kind for kind in data if kind != "text/plain")
        yield f"[Output of cell {number}{f', without its {others}' if others else ''}]"
        yield bounded(clean_output(shown).rstrip("\n"), _MAX_OUTPUT)


def replace(path: str, data: bytes, old: str, new: str, everywhere: bool) -> bytes:
    """Replaces text in the cells' sources as `read` shows them, or else in the JSON."""
    refuse_headings(path, f"{old}\n{new}")
    encoding, text = text_edits.as_text(path, data)
    holding = [source for source in _sources(text) if old in source.new] if old and old != new else []
    if not holding:
        return text_edits.replace(path, data, old, new, everywhere)
    if (times := sum(source.new.count(old) for source in holding)) > 1 and not everywhere:
        raise ToolError(
            f"old_string occurs {times} times in the cells of {path}, so nothing was changed. "
            "Add the lines around it, or set replace_all."
        )
    spans = (
        Replacement(start, end, _stored(text[start:end], source.replace(old, new))) for start, end, source in holding
    )
    return text_edits.splice(path, data, encoding, text, spans)


def _sources(text: str) -> Iterator[Replacement]:
    for key in _SOURCE.finditer(text):
        try:
            value, end = json.JSONDecoder().raw_decode(text, key.end())
            yield Replacement(key.end(), end, "".join(value))
        except (ValueError, TypeError):
            continue


def _stored(before: str, source: str) -> str:
    """A cell's source as JSON, in the same layout as `before`."""
    escapes = before.isascii() and bool(re.search(r"(?<!\\)\\u[0-9a-f]{4}", before))
    if not (layout := _LAYOUT.fullmatch(before)):
        return json.dumps(source, ensure_ascii=escapes)
    lines = [json.dumps(line, ensure_ascii=escapes) for line in re.findall(r"[^\n]*\n|[^\n]+", source)]
    return f"[{layout[1]}{f',{layout[1]}'.join(lines)}{layout[2]}]" if lines else "[]"
