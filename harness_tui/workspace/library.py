"""Finds skills and slash commands: Markdown files of the person's or the project's, with YAML front matter."""

import contextlib
import re
import shlex
from pathlib import Path
from typing import Literal, NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.places import config_folder
from harness_tui.sandbox.base import Backend
from harness_tui.workspace.instructions import instruction_text, read_inside

Shelf = Literal["skills", "commands"]
HOMES = (".claude", ".agents", ".harness")  # A later one wins a name.
MAX_ITEMS = 200
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)


class Document(NamedTuple):
    description: str
    body: str
    folder: str
    own: bool  # The person's, so it lies on this machine and outside the workspace.


def parse(path: str, data: bytes, own: bool) -> Document:
    text, description = instruction_text(path, data), ""
    if front := _FRONT_MATTER.match(text):
        import yaml

        text = text[front.end() :].strip()
        try:
            fields = yaml.load(front[1], yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            # Other agents accept a bare colon in a description, so such files are common.
            fields = dict(re.findall(r"^(\w+):[ \t]*(.*)$", front[1], re.MULTILINE))
        if isinstance(fields, dict) and isinstance(fields.get("description"), str):
            description = fields["description"]
    summary = " ".join((description or text.partition("\n")[0]).split())[:500]
    return Document(summary, text, path.rpartition("/")[0], own)


def expand(body: str, arguments: str) -> str:
    """`$ARGUMENTS` is all of them and `$1` to `$9` each one. A body that uses neither gets them at its end."""
    words = arguments.split()
    with contextlib.suppress(ValueError):
        words = shlex.split(arguments)
    text, used = re.subn(
        r"\$(ARGUMENTS|[1-9])\b",
        lambda m: "".join(words[int(m[1]) - 1 : int(m[1])]) if m[1].isdigit() else arguments,
        body,
    )
    return text if used else f"{body}\n\n{arguments}".strip()


async def load(backend: Backend, shelf: Shelf) -> tuple[dict[str, Document], list[str]]:
    """Those that could be read, by name, and what was wrong with the others."""
    files: dict[str, tuple[str, bytes, bool]] = {}
    for home in (*(Path.home() / name for name in HOMES[:-1]), config_folder()):
        for path in sorted((home / shelf).glob("*/SKILL.md" if shelf == "skills" else "*.md"))[:MAX_ITEMS]:
            with contextlib.suppress(OSError):
                files[path.parent.name if shelf == "skills" else path.stem] = str(path), path.read_bytes(), True
    present = []
    with contextlib.suppress(OSError):
        present = [entry.name for entry in await backend.list_folder("")]
    for folder in (f"{name}/{shelf}" for name in HOMES if name in present):
        with contextlib.suppress(OSError):
            for entry in (await backend.list_folder(folder))[:MAX_ITEMS]:
                name = f"{folder}/{entry.name}/SKILL.md" if shelf == "skills" else f"{folder}/{entry.name}"
                if name.endswith(".md") and (data := await read_inside(backend, name)) is not None:
                    files[entry.name.removesuffix(".md")] = name, data, False
    found, problems = {}, []
    for name, file in sorted(files.items()):
        try:
            found[name] = parse(*file)
        except HarnessError as error:
            problems.append(str(error))
    return found, problems
