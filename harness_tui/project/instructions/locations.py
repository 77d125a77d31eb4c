"""Where this program and other agents keep instructions, rules, skills, commands and subagents."""

import glob
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from harness_tui.paths import own_config
from harness_tui.project.instructions.readers import FileSource

Kind = Literal["instructions", "rule", "cursor rule", "skill", "command", "subagent", "unused", "too deep", "too high"]
Locations = Sequence[tuple[Kind, str]]  # A later file wins a name. `**` stands for up to three folders and a name.

_INSTRUCTIONS: Locations = [
    ("instructions", name)
    for name in ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
]
_OF_A_PROJECT = (
    ".harness",
    ".claude/settings.json",
    ".claude/rules",
    ".claude/skills",
    ".cursor/rules",
    ".agents/skills",
)
BELOW_THE_WORKSPACE: Locations = [*_INSTRUCTIONS, *(("too deep", name) for name in _OF_A_PROJECT)]
ABOVE_THE_ROOT: Locations = [("too high", name) for name in ("AGENTS.md", "CLAUDE.md")]
NOT_READ = {
    "unused": "this program does not read it",
    "too deep": "it applies only if you start in its folder",
    "too high": "it lies above the project's root",
}
_UNUSED = (
    *(".codex/rules", ".codex/agents", ".claudeignore"),
    *(".codex/config.toml", ".cursorignore", ".cursor/cli.json", ".cursor/hooks.json", ".claude/output-styles"),
    *(".github/copilot-instructions.md", ".github/instructions", "GEMINI.md", ".windsurfrules", ".clinerules"),
    *("opencode.json", "opencode.jsonc", ".opencode", ".gemini/settings.json", ".geminiignore", "QWEN.md"),
    *(".aider.conf.yml", ".aiderignore", ".windsurf/rules", ".codeiumignore", ".clineignore", ".roo", ".rooignore"),
    *(".kiro/steering", ".junie", ".amazonq/rules", ".continue/rules", ".goosehints", "crush.json"),
)
FROM_THE_ROOT_DOWN: Locations = [
    *_INSTRUCTIONS,
    ("instructions", ".cursorrules"),
    ("rule", ".claude/rules/**.md"),
    ("cursor rule", ".cursor/rules/**.mdc"),
    ("cursor rule", ".cursor/rules/**.md"),
    *(("skill", f"{home}/skills/*/SKILL.md") for home in (".cursor", ".codex", ".claude", ".agents", ".harness")),
    *(("command", f"{home}/commands/**.md") for home in (".cursor", ".claude", ".agents", ".harness")),
    *(("subagent", f"{home}/agents/**.md") for home in (".cursor", ".claude", ".harness")),
    *(("unused", name) for name in _UNUSED),
]


def own() -> Locations:
    ours = glob.escape(own_config())
    return [
        *(("instructions", path) for path in ("~/.codex/AGENTS.md", "~/.codex/AGENTS.override.md")),
        *(("instructions", path) for path in ("~/.claude/CLAUDE.md", f"{ours}/AGENTS.md", f"{ours}/CLAUDE.md")),
        ("rule", "~/.claude/rules/**.md"),
        *(("skill", f"{home}/skills/*/SKILL.md") for home in ("~/.cursor", "~/.codex", "~/.claude", "~/.agents", ours)),
        ("command", "~/.codex/prompts/**.md"),
        *(("command", f"{home}/commands/**.md") for home in ("~/.cursor", "~/.claude", "~/.agents", ours)),
        *(("subagent", f"{home}/agents/**.md") for home in ("~/.claude", ours)),
        *(("unused", path) for path in ("~/.codex/config.toml", "~/.codex/rules", "~/.cursor/hooks.json")),
        *(("unused", f"~/.config/opencode/{name}") for name in ("opencode.json", "opencode.jsonc", "AGENTS.md")),
        *(("unused", f"~/.gemini/{name}") for name in ("settings.json", "GEMINI.md")),
    ]


class FoundFile(NamedTuple):
    kind: Kind
    path: str
    folder: str  # The folder that the file is meant for.
    name: str  # What the stars stood for, with a colon after each folder.


def _globs(pattern: str) -> Iterator[str]:
    for depth in range(4 if "**" in pattern else 1):
        yield pattern.replace("**", "*/" * depth + "*")


async def find(reader: FileSource, folders: Sequence[str], locations: Locations) -> list[FoundFile]:
    """Finds all files with one request, in the order of the folders and then of the locations."""
    wanted = [(folder, kind, pattern) for folder in folders for kind, pattern in locations]
    globs = [glob.escape(folder) + expanded for folder, _, pattern in wanted for expanded in _globs(pattern)]
    paths = await reader.find(globs)
    found = []
    for folder, kind, pattern in wanted if paths else ():
        start, *_, end = re.split(r"\*+", folder + pattern if "*" in pattern else f"{folder}{pattern}*")
        for path in sorted(path for path in paths if path.startswith(start) and path.endswith(end)):
            if "*" in pattern or path == start:
                found.append(FoundFile(kind, path, folder, path[len(start) :].removesuffix(end).replace("/", ":")))
    return found
