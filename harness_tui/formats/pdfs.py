"""Shows the model the text of a PDF's pages."""

import io

from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError

from harness_tui.command_output import MAX_RESULT
from harness_tui.errors import ToolError, explain
from harness_tui.text import bounded, count

_MOST_PAGES = 50
_NO_TEXT = "(No text. It may be a scan, which a command such as pdftoppm can turn into an image.)"


def pages(path: str, data: bytes, first: int, limit: int) -> str:
    rows: list[str] = []
    try:
        found = PdfReader(io.BytesIO(data)).pages
        total = len(found)
        for number in range(first, min(first + min(limit, _MOST_PAGES) - 1, total) + 1):
            row = f"[Page {number}]\n{bounded(found[number - 1].extract_text().strip(), MAX_RESULT) or _NO_TEXT}"
            if rows and sum(map(len, rows)) + len(row) > MAX_RESULT:
                break
            rows.append(row)
    except (FileNotDecryptedError, DependencyError):
        raise ToolError(f"{path} is an encrypted PDF. Ask the person for a copy that is not.") from None
    except Exception as error:  # pypdf raises all kinds on a damaged file.
        raise ToolError(f"{path} is a PDF that cannot be read: {explain(error).rstrip('.')}.") from error
    if not rows:
        raise ToolError(f"{path} has {count(total, 'page')}, so offset {first} is past its end.")
    if (last := first + len(rows) - 1) < total:
        rows.append(f"[Cut: pages {first}-{last} of {total}. Continue with offset={last + 1}.]")
    return "\n".join(rows)
