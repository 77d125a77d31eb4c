"""Landing the task on screen, in one of three ways."""

from msgspec.structs import replace

from harness_tui.host.connection import Connection
from harness_tui.protocol import requests
from harness_tui.protocol.data import CopyOutcome, RestorePlan
from harness_tui.text import bounded, count, some
from harness_tui.ui.commands import conflicts
from harness_tui.ui.dialogs.dialog import KeyDialog
from harness_tui.ui.dialogs.note import NoteDialog
from harness_tui.ui.dialogs.restore import RestoreChoice, RestoreDialog
from harness_tui.ui.render.sheets import prose
from harness_tui.ui.workbench import Workbench

_HAND_OVER = ("h", "hand it to the task's agent")


def _keys(plan: RestorePlan) -> list[tuple[str, str]]:
    if plan.obstacle:
        return [*([("r", "resolve it here")] if plan.conflicts else []), _HAND_OVER]
    keys = [("y", "land the ticked files uncommitted" if plan.files else "end the task")]
    keys += [("c", f"land its {count(plan.commits, 'commit')}")] if plan.commits else []
    return keys + ([("s", "land as one commit")] if plan.commits_to and plan.files else [])


async def _choose(bench: Workbench, task: Connection) -> requests.Land | None:
    """None if the person backs out, or the agent has more to do first."""
    while True:
        plan = await task.call(requests.PlanLanding())
        if bench.session.id != task.link.session_id or (plan.check_failure and not await _lands_anyway(bench, plan)):
            return None
        if not (answer := await bench.show(RestoreDialog(plan, _keys(plan)))):
            return None
        if answer.key == "h":
            await task.call(requests.HandOver())
            return None
        if answer.key != "r":
            return await _request_for(bench, task, plan, answer)
        if not await conflicts.resolve(bench, task, plan.conflicts):
            return None


async def _request_for(
    bench: Workbench, task: Connection, plan: RestorePlan, answer: RestoreChoice
) -> requests.Land | None:
    request = requests.Land(plan.token, answer.chosen, how="commits" if answer.key == "c" else "uncommitted")
    if answer.key == "s":
        about = prose(some(sorted(answer.chosen), 8), "muted")
        dialog = NoteDialog(f"Land as one commit on {plan.commits_to}", about, "", "commit")
        async with dialog.drafting(lambda: task.call(requests.DraftLanding(answer.chosen))):
            if (message := await bench.show(dialog)) is None:
                return None
        request = replace(request, how="one commit", message=message)
    if plan.signs and request.how != "uncommitted":
        bench.approvals.lend_terminal()
    return request


async def land(bench: Workbench, _: str) -> None:
    async with bench.session.visit(bench.session.id) as task:
        title = task.status.title
        if not (request := await _choose(bench, task)):
            return
        outcome = await end_with(bench, task, request)
    if not outcome.ends_session:
        bench.app.say("The task stays, with the files that did not land.")
        return
    if not await bench.call(requests.TakeInLandings()):
        bench.tell(f"{'Landed' if outcome.landed else 'Ended'} “{title}”.")
    if outcome.branch:
        bench.tell(outcome.branch)
    if outcome.install:
        await _offer_install(bench, outcome.install)


async def _offer_install(bench: Workbench, command: str) -> None:
    text = f"The task changed the project's dependencies. This installs them in your folder:\n\n{command}"
    if bench.status.busy or bench.status.is_copy:
        bench.tell(f"The dependencies have changed. Install them in your folder with: {command}")
    elif await bench.show(KeyDialog("Install the dependencies?", text, [("y", "run it")])):
        await bench.call(requests.RunUserCommand(command))


async def _lands_anyway(bench: Workbench, plan: RestorePlan) -> bool:
    text, keys = f"{plan.check}\n\n{bounded(plan.check_failure, 6000)}", [_HAND_OVER, ("l", "land anyway")]
    if (answer := await bench.show(KeyDialog("The check fails on the merged result", text, keys))) == "h":
        await bench.call(requests.HandOver())
    return answer == "l"


async def end_with(bench: Workbench, task: Connection, request: requests.Land | requests.DropCopy) -> CopyOutcome:
    """If the request ends the session on screen, the screen goes to the person's own session."""
    session, task_id = bench.session, task.link.session_id
    session.expected_end = task_id
    try:
        if not (outcome := await task.call(request)).ends_session:
            return outcome
        if task_id in (bench.others.came_from, session.id):
            bench.others.came_from = ""
        if task_id == session.id:
            if session.home:
                await bench.switch_to(session.home)
            else:
                await session.switch_to(None, replace(session.link.launch, sandbox="local", goal=""))
            await bench.call(requests.Ping())  # The replayed transcript would wipe an earlier notice.
    finally:
        session.expected_end = ""
    await task.wait_closed()
    await bench.others.refresh()
    return outcome
