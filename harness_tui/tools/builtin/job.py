"""The `job` tool."""

import asyncio
from typing import Annotated

from msgspec import Meta

from harness_tui.background import in_background
from harness_tui.commands.jobs import Report
from harness_tui.tools.base import MAX_TIMEOUT, Call, HarmlessTool, Result


class CheckJob(HarmlessTool, frozen=True):
    """Get a job's new output, after waiting up to `wait` seconds for it to end, or stop it.
    WHEN TO USE: once bash has started a job. WHEN NOT TO USE: to poll. DO NOT USE FOR: starting one."""

    tool_name = "job"

    id: int
    wait: Annotated[float, Meta(ge=0)] = 0
    stop: bool = False

    async def run(self, call: Call) -> Result:
        jobs = call.workspace.jobs
        if self.stop:
            await jobs.stop(self.id)
        async with in_background(self._show_output(call)):
            return result_of_job(await jobs.report(self.id, min(self.wait, MAX_TIMEOUT)))

    async def _show_output(self, call: Call) -> None:
        shown = ""
        try:
            while True:
                await asyncio.sleep(0.2)
                if shown != (shown := call.workspace.jobs.last_lines(self.id)):
                    call.journal.live.show_output(call.id, shown)
        finally:
            call.journal.live.end_output(call.id)


def result_of_job(report: Report) -> Result:
    return Result(report.text, report.summary, "failed" if report.failed else "ok", source=report.unread)
