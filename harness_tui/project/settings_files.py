"""Finds the files that hold settings or MCP servers, from the repository's root down to the workspace."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness_tui import config
from harness_tui.config import Table
from harness_tui.errors import UsageError
from harness_tui.paths import own_path
from harness_tui.project import claude_settings

MCP_FILE = ".mcp.json"
OURS = (config.PROJECT_FILE, MCP_FILE)
_CLAUDE = (".claude/settings.json", ".claude/settings.local.json")
_CURSOR = ".cursor/mcp.json"
_IN_A_PROJECT = (".vscode/mcp.json", _CURSOR, *_CLAUDE, *OURS)  # A later file wins.


class SettingsFile(NamedTuple):
    folder: str  # The folder that the file is trusted for. Empty for a file in the home, which applies everywhere.
    name: str
    base: str  # As in `Rule`.
    data: bytes
    table: Table
    left: tuple[str, ...] = ()
    disabled_servers: tuple[str, ...] = ()
    problem: str = ""  # Why the whole file cannot be used.

    @property
    def path(self) -> str:
        return ("../" * self.base.count("/") if self.folder else "~/") + self.name

    @property
    def is_claudes(self) -> bool:
        return self.name in _CLAUDE

    @property
    def lists_servers(self) -> bool:
        return self.name.endswith("mcp.json") and bool(self.data.strip())

    @property
    def content(self) -> bytes:
        """What is shown and trusted. For Claude Code's file, only what loosens the rules: the rest may hold keys."""
        if not self.is_claudes:
            return self.data
        loosening = {"mode": self.table.get("mode"), "allow": self.table.get("rules", {}).get("allow")}
        shown = {key: value for key, value in loosening.items() if value}
        return json.dumps(shown, indent=2, ensure_ascii=False).encode()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def find(workspace: str) -> Iterator[SettingsFile]:
    for name in (_CLAUDE[0], _CURSOR):
        yield from _read("", name, "")
    for folder in config.project_folders(workspace):
        base = "".join(f"{part}/" for part in Path(workspace).relative_to(folder).parts)
        for name in _IN_A_PROJECT:
            if folder != Path.home() or name not in (_CLAUDE[0], _CURSOR):
                yield from _read(str(folder), name, base)


def _read(folder: str, name: str, base: str) -> Iterator[SettingsFile]:
    """A fault in another agent's file is named, and does not stop the program."""
    path, file = Path(folder or own_path("~"), name), SettingsFile(folder, name, base, b"", {})
    try:
        file = file._replace(data=config.read_optional(path))
        if name == config.PROJECT_FILE:
            file = file._replace(table=config.parse(file.data, str(path)))
        elif name in _CLAUDE:
            table, left, disabled = claude_settings.translate(file.data, "" if folder else "~/.claude", base)
            file = file._replace(table=table, left=tuple(left), disabled_servers=tuple(disabled))
    except UsageError as error:
        if name in OURS:
            raise
        file = file._replace(problem=str(error).rstrip("."))
    if file.data or file.problem:
        yield file


def combined_digest(files: list[SettingsFile], folder: str) -> str:
    """One digest of both of this program's files, as `Grants.trusted` stores it."""
    held = {file.name: file.data for file in files if file.folder == folder}
    return hashlib.sha256(repr({name: held.get(name, b"") for name in OURS}).encode()).hexdigest()
