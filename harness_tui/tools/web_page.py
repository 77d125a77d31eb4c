"""Gets one web page as text, and follows no redirect. The HTTP library is slow to import, so it loads when needed."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness_tui import __version__
from harness_tui.encoding import decode
from harness_tui.errors import ToolError, explain
from harness_tui.protocol.tunnel import FetchPage, WebPage

if TYPE_CHECKING:
    import httpx2

MAX_BYTES = 3 << 20
SECONDS = 30


@contextlib.contextmanager
def _explained(url: str) -> Iterator[None]:
    import httpx2

    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        raise ToolError(f"Cannot fetch {url}: {explain(error)}") from error


def request_for(address: str) -> FetchPage:
    """The address in its normal form, with the host that rules judge."""
    import httpx2

    with _explained(address):
        url = httpx2.URL(address)
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"{url} is not an http or https URL.")
    return FetchPage(url.netloc.decode().lower().replace(".:", ":").rstrip("."), str(url))


def new_client() -> "httpx2.AsyncClient":
    import httpx2

    return httpx2.AsyncClient(timeout=SECONDS, headers={"User-Agent": f"harness-tui/{__version__}"})


async def get(client: "httpx2.AsyncClient", url: str) -> WebPage:
    body = bytearray()
    with _explained(url):
        async with asyncio.timeout(SECONDS), client.stream("GET", url) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    break
    if response.next_request:
        return WebPage(redirect=str(response.next_request.url))
    return WebPage(await _text(response, bytes(body)))


async def _text(response: "httpx2.Response", body: bytes) -> str:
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
