"""Small JSON files in the user's state: "always" rules, trust, keys, typed history, and the marks of a review."""

from pathlib import Path
from typing import TypeVar

import msgspec

from harness_tui.paths import state_folder, workspace_state, write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Comment
from harness_tui.store import versioned


class Stored(msgspec.Struct):
    format: int = 1


class Grants(Stored):
    allow: list[str] = []
    trusted: str = ""  # One digest for both .harness/config.toml and .mcp.json, as the first release stored it.
    files: dict[str, str] = {}  # By name, the digest of each settings file that the person has trusted.
    named: list[str] = []  # Digests of the unused settings that the person has been told about.


class Keys(Stored):
    keys: dict[str, str] = {}  # By variable name, or by a server's URL.


class ChatGpt(Stored):
    """A sign-in to a ChatGPT plan. Only `host_id` remains after a sign-out."""

    host_id: str = ""
    client_id: str = ""
    access_token: str = ""
    refresh_token: str = ""
    id_token: str | None = None
    scope: str = ""


class Remote(Stored):
    """A workspace on another machine."""

    address: str = ""
    models: list[tuple[str, str]] = []  # Each model that the person has chosen for it, with its base URL.


class History(Stored):
    messages: list[str] = []


class Comments(Stored):
    comments: list[Comment] = []
    bases: dict[str, str] = {}  # For each state of a file that was commented on, a checksum of each line.


class Acceptance(Stored):
    """A review's progress: its hunks by their ids, and the draft of the commit message."""

    seen: list[str] = []
    ticks: dict[str, bool] = {}
    message: str = ""


class Layout(Stored):
    """Widths, in percent of the terminal's. 0 means the default."""

    tree: float = 0
    chat: float = 0


S = TypeVar("S", bound=Stored)


def _path(kind: type[Stored], workspace: str) -> Path:
    return (workspace_state(workspace) if workspace else state_folder()) / f"{kind.__name__.lower()}.json"


def load(kind: type[S], workspace: str = "") -> S:
    return versioned.load(_path(kind, workspace), kind) or kind()


def save(stored: Stored, workspace: str = "") -> None:
    write_private(_path(type(stored), workspace), wire.encode(stored))
