"""Holds a folder's tasks to the number and the cost that the settings allow."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.project.project import Project
from harness_tui.store import board

_RETRY_SECONDS = 0.2


@contextlib.asynccontextmanager
async def place_for_turn(project: Project, journal: Journal) -> AsyncIterator[None]:
    with contextlib.ExitStack() as held:
        if project.launch.role == "task":
            while (slot := board.take_slot(project.launch.folder, project.settings.max_tasks)) is None:
                journal.live.doing("waiting for another task to end")
                await asyncio.sleep(_RETRY_SECONDS)
            held.callback(os.close, slot)
        yield


def check_cost(project: Project, journal: Journal) -> None:
    if project.launch.role != "task":
        return
    others = board.cards(project.launch.folder, but=journal.id)
    if (total := journal.cost + sum(card.cost for card in others if card.is_task)) >= project.settings.max_tasks_cost:
        raise HarnessError(
            f"Stopped: the tasks on the board have cost ${total:.2f}, and max_tasks_cost is "
            f"${project.settings.max_tasks_cost:g}. Land or drop one, and send a message to go on."
        )
