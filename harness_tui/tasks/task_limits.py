"""Holds a folder's tasks to the number and the cost that the settings allow."""

import asyncio
import os

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.project.project import Project
from harness_tui.protocol.data import Card
from harness_tui.store import board

_RETRY_SECONDS = 0.2


class TaskLimits:
    """Lasts for one turn. A session that is no task has none of these limits."""

    def __init__(self, project: Project, journal: Journal) -> None:
        self._project, self._launch, self._journal = project, project.launch, journal
        self._place: int | None = None
        self._parent: Card | None = None  # As last seen, so that its limit holds even if its process dies.

    async def take_place(self) -> None:
        while self._launch.role == "task" and self._place is None:
            self._place = board.take_slot(self._launch.folder, self._project.settings.max_tasks)
            if self._place is None:
                self._journal.live.doing("waiting for another task to end")
                await asyncio.sleep(_RETRY_SECONDS)

    def give_up_place(self) -> None:
        if self._place is not None:
            os.close(self._place)
            self._place = None

    def check_cost(self) -> None:
        if self._launch.role != "task":
            return
        journal, settings = self._journal, self._project.settings
        others = {card.id: card for card in board.cards(self._launch.folder, but=journal.id)}
        costs = {name: card.cost for name, card in others.items() if card.is_task} | {journal.id: journal.cost}
        counted = (journal.subagents, *(card.subagents for card in others.values() if card.is_task))
        twice = sum(cost for subagents in counted for name, cost in subagents.items() if name in costs)
        if (total := sum(costs.values()) - twice) >= settings.max_tasks_cost:
            raise HarnessError(
                f"Stopped: the tasks on the board have cost ${total:.2f}, and max_tasks_cost is "
                f"${settings.max_tasks_cost:g}. Land or drop one, and send a message to go on."
            )
        if (parent := others.get(self._launch.parent)) and journal.id in parent.subagents:
            self._parent = parent
        if self._parent:
            uncounted = sum(costs.get(name, cost) - cost for name, cost in self._parent.subagents.items())
            if uncounted >= self._parent.cost_left:
                raise HarnessError(f"Stopped at its parent's limit of ${settings.max_cost:g} (max_cost).")
