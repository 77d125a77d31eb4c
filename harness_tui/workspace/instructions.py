"""Reads the AGENTS.md files of a workspace."""

import contextlib
import posixpath

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError
from harness_tui.policy.paths import is_secret
from harness_tui.sandbox.base import Backend
from harness_tui.text import split_lines

MAX_INSTRUCTIONS = 64_000
NAMES = ("AGENTS.md", "CLAUDE.md")


def instruction_text(name: str, data: bytes) -> str:
    text = decode(data[: 4 * MAX_INSTRUCTIONS])
    if text is None:
        raise HarnessError(f"{name} is not a text file, so it was left out. Save it as UTF-8.")
    text = "\n".join(line.rstrip("\r") for line in split_lines(text)).strip()
    return text if len(text) <= MAX_INSTRUCTIONS else f"{text[:MAX_INSTRUCTIONS]}\n[Cut. Read {name} for the rest.]"


async def read_inside(backend: Backend, path: str) -> bytes | None:
    """A project's file that goes to the model unasked, so a link must not lead it outside or to a secret."""
    with contextlib.suppress(OSError):
        if await backend.stat(path):
            ((_, real, relative),) = await backend.locate([path])
            if relative and not is_secret(relative):
                return (await backend.read(real, 4 * MAX_INSTRUCTIONS))[0]
    return None


async def folder_instructions(backend: Backend, folder: str) -> str:
    for name in NAMES:
        path = posixpath.join(folder, name)
        if (data := await read_inside(backend, path)) is not None:
            return f"Instructions from {path}:\n{instruction_text(path, data)}"
    return ""
