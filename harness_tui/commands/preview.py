"""Works out what a command will do, for its approval: a prediction at once, and a preview if possible."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Sequence

from msgspec.structs import replace

from harness_tui.approval import git_effects, git_prediction, prediction, preview_report
from harness_tui.approval.approvals import RefusedError
from harness_tui.approval.command_paths import Resolver
from harness_tui.approval.git_prediction import GitPrediction
from harness_tui.background import in_background
from harness_tui.changes.recorder import Expectation
from harness_tui.changes.snapshot.coverage import Uncovered
from harness_tui.commands.job import Job, ShellCommand
from harness_tui.commands.run import Runner
from harness_tui.confinement.denials import worth_naming
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change
from harness_tui.fs import moves
from harness_tui.git.discovery import find_repository
from harness_tui.policy.intents import RunCommand
from harness_tui.policy.judge import judge_preview
from harness_tui.policy.profile import PREVIEW
from harness_tui.policy.verdict import Verdict
from harness_tui.protocol.data import Preview
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

PREVIEW_SECONDS = 30


class CommandPreview:
    def __init__(self, workspace: Workspace, runner: Runner, resolver: Resolver) -> None:
        self.job: Job | None = None
        self.previewed: list[Change] | None = None  # The changes of a preview that ran to its end.
        self._workspace, self._sandbox = workspace, workspace.sandbox
        self._runner = runner
        self._resolver = resolver
        self._predicted: prediction.Prediction | None = None
        self._is_whole = False

    async def close(self) -> None:
        if self.job:
            await self.job.close()

    @contextlib.asynccontextmanager
    async def showing(
        self, intent: RunCommand, verdict: Verdict, timeout: float, obstacle: str
    ) -> AsyncIterator[tuple[Preview, "asyncio.Task[Preview] | None"]]:
        """Yields what to show at once, and a task that completes it. `obstacle` says why confinement has failed."""
        if obstacle := self._no_preview(intent, obstacle):
            shown = (await self._predict(intent, verdict))[0]
            shown = replace(shown, warnings=(*shown.warnings, f"No preview: {obstacle}."))
            async with in_background(self._with_uncovered(shown, self._workspace.changes.uncovered())) as filling:
                yield shown, filling
            return
        seconds = min(timeout or PREVIEW_SECONDS, PREVIEW_SECONDS)
        self.job = job = self._runner.run(ShellCommand(intent.line.text, seconds), PREVIEW)
        try:
            shown, in_git = await self._predict(intent, verdict)
            async with in_background(self._report(job, intent, verdict, shown, in_git)) as filling:
                yield replace(shown, state="running"), filling
        finally:
            await job.stop()

    def _no_preview(self, intent: RunCommand, obstacle: str) -> str:
        if not self._workspace.project.settings.previews:
            return "previews are turned off"
        return "it runs in the background" if intent.background else obstacle or self._sandbox.abilities.cannot_confine

    async def _with_uncovered(self, shown: Preview, planned: Awaitable[Uncovered]) -> Preview:
        uncovered = (await planned).unless_expected(_at_risk(self._changes(self._predicted)))
        return replace(shown, warnings=(*shown.warnings, *uncovered.warnings()))

    def _changes(self, predicted: prediction.Prediction | None) -> list[Change]:
        return [*(predicted.changes if predicted else ()), *(self.previewed or ())]

    async def _predict(self, intent: RunCommand, verdict: Verdict) -> tuple[Preview, GitPrediction]:
        self._predicted = await prediction.predict(self._resolver, intent.line.writes)
        in_git = await git_prediction.predict(self._sandbox, intent.line.script)
        shown = await prediction.shown(self._sandbox, self._predicted, verdict.runs_code or not intent.line.writes)
        return replace(shown, git=git_effects.in_order([*in_git.beyond, *in_git.history])), in_git

    async def _report(
        self, job: Job, intent: RunCommand, verdict: Verdict, predicted: Preview, in_git: GitPrediction
    ) -> Preview:
        """Raises if the preview has changed a file that a rule denies."""
        trial = job.trial
        assert trial
        changed, planned = [], self._workspace.changes.uncovered()
        try:
            await job.wait()
            if blank := worth_naming(trial.read_masks, intent.line.text, trial.exit_code):
                trial.gaps.append(f"it reads a blank in place of {some(sorted(blank))}")
            if await self._cannot_write_to_git(intent):
                trial.gaps.append("git cannot write to a repository outside the workspace")
            changed = preview_report.notable(trial.changes)
            line = intent.line
            shown = await preview_report.report(self._sandbox, trial, changed, predicted, verdict.unseen, line, in_git)
            self.previewed, self._is_whole = None if trial.stopped else changed, shown.state == "complete"
        except (HarnessError, OSError) as error:
            shown = replace(predicted, warnings=(*predicted.warnings, f"Could not preview: {explain(error)}."))
        verdict = judge_preview([*(change.path for change in changed), *sorted(trial.blocked)], intent.file_rules)
        if verdict.decision == "refuse":
            raise RefusedError(verdict.reason)
        return await self._with_uncovered(shown, planned)

    async def _cannot_write_to_git(self, intent: RunCommand) -> bool:
        """A later command of the line may succeed, and so hide that git failed."""
        runs_git = any(one.command and one.command.name == "git" for one in intent.line.objections)
        if not runs_git or not find_repository(self._sandbox.confinement().in_repository):
            return False
        own = await self._sandbox.stat(".git")
        return self._sandbox.confinement().borrows_repository or not own or own.kind != "folder"

    async def expectation(self, intent: RunCommand) -> Expectation:
        predicted = self._predicted
        if not predicted or predicted.may_grow:  # A file may have appeared while the approval was open.
            resolver = Resolver(self._sandbox) if predicted else self._resolver
            predicted = await prediction.predict(resolver, intent.line.writes)
        changes = self._changes(predicted)
        return Expectation([change.path for change in changes], _at_risk(changes), self._is_whole)


def _at_risk(changes: Sequence[Change]) -> list[str]:
    moved = moves.targets(changes)
    return [change.path for change in changes if change.before and not change.is_folder and change.path not in moved]
