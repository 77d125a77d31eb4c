"""The `write` tool."""

from harness_tui.sandbox.files import Node
from harness_tui.tools.base import Call, Plan, Tool
from harness_tui.tools.changing import change_file
from harness_tui.tools.file_access import locate
from harness_tui.workspace import editing, notebooks


class Write(Tool, frozen=True):
    """Create or replace a whole file.
    WHEN TO USE: for a new file. WHEN NOT TO USE: for a small change (edit).
    DO NOT USE FOR: files you have not read."""

    tool_name = "write"

    path: str
    content: str

    async def plan(self, call: Call) -> Plan:
        notebooks.refuse_headings(self.path, self.content)

        def written(old: Node | None) -> Node:
            data = editing.rewrite(self.path, old.data if old else None, self.content)
            return Node("file", old.mode if old else call.backend.new_file_mode, data)

        return change_file(call, await locate(call, self.path, writes=True, replaces=True), written)
