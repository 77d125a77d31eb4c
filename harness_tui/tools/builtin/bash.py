"""The `bash` tool: a command runs read-only, watched or unconfined, as the verdict and the person decide."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from harness_tui.approval import git_effects, git_prediction, hidden_paths, prediction, preview_report
from harness_tui.approval.command_paths import Resolver, inspect_command
from harness_tui.background import in_background
from harness_tui.changes import snapshot_capture
from harness_tui.changes.apply import NotAppliedError
from harness_tui.command_output import Output
from harness_tui.confinement.denials import worth_naming
from harness_tui.confinement.limits import ConfinementError
from harness_tui.errors import HarnessError, explain
from harness_tui.formats import diffs
from harness_tui.fs.files import Change
from harness_tui.paths import from_home
from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.intents import LendSecrets, RunCommand
from harness_tui.policy.judge import judge_preview
from harness_tui.policy.paths import inside
from harness_tui.policy.shell import tables
from harness_tui.policy.verdict import How, Verdict
from harness_tui.preview.trial_run import TrialRun
from harness_tui.project.secrets import refuse_placeholder
from harness_tui.project.virtualenv import activated
from harness_tui.protocol.data import Approval, FileChange, Preview
from harness_tui.protocol.requests import Answer
from harness_tui.sandbox.origin import Copy
from harness_tui.text import some
from harness_tui.tools import auto, outlasting, unwatched
from harness_tui.tools.base import (
    MAX_TIMEOUT,
    Call,
    PendingApproval,
    Plan,
    RefusedError,
    Result,
    SimplePlan,
    Tool,
    result_of,
)
from harness_tui.tools.builtin.job import result_of_job
from harness_tui.tools.confined_run import ConfinedRun
from harness_tui.tools.file_access import printed_whole

PREVIEW_SECONDS = 30
_NOT_A_JOB = "Undo does not cover a job."
_DETACHED = "What a command starts with & ends with it. To keep that running, leave out the & and set `background`."
_NOT_IGNORED = "Undo covers the workspace, but not its ignored folders."


class Bash(Tool, frozen=True):
    """Run bash in the workspace, without a terminal; `cd` does not last. It is ended after `timeout` seconds,
    or with none becomes a job after 30. `background` starts a job such as a server.
    `unconfined` asks for credentials or outside paths, `lend` for secret files.
    WHEN TO USE: tests, builds, git. WHEN NOT TO USE: if another tool fits.
    DO NOT USE FOR: cat, grep, find or sed on files."""

    tool_name = "bash"
    for_subagents = True

    command: str
    timeout: Annotated[float, Meta(ge=0)] = 0
    background: bool = False
    unconfined: bool = False
    lend: tuple[str, ...] = ()

    async def plan(self, call: Call, edited: bool = False) -> Plan:
        await _keep_up(call)
        resolver = Resolver(call.sandbox)
        if call.caller in ("person", "check"):
            # The person wrote these, and their paths are not judged.
            intent = RunCommand(CommandLine(self.command), confines=call.sandbox.abilities.confines)
        else:
            refuse_placeholder(self.command)
            intent = await inspect_command(resolver, self.command, await call.file_rules())
        escapes = "it asks to run unconfined" if self.unconfined else ""
        intent = intent._replace(escapes=escapes, edited=edited, background=self.background)
        plan = _CommandPlan(call, self, intent, resolver)
        call.cleanup.push_async_callback(lambda: call.workspace.secrets.learn_if_possible(plan.secret_files))
        return plan


@dataclass
class _CommandPlan:
    call: Call
    tool: Bash
    intent: RunCommand
    resolver: Resolver
    failure: str = ""  # Why confinement failed, once it has.
    has_loan: bool = False  # The secret files that it asks for have been lent.
    has_searched: bool = False  # For the hidden files that it could read unconfined.
    exposed: Sequence[str] = ()  # The other secret files that it can read, since this machine cannot hide them.
    predicted: prediction.Prediction | None = None
    in_git: git_prediction.GitPrediction = git_prediction.NOTHING
    trial: TrialRun | None = None
    previewed: list[Change] | None = None
    secret_files: list[str] | None = None  # All that the command can have read, if that is known without a look.

    @property
    def _timeout(self) -> float | None:
        """None for a command that goes on as a job, and for the person's own."""
        if self.tool.timeout:
            return min(self.tool.timeout, MAX_TIMEOUT)
        return outlasting.SECONDS if self.call.caller == "subagent" else None

    @contextlib.asynccontextmanager
    async def prompt(self, verdict: Verdict) -> AsyncIterator[PendingApproval]:
        if obstacle := self._no_preview():
            shown, covers = await self._prediction(verdict), _NOT_A_JOB if self.tool.background else _NOT_IGNORED
            warnings = (*shown.warnings, f"No preview: {obstacle}. {covers}")
            self._warm_up()
            yield PendingApproval(self._approval(verdict, replace(shown, warnings=warnings)))
            return
        trial = self._new_trial()
        seconds = min(self.tool.timeout or PREVIEW_SECONDS, PREVIEW_SECONDS)
        async with in_background(trial.preview(activated(self.tool.command), seconds)) as running:
            shown = await self._prediction(verdict)
            async with in_background(self._preview(trial, running, shown, verdict)) as filling:
                filling.add_done_callback(lambda _: self._warm_up())
                yield PendingApproval(self._approval(verdict, replace(shown, state="running")), filling)

    def _warm_up(self) -> None:
        workspace = self.call.workspace
        workspace.background.spawn(snapshot_capture.warm_up(workspace.undo_store, self.call.journal))

    def _no_preview(self) -> str:
        if not self.call.workspace.project.settings.previews:
            return "previews are turned off"
        if self.tool.background:
            return "it runs in the background"
        return self.failure or self.call.sandbox.abilities.cannot_confine

    def _approval(self, verdict: Verdict, shown: Preview) -> Approval:
        caution = "It runs project code, so this trusts whatever the agent writes there." if verdict.runs_code else ""
        caution = " ".join(filter(None, (caution, *(tables.ALSO_COVERS.get(rule) for rule in verdict.rules))))
        approval = Approval("command", "Run this command?", self.tool.command, preview=shown, caution=caution)
        return replace(approval, needs_terminal=verdict.needs_terminal)

    async def _prediction(self, verdict: Verdict) -> Preview:
        writes = self.intent.line.writes
        self.predicted = await prediction.predict(self.resolver, writes)
        self.in_git = await git_prediction.predict(self.call.sandbox, self.intent.line.script)
        shown = await prediction.shown(self.call.sandbox, self.predicted, verdict.runs_code or not writes)
        return replace(shown, git=git_effects.in_order([*self.in_git.beyond, *self.in_git.history]))

    async def _preview(
        self, trial: TrialRun, running: Awaitable[None], predicted: Preview, verdict: Verdict
    ) -> Preview:
        changed = []
        try:
            await running
            if blank := worth_naming(trial.read_masks, self.tool.command, trial.exit_code):
                trial.gaps.append(f"it reads a blank in place of {some(sorted(blank))}")
            changed = preview_report.notable(trial.changes)
            shown = await preview_report.report(
                self.call.sandbox, trial, changed, predicted, verdict.unseen, self.intent.line, self.in_git
            )
            self.previewed = None if trial.stopped else changed
        except (HarnessError, OSError) as error:
            shown = replace(predicted, warnings=(*predicted.warnings, f"Could not preview: {explain(error)}."))
        verdict = judge_preview([*(change.path for change in changed), *sorted(trial.blocked)], self.intent.file_rules)
        if verdict.decision == "refuse":
            raise RefusedError(verdict.reason)
        return shown

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        step, script = await self._run(verdict, answer), self.intent.line.script
        if not isinstance(step, Result) or self.call.caller != "model":
            return step
        names = {command.name for command in script.commands}
        if names & {"cat", "nl"}:
            step = step._replace(printed=await printed_whole(self.call, self.intent.paths.reads, step.output))
        if script.detaches and names.isdisjoint(("wait", "kill", "pkill", "trap")):
            step = step._replace(output=f"{step.output}\n[{_DETACHED}]")
        return step

    async def _run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        if answer:
            return await self._obey(answer)
        if verdict.runs_unconfined and not (self.has_searched or self.intent.edited or self.call.caller == "check"):
            self.intent = await hidden_paths.if_unconfined(
                self.call.sandbox, self.intent, self.call.journal.choice.mode
            )
            self.has_searched = True
            return self
        try:
            match verdict.how:
                case "tracked":
                    if self.failure:
                        self.call.journal.note(f"It runs unconfined, since {self.failure}.", "warning")
                    return await self._for_real()
                case "watched":
                    return self._lending() or await self._exposing() or await self._watched()
                case "dropped layer":
                    return await self._in_layer()
                case "untracked":
                    async with snapshot_capture.by_the_person(self.call.workspace.undo_store, self.call.journal):
                        self.call.begin()
                        return await self._unwatched(verdict.how)
                case "reading" | "online" | "read-only":
                    self.call.begin()
                    return await self._unwatched(verdict.how)
        except ConfinementError as error:
            if self.call.caller == "check":
                raise  # It has no prompt to fall back on.
            self.call.not_begun()
            self.failure = str(error)
            self.intent = self.intent._replace(escapes=f"it could not be confined: {error}")
            return self

    async def _unwatched(self, how: How, ended: Callable[[], None] = lambda: None) -> Result:
        return await unwatched.run(self.call, self.tool.command, how, self._timeout, self.intent.exposure, ended)

    async def _obey(self, answer: Answer) -> Result | Plan:
        if self.trial and answer.choice == "keep":
            return await _keep(self.call, self.tool.command, self.trial)
        if self.trial:
            await self.trial.close()
        if answer.choice == "edit" and answer.text != self.tool.command:
            self.call.journal.note(f"You changed the command to: {answer.text}")
            self.call.rewritten = rewritten = replace(self.tool, command=answer.text)
            return await rewritten.plan(self.call, edited=True)
        await _keep_up(self.call)
        return await (self._in_terminal() if answer.choice == "terminal" else self._for_real())

    def _new_trial(self) -> TrialRun:
        self.trial = self.call.turn.standby_preview.take()
        self.call.cleanup.push_async_callback(self.trial.close)
        return self.trial

    async def _in_layer(self) -> Result:
        trial = self._new_trial()
        with self.call.streaming() as (_, sink):
            await trial.run(activated(self.tool.command), self._timeout or MAX_TIMEOUT, sink)
        gaps = f"\n[It ran in a copy of the workspace, where {'; '.join(trial.gaps)}.]" if trial.gaps else ""
        return result_of(trial.output, trial.exit_code, trial.stopped, gaps if trial.exit_code else "")

    def _lent(self) -> list[str]:
        place = self.call.sandbox.command_directory
        paths = (os.path.normpath(os.path.join(place, os.path.expanduser(name))) for name in self.tool.lend)
        return [inside(place, path) or from_home(path) for path in paths]

    def _lending(self) -> Plan | None:
        async def go_on() -> Plan:
            self.has_loan = True
            return self

        if not self.tool.lend or self.has_loan:
            return None
        title = f"Lend {some(self._lent())} to this confined command?"
        return SimplePlan(go_on, LendSecrets(self._lent(), self.intent.file_rules), title, self.tool.command)

    async def _exposing(self) -> Plan | None:
        """Where secret files cannot be hidden from it, the person is asked about each once."""
        call, answered = self.call, self.call.workspace.watching.in_place.exposed
        if call.sandbox.abilities.namespaces:
            return None
        confined = call.sandbox.confinement()
        secrets = confined.cannot_hide(await confined.hidden())
        self.exposed = [name for name in secrets if name not in self._lent()]
        new = [name for name in self.exposed if not answered.get(name)]
        intent = LendSecrets(self.exposed, self.intent.file_rules, cannot_hide=True)
        verdict = call.judge(intent)
        is_ruled_out = verdict.decision != "run" and not verdict.rules
        if verdict.decision == "run" or not (new or is_ruled_out):
            return None
        if is_ruled_out or not answered.keys().isdisjoint(new):
            self.intent = self.intent._replace(escapes=f"this machine cannot hide {some(self.exposed)} from it")
            return self

        async def go_on() -> Plan:
            answered.update(dict.fromkeys(new, True))
            return self

        answered.update(dict.fromkeys(new, False))
        title = f"Let commands in auto read {some(new)}?"
        return SimplePlan(go_on, intent._replace(paths=new), title, self.tool.command)

    async def _watched(self) -> Result | Plan:
        call, command, noun = self.call, self.tool.command, "job" if self.tool.background else "command"
        run = ConfinedRun(call.turn, command, self.intent.file_rules, [*self._lent(), *self.exposed], noun)
        call.begin()
        if self.tool.background:
            output = Output()
            work = partial(run.run_as_job, output.add)
            return result_of_job(await call.workspace.jobs.start(command, work, output, run, self.tool.timeout))
        outcome = await auto.run(call, run, command, self._timeout)
        if not isinstance(outcome, auto.NeedsNoWalls):
            self.secret_files = run.secret_files
            return outcome
        self.intent = self.intent._replace(escapes=outcome.reason)
        return self

    async def _track(self) -> Callable[[], None]:
        """Returns what to call when the command has ended."""
        call, predicted = self.call, self.predicted
        # A file that appeared in an ignored folder while the prompt was open must be backed up too.
        if not predicted or predicted.may_grow:
            resolver = Resolver(call.sandbox) if predicted else self.resolver
            predicted = await prediction.predict(resolver, self.intent.line.writes)
        named = [change.path for change in [*predicted.changes, *(self.previewed or ())]]
        lingers = self._timeout or outlasting.SECONDS
        return await call.turn.tracker.begin(self.tool.command, named, lingers, self._compare)

    def _compare(self, made: list[FileChange]) -> None:
        if self.call.turn.became_jobs:
            return  # The scan then holds only part of its changes, or those of others too.
        if self.previewed is not None and (differing := preview_report.differences(self.previewed, made)):
            self.call.journal.note(f"The real run differed from its preview in {some(differing)}.", "warning")

    async def _for_real(self) -> Result:
        call, command = self.call, self.tool.command
        if self.tool.background:
            call.begin()
            result = await unwatched.start_job(call, command, self.tool.timeout, self.intent.exposure)
        else:
            ended = await self._track()
            call.begin()
            result = await self._unwatched("tracked", ended)
        remark = f"\n[The person changed the command before it ran, to: {command}]" if self.intent.edited else ""
        return result._replace(output=result.output + remark)

    async def _in_terminal(self) -> Result:
        """The client runs it, between this backup and its report of the exit status."""
        ended = await self._track()
        try:
            self.call.begin()
            approval = Approval("terminal", "Running in your terminal", self.tool.command)
            answer = await self.call.turn.approvals.ask(approval)
        finally:
            ended()
        if answer.choice != "yes":
            return Result("It was handed to the person's terminal, and may have run.", status="may have run")
        said, code = "The person ran it in their own terminal, so its output is not available.", answer.exit_code
        return Result(f"Exit {code}: {said}", f"exit {code}", "failed") if code else Result(said)


async def _keep_up(call: Call) -> None:
    """Sub-agents run side by side, so one cannot know that no other command is running."""
    if not isinstance(copy := call.sandbox, Copy) or call.caller == "subagent":
        return
    if warning := await copy.keep_up(bool(call.workspace.jobs.running), call.turn.standby_preview.drop):
        call.journal.note(warning, "warning", for_model=True)


async def _keep(call: Call, command: str, trial: TrialRun) -> Result:
    result = result_of(trial.output, trial.exit_code, "")
    call.begin()
    try:
        await snapshot_capture.apply_exactly(call.workspace, call.journal, command, [*trial.changes, *trial.touched])
    except NotAppliedError as error:
        call.journal.note(f"That command's changes could not be kept. {error}", "warning")
        return Result(
            f"{result.output}\n[It ran in a layer, whose changes could not be kept. {error}]", "not kept", "failed"
        )
    output = f"{result.output}\n[The person kept the changes of an offline, confined run.]"
    return result._replace(output=output, summary=result.summary or diffs.tally(preview_report.notable(trial.changes)))
