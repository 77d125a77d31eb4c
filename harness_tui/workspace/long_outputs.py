"""Saves output that was too long for a result, so that the model can read and search all of it."""

import asyncio
import os
import re
from pathlib import Path

from harness_tui.command_output import MAX_SAVED, Output
from harness_tui.errors import ToolError, explain
from harness_tui.formats.excerpt import MAX_LINE
from harness_tui.fs.grep import MAX_COLUMNS
from harness_tui.project.secrets import Secrets
from harness_tui.text import count

MAX_OUTPUTS = 20
_NAME = re.compile(r"output:([0-9a-f]{6})")
_LONG_LINE = re.compile(rf"^.{{{MAX_LINE + 1},}}", re.MULTILINE)
_PIECE = re.compile(rf".{{1,{MAX_COLUMNS - 1}}}(?:[ ,]|$)|.{{{MAX_COLUMNS}}}")


def _folded(line: re.Match[str]) -> str:
    """`read` and `grep` show only the start of a very long line."""
    return "\n".join(_PIECE.findall(line[0]))


class Outputs:
    """Saved outputs lie on this machine whatever the sandbox, so they go by a name and not by a path."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder = folder
        self._secrets = secrets

    async def save(self, output: Output) -> str:
        """Returns a line that tells the model where to find the output."""
        name = os.urandom(3).hex()
        try:
            lines = await asyncio.to_thread(self._write, name, output)
        except OSError as error:
            return f"\n[The whole output could not be saved: {explain(error)}]"
        part = "The whole output" if output.size <= MAX_SAVED else f"Its first and last {MAX_SAVED >> 21} MB"
        return f"\n[{part}, {count(lines, 'line')}: give the path output:{name} to the read or grep tool.]"

    def _write(self, name: str, output: Output) -> int:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[: 1 - MAX_OUTPUTS]:
            old.unlink(missing_ok=True)
        text = _LONG_LINE.sub(_folded, self._secrets.blank(output.whole()).rstrip("\n"))
        (self._folder / name).write_text(text, encoding="utf-8")
        return text.count("\n") + 1

    def find(self, path: str) -> Path | None:
        """The file of a saved output, or None for an ordinary path."""
        if not (name := _NAME.fullmatch(path)):
            return None
        if not (self._folder / name[1]).exists():
            raise ToolError(f"{path} is not among the {MAX_OUTPUTS} outputs that are saved. Run the command again.")
        return self._folder / name[1]
