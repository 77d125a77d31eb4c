"""Holds what is the person's and stays on this machine, for all sessions of one address."""

import asyncio
import contextlib

from harness_tui.background import Background
from harness_tui.host.remote_host import RemoteHost
from harness_tui.mcp.servers import McpServers
from harness_tui.model import selection
from harness_tui.paths import workspace_state
from harness_tui.providers import is_hosted
from harness_tui.remote.near.keys import Keyring
from harness_tui.remote.near.permissions import NearPermissions
from harness_tui.sandbox.base import ProgramView

_REQUESTS_AT_ONCE = 32  # A request's cost is known only at its end, so this bounds how far the budget is overrun.


class Person:
    def __init__(self, host: RemoteHost, background: Background) -> None:
        self._host = host
        home = workspace_state(host.address.text)
        (home / "empty").mkdir(exist_ok=True)
        self.permissions = NearPermissions(host, str(home / "empty"))
        self.keys = Keyring()
        self.model_slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self.sign_ins = 0  # How often the person has signed in or out.
        self._servers = McpServers(home, lambda: contextlib.nullcontext(ProgramView()), background, lambda _: None)

    def servers(self) -> McpServers:
        """The person's own MCP servers, as they are listed now."""
        self._servers.start(self.permissions.project())
        return self._servers

    def choose(self, model: str, base_url: str) -> None:
        self._host.choose(model, base_url)
        self.keys.learn([url for _, url in self.permissions.chosen()])

    def choose_beside(self, models: str, server_in_use: str) -> None:
        """For names without a server. `server_in_use` is the session's word, and counts only if it was chosen."""
        for model in models.split(","):
            self.choose(model, "" if is_hosted(model.strip()) else self.permissions.real_url(server_in_use))

    def choose_default(self) -> None:
        settings = self.permissions.project().settings
        self.choose(settings.model or selection.default_name(settings.base_url), settings.base_url)
