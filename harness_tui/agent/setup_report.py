"""Lists every file of the set-up, with what is taken from it and what is not."""

import asyncio
import contextlib
import fnmatch
import re

import msgspec

from harness_tui import config
from harness_tui.mcp import server_config
from harness_tui.paths import from_home, own_config, own_path
from harness_tui.project.hooks import patterns
from harness_tui.project.instructions.library import Library
from harness_tui.project.project import Project
from harness_tui.project.settings_files import SettingsFile
from harness_tui.protocol.data import SetupFile
from harness_tui.text import count, some
from harness_tui.tools.registry import TOOLS


async def accounts(project: Project, library: Library) -> list[SetupFile]:
    user = project.user
    found = [SetupFile(f"{own_config()}/config.toml", _summary(user), _idle_hooks(user))] if user else []
    found += [_of_settings(project, file) for file in project.files if not file.lists_servers]
    found += await asyncio.to_thread(_of_servers, project)
    return found + library.accounts


def _summary(table: config.Table) -> str:
    parts = [count(len(rules), f"{effect} rule") for effect, rules in table.get("rules", {}).items() if rules]
    parts += [count(len(table["hooks"]), "hook")] if table.get("hooks") else []
    return ", ".join([*parts, *(key for key in table if key not in ("rules", "hooks", "version"))])


def _idle_hooks(table: config.Table) -> tuple[str, ...]:
    """The hook patterns that match no tool. Such a hook looks like a safeguard, but never runs."""
    hooks = msgspec.convert(table.get("hooks", []), list[config.Hook])
    listed = (pattern for hook in hooks for pattern in patterns(hook))
    idle = (pattern for pattern in listed if not (pattern.startswith(("mcp", "*")) or fnmatch.filter(TOOLS, pattern)))
    return tuple(f"a hook's match `{pattern}`: the tools are {', '.join(TOOLS)}" for pattern in idle)


def _of_settings(project: Project, file: SettingsFile) -> SetupFile:
    table, left = project.in_force[file.path], (*file.left, *_idle_hooks(file.table))
    if file in project.waiting:
        held = {key: value for key, value in file.table.items() if key not in table}
        held["rules"] = {"allow": file.table.get("rules", {}).get("allow")}
        left = (f"{_summary(held)}, until you accept that with /trust", *left)
    if file.problem:
        return SetupFile(file.path, f"nothing is used, since {file.problem}")
    disabled = f"leaving out {some(list(file.disabled_servers))}" if file.disabled_servers else ""
    return SetupFile(file.path, ", ".join(filter(None, (_summary(table), disabled))), left)


def _of_servers(project: Project) -> list[SetupFile]:
    found = []
    for listed in server_config.lists(project):
        names = f"the MCP {'servers' if len(listed.servers) > 1 else 'server'} {some(list(listed.servers), 8)}"
        left = [*(f"{name}: {problem}" for name, problem in listed.problems.items()), *listed.left]
        if listed.servers and not listed.is_trusted:
            left.append(f"{names}, until you accept that with /trust")
        found.append(SetupFile(listed.path, names if listed.servers and listed.is_trusted else "", tuple(left)))
    # Claude Code's own state, where `claude mcp add` puts servers.
    with contextlib.suppress(OSError):
        if re.search(rb'"mcpServers":\s*\{\s*"', own_path("~/.claude.json").read_bytes()):
            advice = f"its MCP servers: copy them to {from_home(server_config.own_file())}"
            found.append(SetupFile("~/.claude.json", "", (advice,)))
    return found
