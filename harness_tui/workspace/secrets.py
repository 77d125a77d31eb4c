"""Blanks the known values of secrets in what goes to the model."""

import contextlib
import os
import re
from collections.abc import Sequence

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError
from harness_tui.process import SECRET_NAME
from harness_tui.sandbox.base import Backend

BLANK = "[secret hidden]"
_MIN_LENGTH = 8  # A shorter value would blank ordinary words.
_STAND_INS = {"password", "postgres", "changeme", "development", "localhost", "production", "secret_key"}
_SETTING = re.compile(r"""([\w.-]{1,80})["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,]+))""")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_KEY_LINE = re.compile(r"^[A-Za-z0-9+/=]{32,}(?=\r?$)", re.MULTILINE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")


def values_in(text: str) -> set[str]:
    found = {*_URL_PASSWORD.findall(text), *_KEY_LINE.findall(text)}
    for name, *forms in _SETTING.findall(text):
        value = "".join(forms)
        if SECRET_NAME.search(name) or _RANDOM.fullmatch(value):
            found.add(value)
    return found


class Secrets:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stamps: dict[str, str] = {}
        self._values: set[str] = set()
        self._ordered: list[str] = []

    async def learn(self, paths: Sequence[str] | None = None) -> None:
        """From these files, or else from all. Values are never forgotten, since a changed key may still be valid."""
        self._values |= {
            value
            for name, value in os.environ.items()
            if SECRET_NAME.search(name) and not value.startswith("/") and not value.isalpha()
        }
        if paths is None:
            paths = (await self._backend.listing()).secrets
        for path in (".git/config", *paths[:200]):
            with contextlib.suppress(OSError, HarnessError):
                found = await self._backend.stat(path)
                if found and (found.fresh or self._stamps.get(path) != found.stamp):
                    text = decode((await self._backend.read(path, 1 << 16))[0]) or ""
                    self._values |= set(_URL_PASSWORD.findall(text)) if path == ".git/config" else values_in(text)
                    self._stamps[path] = "" if found.fresh else found.stamp
        self._ordered = sorted(
            (v for v in self._values if len(v) >= _MIN_LENGTH and v.lower() not in _STAND_INS), key=len, reverse=True
        )

    async def learn_if_possible(self, paths: Sequence[str] | None) -> None:
        with contextlib.suppress(HarnessError, OSError):
            await self.learn(paths)

    def are_in(self, text: str) -> bool:
        return any(value in text for value in self._ordered)

    def blank(self, text: str) -> str:
        for value in self._ordered:
            text = text.replace(value, BLANK)
        return text
