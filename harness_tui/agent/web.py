"""Fetches a web page as text. Every host on the way, redirects included, is put to the caller first."""

import asyncio
import re
from collections.abc import Awaitable, Callable

import httpx2

from harness_tui import __version__
from harness_tui.encoding import decode
from harness_tui.errors import ToolError, explain

MAX_BYTES = 3 << 20
MAX_REDIRECTS = 8
SECONDS = 30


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


async def _get(client: httpx2.AsyncClient, url: httpx2.URL) -> tuple[httpx2.Response, bytes]:
    body = bytearray()
    async with asyncio.timeout(SECONDS), client.stream("GET", url) as response:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                break
    return response, bytes(body)


async def fetch(address: str, permit: Callable[[str, str], Awaitable[None]]) -> str:
    """`permit` gets a host and the whole URL, and raises to refuse."""
    allowed = set()
    try:
        url = httpx2.URL(address)
        async with httpx2.AsyncClient(timeout=SECONDS, headers={"User-Agent": f"harness-tui/{__version__}"}) as client:
            for _ in range(MAX_REDIRECTS + 1):
                if url.scheme not in ("http", "https") or not url.host:
                    raise ToolError(f"{url} is not an http or https URL.")
                if (host := url.netloc.decode().lower().replace(".:", ":").rstrip(".")) not in allowed:
                    await permit(host, str(url))
                    allowed.add(host)
                response, body = await _get(client, url)
                if not response.next_request:
                    break
                url = response.next_request.url
            else:
                raise ToolError(f"{address} redirects more than {MAX_REDIRECTS} times.")
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        raise ToolError(f"Cannot fetch {address}: {explain(error)}") from error
    kind = response.headers.get("Content-Type", "")
    try:
        text: str | None = body.decode(response.charset_encoding or "unknown", "replace")
    except LookupError:
        text = decode(body)
    if response.is_error or text is None:
        raise ToolError(
            f"{url} answered {response.status_code}." if response.is_error else f"{url} is not text ({kind})."
        )
    text = await asyncio.to_thread(_as_markdown, text) if "html" in kind else text
    return (text or "(The page is empty.)") + f"\n[Cut at {MAX_BYTES >> 20} MB.]" * (len(body) > MAX_BYTES)
