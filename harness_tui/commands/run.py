"""The one way to run a command: under a profile's confinement, with its changes captured, and as a job."""

import contextlib
import os
import shlex
from functools import cached_property, partial

from harness_tui.approval.approvals import Approvals
from harness_tui.approval.hidden_history import with_attributes
from harness_tui.approval.host_gate import HostAnswers
from harness_tui.changes.capture import Capture
from harness_tui.changes.git import trace
from harness_tui.changes.snapshot_capture import SnapshotCapture
from harness_tui.commands import servers
from harness_tui.commands.change_report import ChangeReport
from harness_tui.commands.job import SLOW_SECONDS, Job, ShellCommand
from harness_tui.commands.job_input import JobInput
from harness_tui.commands.jobs import Jobs
from harness_tui.commands.rollback import review_changes, roll_back
from harness_tui.commands.writable import WritableRun
from harness_tui.confinement.denials import worth_naming
from harness_tui.confinement.enforcer import ConfinedCommand
from harness_tui.confinement.hidden.masks import Mask
from harness_tui.confinement.hidden.search_filter import SearchFilter
from harness_tui.confinement.writable import WritableConfinement
from harness_tui.git.environment import SAFE
from harness_tui.journal.journal import Journal
from harness_tui.paths import is_far_side
from harness_tui.policy.profile import Profile
from harness_tui.preview.standby import StandbyPreview
from harness_tui.preview.trial_run import TrialRun
from harness_tui.project import virtualenv
from harness_tui.protocol.data import Approval
from harness_tui.sandbox.origin import Copy
from harness_tui.undo import past
from harness_tui.workspace.workspace import Workspace

_SSH_FAILURE = 255
_MAX_TRIAL_SECONDS = 3600


class Runner:
    def __init__(self, workspace: Workspace, journal: Journal, approvals: Approvals) -> None:
        self.jobs = Jobs(journal, workspace.secrets)
        self.standby = StandbyPreview(workspace.sandbox)
        self._workspace, self._sandbox = workspace, workspace.sandbox
        self._journal = journal
        self._approvals = approvals
        self._answered_hosts = HostAnswers()
        self._told: set[str] = set()  # The denials that the chat has shown.

    @cached_property
    def writable(self) -> WritableConfinement:
        return WritableConfinement(self._sandbox.confinement())

    def with_usable_capture(self, command: str, profile: Profile) -> Profile:
        """Snapshots take the place of a write watch that cannot be had, or that has made this command fail."""
        if profile.capture == "watch" and (
            self._sandbox.confinement().support.no_watch or command in self.writable.failed_with_eintr
        ):
            return profile._replace(capture="snapshot")
        return profile

    def run(self, command: ShellCommand, profile: Profile) -> Job:
        if command.in_background:
            self.jobs.require_room()
        changed = ChangeReport(self._journal, self._sandbox, command.title or command.text)
        job = Job(command, profile, self._approvals, changed)
        job.input = JobInput(self._workspace, job.name) if command.in_background else None
        job.trial = self.standby.take() if profile.confinement == "throw-away" else None
        job.task = self._workspace.background.spawn(self._run(job))
        job.task.add_done_callback(lambda _: job.started.set())
        return job

    async def end_turn(self) -> None:
        self._answered_hosts = HostAnswers()
        self._caches_may_change()
        await self._workspace.changes.end_turn()

    def _caches_may_change(self) -> None:
        if self._sandbox.abilities.confines:
            self._sandbox.confinement().caches.may_be_outdated = True

    async def close(self) -> None:
        if self._sandbox.abilities.confines:
            await self.writable.aclose()

    async def update_shared_folders(self) -> None:
        """Runs before a task's command, since the person may have built or installed in the original."""
        copy, has_jobs = self._sandbox, bool(self.jobs.running)
        if isinstance(copy, Copy) and (warning := await copy.update_shared_folders(has_jobs, self.standby.drop)):
            self._journal.note(warning, "warning", for_model=True)

    async def _run(self, job: Job) -> None:
        async with job.input.made() if job.input else contextlib.nullcontext(), self._capture(job) as capture:
            job.command.on_start()
            try:
                job.exit_code = await self._confine(job, capture)
            finally:
                job.has_exited = True
                if job.profile.confinement == "none":
                    self._caches_may_change()
            if capture and not job.abort and job.profile.capture != "person":
                await review_changes(job, capture, self._workspace, self._approvals)
            if job.abort:
                await roll_back(job, capture)
        self._tell_person(job, job.output.text())

    def _capture(self, job: Job) -> contextlib.AbstractAsyncContextManager[Capture | None]:
        changes, command, kind = self._workspace.changes, job.command, job.profile.capture
        if kind == "watch":
            return changes.by_watch(command.text, command.in_background)
        if kind in ("snapshot", "person"):
            title, lingers = command.title or command.text, command.timeout or SLOW_SECONDS
            return changes.by_snapshots(title, command.expected, lingers, is_agents=kind == "snapshot")
        return contextlib.nullcontext()

    async def _confine(self, job: Job, capture: Capture | None) -> int | None:
        """The exit status. None after a time-out or an abort."""
        if job.profile.confinement == "writable":
            run = WritableRun(job, self._workspace, self._journal, self.writable, partial(self._tell_person, job))
            return await run.run(self._script(job), capture, self._answered_hosts)
        job.pauses.start()
        job.started.set()
        if job.trial:
            return await self._in_throw_away_view(job, job.trial)
        if job.profile.confinement == "read-only":
            return await self._read_only(job)
        return await (
            self._in_terminal(job) if job.profile.environment == "terminal" else self._unconfined(job, capture)
        )

    def _script(self, job: Job) -> str:
        """A reading command runs unasked, so when unconfined it gets none of the project's programs."""
        text, is_reading = job.command.text, job.profile.environment == "reading"
        if is_reading and job.profile.confinement == "none":
            return f"{SAFE}; eval {shlex.quote(text)}"
        return f"{SAFE}; {virtualenv.activated(text)}" if is_reading else virtualenv.activated(text)

    def _variables(self, job: Job) -> dict[str, str]:
        if job.profile.environment != "reading":
            return {}
        env = {"RIPGREP_CONFIG_PATH": ""}  # Ripgrep's settings can run a program, or drop the files' names.
        if self._sandbox.abilities.local:
            # With `.` on PATH, a file in the workspace could pose as `ls`.
            env["PATH"] = ":".join(filter(os.path.isabs, os.get_exec_path()))
        return env

    async def _unconfined(self, job: Job, capture: Capture | None) -> int | None:
        command, sandbox = job.command, self._sandbox
        script = with_attributes(self._script(job), command.exposure.attributes)
        script = trace.traced(script, capture.git_trace) if isinstance(capture, SnapshotCapture) else script
        script = job.input.redirection + script if job.input else script
        grace = 0 if command.in_background else SLOW_SECONDS if command.ends_on_disconnect else None
        with contextlib.closing(SearchFilter(command.exposure.filtered, job.take_output)) as search:
            sink = search.take if command.exposure.filtered else job.take_output
            code = await sandbox.run(
                script, sink, command.timeout, self._variables(job) | {servers.MARK: job.name}, grace
            )
        for path in sorted(search.dropped):
            job.denials.add("filtered", path)
        named = sandbox.confinement().scratch.named_in(command.text) if sandbox.abilities.confines else {}
        job.notes += (f"It had the machine's own /tmp. The scratch file {it} is {real}." for it, real in named.items())
        return code

    async def _in_terminal(self, job: Job) -> int | None:
        """The client runs the command, and answers with the exit status."""
        command, argv = job.command, self._sandbox.terminal_command(virtualenv.activated(job.command.text))
        asked = Approval("terminal", "Running in your terminal", command.title or command.text, argv=tuple(argv))
        answer = await self._approvals.ask(asked)
        is_over_ssh = is_far_side() or self._sandbox.type == "ssh"
        was_cut = is_over_ssh and answer.exit_code == _SSH_FAILURE
        return answer.exit_code if answer.choice == "yes" and not was_cut else None

    async def _read_only(self, job: Job) -> int | None:
        invocation, read = ConfinedCommand(self._script(job), job.take_output, job.command.timeout), dict[str, Mask]()
        code = await self._sandbox.confinement().run(
            invocation, env=self._variables(job), lasting=self._journal.choice.mode == "auto", read_masks=read.update
        )
        failure = 0 if code == 1 else code  # With 1, a search or a diff only gives its answer.
        job.denials.add_masks(worth_naming(read, job.command.text, failure))
        return code

    async def _in_throw_away_view(self, job: Job, trial: TrialRun) -> int | None:
        script, seconds = self._script(job), job.command.timeout or _MAX_TRIAL_SECONDS
        is_preview = job.profile.capture == "view"
        if is_preview:
            await trial.preview(script, seconds)
        else:
            with past.in_view(job.command.taken_back) as (start, fds):
                await trial.run(start + script, seconds, job.take_output, fds)
        job.output, job.end_reason = trial.output, trial.stopped
        if trial.gaps and trial.exit_code and not is_preview:
            job.notes.append(f"It ran in a copy of the workspace, where {'; '.join(trial.gaps)}.")
        return trial.exit_code

    def _tell_person(self, job: Job, output: str = "") -> None:
        """Shows each denial once in a session, since repeated commands meet the same denials."""
        job.explain(output)
        for denial in job.denials.for_person():
            if denial not in self._told:
                self._told.add(denial)
                self._journal.note(denial, "warning")
