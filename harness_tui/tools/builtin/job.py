"""The `job` tool."""

import asyncio
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from harness_tui.background import in_background
from harness_tui.commands.job import Job
from harness_tui.commands.job_input import MAX_INPUT
from harness_tui.commands.jobs import Jobs
from harness_tui.errors import ToolError
from harness_tui.journal.live import Live
from harness_tui.policy.intents import Harmless, SendInput
from harness_tui.project.secrets import refuse_placeholder
from harness_tui.tools import command_results
from harness_tui.tools.base import MAX_TIMEOUT, Call, HarmlessTool, Plan, Result, SimplePlan

_PATTERN_SECONDS, _ANSWER_SECONDS = 60, 1  # The waits with `until` and with `input`, if the call names none.
_MATCH_SECONDS = 0.25


class CheckJob(HarmlessTool, frozen=True):
    """Get a job's new output, after waiting up to `wait` seconds for it to end or to print the regex `until`; or stop
    it. `input` first goes to a background job's stdin, as a line.
    WHEN TO USE: once bash has started a job. WHEN NOT TO USE: to poll. DO NOT USE FOR: starting one."""

    tool_name = "job"

    id: int
    wait: Annotated[float, Meta(ge=0)] = 0
    stop: bool = False
    until: str = ""
    input: str = ""

    @property
    def subject(self) -> str:
        return f"{self.id} < {self.input.rstrip()}" if self.input else str(self.id)

    def plan(self, call: Call, jobs: Jobs, live: Live, is_sealed: bool) -> Plan:
        job = jobs.get(self.id)
        matches = _matcher(self.until) if self.until else None
        if not self.input or self.stop:
            return SimplePlan(lambda: self._run(call, jobs, live, matches), Harmless())
        refuse_placeholder(self.input)
        if not job.input or not jobs.is_running(self.id):
            raise ToolError(
                f"Job {self.id} takes no input. Only a running job that was started with `background` does."
            )
        if len(self.input) > MAX_INPUT or "\0" in self.input:
            raise ToolError(f"`input` holds up to {MAX_INPUT:,} characters, and no NUL. Put more in a file.")
        concern = "it is not confined" if job.profile.confinement == "none" and not is_sealed else ""
        intent = SendInput(self.input, concern or ("it can read secret files" if job.command.lent else ""))
        about_job = f"# It goes to: {job.command.text}\n# whose output ends:\n{job.output.last_lines(4)}"
        shown = f"{self.input.rstrip()}\n\n{about_job}"
        return SimplePlan(lambda: self._run(call, jobs, live, matches), intent, f"Type this into job {self.id}?", shown)

    async def _run(self, call: Call, jobs: Jobs, live: Live, matches: Callable[[str], bool] | None) -> Result:
        seconds = self.wait or (_PATTERN_SECONDS if matches else _ANSWER_SECONDS if self.input else 0)
        with jobs.awaited(self.id) as job:
            if self.stop:
                await jobs.stop(self.id)
            elif self.input and job.input:
                call.begin()
                await job.input.write(self.input.removesuffix("\n") + "\n")
            async with in_background(_show_output(job, live, call.id)):
                await jobs.wait(job, min(seconds, MAX_TIMEOUT), matches and jobs.printing(self.id, matches))
        return command_results.of_report(jobs.report(self.id))


def _matcher(source: str) -> Callable[[str], bool]:
    import regex  # Unlike `re`, it can give up on a pattern that would hold up the session.

    try:
        pattern = regex.compile(source, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ToolError(f"`until` is not a valid regular expression: {error}.") from error

    def matches(text: str) -> bool:
        try:
            return bool(pattern.search(text, timeout=_MATCH_SECONDS))
        except TimeoutError:
            raise ToolError("`until` takes too long to match. Give a simpler pattern.") from None

    return matches


async def _show_output(job: Job, live: Live, call_id: str) -> None:
    shown = ""
    try:
        while True:
            await asyncio.sleep(0.2)
            if shown != (shown := job.output.last_lines()):
                live.show_output(call_id, shown)
    finally:
        live.end_output(call_id)
