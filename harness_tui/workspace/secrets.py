"""Blanks the known values of secrets in what goes to the model, and keeps their placeholder out of files."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError, ToolError
from harness_tui.policy import credentials
from harness_tui.sandbox.base import Backend

BLANK = "[secret hidden]"
_MIN_LENGTH = 8  # A shorter value would blank ordinary words.
_MAX_FILES = 200
_MAX_BYTES = 1 << 20
_STAND_INS = {"password", "postgres", "changeme", "development", "localhost", "production", "secret_key"}
_TWO_WORDS = re.compile(r"[A-Za-z]+([-_. :][A-Za-z]+)?")
_ANY_WORDS = re.compile(r"[A-Za-z]+([-_. :][A-Za-z]+)*")


def refuse_placeholder(new: str, old: str = "") -> None:
    if new.count(BLANK) > old.count(BLANK):
        raise ToolError(
            f"That would put the placeholder {BLANK} in place of a real value, which you cannot see. Nothing was done. "
            "Edit around it, have the code read the variable, or ask the person to fill it in."
        )


async def plain_among(backend: Backend, paths: Iterable[str]) -> set[str]:
    """Those that have a secret file's name, such as .npmrc, but hold no secret."""
    found: set[str] = set()
    if named := list(filter(credentials.may_be_plain, paths))[:_MAX_FILES]:
        stats = await backend.stats(named)
        small = [path for path in named if (stat := stats.get(path)) and stat.kind == "file" and stat.size < _MAX_BYTES]
        async for batch in backend.read_many(small):
            found.update(path for path, data in batch.items() if credentials.is_plain(path, data))
    return found


def _could_be_code(name: str, value: str) -> bool:
    """A name such as SORT_KEY or CACHE_KEY holds an identifier as often as a secret."""
    is_vague = name.upper().endswith("KEY") and not re.search("API|SECRET|PRIVATE|ACCESS", name, re.IGNORECASE)
    return bool((_ANY_WORDS if is_vague else _TWO_WORDS).fullmatch(value))


class Secrets:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stamps: dict[str, str] = {}
        self._known: set[tuple[str, str]] = set()
        self._files: list[str] = []
        self._paths = ""  # Those of the workspace, as one text to search.
        self._everywhere: list[str] = []
        self._where_set: list[tuple[str, re.Pattern[str]]] = []  # Elsewhere, these are ordinary words or paths.

    async def learn(self, paths: Sequence[str] | None = None) -> None:
        """From these files, or else from all. Values are never forgotten, since a changed key may still be valid."""
        before = len(self._known), self._paths
        self._known |= {
            (name, value)
            for name, value in os.environ.items()
            if credentials.is_secret_setting(name, value) and not value.startswith("/")
        }
        if paths is None:
            listing = await self._backend.listing()
            paths = listing.secrets
            if listing.files is not self._files:
                self._files, self._paths = listing.files, "\n".join([self._backend.command_directory, *listing.files])
        for path in (".git/config", *paths[:_MAX_FILES]):
            with contextlib.suppress(OSError, HarnessError):
                await self._read(path)
        if before != (len(self._known), self._paths):
            self._sort()

    async def _read(self, path: str) -> None:
        found = await self._backend.stat(path)
        if found and (found.fresh or self._stamps.get(path) != found.stamp):
            data, size = await self._backend.read(path, _MAX_BYTES)
            if size > _MAX_BYTES or not credentials.is_plain(path, data):
                find = credentials.passwords_in_urls if path == ".git/config" else credentials.secrets_in
                self._known |= find(decode(data[: 1 << 16]) or "")
            self._stamps[path] = "" if found.fresh else found.stamp

    def _sort(self) -> None:
        self._everywhere, self._where_set = [], []
        for name, value in sorted(self._known, key=lambda known: -len(known[1])):
            if len(value) < _MIN_LENGTH or value.lower() in _STAND_INS:
                continue
            # A line of a key is no file's name, and there may be thousands.
            is_path = (len(value) < 40 or bool(name)) and value in self._paths
            if not (is_path or _could_be_code(name, value)):
                self._everywhere.append(value)
                continue
            names = "|".join(filter(None, (re.escape(name), r"passw(?:or)?d")))
            start = rf"""(?i:{names})["'\]]{{0,2}}[ \t]*[=:][ \t]*["']?|://[^/\s:@]*:"""
            # As `echo $NAME` prints it. `ls` prints a path the same way.
            alone = "" if is_path else rf"|^(?={re.escape(value)}$)"
            pattern = rf"({start}{alone}){re.escape(value)}(?![\w/(\[-]|\.\w)"
            self._where_set.append((value, re.compile(pattern, re.MULTILINE)))

    async def learn_if_possible(self, paths: Sequence[str] | None) -> None:
        with contextlib.suppress(HarnessError, OSError):
            await self.learn(paths)

    def blank(self, text: str) -> str:
        for value in self._everywhere:
            text = text.replace(value, BLANK)
        for value, pattern in self._where_set:
            if value in text:
                text = pattern.sub(rf"\1{BLANK}", text)
        return text
