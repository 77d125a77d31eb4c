"""Holds what stays on this machine for all sessions of one address."""

import contextlib
import os

from harness_tui.background import Background
from harness_tui.host.remote_host import RemoteHost
from harness_tui.mcp import server_config
from harness_tui.mcp.servers import McpServers
from harness_tui.model import selection
from harness_tui.model.process_protocol import ModelSpec
from harness_tui.paths import workspace_state
from harness_tui.providers import SERVERS, is_hosted
from harness_tui.remote.near.budget import Budget
from harness_tui.remote.near.dialer import Dialer
from harness_tui.remote.near.forwards import PortForwards
from harness_tui.remote.near.own_files import OwnCopies
from harness_tui.remote.near.permissions import NearPermissions
from harness_tui.remote.near.redaction import Redactor
from harness_tui.sandbox.base import ProgramView


class NearState:
    def __init__(self, host: RemoteHost, dialer: Dialer, background: Background) -> None:
        self._host = host
        home = workspace_state(host.address.text)
        (home / "empty").mkdir(exist_ok=True)
        self.permissions = NearPermissions(host, str(home / "empty"))
        self.redactor, self.budget = Redactor(), Budget()
        self.copies = OwnCopies(dialer, self.redactor)
        self.forwards = PortForwards(dialer, background, self._trusted_urls)
        self.sign_ins = 0  # How often the person has signed in or out.
        self._servers = McpServers(home, lambda: contextlib.nullcontext(ProgramView()), background, lambda _: None)

    def servers(self) -> McpServers:
        """The person's own MCP servers, as they are listed now."""
        self._servers.start(self.permissions.project())
        return self._servers

    def choose(self, model: str, base_url: str) -> None:
        self._host.choose(model, base_url)
        self.redactor.learn([url for _, url in self.permissions.chosen()])

    def choose_by_name(self, models: str, server_in_use: str) -> None:
        """For names without a server. `server_in_use` is the session's word, and counts only if it was chosen."""
        for model in models.split(","):
            self.choose(model, "" if is_hosted(model.strip()) else self.permissions.real_url(server_in_use))

    def choose_default(self) -> None:
        settings = self.permissions.project().settings
        self.choose(settings.model or selection.default_name(settings.base_url), settings.base_url)

    def _trusted_urls(self) -> list[str]:
        """The other servers' usual ports are those of many dev servers too, so they count only once chosen."""
        urls = [selection.with_key(ModelSpec(*chosen)).base_url for chosen in self.permissions.chosen()]
        urls += [value for name, value in os.environ.items() if name.lower().endswith(("_proxy", "_base_url"))]
        for listed in server_config.lists(self.permissions.project()):
            urls += [entry.url for entry in listed.servers.values()]
        return [*urls, SERVERS["ollama"].url]
