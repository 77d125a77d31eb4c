"""Keeps the person's keys out of what is sent to the far side."""

import contextlib
from urllib.parse import urlsplit

from harness_tui.project.secrets import BLANK, persons_secrets

_SHORTEST = 12  # Local servers take dummy keys such as "lm-studio", which are also ordinary words.


def public_url(url: str) -> str:
    """Without a password or a query, either of which may be a key."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return url


class Redactor:
    """No request carries a key. But a provider's error, an MCP server's result or a message may quote one."""

    def __init__(self) -> None:
        self._secrets: set[bytes] = set()

    def learn(self, urls: list[str]) -> None:
        values = {value for _, value in persons_secrets()}
        for url in urls:
            with contextlib.suppress(ValueError):
                values |= {urlsplit(url).password or "", urlsplit(url).query}
        self._secrets = self._secrets | {value.encode(errors="replace") for value in values if len(value) >= _SHORTEST}

    def blank(self, data: bytes) -> bytes:
        for secret in sorted(self._secrets, key=len, reverse=True):
            data = data.replace(secret, BLANK.encode())
        return data
