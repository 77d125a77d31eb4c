"""The `job` tool."""

from harness_tui.tools.base import Call, HarmlessTool, Result


class CheckJob(HarmlessTool, frozen=True):
    """Get a background job's new output, or stop it.
    WHEN TO USE: after bash with background. WHEN NOT TO USE: to wait in a loop. DO NOT USE FOR: starting one."""

    tool_name = "job"

    id: int
    stop: bool = False

    async def run(self, call: Call) -> Result:
        return Result(await call.workspace.jobs.report(self.id, self.stop))
