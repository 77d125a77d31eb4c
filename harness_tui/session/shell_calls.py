"""Runs the `bash` tool: read-only, in a layer, or for real, as the verdict and the person decide."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Iterator
from typing import Any

from msgspec.structs import replace

from harness_tui.agent import tools
from harness_tui.approval import prediction, preview
from harness_tui.background import in_background
from harness_tui.confinement.spec import ConfinementError
from harness_tui.errors import HarnessError, explain
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.verdict import Verdict, escalate, needs_more_than_a_layer
from harness_tui.process import Sink
from harness_tui.protocol.data import FileChange, Preview, Question
from harness_tui.protocol.requests import Answer
from harness_tui.sandbox.files import TOO_LARGE, Change, version
from harness_tui.sandbox.layer import Layer
from harness_tui.sandbox.output import Output
from harness_tui.session.gate import Call, RefusedError, Result
from harness_tui.session.vetting import vet
from harness_tui.text import some
from harness_tui.workspace import diffs, git, tracking
from harness_tui.workspace.workspace import file_rules

PREVIEW_SECONDS = 30
_FRAME_SECONDS = 0.016
_CONFINED = (
    "\n[It ran confined: no network, no secret files, no writes outside the workspace, an empty home folder, "
    "and folders that were there before cannot be renamed but by mv. "
    "If that is why it failed, call again with unconfined=true.]"
)


def result_of(output: Output, code: int | None, stopped: str) -> Result:
    text = output.text().rstrip("\n")
    if code is None:
        return Result(f"Exit 124: {stopped}, so it was ended.\n{text or '(no output)'}", stopped, "failed")
    if code:
        return Result(f"Exit {code}: {text or '(no output)'}", f"exit {code}", "failed")
    return Result(text or "(no output)")


@contextlib.contextmanager
def streaming(call: Call) -> Iterator[Sink]:
    """Collects output in `call.output`, and shows its last lines at most ten times a second."""
    session, output, loop = call.session, Output(), asyncio.get_running_loop()
    call.output = output
    timer: asyncio.TimerHandle | None = None

    def show() -> None:
        nonlocal timer
        timer = None
        session.journal.live.show_output(call.id, output.last_lines())

    def sink(chunk: bytes) -> None:
        nonlocal timer
        output.add(chunk)
        if not timer and not call.delegated:
            timer = loop.call_later(0.1, show)

    try:
        yield sink
    finally:
        if timer:
            timer.cancel()
        session.journal.live.end_output(call.id)


async def bash(call: Call, tool: tools.Bash) -> Result:
    if not tool.command.strip() or "\0" in tool.command:
        raise RefusedError("the command is empty or holds a NUL character")
    try:
        return await Command(call, tool).run()
    finally:
        with contextlib.suppress(HarnessError, OSError):
            await call.session.workspace.secrets.learn()


class Command:
    def __init__(self, call: Call, tool: tools.Bash) -> None:
        self.call = call
        self.session = call.session
        self.backend = call.session.workspace.backend
        self.tool = tool
        self.line = tool.command
        self.timeout = min(tool.timeout, tools.MAX_TIMEOUT)
        self.blind = ""
        self.previewed: list[Change] | None = None

    async def judge(self) -> Verdict:
        mode = "read-only" if self.call.delegated else self.session.journal.choice.mode
        escapes = (
            "it runs in the background" * self.tool.background or "it asks to run unconfined" * self.tool.unconfined
        )
        verdict, concern = await vet(
            self.backend, self.line, mode, self.session.workspace.project.rules(self.session.journal.rules), escapes
        )
        self.blind = concern or needs_more_than_a_layer(self.line)
        self.call.refuse_unless_askable(verdict)
        return verdict

    async def run(self) -> Result:
        verdict = await self.judge()
        if verdict.decision == "ask":
            return await self.ask(verdict)
        if verdict.how == "reading" and not (self.tool.background or self.tool.unconfined):
            try:
                return await self.read_only()
            except ConfinementError as error:
                if self.session.journal.choice.mode != "all":
                    verdict = escalate(verdict, f"it could not be confined: {error}", self.session.journal.choice.mode)
                    self.call.refuse_unless_askable(verdict)
                    return await self.ask(verdict)
                self.session.journal.note(f"It runs unconfined, since {error}.", "warning")
        if verdict.how == "layer":
            try:
                return await self.in_layer()
            except ConfinementError as error:
                return await self.ask(Verdict("ask", f"it could not be confined: {error}", writes=verdict.writes))
        return await self.for_real(await prediction.predict(self.backend, verdict.writes))

    async def read_only(self) -> Result:
        self.call.begin()
        env, lasting = dict(git.SAFE_GIT), self.session.journal.choice.mode == "auto"
        with streaming(self.call) as sink:
            if self.backend.abilities.local:
                # With `.` on PATH, a file in the workspace could pose as `ls`.
                env["PATH"] = ":".join(filter(os.path.isabs, os.get_exec_path()))
            if self.backend.abilities.confines:
                confinement = self.backend.confined()
                return self.result(await confinement.run(self.line, sink, self.timeout, env=env, lasting=lasting))
            return self.result(await self.backend.run(self.line, sink, self.timeout, env))

    def result(self, code: int | None) -> Result:
        return result_of(self.call.output or Output(), code, f"timed out after {self.timeout:g} s")

    async def for_real(self, predicted: prediction.Prediction) -> Result:
        if self.tool.background:
            self.call.begin()
            return Result(await self.session.workspace.jobs.start(self.line), "job")
        named = [change.path for change in [*predicted.changes, *(self.previewed or ())]]
        async with tracking.tracked(self.session.workspace, self.session.journal, named, self.call.begin) as made:
            with streaming(self.call) as sink:
                result = self.result(await self.backend.run(self.line, sink, self.timeout))
        if self.previewed is not None and (differing := _differences(self.previewed, made)):
            self.session.journal.note(f"The real run differed from its preview in {some(differing)}.", "warning")
        return result

    async def in_layer(self) -> Result:
        async with self.session.standby.layer() as layer:
            with streaming(self.call) as sink:
                await layer.run(self.line, self.timeout, sink)
            if layer.stopped:
                result = result_of(layer.output, None, layer.stopped)
                return result._replace(output=f"{result.output}\n[Its changes to files were dropped.]")
            changed = self.previewed = preview.notable(layer.changes)
            _refuse_denied(
                guards := await file_rules(
                    self.session.workspace.backend, self.session.workspace.project.rules(self.session.journal.rules)
                ),
                changed,
            )
            if reason := preview.needs_asking(self.backend, changed, guards):
                shown = replace(await preview.report(self.backend, layer, changed), can_keep=True)
                question = Question("layer", "Keep what this command did?", self.line, reason, shown)
                self.call.accept(question, await self.session.questions.ask(question))
            return await self.keep(layer, _CONFINED if layer.exit_code else "")

    async def keep(self, layer: Layer, remark: str) -> Result:
        self.call.begin()
        left = await tracking.apply_exactly(self.session.workspace, self.session.journal, layer.changes)
        result = result_of(layer.output, layer.exit_code, "")
        if left:
            said = some([f"{change.path} ({change.conflict})" for change in left], 10)
            self.session.journal.note(f"Left as they are: {said}.", "warning", for_model=True)
        return result._replace(
            output=result.output + remark, summary=result.summary or diffs.tally(self.previewed or [])
        )

    async def question(self, verdict: Verdict, obstacle: str) -> Question:
        predicted = await prediction.predict(self.backend, verdict.writes)
        first = await prediction.shown(self.backend, predicted, verdict.runs_code or not verdict.writes)
        covers = "does not cover a job" if self.tool.background else "covers the workspace, but not its ignored folders"
        note = f"No preview: {obstacle}. Undo {covers}."
        first = replace(first, warnings=(*first.warnings, note)) if obstacle else replace(first, state="running")
        caution = "It runs project code, so this trusts whatever the agent writes there." * verdict.runs_code
        question = Question("command", "Run this command?", self.line, verdict.reason, first, verdict.rules, caution)
        return replace(question, needs_terminal=verdict.needs_terminal)

    async def ask(self, verdict: Verdict) -> Result:
        if obstacle := self.no_preview():
            question = await self.question(verdict, obstacle)
            self.session.background.spawn(self.session.workspace.checkpoints.warm_up())
            return await self.obey(question, await self.session.questions.ask(question), verdict)
        async with self.session.standby.layer() as layer:
            async with in_background(layer.preview(self.line, min(self.timeout, PREVIEW_SECONDS))) as trial:
                question = await self.question(verdict, "")
                async with in_background(self.outcome(layer, trial, question)) as outcome:
                    answer = await self.ask_while_previewing(question, outcome)
            if answer.choice == "keep":
                return await self.keep(layer, "\n[The person kept the changes of an offline, confined run.]")
        return await self.obey(question, answer, verdict)

    async def ask_while_previewing(self, question: Question, outcome: "asyncio.Task[Preview]") -> Answer:
        """A preview that is ready within a frame opens with the prompt, which then does not jump."""
        questions = self.session.questions
        ready, _ = await asyncio.wait([outcome], timeout=_FRAME_SECONDS)
        async with questions.asking(replace(question, preview=outcome.result()) if ready else question) as pending:
            await asyncio.wait(set[asyncio.Future[Any]]((outcome, pending)), return_when=asyncio.FIRST_COMPLETED)
            if not ready and not pending.done():
                questions.show(outcome.result())
            self.session.background.spawn(self.session.workspace.checkpoints.warm_up())
            return await pending

    def no_preview(self) -> str:
        if not self.session.workspace.project.settings.previews:
            return "previews are turned off"
        if self.tool.background:
            return "it runs in the background"
        return self.backend.abilities.cannot_confine

    async def outcome(self, layer: Layer, trial: Awaitable[None], question: Question) -> Preview:
        predicted = question.preview
        assert predicted
        try:
            await trial
            changed = preview.notable(layer.changes)
            shown = await preview.report(self.backend, layer, changed, predicted, self.blind)
            self.previewed = None if layer.stopped else changed
        except (HarnessError, OSError) as error:
            warnings = (*predicted.warnings, f"Could not preview: {explain(error)}.")
            shown = replace(predicted, state="predicted", warnings=warnings)
        _refuse_denied(
            await file_rules(
                self.session.workspace.backend, self.session.workspace.project.rules(self.session.journal.rules)
            ),
            preview.notable(layer.changes),
        )
        return shown

    async def obey(self, question: Question, answer: Answer, verdict: Verdict) -> Result:
        self.call.accept(question, answer)
        remark = ""
        if answer.choice == "edit" and answer.text != self.line:
            self.line, self.previewed = answer.text, None
            remark = f"\n[The person changed the command before it ran, to: {self.line}]"
            self.session.journal.note(f"You changed the command to: {self.line}")
            verdict = await self.judge()
        predicted = await prediction.predict(self.backend, verdict.writes)
        if answer.choice == "terminal":
            return await self.in_terminal(predicted)
        result = await self.for_real(predicted)
        return result._replace(output=result.output + remark)

    async def in_terminal(self, predicted: prediction.Prediction) -> Result:
        """The client runs it, between this backup and its report of the exit status."""
        async with tracking.tracked(
            self.session.workspace, self.session.journal, [change.path for change in predicted.changes], self.call.begin
        ):
            answer = await self.session.questions.ask(Question("terminal", "Running in your terminal", self.line))
        if answer.choice != "yes":
            return Result("It was handed to the person's terminal, and may have run.", status="may have run")
        said = "The person ran it in their own terminal, so its output is not available."
        return (
            Result(said)
            if answer.text == "0"
            else Result(f"Exit {answer.text}: {said}", f"exit {answer.text}", "failed")
        )


def _refuse_denied(guards: FileRules, changed: list[Change]) -> None:
    rule, path = guards.strictest([change.path for change in changed]) or (None, "")
    if rule and rule.effect == "deny":
        raise RefusedError(f"it would change {path}, which the deny rule `{rule.pattern}` covers")


def _differences(previewed: list[Change], made: list[FileChange]) -> list[str]:
    expected = {c.path: version(c.after) for c in previewed if ".git" not in c.path.split("/")}
    real = {change.path: change.after for change in made}
    return sorted(
        {path for path, found in expected.items() ^ real.items() if not found or not found.digest.startswith(TOO_LARGE)}
    )
