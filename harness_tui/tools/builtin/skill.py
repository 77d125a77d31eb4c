"""The `skill` tool."""

import posixpath
from collections.abc import Mapping

from harness_tui.errors import ToolError
from harness_tui.formats.excerpt import excerpt
from harness_tui.project.instructions.library import Definition
from harness_tui.tools.base import HarmlessTool, Result


class Skill(HarmlessTool, frozen=True):
    """Load a listed skill's instructions, or one of its files.
    WHEN TO USE: before a task that one describes. WHEN NOT TO USE: if none fits. DO NOT USE FOR: other files."""

    tool_name = "skill"

    name: str
    file: str = ""

    async def run(self, skills: Mapping[str, Definition]) -> Result:
        found = skills.get(self.name)
        if not found or not (found.is_offered or self.file):
            offered = ", ".join(name for name, skill in skills.items() if skill.is_offered)
            raise ToolError(f"There is no skill {self.name!r} for you to start. The skills are {offered or 'none'}.")
        if not self.file:
            return Result(found.body, lasts=True)
        name = self.file.removeprefix(f"{found.folder_for_commands}/")
        path = posixpath.normpath(posixpath.join(found.folder, name))
        if not path.startswith(f"{found.folder}/") or not await found.reader.holds(found.folder, path):
            raise ToolError(f"{self.file} is not one of this skill's files.")
        data = (await found.reader.read([path])).get(path, "there is no such file")
        if isinstance(data, str):
            raise ToolError(f"{self.file} was not loaded: {data}.")
        return Result(excerpt(self.file, data, len(data), 1, 2000).text)
