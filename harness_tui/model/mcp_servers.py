"""Starts a session's MCP servers in the background, and keeps track of their tools."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from harness_tui import config
from harness_tui.background import Background
from harness_tui.errors import explain
from harness_tui.loading import uncollected
from harness_tui.model.mcp_config import Server, parse
from harness_tui.places import config_folder
from harness_tui.protocol.data import ToolSchema
from harness_tui.text import bounded, clean_output, count
from harness_tui.workspace.project import MCP_FILE, Project

if TYPE_CHECKING:
    from harness_tui.model.mcp_client import Client

PATIENCE_SECONDS = 8  # How long the first turn waits for servers that are still starting.
_STARTING = "starting"


class Offered(NamedTuple):
    spec: ToolSchema
    server: str
    tool: str
    client: "Client"


def _public_name(server: str, tool: str) -> str:
    """Providers take at most 64 letters, digits, dashes and underscores."""
    name = f"mcp__{server}__{tool}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= 64:
        return name
    return f"{safe[:57]}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"


def _one_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Anthropic and OpenAI reject a choice at a schema's root. The server still checks the arguments."""
    choices = ("anyOf", "oneOf", "allOf")
    merged = {key: value for key, value in schema.items() if key not in choices} | {"type": "object"}
    for choice in choices:
        for branch in schema.get(choice, ()):
            if isinstance(branch, dict):
                named = schema.get("$defs", {}).get(str(branch.get("$ref")).rpartition("/")[2], branch)
                merged["properties"] = named.get("properties", {}) | merged.get("properties", {})
    return merged


def _load_client() -> type["Client"]:
    with uncollected():
        from harness_tui.model.mcp_client import Client
    return Client


class McpServers:
    def __init__(self, home: Path, background: Background, warn: Callable[[str], None]) -> None:
        self._home = home
        self._background = background
        self._warn = warn
        self._imported = asyncio.Event()
        self._settled = asyncio.Event()
        self._waited = False
        self.states: dict[str, str] = {}
        self.problems: list[str] = []
        self.tools: dict[str, Offered] = {}

    def start(self, project: Project) -> None:
        """Starts those that have not been started, so it is called again once a project is trusted."""
        own = config_folder() / "mcp.json"
        listed = parse(config.read_optional(own), str(own))
        if project.trusted:
            listed |= parse(project.files[MCP_FILE], MCP_FILE)
        for name, server in listed.items():
            if name in self.states:
                continue
            if isinstance(server, str):
                self._fail(name, server)
            else:
                self.states[name], self._waited = _STARTING, False
                self._settled.clear()
                self._background.spawn(self._serve(name, server, project.launch.folder))

    def _set(self, name: str, state: str) -> None:
        self.states[name] = state
        if not self.are_starting:
            self._settled.set()

    def _fail(self, name: str, cause: str) -> None:
        self._set(name, f"failed: {cause}")
        self.problems.append(f"MCP: {name} did not start: {cause}")
        self._warn(self.problems[-1])

    async def _serve(self, name: str, server: Server, folder: str) -> None:
        log = self._home / f"{_public_name(name, 'stderr')}.log"

        def ready(specs: list[ToolSchema]) -> None:
            for spec in specs:
                public = _public_name(name, spec.name)
                self.tools[public] = Offered(
                    ToolSchema(public, spec.description, _one_object(spec.parameters)), name, spec.name, client
                )
            self._set(name, count(len(specs), "tool"))

        try:
            try:
                client_class = await asyncio.to_thread(_load_client)
            finally:
                self._imported.set()
            client = client_class(server, folder, log)
            await client.serve(ready)
        except Exception as error:
            said = ""
            with contextlib.suppress(OSError):
                said = clean_output(log.read_text(errors="replace")).strip().rpartition("\n")[2]
            self._fail(name, bounded(" ".join(filter(None, (explain(error), said))), 400))

    @property
    def are_starting(self) -> bool:
        return _STARTING in self.states.values()

    async def settle(self) -> None:
        if self.are_starting and not self._waited:
            self._waited = True
            await self._imported.wait()
            try:
                await asyncio.wait_for(self._settled.wait(), PATIENCE_SECONDS)
            except TimeoutError:
                slow = ", ".join(name for name, state in self.states.items() if state == _STARTING)
                self._warn(f"MCP: {slow} has not answered yet. The model hears of its tools once it does.")
