"""The `bash` tool: a command runs read-only, in a layer or for real, as the verdict and the person decide."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import AbstractAsyncContextManager
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from harness_tui.approval import prediction, preview
from harness_tui.approval.command_paths import Resolver, survey
from harness_tui.background import in_background
from harness_tui.confinement.spec import ConfinementError
from harness_tui.errors import HarnessError, explain
from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import RunCommand
from harness_tui.policy.judge import judge_preview
from harness_tui.policy.verdict import How, Verdict
from harness_tui.protocol.data import FileChange, Preview, Question
from harness_tui.protocol.requests import Answer
from harness_tui.sandbox.files import Change
from harness_tui.sandbox.layer import Layer
from harness_tui.sandbox.output import Output
from harness_tui.text import some
from harness_tui.tools.base import Plan, Prompt, Tool
from harness_tui.tools.call import Call, RefusedError, Result
from harness_tui.workspace import diffs, git, tracking

MAX_TIMEOUT = 3600
PREVIEW_SECONDS = 30
_CONFINED = (
    "\n[It ran confined: no network, no secret files, no writes outside the workspace, an empty home folder, "
    "and folders that were there before cannot be renamed but by mv. "
    "If that is why it failed, call again with unconfined=true.]"
)


class Bash(Tool, frozen=True):
    """Run bash in the workspace, without a terminal; `cd` does not last. `timeout` is in seconds. `background`
    starts a job such as a server. `unconfined` asks for the network or outside paths.
    WHEN TO USE: tests, builds, git. WHEN NOT TO USE: if another tool fits.
    DO NOT USE FOR: cat, grep, find or sed on files."""

    tool_name = "bash"
    for_subagents = True

    command: str
    timeout: Annotated[float, Meta(gt=0)] = 30
    background: bool = False
    unconfined: bool = False

    async def plan(self, call: Call, edited: bool = False) -> Plan:
        call.cleanup.push_async_callback(call.workspace.secrets.learn_if_possible)
        resolver = Resolver(call.backend)
        if call.caller in ("person", "check"):
            # The person wrote these, and their paths are not judged.
            intent = RunCommand(CommandLine(self.command), confines=call.backend.abilities.confines)
        else:
            intent = await survey(resolver, self.command, await call.file_rules())
        if self.background or self.unconfined:
            intent = intent._replace(
                escapes="it runs in the background" if self.background else "it asks to run unconfined"
            )
        return _CommandPlan(call, self, intent._replace(edited=edited), resolver)


class _CommandPlan:
    def __init__(self, call: Call, tool: Bash, intent: RunCommand, resolver: Resolver) -> None:
        self.intent = intent
        self._call = call
        self._tool = tool
        self._resolver = resolver
        self._timeout = min(tool.timeout, MAX_TIMEOUT)
        self._cannot_confine = call.backend.abilities.cannot_confine
        self._predicted: prediction.Prediction | None = None
        self._layer: Layer | None = None
        self._previewed: list[Change] | None = None

    @contextlib.asynccontextmanager
    async def prompt(self, verdict: Verdict) -> AsyncIterator[Prompt]:
        workspace = self._call.workspace
        if obstacle := self._no_preview():
            covers = (
                "does not cover a job" if self._tool.background else "covers the workspace, but not its ignored folders"
            )
            shown = await self._prediction(verdict)
            shown = replace(shown, warnings=(*shown.warnings, f"No preview: {obstacle}. Undo {covers}."))
            workspace.warm_up()
            yield Prompt(self._question(verdict, shown))
            return
        layer = self._layer = self._new_layer()
        async with in_background(layer.preview(self._tool.command, min(self._timeout, PREVIEW_SECONDS))) as trial:
            shown = await self._prediction(verdict)
            async with in_background(self._preview(layer, trial, shown, verdict)) as filling:
                filling.add_done_callback(lambda _: workspace.warm_up())
                yield Prompt(self._question(verdict, replace(shown, state="running")), filling)

    def _no_preview(self) -> str:
        if not self._call.workspace.project.settings.previews:
            return "previews are turned off"
        return "it runs in the background" if self._tool.background else self._cannot_confine

    def _question(self, verdict: Verdict, shown: Preview) -> Question:
        caution = "It runs project code, so this trusts whatever the agent writes there." if verdict.runs_code else ""
        question = Question("command", "Run this command?", self._tool.command, preview=shown, caution=caution)
        return replace(question, needs_terminal=verdict.needs_terminal)

    async def _prediction(self, verdict: Verdict) -> Preview:
        writes = self.intent.line.writes
        self._predicted = await prediction.predict(self._resolver, writes)
        return await prediction.shown(self._call.backend, self._predicted, verdict.runs_code or not writes)

    async def _preview(self, layer: Layer, trial: Awaitable[None], predicted: Preview, verdict: Verdict) -> Preview:
        changed = []
        try:
            await trial
            changed = preview.notable(layer.changes)
            shown = await preview.report(self._call.backend, layer, changed, predicted, verdict.unseen)
            self._previewed = None if layer.stopped else changed
        except (HarnessError, OSError) as error:
            shown = replace(predicted, warnings=(*predicted.warnings, f"Could not preview: {explain(error)}."))
        verdict = judge_preview([change.path for change in changed], self.intent.file_rules)
        if verdict.decision == "refuse":
            raise RefusedError(verdict.reason)
        return shown

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        if answer:
            return await self._obey(answer)
        if verdict.how == "tracked":
            if self._cannot_confine != self._call.backend.abilities.cannot_confine:
                self._call.journal.note(f"It runs unconfined, since {self._cannot_confine}.", "warning")
            return await self._for_real()
        try:
            return await (self._in_layer if verdict.how in ("layer", "dropped layer") else self._untracked)(verdict.how)
        except ConfinementError as error:
            self._call.not_begun()
            self._cannot_confine = str(error)
            self.intent = self.intent._replace(escapes=f"it could not be confined: {error}")
            return self

    async def _obey(self, answer: Answer) -> Result | Plan:
        if self._layer and answer.choice == "keep":
            return await _keep(self._call, self._layer, "\n[The person kept the changes of an offline, confined run.]")
        if self._layer:
            await self._layer.close()
        if answer.choice == "edit" and answer.text != self._tool.command:
            self._call.journal.note(f"You changed the command to: {answer.text}")
            return await replace(self._tool, command=answer.text).plan(self._call, edited=True)
        return await (self._in_terminal() if answer.choice == "terminal" else self._for_real())

    async def _untracked(self, how: How) -> Result:
        call, env = self._call, {} if how == "untracked" else dict(git.SAFE_GIT)
        if env and call.backend.abilities.local:
            # With `.` on PATH, a file in the workspace could pose as `ls`.
            env["PATH"] = ":".join(filter(os.path.isabs, os.get_exec_path()))
        call.begin()
        return await self._execute(env, confined=how == "read-only")

    async def _execute(self, env: dict[str, str], confined: bool = False) -> Result:
        call, command = self._call, self._tool.command
        timeout = None if call.caller == "person" else self._timeout
        with call.streaming() as (output, sink):
            if confined:
                lasting = call.journal.choice.mode == "auto"
                code = await call.backend.confined().run(command, sink, timeout, env=env, lasting=lasting)
            else:
                code = await call.backend.run(command, sink, timeout, env)
        return _result(output, code, f"timed out after {self._timeout:g} s")

    def _new_layer(self) -> Layer:
        layer = self._call.turn.spare_layer.take()
        self._call.cleanup.push_async_callback(layer.close)
        return layer

    async def _in_layer(self, how: How) -> Result | Plan:
        layer = self._new_layer()
        with self._call.streaming() as (_, sink):
            await layer.run(self._tool.command, self._timeout, sink)
        result = _result(layer.output, layer.exit_code, layer.stopped)
        if how == "dropped layer":
            return result
        if layer.stopped:
            return result._replace(output=f"{result.output}\n[Its changes to files were dropped.]")
        return _KeepPlan(self._call, self._tool.command, layer, self.intent.file_rules)

    async def _tracked(self) -> AbstractAsyncContextManager[list[FileChange]]:
        call, predicted = self._call, self._predicted
        # A file that appeared in an ignored folder while the prompt was open must be backed up too.
        if not predicted or predicted.may_grow:
            resolver = Resolver(call.backend) if predicted else self._resolver
            predicted = await prediction.predict(resolver, self.intent.line.writes)
        named = [change.path for change in [*predicted.changes, *(self._previewed or ())]]
        return tracking.tracked(call.workspace, call.journal, named, call.begin)

    async def _for_real(self) -> Result:
        call, command = self._call, self._tool.command
        if self._tool.background:
            call.begin()
            result = Result(await call.workspace.jobs.start(command), "job")
        else:
            async with await self._tracked() as made:
                result = await self._execute({})
            if self._previewed is not None and (differing := preview.differences(self._previewed, made)):
                call.journal.note(f"The real run differed from its preview in {some(differing)}.", "warning")
        remark = f"\n[The person changed the command before it ran, to: {command}]" if self.intent.edited else ""
        return result._replace(output=result.output + remark)

    async def _in_terminal(self) -> Result:
        """The client runs it, between this backup and its report of the exit status."""
        async with await self._tracked():
            answer = await self._call.turn.questions.ask(
                Question("terminal", "Running in your terminal", self._tool.command)
            )
        if answer.choice != "yes":
            return Result("It was handed to the person's terminal, and may have run.", status="may have run")
        said, code = "The person ran it in their own terminal, so its output is not available.", answer.exit_code
        return Result(f"Exit {code}: {said}", f"exit {code}", "failed") if code else Result(said)


class _KeepPlan:
    """The second half of a command in `auto`: it has run in a layer, and its changes are still there."""

    def __init__(self, call: Call, command: str, layer: Layer, file_rules: FileRules) -> None:
        self._call, self._command, self._layer = call, command, layer
        self._changed = preview.notable(layer.changes)
        self.intent = preview.to_keep(call.backend, self._changed, file_rules)

    @contextlib.asynccontextmanager
    async def prompt(self, verdict: Verdict) -> AsyncIterator[Prompt]:
        shown = replace(await preview.report(self._call.backend, self._layer, self._changed), can_keep=True)
        yield Prompt(Question("layer", "Keep what this command did?", self._command, preview=shown))

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result:
        return await _keep(self._call, self._layer, _CONFINED if self._layer.exit_code else "")


async def _keep(call: Call, layer: Layer, remark: str) -> Result:
    call.begin()
    if left := await tracking.apply_exactly(call.workspace, call.journal, layer.changes):
        said = some([f"{change.path} ({change.conflict})" for change in left], 10)
        call.journal.note(f"Left as they are: {said}.", "warning", for_model=True)
    result = _result(layer.output, layer.exit_code, "")
    return Result(result.output + remark, result.summary or diffs.tally(preview.notable(layer.changes)), result.status)


def _result(output: Output, code: int | None, stopped: str) -> Result:
    text = output.text().rstrip("\n")
    if code is None:
        return Result(f"Exit 124: {stopped}, so it was ended.\n{text or '(no output)'}", stopped, "failed")
    if code:
        return Result(f"Exit {code}: {text or '(no output)'}", f"exit {code}", "failed")
    return Result(text or "(no output)")
