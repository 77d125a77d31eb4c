"""Parses the Markdown files of instructions, rules, skills, commands and subagents."""

import contextlib
import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError
from harness_tui.text import split_lines

MAX_TEXT = 64_000
MAX_DESCRIPTION = 2000
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`|<!--.*?-->", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[\w./~-])+)")
_ARGUMENT = re.compile(r"\$(?:ARGUMENTS(?:\[(\d+)\]|\b)|([1-9])\b(?![.,]\d))")


class Document(NamedTuple):
    fields: Mapping[str, Any]  # The front matter, with every value as text.
    body: str
    is_cut: bool = False

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return " ".join(value.split()) if isinstance(value, str) else ""

    def is_set(self, key: str) -> bool:
        return self.text(key).lower() in ("true", "yes", "on")

    def items(self, key: str) -> list[str]:
        """A field's items, written as a list or with commas between them."""
        value = self.fields.get(key)
        listed = value if isinstance(value, list) else re.split(r",(?![^{]*\})", re.sub(r"^\[|\]$", "", self.text(key)))
        return [item for given in listed if (item := str(given).strip("\"' "))]

    @property
    def description(self) -> str:
        first_line = self.body.partition("\n")[0][:200]
        return f"{self.text('description') or first_line} {self.text('when_to_use')}".strip()

    @property
    def imports(self) -> list[str]:
        """The words such as `@docs/rules.md`, outside code."""
        words = (word.replace("\\ ", " ").rstrip(".") for word in _IMPORT.findall(_CODE.sub("", self.body)))
        return list(dict.fromkeys(filter(None, words)))


@lru_cache(maxsize=1024)
def parse(data: bytes) -> Document:
    text = decode(data)
    if text is None:
        raise HarnessError("it is not a text file. Save it as UTF-8")
    text, fields = "\n".join(line.rstrip("\r") for line in split_lines(text)).strip(), dict[str, Any]()
    # Two `---` lines may also enclose plain text.
    if (front := _FRONT_MATTER.match(text)) and ((fields := _fields(front[1] or "")) or not front[1]):
        text = text[front.end() :].strip()
    if len(text) > MAX_TEXT:
        return Document(fields, f"{text[:MAX_TEXT]}\n[Cut. Read the file for the rest.]", is_cut=True)
    return Document(fields, text)


def _fields(front_matter: str) -> dict[str, Any]:
    import yaml

    # Other agents accept a bare colon in a description and a bare star in a glob, so such files are common.
    quoted = re.sub(
        r"""^([\w-]+:[ \t]+|[ \t]*- +)([^\s"'|>].*)$""",
        lambda line: "{}'{}'".format(line[1], line[2].replace("'", "''")),
        front_matter,
        flags=re.MULTILINE,
    )
    for text in (front_matter, quoted):
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            fields = yaml.load(text, yaml.BaseLoader)
            return fields if isinstance(fields, dict) else {}
    return dict(re.findall(r"^([\w-]+):[ \t]*(.*)$", front_matter, re.MULTILINE))


def expand(body: str, arguments: str) -> str:
    """Fills in `$ARGUMENTS` and `$1` to `$9`. A body with none of these gets the arguments at its end.

    A `$1` with no argument to match stays, since it may be a script's own.
    """
    words = arguments.split()
    with contextlib.suppress(ValueError):
        words = shlex.split(arguments)

    def value(found: re.Match[str]) -> str:
        if not (found[1] or found[2]):
            return arguments
        place = int(found[1]) if found[1] else int(found[2]) - 1
        return words[place] if place < len(words) else found[0]

    text = _ARGUMENT.sub(value, body)
    return text if text != body else f"{body}\n\n{arguments}".strip()
