"""The `apply_patch` tool."""

from harness_tui.errors import ToolError
from harness_tui.formats import notebooks, patches
from harness_tui.formats.patches import Section
from harness_tui.providers import is_openai_model
from harness_tui.tools.base import Plan, Tool
from harness_tui.tools.file_access import FileAccess
from harness_tui.tools.file_changes import ChangePlan, Files, existing, written


class ApplyPatch(Tool, frozen=True):
    """Change files with one patch between `*** Begin Patch` and `*** End Patch`, of `*** Add File:`,
    `*** Delete File:` and `*** Update File:` (then `*** Move to:`, `@@` hunks).
    WHEN TO USE: to edit. WHEN NOT TO USE: before reading. DO NOT USE FOR: unified diffs."""

    tool_name = "apply_patch"
    changes_files = True

    input: str

    @classmethod
    def suits(cls, model: str) -> bool:
        return is_openai_model(model)

    @property
    def subject(self) -> str:
        return ", ".join(dict.fromkeys(path for _, path in patches.HEADING.findall(self.input)))

    async def plan(self, files: FileAccess) -> Plan:
        intents, sections = [], patches.parse(self.input)
        for section in sections:
            # From here on a section names its real paths. What is removed is the link, as with `delete`.
            stays = section.action != "Delete" and not section.moved_to
            intents.append(await files.locate(section.path, True, follow=stays, replaces=section.action == "Add"))
            section.path = intents[-1].place.path
            if section.moved_to:
                intents.append(await files.locate(section.moved_to, writes=True, replaces=True))
                section.moved_to = intents[-1].place.path
        replaced = {section.path for section in sections if section.action != "Update"}
        in_part = {section.path for section in sections} - replaced
        return ChangePlan(files, intents, lambda old: _patched(old, sections, files.sandbox.new_file_mode), in_part)


def _patched(before: Files, sections: list[Section], new_file_mode: int) -> Files:
    files = dict(before)
    for section in sections:
        path = section.path
        if section.action == "Add":
            notebooks.refuse_headings(path, section.added)
            files[path] = written(path, before[path], section.added, new_file_mode)
            continue
        old, files[path] = existing(path, files[path]), None
        if section.action == "Delete":
            continue
        if old.kind != "file":
            raise ToolError(f"{path} is a link. Move it with bash.")
        if section.moved_to and files[section.moved_to]:
            raise ToolError(f"{section.moved_to} exists already, so nothing was changed.")
        files[section.moved_to or path] = old._replace(data=patches.apply(path, old.data or b"", section.hunks))
    return files
