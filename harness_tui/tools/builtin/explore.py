"""The `explore` tool. Each call that its subagent makes is judged separately."""

from collections.abc import Awaitable, Callable, Mapping

from harness_tui.errors import ToolError
from harness_tui.project.instructions.library import Definition
from harness_tui.tools.base import Call, HarmlessTool, Result

_GENERAL = ("", "explore", "general", "general-purpose", "plan")  # Other harnesses have these built in.


class Explore(HarmlessTool, frozen=True):
    """A read-only subagent researches and reports. Several in one reply run side by side.
    WHEN TO USE: broad searches. WHEN NOT TO USE: a known file. DO NOT USE FOR: changes (delegate)."""

    tool_name = "explore"
    side_by_side = True

    task: str
    agent: str = ""

    async def run(
        self, call: Call, known: Mapping[str, Definition], start: Callable[[str, Definition | None], Awaitable[Result]]
    ) -> Result:
        role = named_subagent(self.agent, known)
        call.begin()
        return await start(self.task, role)


def named_subagent(name: str, known: Mapping[str, Definition]) -> Definition | None:
    if name not in known and name.lower() not in _GENERAL:
        raise ToolError(f"There is no subagent {name!r}. Leave it out, or name {', '.join(known) or 'none'}.")
    return known.get(name)
