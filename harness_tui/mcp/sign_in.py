"""Signs in to a remote MCP server with OAuth. The tokens are shared by all of the person's sessions."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from harness_tui.errors import HarnessError, explain
from harness_tui.mcp.server_config import ServerConfig
from harness_tui.paths import state_folder

_FORMAT = "1"
_SECONDS = 900


async def auth_for(server: ServerConfig) -> oauth.UserAuth:
    store = oauth.FileOAuthStore(state_folder("mcp-sign-ins", _FORMAT), encryption_key=None)

    def auth(settings: oauth.ServerSettings) -> oauth.UserAuth:
        app = oauth.OAuthApp("harness-tui", store=store, server_settings={server.url: settings})
        return app.auth(server.url, user_id="person")

    plain = auth(oauth.ServerSettings())
    if not server.oauth.client_id:
        return plain
    issuer = (await plain.discover()).authorization_server.issuer
    client = oauth.RegisteredClient(issuer=issuer, client_id=server.oauth.client_id)
    redirect = f"http://localhost:{server.oauth.callback_port}/callback"
    return auth(oauth.ServerSettings(client=client, redirect_uri=redirect, allow_fixed_redirect_uri=True))


async def sign_out(server: ServerConfig) -> None:
    try:
        await (await auth_for(server)).delete_tokens()
    except oauth.OAuthError as error:
        raise HarnessError(f"The sign-out failed: {explain(error)}") from error


class McpSignIn:
    """One attempt. The library listens on loopback for the browser, and a pasted address is sent to that listener."""

    url = ""

    def __init__(self, server: ServerConfig, challenge: oauth.Challenge | None) -> None:
        self._start = asyncio.Future[str]()
        self._flow = asyncio.create_task(self._run(server, challenge))
        self._flow.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _run(self, server: ServerConfig, challenge: oauth.Challenge | None) -> None:
        async def opened(start: str) -> None:
            self._start.set_result(start)

        try:
            await oauth.authorize_in_browser(await auth_for(server), challenge, open_url=opened, timeout=_SECONDS)
        except oauth.PreRegistrationRequiredError as error:
            advice = 'Give it a token in `headers`, or a client of yours in `"oauth": {"clientId": …}`.'
            raise HarnessError(f"This server does not register new clients. {advice}") from error
        except (oauth.OAuthError, ValueError) as error:
            raise HarnessError(f"The sign-in failed: {str(error).rstrip('.')}. Start again with /mcp.") from error

    async def begin(self) -> None:
        either: list[asyncio.Future[Any]] = [self._start, self._flow]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._flow.done():
            await self._flow
        # The library's own link leads through its listener, which a browser on another machine cannot reach.
        self.url = (await _get(self._start.result())).headers["location"]

    async def browser_returns(self) -> None:
        await asyncio.wait([self._flow])

    def cancel(self) -> None:
        self._flow.cancel()

    async def finish(self, address: str) -> None:
        if address and not self._flow.done():
            listener = urlsplit(self._start.result())
            path, _, query = "".join(address.split()).partition("?")  # A terminal may have wrapped the address.
            target = listener._replace(path=urlsplit(path).path, query=query.partition("#")[0])
            if not (await _get(target.geturl())).is_success:
                raise HarnessError(
                    f"That is not where this sign-in ended. Paste the whole address, which has :{listener.port} in it."
                )
        await self._flow


async def _get(url: str) -> httpx2.Response:
    try:
        async with httpx2.AsyncClient(trust_env=False) as http:
            return await http.get(url)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise HarnessError(f"The sign-in failed: {explain(error)}. Start again with /mcp.") from error
