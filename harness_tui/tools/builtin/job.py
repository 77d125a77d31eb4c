"""The `job` tool."""

import asyncio
from typing import Annotated

from msgspec import Meta

from harness_tui.background import in_background
from harness_tui.commands.jobs import Jobs
from harness_tui.journal.live import Live
from harness_tui.tools import command_results
from harness_tui.tools.base import MAX_TIMEOUT, HarmlessTool, Result


class CheckJob(HarmlessTool, frozen=True):
    """Get a job's new output, after waiting up to `wait` seconds for it to end, or stop it.
    WHEN TO USE: once bash has started a job. WHEN NOT TO USE: to poll. DO NOT USE FOR: starting one."""

    tool_name = "job"

    id: int
    wait: Annotated[float, Meta(ge=0)] = 0
    stop: bool = False

    async def run(self, jobs: Jobs, live: Live, call_id: str) -> Result:
        if self.stop:
            await jobs.stop(self.id)
        async with in_background(self._show_output(jobs, live, call_id)):
            return command_results.of_report(await jobs.report(self.id, min(self.wait, MAX_TIMEOUT)))

    async def _show_output(self, jobs: Jobs, live: Live, call_id: str) -> None:
        shown = ""
        try:
            while True:
                await asyncio.sleep(0.2)
                if shown != (shown := jobs.last_lines(self.id)):
                    live.show_output(call_id, shown)
        finally:
            live.end_output(call_id)
