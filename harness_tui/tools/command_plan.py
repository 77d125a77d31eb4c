"""The plan of a `bash` call, which shows the command for approval and runs it under the verdict's profile."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial

from msgspec.structs import replace

from harness_tui.approval import hidden_paths, preview_report
from harness_tui.approval.command_paths import Resolver, inspect_command
from harness_tui.background import in_background
from harness_tui.changes.apply import NotAppliedError
from harness_tui.changes.recorder import Expectation
from harness_tui.commands import servers
from harness_tui.commands.job import SLOW_SECONDS, Job, ShellCommand
from harness_tui.commands.lending import Lending, Loan
from harness_tui.commands.preview import CommandPreview
from harness_tui.confinement.limits import ConfinementError
from harness_tui.formats import diffs
from harness_tui.paths import is_far_side
from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.intents import RunCommand
from harness_tui.policy.profile import AUTO, CHECK, IN_TERMINAL, UNCONFINED, Profile
from harness_tui.policy.shell import tables
from harness_tui.policy.verdict import Verdict
from harness_tui.project.secrets import refuse_placeholder
from harness_tui.protocol.data import Approval, FileChange
from harness_tui.protocol.requests import Answer
from harness_tui.text import some
from harness_tui.tools import command_results
from harness_tui.tools.base import MAX_TIMEOUT, Call, PendingApproval, Plan, Result, SimplePlan, Turn
from harness_tui.tools.builtin.bash import Bash
from harness_tui.tools.file_access import printed_whole
from harness_tui.undo import past

_LATE_PORT_SECONDS = 3
_SETTLE_SECONDS = 1  # Long enough to see a background command that fails at once.
_LISTEN_SECONDS, _PORT_LOOK_SECONDS = 10, 0.2
_VIEW_SECONDS = 600  # A command in a throw-away view does not become a job.
_THROWN_AWAY = "It ran offline, in a view of the workspace{} that was then thrown away."
_DETACHED = "What a command starts with & ends with it. To keep that running, leave out the & and set `background`."


class CommandPlan:
    intent: RunCommand

    def __init__(self, call: Call, turn: Turn, tool: Bash, is_edited: bool = False) -> None:
        """`is_edited` says that the person wrote the command at its approval."""
        self._call, self._turn, self._tool, self._is_edited = call, turn, tool, is_edited
        self._workspace, self._journal, self._runner = turn.workspace, turn.journal, turn.runner
        self._resolver = Resolver(turn.workspace.sandbox)
        self._preview = CommandPreview(turn.workspace, turn.runner, self._resolver)
        self._lending = Lending(turn.workspace, turn.runner, tool.lend)
        self._obstacle = ""  # Why confinement failed, once it has.
        self._has_searched = False  # For hidden files that the command could read unconfined.
        self._job: Job | None = None

    async def prepare(self) -> "CommandPlan":
        tool, call, workspace = self._tool, self._call, self._workspace
        if call.caller != "subagent":  # Subagents run side by side, so one cannot know that no command is running.
            await self._runner.update_shared_folders()
        if call.caller in ("person", "check"):
            # The person wrote these, and their paths are not judged.
            intent = RunCommand(CommandLine(tool.command), confines=workspace.sandbox.abilities.confines)
        else:
            refuse_placeholder(tool.command)
            intent = await inspect_command(self._resolver, tool.command, await workspace.file_rules())
        escapes = "it asks to run unconfined" if tool.unconfined else ""
        may_try = workspace.project.settings.previews or workspace.mode in ("auto", "all")
        self.intent = intent._replace(
            escapes=escapes, edited=self._is_edited, background=tool.background, at_start=bool(tool.at), may_try=may_try
        )
        call.cleanup.push_async_callback(self._close)
        return self

    async def _close(self) -> None:
        await self._preview.close()
        if self._job:
            await self._job.close()
        await self._workspace.secrets.learn_if_possible(self._job.secret_files if self._job else None)

    @contextlib.asynccontextmanager
    async def approval(self, verdict: Verdict) -> AsyncIterator[PendingApproval]:
        caution = "It runs project code, so this trusts whatever the agent writes there." if verdict.runs_code else ""
        caution = " ".join(filter(None, (caution, *(tables.ALSO_COVERS.get(rule) for rule in verdict.rules))))
        asked = Approval("command", "Run this command?", self._tool.command, caution=caution)
        showing = self._preview.showing(self.intent, verdict, self._tool.timeout, self._obstacle)
        async with showing as (shown, filling):
            yield PendingApproval(replace(asked, preview=shown, needs_terminal=verdict.needs_terminal), filling)

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        step = await (self._obey(answer) if answer else self._run_unasked(verdict))
        if not isinstance(step, Result) or self._call.caller != "model":
            return step
        script, sandbox = self.intent.line.script, self._workspace.sandbox
        names = {command.name for command in script.commands}
        if names & {"cat", "nl"}:
            step = step._replace(printed=await printed_whole(sandbox, self.intent.paths.reads, step.output))
        if script.detaches and names.isdisjoint(("wait", "kill", "pkill", "trap")):
            step = step._replace(output=f"{step.output}\n[{_DETACHED}]")
        if self._is_edited:
            remark = f"The person changed the command before it ran, to: {self._tool.command}"
            step = step._replace(output=f"{step.output}\n[{remark}]")
        return step

    async def _obey(self, answer: Answer) -> Result | Plan:
        if answer.choice == "keep":
            return await self._apply_preview()
        await self._preview.close()
        if answer.choice == "edit" and answer.text != self._tool.command:
            self._journal.note(f"You changed the command to: {answer.text}")
            self._call.edited_command = answer.text
            edited = replace(self._tool, command=answer.text)
            return await CommandPlan(self._call, self._turn, edited, is_edited=True).prepare()
        await self._runner.update_shared_folders()
        return await self._run(IN_TERMINAL if answer.choice == "terminal" else UNCONFINED)

    async def _run_unasked(self, verdict: Verdict) -> Result | Plan:
        if verdict.runs_unconfined and not (self._has_searched or self.intent.edited or self._call.caller == "check"):
            self._has_searched, mode = True, self._journal.choice.mode
            self.intent = await hidden_paths.if_unconfined(self._workspace.sandbox, self.intent, mode)
            return self
        if self._obstacle:
            self._journal.note(f"It runs unconfined, since {self._obstacle}.", "warning")
        try:
            step = await self._lending.next_step(self.intent.file_rules) if verdict.profile == AUTO else ""
            if isinstance(step, Loan):
                return SimplePlan(partial(self._granted, step), step.intent, step.title, self._tool.command)
            return self._escaping(step) if step else await self._run(verdict.profile)
        except ConfinementError as error:
            if verdict.profile == CHECK:
                raise  # Without its view, there is no approval to fall back on.
            self._obstacle = str(error)
            return self._escaping(f"it could not be confined: {error}")

    async def _granted(self, loan: Loan) -> Plan:
        loan.grant()
        return self

    def _escaping(self, reason: str) -> Plan:
        """The same command, to be judged again as one that cannot run confined."""
        self._call.not_begun()
        self.intent, self._job = self.intent._replace(escapes=reason), None
        return self

    async def _run(self, profile: Profile) -> Result | Plan:
        tool, call, intent = self._tool, self._call, self.intent
        profile = self._runner.with_usable_capture(tool.command, profile)
        in_background = tool.background and profile.environment != "terminal"
        if profile.capture == "person" and not intent.line.objections:
            profile = profile._replace(capture="none")
        timeout = tool.timeout if in_background else min(tool.timeout, MAX_TIMEOUT)
        timeout = timeout or (SLOW_SECONDS if call.caller == "subagent" else 0)
        may_become_job = not timeout and call.caller == "model" and profile not in (IN_TERMINAL, CHECK)
        timeout = timeout or (_VIEW_SECONDS if profile == CHECK else 0)
        ledger = self._journal.ledger
        command = ShellCommand(
            tool.command,
            timeout or None,
            in_background,
            ends_on_disconnect=may_become_job,
            file_rules=intent.file_rules,
            exposure=intent.exposure,
            lent=self._lending.lent,
            expected=await self._preview.expectation(intent) if profile.capture == "snapshot" else Expectation(),
            taken_back=await past.to_take_back(self._workspace, ledger, ledger.first) if tool.at else (),
            on_start=call.begin,
        )
        job = self._job = self._runner.run(command, profile)
        if profile == CHECK and call.caller != "check":
            job.notes.append(_THROWN_AWAY.format(" from before this session's changes," if tool.at else ""))
        if in_background:
            return await self._report_start(job)
        with call.streaming(job):
            has_ended = await job.wait(unless_slow=may_become_job)
        if not has_ended:
            self._turn.became_jobs.append(number := self._add_job(job))
            with self._runner.jobs.awaited(number):
                await self._look_for_ports(job)
            return command_results.of_slow_command(number, self._runner.jobs.report(number))
        if not job.abort:
            self._compare_with_preview(job.changes)
            return command_results.of_exit(job)
        if job.abort.needs_unconfined:
            return self._escaping(f"{job.abort.reason}. So its confined run was ended. {job.rollback.rstrip('.')}")
        self._journal.note(job.rollback.replace("Its", "That command's", 1), "warning")
        return command_results.of_refusal(job, job.abort)

    async def _report_start(self, job: Job) -> Result:
        try:
            await job.started.wait()
            await self._wait_until_up(job)
        except asyncio.CancelledError:
            await job.stop()
            raise
        if job.task.done() and isinstance(error := job.task.exception(), ConfinementError):
            raise error
        return command_results.of_report(self._runner.jobs.report(self._add_job(job)))

    async def _wait_until_up(self, job: Job) -> None:
        """What may be a server is waited for until it listens, or asks a question."""
        settled, may_listen = time.monotonic() + _SETTLE_SECONDS, servers.may_listen(job.command.text)

        def is_up() -> bool:
            return bool(job.listens_at) or (time.monotonic() > settled and job.output.ends_in_prompt)

        async def look() -> None:
            while may_listen and not job.listens_at:
                await asyncio.sleep(_PORT_LOOK_SECONDS)
                await self._look_for_ports(job)

        async with in_background(look()):
            await self._runner.jobs.wait(job, _LISTEN_SECONDS if may_listen else _SETTLE_SECONDS, is_up)

    async def _look_for_ports(self, job: Job) -> None:
        """A confined job reports its own."""
        if job.profile.confinement == "none":
            job.listens_at = await servers.ports_of(self._workspace.sandbox, job.name)
            if is_far_side() and self._workspace.sandbox.abilities.local:
                job.ports = tuple((port, port) for port in job.listens_at)
            job.on_ports()

    def _add_job(self, job: Job) -> int:
        """On the far side, a port that opens late must still be forwarded to the person's machine."""

        async def follow_ports() -> None:
            while not (await asyncio.wait([job.task], timeout=_LATE_PORT_SECONDS))[0]:
                await self._look_for_ports(job)

        if is_far_side() and job.profile.confinement == "none":
            self._workspace.background.spawn(follow_ports())
        return self._runner.jobs.add(job)

    def _compare_with_preview(self, made: Sequence[FileChange]) -> None:
        """Beside a slow command, the snapshot holds only part of the changes, or other commands' changes too."""
        previewed = None if self._turn.became_jobs else self._preview.previewed
        if previewed is not None and (differing := preview_report.differences(previewed, made)):
            self._journal.note(f"The real run differed from its preview in {some(differing)}.", "warning")

    async def _apply_preview(self) -> Result:
        job = self._preview.job
        assert job and job.trial
        result, trial = command_results.of_exit(job), job.trial
        self._call.begin()
        try:
            await self._workspace.changes.apply(self._tool.command, [*trial.changes, *trial.touched])
        except NotAppliedError as error:
            self._journal.note(f"That command's changes could not be applied. {error}", "warning")
            remark = f"It ran as a preview, whose changes could not be applied. {error}"
            return Result(f"{result.output}\n[{remark}]", "not applied", "failed")
        output = f"{result.output}{job.changed.take()}\n[The person applied the changes of an offline, confined run.]"
        summary = result.summary or diffs.tally(preview_report.notable(trial.changes))
        return result._replace(output=output, summary=summary)
