"""Signs the person in to a ChatGPT plan or an MCP server, for all of their sessions."""

from typing import TYPE_CHECKING

from harness_tui.errors import HarnessError
from harness_tui.mcp.servers import McpServers
from harness_tui.model.connection import ModelConnection
from harness_tui.protocol import requests

if TYPE_CHECKING:
    from harness_tui.mcp import sign_in


class _PlanSignIn:
    """An attempt in the model's process, which ends with its connection."""

    url = ""

    def __init__(self, idle_minutes: float) -> None:
        self._connection = ModelConnection(idle_minutes)

    async def begin(self) -> None:
        self.url = await self._connection.call(requests.BeginSignIn())

    async def browser_returns(self) -> None:
        await self._connection.call(requests.AwaitBrowser())

    async def finish(self, address: str) -> None:
        await self._connection.call(requests.FinishSignIn(address))

    def cancel(self) -> None:
        self._connection.close()


class SignInAttempt:
    """One client's attempt, which ends when that client leaves."""

    def __init__(self) -> None:
        self._attempt: _PlanSignIn | sign_in.McpSignIn | None = None
        self._server = ""

    async def begin(self, server: str, servers: McpServers, idle_minutes: float) -> str:
        self.cancel()
        if server:
            self._attempt = await servers.named(server).begin_sign_in()
        else:
            self._attempt = _PlanSignIn(idle_minutes)
            await self._attempt.begin()
        self._server = server
        return self._begun().url

    def _begun(self) -> "_PlanSignIn | sign_in.McpSignIn":
        if not self._attempt:
            raise HarnessError(f"That sign-in has ended. Start again with {'/mcp' if self._server else '/connect'}.")
        return self._attempt

    async def browser_returns(self) -> None:
        await self._begun().browser_returns()

    async def finish(self, address: str) -> str:
        """Returns the MCP server's name, or "" for a plan."""
        await self._begun().finish(address)
        self.cancel()
        return self._server

    def cancel(self) -> None:
        if self._attempt:
            self._attempt.cancel()
        self._attempt = None
