"""The `explore` tool. Each call of its subagent is judged in its turn."""

from harness_tui.tools.base import Call, HarmlessTool, Result


class Explore(HarmlessTool, frozen=True):
    """A read-only subagent researches and reports. Several in one reply run side by side.
    WHEN TO USE: broad searches. WHEN NOT TO USE: a known file. DO NOT USE FOR: changes."""

    tool_name = "explore"
    side_by_side = True

    task: str

    async def run(self, call: Call) -> Result:
        call.begin()
        return await call.turn.subagent(call, self.task)
