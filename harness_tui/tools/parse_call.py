"""Turns a call as the model wrote it into a tool with its arguments."""

import re

import msgspec

from harness_tui.errors import ToolError
from harness_tui.model.base import json_arguments
from harness_tui.policy.intents import Caller
from harness_tui.protocol.data import Part
from harness_tui.tools import aliases
from harness_tui.tools.base import Tool
from harness_tui.tools.builtin.mcp import McpCall
from harness_tui.tools.registry import TOOLS

_HALF_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # The rest stand for bytes in file names.


def tool_named(name: str) -> type[Tool] | None:
    return TOOLS.get(aliases.tool_name(name))


def tools_of(caller: Caller) -> list[type[Tool]]:
    return [tool for tool in TOOLS.values() if tool.for_subagents or caller != "subagent"]


def parse(part: Part, caller: Caller) -> Tool:
    tool, allowed = tool_named(part.name), tools_of(caller)
    if part.name.startswith("mcp__") and McpCall in allowed:
        return McpCall(part.name, json_arguments(part.text))
    if not tool or tool not in allowed:
        names = ", ".join(tool.tool_name for tool in allowed if tool.suits(""))
        raise ToolError(f"there is no tool named {part.name!r}. The tools are {names}")
    given = {key: value for key, value in json_arguments(part.text).items() if value is not None}
    if any(isinstance(value, str) and _HALF_CHARACTER.search(value) for value in given.values()):
        raise ToolError("an argument holds half of a surrogate pair, which is not a character")
    name, arguments = aliases.translate(part.name, given)
    tool = TOOLS[name]
    try:
        return msgspec.convert(arguments, tool, strict=False)
    except ValueError as error:
        raise ToolError(f"{error}. The arguments of {name} are {', '.join(tool.__struct_fields__)}") from error
