"""The `delete` tool."""

from harness_tui.files import Node
from harness_tui.tools.base import Plan, Tool
from harness_tui.tools.file_access import FileAccess
from harness_tui.tools.file_changes import change_file, existing


class Delete(Tool, frozen=True):
    """Delete one file.
    WHEN TO USE: to remove a file. WHEN NOT TO USE: to replace one (write).
    DO NOT USE FOR: folders (bash)."""

    tool_name = "delete"
    changes_files = True

    path: str

    async def plan(self, files: FileAccess) -> Plan:
        return change_file(files, await files.locate(self.path, writes=True, follow=False), self._nothing)

    def _nothing(self, old: Node | None) -> None:
        existing(self.path, old)
