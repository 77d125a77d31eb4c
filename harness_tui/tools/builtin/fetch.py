"""The `fetch` tool. Each host on the way, redirects included, is judged before any request is sent to it."""

import re

from harness_tui.command_output import MAX_RESULT
from harness_tui.errors import ToolError
from harness_tui.model.tunnel_connection import TunnelConnection
from harness_tui.policy.intents import UseService
from harness_tui.protocol.tunnel import WebPage
from harness_tui.tools import near_side, web_page
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool

MAX_REDIRECTS = 8
_BESIDE_THE_SESSION = re.compile(r"(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(:\d+)?")


class Fetch(Tool, frozen=True):
    """Get a web page as text.
    WHEN TO USE: docs. WHEN NOT TO USE: if the workspace has it. DO NOT USE FOR: sending data."""

    tool_name = "fetch"

    url: str
    offset: int = 0

    async def plan(self, call: Call, tunnel: TunnelConnection | None) -> Plan:
        client = await call.cleanup.enter_async_context(web_page.new_client())

        def step(url: str, visited: list[str]) -> Plan:
            request = web_page.request_for(url)
            if len(visited) > MAX_REDIRECTS:
                raise ToolError(f"{self.url} redirects more than {MAX_REDIRECTS} times.")
            host = request.host
            intent = UseService("fetch", host, approved=host in visited)

            def finish(page: WebPage) -> Result | Plan:
                return step(page.redirect, [*visited, host]) if page.redirect else self._part_of(page.text)

            async def get() -> Result | Plan:
                call.begin()
                return finish(await web_page.get(client, request.url))

            if tunnel and not _BESIDE_THE_SESSION.fullmatch(host):
                return near_side.plan(call, intent, request, lambda: tunnel.call(request), finish)
            title = f"Follow a redirect to {host}?" if visited else f"Fetch from {host}?"
            return SimplePlan(get, intent, title, request.url)

        return step(self.url, [])

    def _part_of(self, text: str) -> Result:
        end = max(self.offset, 0) + MAX_RESULT
        more = f"\n[Cut at {end:,} of {len(text):,} characters. Continue with offset={end}.]" if end < len(text) else ""
        return Result(text[end - MAX_RESULT : end] + more)
