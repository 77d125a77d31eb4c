"""The tools as the model sees them. A class's docstring is its description, and is paid for in every request."""

import json
import re
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harness_tui.errors import ToolError
from harness_tui.model.base import ToolSchema, json_arguments
from harness_tui.protocol.data import Todo

MAX_TIMEOUT = 3600
_HALF_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # The rest stand for bytes in file names.


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    @property
    def subject(self) -> str:
        """What the transcript shows beside the tool's name."""
        return str(getattr(self, self.__struct_fields__[0]))


class Read(Tool, frozen=True):
    """Read a text file as numbered lines, from line `offset`.
    WHEN TO USE: to see a file, and before editing it. WHEN NOT TO USE: to find text (grep).
    DO NOT USE FOR: binaries."""

    path: str
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=1)] = 2000


class Grep(Tool, frozen=True):
    """Search file contents by regular expression, skipping ignored and secret files.
    WHEN TO USE: to find code. WHEN NOT TO USE: to see a known file (read).
    DO NOT USE FOR: file names (glob)."""

    pattern: str
    path: str = "."
    glob: str = ""


class Glob(Tool, frozen=True):
    """List files by pattern, such as `src/**/*.py`, skipping ignored ones.
    WHEN TO USE: to find files. WHEN NOT TO USE: if you know the path.
    DO NOT USE FOR: contents (grep)."""

    pattern: str


class Edit(Tool, frozen=True):
    """Replace exact text, which must occur once unless `replace_all`.
    WHEN TO USE: to change part of a file. WHEN NOT TO USE: before reading it.
    DO NOT USE FOR: new files (write)."""

    path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class Write(Tool, frozen=True):
    """Create or replace a whole file.
    WHEN TO USE: for a new file. WHEN NOT TO USE: for a small change (edit).
    DO NOT USE FOR: files you have not read."""

    path: str
    content: str


class Delete(Tool, frozen=True):
    """Delete one file.
    WHEN TO USE: to remove a file. WHEN NOT TO USE: to replace one (write).
    DO NOT USE FOR: folders (bash)."""

    path: str


class Bash(Tool, frozen=True):
    """Run bash in the workspace, without a terminal; `cd` does not last. `timeout` is in seconds. `background`
    starts a job such as a server. `unconfined` asks for the network or outside paths.
    WHEN TO USE: tests, builds, git. WHEN NOT TO USE: if another tool fits.
    DO NOT USE FOR: cat, grep, find or sed on files."""

    command: str
    timeout: Annotated[float, Meta(gt=0)] = 30
    background: bool = False
    unconfined: bool = False


class Todos(Tool, frozen=True):
    """Replace the to-do list that the person sees.
    WHEN TO USE: for 3+ steps; update as you go. WHEN NOT TO USE: small tasks. DO NOT USE FOR: answers."""

    items: tuple[Todo, ...]

    @property
    def subject(self) -> str:
        doing = next((f": {item.text}" for item in self.items if item.status == "doing"), "")
        return f"{sum(item.status == 'done' for item in self.items)} of {len(self.items)} done{doing}"


class Ask(Tool, frozen=True):
    """Ask the person, and wait.
    WHEN TO USE: a choice only they can make. WHEN NOT TO USE: if you can find out. DO NOT USE FOR: approval."""

    question: str
    options: tuple[str, ...] = ()


class Explore(Tool, frozen=True):
    """A read-only subagent researches and reports. Several in one reply run side by side.
    WHEN TO USE: broad searches. WHEN NOT TO USE: a known file. DO NOT USE FOR: changes."""

    task: str


class Fetch(Tool, frozen=True):
    """Get a web page as text.
    WHEN TO USE: docs. WHEN NOT TO USE: if the workspace has it. DO NOT USE FOR: sending data."""

    url: str
    offset: int = 0


class Job(Tool, frozen=True):
    """Get a background job's new output, or stop it.
    WHEN TO USE: after bash with background. WHEN NOT TO USE: to wait in a loop. DO NOT USE FOR: starting one."""

    id: int
    stop: bool = False


class Skill(Tool, frozen=True):
    """Load a skill's instructions, or one of its files.
    WHEN TO USE: before a task that one describes. WHEN NOT TO USE: if none fits. DO NOT USE FOR: other files."""

    name: str
    file: str = ""


class McpCall(Tool, frozen=True):
    name: str
    arguments: dict[str, Any]

    @property
    def subject(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)


TOOLS: dict[str, type[Tool]] = {
    tool.__name__.lower().removesuffix("s"): tool
    for tool in (Read, Grep, Glob, Edit, Write, Delete, Bash, Todos, Ask, Explore, Fetch, Job, Skill)
}


def _lean(schema: Any, definitions: dict[str, Any]) -> Any:
    """Inline references, and drop what costs tokens and tells the model nothing."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    useless = ("title", "description", "additionalProperties", "minimum", "exclusiveMinimum")
    lean = {k: _lean(v, definitions) for k, v in schema.items() if k not in useless and (v or k != "default")}
    return {"type": "string", **lean} if "enum" in lean else lean


@cache
def spec(name: str) -> ToolSchema:
    schema = msgspec.json.schema(TOOLS[name])
    return ToolSchema(name, " ".join((TOOLS[name].__doc__ or "").split()), _lean(schema, schema["$defs"]))


def parse(name: str, text: str) -> Tool:
    given = {key: value for key, value in json_arguments(text).items() if value is not None}
    if any(isinstance(value, str) and _HALF_CHARACTER.search(value) for value in given.values()):
        raise ToolError("an argument holds half of a surrogate pair, which is not a character")
    try:
        return msgspec.convert(given, TOOLS[name], strict=False)
    except ValueError as error:
        raise ToolError(f"{error}. The arguments of {name} are {', '.join(TOOLS[name].__struct_fields__)}") from error
