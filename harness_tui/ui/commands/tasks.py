"""Starting tasks, going between them, and ending them."""

from msgspec.structs import replace

from harness_tui.clients import tasks
from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import Card, RestorePlan
from harness_tui.text import bounded
from harness_tui.ui import actions
from harness_tui.ui.actions import BoardKey
from harness_tui.ui.dialogs.board import Board
from harness_tui.ui.dialogs.dialog import KeyDialog, TextDialog
from harness_tui.ui.dialogs.restore import RestoreDialog
from harness_tui.ui.workbench import Workbench

_OPTIONS = "It works in a copy, beside this session. --model, --mode and --sandbox can come first."
_HAND_OVER = ("h", "hand it to the task's agent")


async def start(bench: Workbench, text: str) -> None:
    if not (text := text or await bench.show(TextDialog("What is the task?", explanation=_OPTIONS)) or ""):
        return
    bench.input.remember(f"/task {text}")
    try:
        task = await bench.call(requests.PlanTask(text))
        board_key = bench.key(actions.TASKS) or "/tasks"
        bench.tell(f"Started the task “{task.launch.title}”. {board_key} shows the board.")
        await tasks.start(task)
    except HarnessError:
        bench.composer.put_back(f"/task {text}")
        raise
    await bench.others.read()


async def next_waiting(bench: Workbench, _: str) -> None:
    others, here = bench.others, bench.session.link.session_id
    await others.read()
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
    while True:
        dialog = Board(lambda: bench.others.cards, bench.session.link.session_id)
        bench.others.listener = dialog.update
        try:
            await bench.others.read()
            chosen = await bench.show(dialog)
        finally:
            bench.others.listener = None
        if not chosen:
            return None
        key, card = chosen
        if key == BoardKey.NEW:
            return await start(bench, "")
        if key not in (BoardKey.OPEN, BoardKey.REVIEW) and not card.is_copy:
            bench.app.say("That session works in place, so it has nothing to land, keep or drop.", "error")
        elif key == BoardKey.LAND and card.state in ("working", "waiting"):
            bench.app.say("That task is still at work. Wait for it, or open it and interrupt it.", "error")
        elif key in (BoardKey.BRANCH, BoardKey.DROP):
            await _end(bench, card, keeps_branch=key == BoardKey.BRANCH)
        else:
            return await _go_to(bench, card, key)


async def _go_to(bench: Workbench, card: Card, key: BoardKey) -> None:
    if card.state != "ended" and card.id != bench.session.link.session_id:
        (await bench.session.visit(card.id)).detach()
    bench.others.came_from = ""
    await bench.switch_to(card.id, answers=key == BoardKey.OPEN)
    if key == BoardKey.REVIEW:
        bench.do(actions.DIFF, "session")
    elif key == BoardKey.LAND:
        await land(bench, "")


async def _end(bench: Workbench, card: Card, keeps_branch: bool) -> None:
    if keeps_branch and card.sandbox != "worktree":
        bench.app.say(f"Only a work tree has a branch, and this is a {card.sandbox} copy.", "error")
        return
    stops = " It is still at work, and will be stopped." if card.state in ("working", "waiting") else ""
    if keeps_branch:
        heading = "Keep its branch?"
        fate = f"Its work is committed to {card.branch}, and its copy goes. Ignored and secret files go to /kept."
    else:
        heading, fate = "Drop this task?", "Its copy and its branch go. /kept has the files that it changed."
    if await bench.show(KeyDialog(heading, f"“{card.title}”\n\n{fate}{stops}", [("y", "go ahead")])):
        said = await _finish(bench, card.id, keeps_branch)
        bench.tell(f"{'Ended' if keeps_branch else 'Dropped'} “{card.title}”. {said}".strip())


async def _finish(bench: Workbench, session_id: str, keeps_branch: bool = False) -> str:
    session = bench.session
    visitor = await session.visit(session_id)
    try:
        if bench.others.came_from == session_id:
            bench.others.came_from = ""
        if session.link.session_id == session_id:
            bench.others.came_from = ""
            if session.home:
                await bench.switch_to(session.home)
            else:
                await session.switch_to(None, replace(session.link.launch, sandbox="local"))
            await bench.call(requests.ListRules())  # The reply comes after the transcript, which wipes any notice.
        return await tasks.finish(visitor, keeps_branch)
    finally:
        visitor.detach()
        await bench.others.read()


async def land(bench: Workbench, _: str) -> None:
    session_id = bench.session.link.session_id
    if not (plan := await _checked_plan(bench)):
        return
    keys = [_HAND_OVER] if plan.obstacle else [("y", "land the ticked files" if plan.files else "end the task")]
    if not (answer := await bench.show(RestoreDialog(plan, keys))):
        return
    if plan.obstacle:
        await bench.call(requests.HandOver())
        return
    title = bench.status.title
    if answer.chosen:
        await bench.call(requests.Restore(plan.token, answer.chosen))
    if any(row.ticked and row.path not in answer.chosen for row in plan.files):
        bench.app.say("The task stays, with the files that did not land.")
        return
    said = await _finish(bench, session_id)
    done = f"Landed “{title}”. /undo takes that back." if answer.chosen else f"Ended “{title}”."
    bench.tell(f"{done} {said}".strip())


async def _checked_plan(bench: Workbench) -> RestorePlan | None:
    """None if the landing does not go on."""
    request, session_id = requests.PlanRestore("land"), bench.session.link.session_id
    plan = await bench.call(request)
    if plan.obstacle or not (plan.files and plan.check):
        return plan
    failure = await bench.call(requests.CheckMerged())
    if bench.session.link.session_id != session_id:
        return None
    if failure and not await _despite(bench, plan.check, failure):
        return None
    plan = await bench.call(request)
    return replace(plan, title=f"{plan.title} · the check {'FAILED' if failure else 'passed'}")


async def _despite(bench: Workbench, check: str, failure: str) -> bool:
    text = f"{check}\n\n{bounded(failure, 6000)}"
    answer = await bench.show(
        KeyDialog("The check fails on the merged result", text, [_HAND_OVER, ("l", "land anyway")])
    )
    if answer == "h":
        await bench.call(requests.HandOver())
    return answer == "l"
