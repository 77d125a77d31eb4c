"""Starting tasks, going between them, and dropping them."""

import asyncio

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import Card
from harness_tui.text import count
from harness_tui.ui import actions
from harness_tui.ui.actions import BoardKey
from harness_tui.ui.commands import landing
from harness_tui.ui.dialogs.board import Board
from harness_tui.ui.dialogs.dialog import KeyDialog, TextDialog
from harness_tui.ui.workbench import Workbench

_OPTIONS = (
    "It works in a copy, beside this session. Options come first: --model, --mode, --sandbox, --until, --attempts."
)


async def _ask_for_task(bench: Workbench) -> str:
    return (await bench.show(TextDialog("What is the task?", explanation=_OPTIONS)) or "").strip()


async def start(bench: Workbench, text: str) -> None:
    if not (text := text or await _ask_for_task(bench)):
        return
    bench.input.remember(f"/task {text}")
    try:
        tasks = await bench.call(requests.PlanTask(text))
        board_key, first = bench.key(actions.TASKS) or "/tasks", tasks[0].launch
        if first.attempt:
            goal = f"by `{first.goal}`" if first.goal else "by any check_command, since --until names no goal"
            bench.tell(f"Started {count(len(tasks), 'attempt')}. The board ({board_key}) ranks them {goal}.")
        else:
            bench.tell(f"Started the task “{first.title}”. {board_key} shows the board.")
        images = bench.app.host.images_in(bench.composer.dropped_in(text))
        await asyncio.gather(*(bench.app.host.start_task(replace(task, images=images)) for task in tasks))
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
        await landing.land(bench, "")
    elif key == BoardKey.PULL_REQUEST:
        bench.do(actions.PULL_REQUEST)


async def _drop(bench: Workbench, card: Card, keep_branch: bool) -> str:
    """Returns what became of the task, which the chat is told too."""
    stops = " It is still at work, and will be stopped." if card.state in ("working", "waiting") else ""
    heading, fate = "Drop this task?", "Its copy and branch are deleted. /kept can restore the files that it changed."
    if keep_branch:
        heading = "Keep its branch?"
        fate = f"Its work is committed to {card.branch}, and its copy is deleted. /kept can restore its other files."
    if not await bench.show(KeyDialog(heading, f"“{card.title}”\n\n{fate}{stops}", [("y", "go ahead")])):
        return ""
    async with bench.session.visit(card.id) as task:
        if keep_branch and await task.call(requests.SignsCommits()):
            await bench.switch_to(card.id)  # Only the session on screen can borrow the terminal.
            bench.approvals.lend_terminal()
        outcome = await landing.end_with(bench, task, requests.DropCopy(keep_branch))
    bench.tell(news := f"{'Ended' if keep_branch else 'Dropped'} “{card.title}”. {outcome.branch}".strip())
    return news
