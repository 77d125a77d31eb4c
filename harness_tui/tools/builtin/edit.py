"""The `edit` tool."""

from harness_tui.files import Node
from harness_tui.formats import notebooks, text_edits
from harness_tui.tools.base import Plan, Tool
from harness_tui.tools.file_access import FileAccess
from harness_tui.tools.file_changes import change_file, existing


class Edit(Tool, frozen=True):
    """Replace exact text, which must occur once unless `replace_all`.
    WHEN TO USE: to change part of a file. WHEN NOT TO USE: before reading it.
    DO NOT USE FOR: new files (write)."""

    tool_name = "edit"
    changes_files = True

    path: str
    old_string: str
    new_string: str
    replace_all: bool = False

    async def plan(self, files: FileAccess) -> Plan:
        return change_file(files, await files.locate(self.path, writes=True), self._edited, in_part=True)

    def _edited(self, node: Node | None) -> Node:
        old = existing(self.path, node)
        replace = notebooks.replace if self.path.endswith(notebooks.SUFFIX) else text_edits.replace
        data = replace(self.path, old.data or b"", self.old_string, self.new_string, self.replace_all)
        return old._replace(data=data)
