"""The `fetch` tool. Each host on the way, redirects included, is judged before any request is sent to it."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness_tui import __version__
from harness_tui.command_output import MAX_RESULT
from harness_tui.encoding import decode
from harness_tui.errors import ToolError, explain
from harness_tui.policy.intents import UseService
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool

if TYPE_CHECKING:
    import httpx2  # Loaded at the first call, since it is slow to import.

MAX_BYTES = 3 << 20
MAX_REDIRECTS = 8
SECONDS = 30


class Fetch(Tool, frozen=True):
    """Get a web page as text.
    WHEN TO USE: docs. WHEN NOT TO USE: if the workspace has it. DO NOT USE FOR: sending data."""

    tool_name = "fetch"

    url: str
    offset: int = 0

    async def plan(self, call: Call) -> Plan:
        import httpx2

        client = httpx2.AsyncClient(timeout=SECONDS, headers={"User-Agent": f"harness-tui/{__version__}"})
        await call.cleanup.enter_async_context(client)
        with self._explained():
            return self._request(call, client, httpx2.URL(self.url), [])

    def _request(self, call: Call, client: "httpx2.AsyncClient", url: "httpx2.URL", visited: list[str]) -> Plan:
        if url.scheme not in ("http", "https") or not url.host:
            raise ToolError(f"{url} is not an http or https URL.")
        if len(visited) > MAX_REDIRECTS:
            raise ToolError(f"{self.url} redirects more than {MAX_REDIRECTS} times.")
        host = url.netloc.decode().lower().replace(".:", ":").rstrip(".")

        async def get() -> Result | Plan:
            call.begin()
            body = bytearray()
            with self._explained():
                async with asyncio.timeout(SECONDS), client.stream("GET", url) as response:
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > MAX_BYTES:
                            break
            if response.next_request:
                return self._request(call, client, response.next_request.url, [*visited, host])
            return self._part_of(await _page(response, bytes(body)))

        title = f"Follow a redirect to {host}?" if visited else f"Fetch from {host}?"
        return SimplePlan(get, UseService("fetch", host, approved=host in visited), title, str(url))

    def _part_of(self, text: str) -> Result:
        end = max(self.offset, 0) + MAX_RESULT
        more = f"\n[Cut at {end:,} of {len(text):,} characters. Continue with offset={end}.]" if end < len(text) else ""
        return Result(text[end - MAX_RESULT : end] + more)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise ToolError(f"Cannot fetch {self.url}: {explain(error)}") from error


async def _page(response: "httpx2.Response", body: bytes) -> str:
    if response.is_error:
        raise ToolError(f"{response.url} answered {response.status_code}.")
    kind = response.headers.get("Content-Type", "")
    try:
        text: str | None = body.decode(response.charset_encoding or "unknown", "replace")
    except LookupError:
        text = decode(body)
    if text is None:
        raise ToolError(f"{response.url} is not text ({kind}).")
    text = (await asyncio.to_thread(_as_markdown, text) if "html" in kind else text) or "(The page is empty.)"
    return f"{text}\n[Cut at {MAX_BYTES >> 20} MB.]" if len(body) > MAX_BYTES else text


def _as_markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for unread in page(["script", "style", "svg", "noscript", "template", "img"]):
        unread.decompose()
    try:
        text = MarkdownConverter(heading_style="ATX", escape_underscores=False).convert_soup(page)
    except RecursionError:
        text = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()
