"""The `skill` tool."""

from pathlib import Path

from harness_tui.errors import ToolError
from harness_tui.policy.paths import inside, is_secret
from harness_tui.sandbox import disk
from harness_tui.sandbox.files import MAX_FILE
from harness_tui.tools.base import Call, HarmlessTool, Result
from harness_tui.workspace.excerpt import excerpt


class Skill(HarmlessTool, frozen=True):
    """Load a listed skill's instructions, or one of its files.
    WHEN TO USE: before a task that one describes. WHEN NOT TO USE: if none fits. DO NOT USE FOR: other files."""

    tool_name = "skill"

    name: str
    file: str = ""

    async def run(self, call: Call) -> Result:
        if not (found := call.turn.skills.get(self.name)):
            raise ToolError(f"There is no skill {self.name!r}. The skills are {', '.join(call.turn.skills) or 'none'}.")
        if not self.file:
            files = f"[This skill's own files are in {found.folder}. Load one with `file`.]"
            return Result(f"{found.body}\n\n{files}", lasts=True)
        if not found.own:
            raise ToolError(f"That file is in the workspace. Read {found.folder}/{self.file}.")
        path = disk.resolve(str(Path(found.folder, self.file).absolute()))
        if not inside(str(Path(found.folder).resolve()), path) or is_secret(path):
            raise ToolError(f"{self.file} is not one of this skill's files.")
        return Result(excerpt(self.file, *disk.read(path, MAX_FILE), 1, 2000))
