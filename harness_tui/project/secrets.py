"""Blanks the known values of secrets in what goes to the model, and keeps their placeholder out of files."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Sequence

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError, ToolError
from harness_tui.policy import credentials
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import is_secret
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.store import user_state

BLANK = "[secret hidden]"
_MIN_LENGTH = 8  # A shorter value would blank ordinary words.
_MAX_FILES = 200
_MAX_BYTES = 1 << 20
_DUMMY_VALUES = {"password", "postgres", "changeme", "development", "localhost", "production", "secret_key"}
_IDENTIFIER = re.compile(r"[A-Za-z]+([_./:][A-Za-z]+)*")
_PHRASE = re.compile(r"[A-Za-z]+([- ][A-Za-z]+)+")
_TEMPLATE = re.compile(r"\b(your|change|example|replace|here|insecure|dev|key)\b", re.IGNORECASE)
_SHORT = 16  # Such a value may be the middle of an ordinary word or number.


def refuse_placeholder(new: str, old: str = "") -> None:
    if new.count(BLANK) > old.count(BLANK):
        raise ToolError(
            f"That would put the placeholder {BLANK} in place of a real value, which you cannot see. Nothing was done. "
            "Edit around it, have the code read the variable, or ask the person to fill it in."
        )


def persons_secrets() -> set[tuple[str, str]]:
    """The names and values of the secret variables and the stored keys."""
    return {
        (name, value)
        for name, value in (*os.environ.items(), *user_state.load(user_state.Keys).keys.items())
        if credentials.is_secret_setting(name, value) and not value.startswith("/")
    }


async def plain_among(sandbox: BaseSandbox, paths: Iterable[str]) -> set[str]:
    """The paths that have a secret file's name, such as .npmrc, but hold no secret."""
    found: set[str] = set()
    if named := list(filter(credentials.may_be_plain, paths))[:_MAX_FILES]:
        stats = await sandbox.stats(named)
        small = [path for path in named if (stat := stats.get(path)) and stat.kind == "file" and stat.size < _MAX_BYTES]
        async for batch in sandbox.read_many(small):
            found.update(path for path, data in batch.items() if credentials.is_plain(path, data))
    return found


async def hidden_among(sandbox: BaseSandbox, file_rules: FileRules, paths: Collection[str]) -> set[str]:
    secret = set(filter(is_secret, paths))
    secret -= await plain_among(sandbox, sorted(secret))
    return secret.union(filter(file_rules.hiding.covering, paths))


def _could_be_code(value: str) -> bool:
    """Three words or more make a passphrase, unless they are a template's."""
    if _PHRASE.fullmatch(value):
        return len(re.split("[- ]", value)) == 2 or bool(_TEMPLATE.search(value))
    return bool(_IDENTIFIER.fullmatch(value)) and max(map(len, re.split(r"[\W_]", value))) <= 20


def _where_set(name: str, value: str, is_path: bool) -> re.Pattern[str]:
    """Matches the value after its own name, a password's or a URL's user, which the first group holds."""
    starts = [r"://[^/\s:@]*:", r"""(?i:passw(?:or)?d)["'\]]{0,2}[ \t]*(?::[ \t]*["']?|=[ \t]*["'])"""]
    if name:
        starts.append(rf"""\b{re.escape(name)}["'\]]{{0,2}}[ \t]*[=:][ \t]*["']?""")
    if not is_path:
        starts.append(rf"^(?={re.escape(value)}$)")  # As `echo $NAME` prints a value. `ls` prints a path the same way.
    return re.compile(rf"({'|'.join(starts)}){re.escape(value)}(?![\w/(\[-]|\.\w)", re.MULTILINE)


class Secrets:
    def __init__(self, sandbox: BaseSandbox) -> None:
        self._sandbox = sandbox
        self._stamps: dict[str, str] = {}
        self._known: set[tuple[str, str]] = set()
        self._files: list[str] = []
        self._paths = ""  # The workspace's paths, as one text to search.
        self._blanked: list[tuple[str, re.Pattern[str] | None]] = []  # Each value, and where. None is everywhere.

    async def learn(self, paths: Sequence[str] | None = None) -> None:
        """Learns secrets from these files, or else from all. Old values stay, since an old key may still be valid."""
        before = len(self._known), self._paths
        self._known |= persons_secrets()
        if paths is None:
            listing = await self._sandbox.listing()
            paths = [*listing.secrets, *await self._sandbox.ignored_secrets()]
            if listing.files is not self._files:
                self._files, self._paths = listing.files, "\n".join([self._sandbox.command_directory, *listing.files])
        for path in (".git/config", *paths[:_MAX_FILES]):
            with contextlib.suppress(OSError, HarnessError):
                await self._read(path)
        if before != (len(self._known), self._paths):
            self._sort()

    async def _read(self, path: str) -> None:
        found = await self._sandbox.stat(path)
        if found and (found.fresh or self._stamps.get(path) != found.stamp):
            data, size = await self._sandbox.read(path, _MAX_BYTES)
            if path == ".git/config":  # Git reads it as UTF-8.
                self._known |= credentials.passwords_in_urls(data.decode(errors="replace"))
            elif size > _MAX_BYTES or not credentials.is_plain(path, data):
                self._known |= credentials.secrets_in(decode(data[: 1 << 16]) or "")
            self._stamps[path] = "" if found.fresh else found.stamp

    def _sort(self) -> None:
        self._blanked = []
        for name, value in sorted(self._known, key=lambda known: -len(known[1])):
            if len(value) < _MIN_LENGTH or value.lower() in _DUMMY_VALUES:
                continue
            # A line of a key is no file's name, and there may be thousands.
            is_path = (len(value) < 40 or bool(name)) and value in self._paths
            if is_path or _could_be_code(value):
                self._blanked.append((value, _where_set(name, value, is_path)))
            elif len(value) < _SHORT and value.isalnum():
                self._blanked.append((value, re.compile(rf"(^|[\W_]|\\n){value}(?![^\W_])")))
            else:
                self._blanked.append((value, None))

    async def learn_if_possible(self, paths: Sequence[str] | None) -> None:
        with contextlib.suppress(HarnessError, OSError):
            await self.learn(paths)

    def blank(self, text: str) -> str:
        for value, where in self._blanked:
            if value in text:
                text = where.sub(rf"\1{BLANK}", text) if where else text.replace(value, BLANK)
        return text
