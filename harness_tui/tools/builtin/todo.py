"""The `todo` tool."""

from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.protocol.data import Todo
from harness_tui.tools.base import HarmlessTool, Result


class SetTodos(HarmlessTool, frozen=True):
    """Replace the to-do list that the person sees.
    WHEN TO USE: for 3+ steps; update as you go. WHEN NOT TO USE: small tasks. DO NOT USE FOR: answers."""

    tool_name = "todo"

    items: tuple[Todo, ...]

    @property
    def subject(self) -> str:
        doing = next((f": {item.text}" for item in self.items if item.status == "doing"), "")
        return f"{sum(item.status == 'done' for item in self.items)} of {len(self.items)} done{doing}"

    async def run(self, journal: Journal) -> Result:
        journal.record(events.TodosSet(self.items))
        return Result("Noted.")
