"""Lists the tools, parses the model's calls to them, and hands each tool what it needs."""

import re
from collections.abc import Awaitable
from functools import partial

import msgspec

from harness_tui.errors import ToolError
from harness_tui.model.base import json_arguments
from harness_tui.policy.intents import Caller, Harmless
from harness_tui.protocol.data import Part
from harness_tui.tools import aliases
from harness_tui.tools.base import Call, OwnAction, Plan, Result, SimplePlan, Tool, Turn
from harness_tui.tools.builtin.apply_patch import ApplyPatch
from harness_tui.tools.builtin.ask import Ask
from harness_tui.tools.builtin.bash import Bash
from harness_tui.tools.builtin.delegate import Delegate
from harness_tui.tools.builtin.delete import Delete
from harness_tui.tools.builtin.edit import Edit
from harness_tui.tools.builtin.explore import Explore
from harness_tui.tools.builtin.fetch import Fetch
from harness_tui.tools.builtin.glob import Glob
from harness_tui.tools.builtin.grep import Grep
from harness_tui.tools.builtin.job import CheckJob
from harness_tui.tools.builtin.mcp import McpCall
from harness_tui.tools.builtin.read import Read
from harness_tui.tools.builtin.skill import Skill
from harness_tui.tools.builtin.todo import SetTodos
from harness_tui.tools.builtin.write import Write
from harness_tui.tools.command_plan import CommandPlan
from harness_tui.tools.file_access import FileAccess

# In the order in which the model sees them.
_ALL = (
    Read,
    Grep,
    Glob,
    Edit,
    Write,
    Delete,
    ApplyPatch,
    Bash,
    SetTodos,
    Ask,
    Explore,
    Delegate,
    Fetch,
    CheckJob,
    Skill,
    McpCall,
)
TOOLS: dict[str, type[Tool]] = {tool.tool_name: tool for tool in _ALL}
_HALF_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # Other surrogates stand for bytes in file names.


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


async def plan(tool: Tool, call: Call, turn: Turn) -> Plan:
    workspace, journal = turn.workspace, turn.journal
    files = FileAccess(call, workspace, journal, turn.library)
    match tool:
        case Read() | Grep():
            return await tool.plan(files, workspace.outputs)
        case Glob() | Edit() | Write() | Delete() | ApplyPatch():
            return await tool.plan(files)
        case Bash():
            return await CommandPlan(call, turn, tool).prepare()
        case CheckJob():
            return tool.plan(call, turn.runner.jobs, journal.live, workspace.sandbox.abilities.sealed)
        case Delegate():
            return tool.plan(call, turn)
        case Fetch():
            return await tool.plan(call, turn.model.tunnel)
        case McpCall():
            return await tool.plan(call, turn.mcp, journal, turn.model.tunnel)
    return SimplePlan(lambda: _run_harmless(tool, call, turn), Harmless())


def _run_harmless(tool: Tool, call: Call, turn: Turn) -> Awaitable[Result | Plan]:
    match tool:
        case SetTodos():
            return tool.run(turn.journal)
        case Ask():
            return tool.run(turn.approvals)
        case Explore():
            return tool.run(call, turn.library.subagents, partial(turn.explore, turn, call.id))
        case Skill():
            return tool.run(turn.library.skills)
    assert isinstance(tool, OwnAction)
    return tool.work()
