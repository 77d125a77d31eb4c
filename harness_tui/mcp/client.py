"""One connection to an MCP server."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import fastmcp
import mcp_types
from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from mcp.client import oauth
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from harness_tui.background import in_background, wait_at_most
from harness_tui.errors import HarnessError, ToolError, explain
from harness_tui.mcp import results, sign_in
from harness_tui.mcp.server_config import ServerConfig
from harness_tui.protocol.data import ToolSchema
from harness_tui.sandbox.base import ProgramView, ResultUnknownError

START_SECONDS = 60
CALL_SECONDS = 600
_ANSWER_SECONDS = 5
_MAX_MESSAGE = 64 << 20


class McpConnection:
    def __init__(
        self, server: ServerConfig, view: ProgramView, log: Path, on_tools: Callable[[list[ToolSchema], str], None]
    ) -> None:
        """`on_tools` gets the server's tools and instructions, at the start and after each change."""
        self._server = server
        self._view = view
        self._log = log
        self._on_tools = on_tools
        self._client: fastmcp.Client[Any] | None = None
        self._changed = asyncio.Event()
        self._listing = asyncio.Lock()
        self.refusal: oauth.AuthorizationRequiredError | None = None  # Set if the server wants a sign-in.

    async def _transport(self, is_older: bool) -> Any:
        server = self._server
        if server.command:
            if not os.path.isdir(server.cwd):
                raise HarnessError(f"its cwd {server.cwd} is not a folder")
            command, env = os.path.expanduser(server.command), server.environment()
            if "/" not in command and not shutil.which(command, path=env.get("PATH")):
                raise HarnessError(f"{command} is not on PATH. Install it, and restart the server with /mcp.")
            prefix, moved = self._view
            if "/" in command and not os.path.exists(os.path.join(moved(server.cwd), moved(command))):
                command = os.path.join(server.cwd, command)  # A copy may lack the environment that holds it.
            else:
                command = moved(command)
            argv = [*prefix(server.cwd), command, *map(moved, server.args)]
            env = {name: moved(value) for name, value in env.items()}
            return StdioTransport(argv[0], argv[1:], env, moved(server.cwd), keep_alive=False, log_file=self._log)
        auth = await sign_in.auth_for(server) if server.can_sign_in else None
        if server.type == "sse" or (is_older and not server.type):
            return SSETransport(server.url, server.headers, auth)
        return StreamableHttpTransport(server.url, server.headers, auth, max_sse_event_size=_MAX_MESSAGE)

    async def serve(self) -> None:
        """Holds the connection until it is cancelled, or fails.

        An older server may exit at the first request of today's protocol, or speak only SSE, so it gets a second try.
        """
        try:
            await self._serve(is_older=False)
        except Exception as error:
            is_slow = any(isinstance(cause, TimeoutError | RequestTimeoutError) for cause in _causes(error))
            if self._client or self.refusal or is_slow or isinstance(error, HarnessError):
                raise
            try:
                await self._serve(is_older=True)
            except Exception:
                if not (self._client or self.refusal):
                    raise error from None
                raise

    async def _serve(self, is_older: bool) -> None:
        with self._noting_refusal():
            client = fastmcp.Client(
                await self._transport(is_older),
                message_handler=self._hear,
                timeout=CALL_SECONDS,
                init_timeout=START_SECONDS,
                mode="legacy" if is_older else "auto",
            )
            client._session_kwargs["middleware"] = [_with_whole_schemas]  # type: ignore[typeddict-unknown-key]
            async with client, in_background(self._listen(client)):
                self._client = client
                self._changed.set()
                while await self._changed.wait():
                    await self._list_if_changed(client)

    @contextlib.contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            causes = (cause for cause in _causes(error) if isinstance(cause, oauth.AuthorizationRequiredError))
            self.refusal = next(causes, None)
            raise

    async def _hear(self, message: object) -> None:
        if isinstance(message, mcp_types.ToolListChangedNotification):
            self._changed.set()

    async def _listen(self, client: fastmcp.Client[Any]) -> None:
        """A server of the newer protocol reports changes only when asked. With an older server this fails at once."""
        async with client.listen(tools_list_changed=True) as changes:
            async for _ in changes:
                self._changed.set()

    async def _list_if_changed(self, client: fastmcp.Client[Any]) -> None:
        async with self._listing:
            if self._changed.is_set():
                self._changed.clear()
                has_tools = not client.server_capabilities or client.server_capabilities.tools is not None
                tools = await client.list_tools() if has_tools else []
                schemas = [ToolSchema(tool.name, tool.description or "", tool.input_schema) for tool in tools]
                self._on_tools(schemas, client.instructions or "")

    async def is_alive(self) -> bool:
        """Checked before each call, since a call that finds the server gone cannot safely be sent again.

        Every server can list its tools, while some have no `ping`.
        """
        assert self._client
        try:
            return bool(await wait_at_most(self._client.list_tools_mcp(), _ANSWER_SECONDS))
        except (TimeoutError, RequestTimeoutError):
            return True  # The server is busy.
        except ConnectionClosedError:
            return False
        except MCPError:
            return bool(self._server.command)  # Over HTTP, the server has restarted and forgotten this session.
        except Exception:
            return False

    async def call(self, name: str, arguments: dict[str, Any]) -> results.McpResult:
        assert self._client
        try:
            with self._noting_refusal():
                result = await self._client.call_tool_mcp(name, arguments)
        except RequestTimeoutError as error:
            raise ResultUnknownError(f"The MCP server did not answer in {CALL_SECONDS} s.") from error
        except Exception as error:
            if self.refusal:
                raise ToolError("The MCP server needs a sign-in, which the person can do with /mcp.") from error
            if await self.is_alive() and not isinstance(error, ConnectionClosedError):
                raise ToolError(f"The MCP server says: {explain(error)}") from error
            raise ResultUnknownError("The MCP server stopped during the call. The next one restarts it.") from error
        with contextlib.suppress(Exception):  # The result counts, whatever has become of the server since.
            await self._list_if_changed(self._client)
        return await asyncio.to_thread(results.read, result)


async def _with_whole_schemas(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """The library would refuse the whole list for one tool whose schema is empty, or missing."""
    result = await send(message)
    for tool in result.get("tools", ()) if message.method == "tools/list" else ():
        tool["inputSchema"] = (tool.get("inputSchema") or {}) | {"type": "object"}
        if not (tool.get("outputSchema") or {}).get("type"):
            tool.pop("outputSchema", None)
    return result


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in filter(None, (*inner, error.__cause__)):
        yield from _causes(cause)
