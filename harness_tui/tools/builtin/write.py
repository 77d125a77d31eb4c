"""The `write` tool."""

from harness_tui.formats import notebooks
from harness_tui.tools.base import Plan, Tool
from harness_tui.tools.file_access import FileAccess
from harness_tui.tools.file_changes import change_file, written


class Write(Tool, frozen=True):
    """Create or replace a whole file.
    WHEN TO USE: for a new file. WHEN NOT TO USE: for a small change (edit).
    DO NOT USE FOR: files you have not read."""

    tool_name = "write"
    changes_files = True

    path: str
    content: str

    async def plan(self, files: FileAccess) -> Plan:
        notebooks.refuse_headings(self.path, self.content)
        intent = await files.locate(self.path, writes=True, replaces=True)
        mode = files.sandbox.new_file_mode
        return change_file(files, intent, lambda old: written(self.path, old, self.content, mode))
