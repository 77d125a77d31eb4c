"""An MCP server on the official SDK: over HTTP if it is given a port, and otherwise over stdio.

With OAUTH set, it wants a sign-in, and is its own authorization server.
"""

import os
import sys
import time

from mcp.server.auth import provider, settings
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


class Authority:
    """It approves at once. Each access token serves one `greet`, so that the next has to refresh it."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        if client_id == "known":
            uris = [f"http://localhost:{os.environ['OAUTH']}/callback"]
            return OAuthClientInformationFull(
                client_id=client_id, redirect_uris=uris, token_endpoint_auth_method="none"
            )
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, given = os.urandom(8).hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = provider.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **given
        )
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = os.urandom(8).hex(), os.urandom(8).hex()
        self.access[access] = provider.AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = provider.RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)


authority, options = Authority(), {}
if "OAUTH" in os.environ:
    origin = f"http://127.0.0.1:{sys.argv[1]}"
    options["auth_server_provider"] = authority
    options["auth"] = settings.AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        validate_token_resource=False,
        client_registration_options=settings.ClientRegistrationOptions(enabled=True),
    )
server = MCPServer("greeter", log_level="ERROR", **options)


@server.tool()
async def greet(name: str, context: Context) -> str:
    """Greets someone."""
    authority.access.clear()
    if name == "newcomer":
        server.add_tool(lambda: "Bye", name="part")
        await context.notify_tools_changed()
    return f"{os.environ['WORD']}, {name}"


if len(sys.argv) > 1:
    server.run(os.environ.get("TRANSPORT", "streamable-http"), host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
