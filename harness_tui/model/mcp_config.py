"""Reads the `mcpServers` files that other agents use too."""

import json
import os
import re

import msgspec

from harness_tui.config import settings_text
from harness_tui.errors import HarnessError


class Server(msgspec.Struct):
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    type: str = ""
    disabled: bool = False


def _with_variables(value: object) -> object:
    """`${NAME}` and `${NAME:-default}` come from the environment."""

    def lookup(match: re.Match[str]) -> str:
        if match[1] not in os.environ and match[2] is None:
            raise ValueError(f"the variable {match[1]} is not set")
        return os.environ.get(match[1]) or match[2] or ""

    if isinstance(value, dict):
        return {key: _with_variables(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_variables(inner) for inner in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lookup, value) if isinstance(value, str) else value


def parse(data: bytes, file: str) -> dict[str, Server | str]:
    """A string in place of a server says what is wrong with it."""
    try:
        text = settings_text(data, file)
        listed = json.loads(text) if text.strip() else {"mcpServers": {}}
    except HarnessError as error:
        return {file: str(error)}
    except (ValueError, RecursionError) as error:
        return {file: f"it is not valid JSON ({error})"}
    if not isinstance(listed, dict) or not isinstance(listed.get("mcpServers"), dict):
        return {file: "it has no mcpServers object"}
    found: dict[str, Server | str] = {}
    for name, entry in listed["mcpServers"].items():
        try:
            server = msgspec.convert(_with_variables(entry), Server)
        except ValueError as error:
            found[name] = f"{error}, in {file}"
            continue
        if not server.disabled:
            found[name] = server if server.command or server.url else f"it has neither command nor url, in {file}"
    return found
