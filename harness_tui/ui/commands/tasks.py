"""Starting tasks, going between them, and ending them."""

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.host.connection import Connection
from harness_tui.protocol import requests
from harness_tui.protocol.data import Card, CopyOutcome, RestorePlan
from harness_tui.text import bounded
from harness_tui.ui import actions
from harness_tui.ui.actions import BoardKey
from harness_tui.ui.dialogs.board import Board
from harness_tui.ui.dialogs.dialog import KeyDialog, TextDialog
from harness_tui.ui.dialogs.restore import RestoreDialog
from harness_tui.ui.workbench import Workbench

_OPTIONS = "It works in a copy, beside this session. --model, --mode and --sandbox can come first."
_HAND_OVER = ("h", "hand it to the task's agent")


async def _ask_for_task(bench: Workbench) -> str:
    return (await bench.show(TextDialog("What is the task?", explanation=_OPTIONS)) or "").strip()


async def start(bench: Workbench, text: str) -> None:
    if not (text := text or await _ask_for_task(bench)):
        return
    bench.input.remember(f"/task {text}")
    try:
        task = await bench.call(requests.PlanTask(text))
        board_key = bench.key(actions.TASKS) or "/tasks"
        bench.tell(f"Started the task “{task.launch.title}”. {board_key} shows the board.")
        await bench.app.host.start_task(task)
    except HarnessError:
        bench.composer.put_back(f"/task {text}")
        raise


async def next_waiting(bench: Workbench, _: str) -> None:
    others, here = bench.others, bench.session.id
    await others.refresh()
    if not others.came_from:
        others.visited.clear()
    waiting = [card for card in others.rest if card.state == "waiting"]
    ahead = (card for card in waiting if card.approval not in others.visited and card.id != others.came_from)
    if card := next(ahead, None):
        others.came_from = others.came_from or here
        others.visited.add(card.approval)
        await bench.switch_to(card.id, answers=True)
    elif target := others.came_from:
        others.came_from = ""
        await bench.switch_to(target, answers=any(card.id == target for card in waiting))
    else:
        bench.app.say("No other session is waiting.")
        bench.approvals.offer(asked_for=True)


async def board(bench: Workbench, _: str) -> None:
    news = ""
    while True:
        dialog, news = Board(lambda: bench.others.cards, bench.session.id, news), ""
        bench.others.listener = dialog.update
        try:
            with bench.holding_keys():  # The next key is meant for the board.
                await bench.others.refresh()
            chosen = await bench.show(dialog)
        finally:
            bench.others.listener = None
        if not chosen:
            return None
        key, card = chosen
        if not card:
            if text := await _ask_for_task(bench):
                bench.do(actions.TASK, text)
        elif key in (BoardKey.BRANCH, BoardKey.DROP):
            news = await _drop(bench, card, keep_branch=key == BoardKey.BRANCH)
        else:
            return await _go_to(bench, card, key)


async def _go_to(bench: Workbench, card: Card, key: BoardKey) -> None:
    if card.state != "ended" and card.id != bench.session.id:
        await bench.session.require_reachable(card.id)
    bench.others.came_from = ""
    await bench.switch_to(card.id, answers=key == BoardKey.OPEN)
    if key == BoardKey.REVIEW:
        bench.do(actions.DIFF, "session")
    elif key == BoardKey.LAND:
        await land(bench, "")


async def _drop(bench: Workbench, card: Card, keep_branch: bool) -> str:
    """Returns what became of the task, which the chat is told too."""
    stops = " It is still at work, and will be stopped." if card.state in ("working", "waiting") else ""
    if keep_branch:
        heading = "Keep its branch?"
        fate = f"Its work is committed to {card.branch}, and its copy is deleted. /kept can restore its other files."
    else:
        heading, fate = (
            "Drop this task?",
            "Its copy and branch are deleted. /kept can restore the files that it changed.",
        )
    if await bench.show(KeyDialog(heading, f"“{card.title}”\n\n{fate}{stops}", [("y", "go ahead")])):
        async with bench.session.visit(card.id) as task:
            outcome = await _end_with(bench, task, requests.DropCopy(keep_branch))
        bench.tell(news := f"{'Ended' if keep_branch else 'Dropped'} “{card.title}”. {outcome.branch}".strip())
        return news
    return ""


async def land(bench: Workbench, _: str) -> None:
    session_id = bench.session.id
    async with bench.session.visit(session_id) as task:
        plan, title = await task.call(requests.PlanLanding()), task.status.title
        if bench.session.id != session_id or (plan.check_failure and not await _lands_anyway(bench, plan)):
            return
        keys = [_HAND_OVER] if plan.obstacle else [("y", "land the ticked files" if plan.files else "end the task")]
        if not (answer := await bench.show(RestoreDialog(plan, keys))):
            return
        if plan.obstacle:
            await task.call(requests.HandOver())
            return
        outcome = await _end_with(bench, task, requests.Land(plan.token, answer.chosen))
    if outcome.ends_session:
        done = f"Landed “{title}”. /undo takes that back." if answer.chosen else f"Ended “{title}”."
        bench.tell(f"{done} {outcome.branch}".strip())
    else:
        bench.app.say("The task stays, with the files that did not land.")


async def _lands_anyway(bench: Workbench, plan: RestorePlan) -> bool:
    text, keys = f"{plan.check}\n\n{bounded(plan.check_failure, 6000)}", [_HAND_OVER, ("l", "land anyway")]
    if (answer := await bench.show(KeyDialog("The check fails on the merged result", text, keys))) == "h":
        await bench.call(requests.HandOver())
    return answer == "l"


async def _end_with(bench: Workbench, task: Connection, request: requests.Land | requests.DropCopy) -> CopyOutcome:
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
                await session.switch_to(None, replace(session.link.launch, sandbox="local"))
            await bench.call(requests.Ping())  # The replayed transcript would wipe an earlier notice.
    finally:
        session.expected_end = ""
    await task.wait_closed()
    await bench.others.refresh()
    return outcome
