"""The `delegate` tool, and the plan by which a subagent's changes come back as an edit."""

import asyncio
import contextlib
import difflib
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from harness_tui.encoding import decode
from harness_tui.errors import ToolError
from harness_tui.files import Change
from harness_tui.model import selection
from harness_tui.policy.intents import StartSubagent, UseFile
from harness_tui.policy.paths import is_secret
from harness_tui.policy.verdict import Verdict
from harness_tui.protocol import requests
from harness_tui.protocol.data import FileEdit
from harness_tui.store import catalog
from harness_tui.tasks import delegated_work, installs, new_task
from harness_tui.text import bounded, count, some, split_lines, title_of
from harness_tui.tools.base import Call, PendingApproval, Plan, Result, SimplePlan, Tool, Turn
from harness_tui.tools.builtin.explore import named_subagent
from harness_tui.tools.delegations import Delegation
from harness_tui.tools.file_access import FileAccess
from harness_tui.tools.file_changes import ChangePlan, Files

_BRIEF = (
    "You are a subagent, and another agent has written the next message. Your changes to files go back to it, and so "
    "does your last reply: say there what you changed and how you checked it. Do not commit."
)
_GOES_ON = "The person has sent a message. The subagent goes on, and its report and changes come back when it ends."
_LOOK_SECONDS = 0.1
_MAX_REPORT = 20_000


class Delegate(Tool, frozen=True):
    """A subagent makes a change in its own copy, and that is merged here. It sees only `task`. Several in one reply
    run side by side.
    WHEN TO USE: large, separate parts of a job. WHEN NOT TO USE: small or overlapping changes.
    DO NOT USE FOR: research (explore)."""

    tool_name = "delegate"
    side_by_side = True

    task: str
    agent: str = ""

    def plan(self, call: Call, turn: Turn) -> Plan:
        if turn.workspace.project.launch.parent:
            raise ToolError("A subagent cannot delegate. Do the work yourself.")
        if not self.task.strip():
            raise ToolError("Say in `task` what the subagent is to do.")
        return SimplePlan(lambda: self._run(call, turn), StartSubagent())

    async def _run(self, call: Call, turn: Turn) -> Result | Plan:
        workspace, journal = turn.workspace, turn.journal
        role = named_subagent(self.agent, turn.library.subagents)
        if role and role.only_reads:
            raise ToolError(f"The subagent {self.agent} only reads. Give it to explore.")
        if not (sandbox := new_task.sandbox_beside(journal.summary.sandbox)):
            raise ToolError(f"The {workspace.sandbox.type} sandbox has no copy to give a subagent. Do it yourself.")
        choice = selection.for_subagent(role, journal.choice)
        launch = new_task.launch(workspace.project.launch, journal, choice, sandbox, title_of(self.task))
        files = await delegated_work.parents_files(workspace, journal.ledger)
        context = f"{_BRIEF}\n\n{role.body}" if role else _BRIEF
        brief = requests.Send(self.task, True, turn.is_attended, may_be_command=False, context=context)
        call.begin()
        delegation = turn.delegations.start(replace(launch, parent=journal.id), files, brief)
        turn.task_limits.give_up_place()
        if not await _wait(delegation, call, turn):
            return Result(_GOES_ON, "goes on")
        return await come_back(delegation, call, turn)


async def _wait(delegation: Delegation, call: Call, turn: Turn) -> bool:
    """Returns whether the subagent has ended. A message from the person ends the wait."""
    live, shown = turn.journal.live, ""
    try:
        while not (delegation.task.done() or live.status.queued):
            if shown != (shown := "\n".join(delegation.steps[-3:])):
                live.show_output(call.id, shown)
            await asyncio.wait([delegation.task], timeout=_LOOK_SECONDS)
    finally:
        live.end_output(call.id)
    delegation.is_awaited = delegation.task.done()
    return delegation.task.done()


async def come_back(delegation: Delegation, call: Call, turn: Turn) -> Result | Plan:
    """The report of a subagent that has ended, or the plan that applies its changes and then gives the report."""
    answer, problem, work = delegation.task.result()
    report = bounded(answer.strip(), _MAX_REPORT) or "The subagent gave no report."
    if work.left_out:
        report += f"\n[These were left out, and the person's /kept has them: {some(list(work.left_out), 10)}.]"
    if delegation.refused:
        report += f"\n[{count(delegation.refused, 'call')} of the subagent did not run.]"
    delegations = turn.delegations

    async def leave() -> None:
        if catalog.has_copy(delegation.id):
            delegations.say_it_stays(delegation.launch.title, delegation.id)
            turn.journal.note(f"Its report: {report}", "quiet", for_model=True)

    call.cleanup.push_async_callback(leave)
    if problem:
        return Result(f"The subagent did not finish. {problem}", "did not finish", "failed")
    if not work.edits:
        await delegations.end(delegation)
        return Result(f"{report}\n[It changed no file.]", "no changes")
    await call.cleanup.enter_async_context(delegations.coming_back)
    files = FileAccess(call, turn.workspace, turn.journal, turn.library)
    uses = [await files.locate(edit.path, writes=True, follow=False) for edit in work.edits]
    return _ReturnPlan(files, uses, delegation, report, turn)


class _ReturnPlan(ChangePlan):
    _follows_links = False

    def __init__(
        self, files: FileAccess, uses: Sequence[UseFile], delegation: Delegation, report: str, turn: Turn
    ) -> None:
        edits = delegation.task.result().work.edits
        self._edits = {use.place.path: edit for use, edit in zip(uses, edits, strict=True)}
        super().__init__(files, uses, self._merged, self._edits)
        self._delegation, self._report, self._turn = delegation, report, turn

    def _merged(self, now: Files) -> Files:
        changes = {path: delegated_work.merged(edit, now[path]) for path, edit in self._edits.items()}
        if conflicts := [path for path, change in changes.items() if change.conflict]:
            patch = bounded(
                "".join(_as_patch(edit) for edit in self._edits.values() if not is_secret(edit.path)), _MAX_REPORT
            )
            raise ToolError(
                f"None of the subagent's changes were made, because of a conflict: {some(conflicts, 10)} changed here "
                f"too. Make them yourself, or leave them to the person.\n\n{patch}"
            )
        return {path: change.after for path, change in changes.items()}

    @contextlib.asynccontextmanager
    async def approval(self, verdict: Verdict) -> AsyncIterator[PendingApproval]:
        async with super().approval(verdict) as (approval, _):
            yield PendingApproval(replace(approval, title=f"Take the changes of “{self._delegation.launch.title}”?"))

    async def _apply(self, planned: Sequence[Change]) -> None:
        sandbox, gone = self._access.sandbox, {change.path: change for change in planned if not change.after}
        folders = await sandbox.nodes_at(self._delegation.task.result().work.removed_folders)
        emptied = []
        for path, node in sorted(folders.items(), reverse=True):
            if node.kind == "folder" and all(f"{path}/{one.name}" in gone for one in await sandbox.list_folder(path)):
                emptied.append(gone.setdefault(path, Change(path, node, None)))
        await self._access.apply(f"Changes of “{self._delegation.launch.title}”", [*planned, *emptied], is_unseen=True)

    async def run(self, verdict: Verdict, answer: requests.Answer | None) -> Result:
        result = await super().run(verdict, answer)
        await self._turn.delegations.end(self._delegation)
        folder, changes = self._turn.workspace.project.launch.folder, [change for change, _ in self.shown]
        install = installs.command_for(folder, changes)
        advice = f"\n[The dependencies have changed. Install them here with: {install}]" if install else ""
        return result._replace(output=f"{self._report}\n\n{result.output}{advice}")


def _as_patch(edit: FileEdit) -> str:
    old, new = (
        [f"{line}\n" for line in split_lines(decode(side.data or b"") or "")] if side else []
        for side in (edit.base, edit.new)
    )
    return "".join(difflib.unified_diff(old, new, f"a/{edit.path}", f"b/{edit.path}"))
