"""The cards of a folder's sessions. Each session writes its own, and anyone may read them all."""

import contextlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness_tui.paths import workspace_state, write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Card
from harness_tui.store import catalog, locks


def _path(folder: str) -> Path:
    return workspace_state(folder, create=False) / "board"


def create(folder: str) -> Path:
    (path := workspace_state(folder) / "board").mkdir(0o700, exist_ok=True)
    return path


def write(folder: str, card: Card) -> None:
    with contextlib.suppress(OSError):  # The session is still listed, and its next change tries again.
        write_private(create(folder) / f"{card.id}.json", wire.encode(card))


def remove(folder: str, session_id: str) -> None:
    with contextlib.suppress(OSError):
        (_path(folder) / f"{session_id}.json").unlink()


def read(folder: str, session_id: str) -> Card | None:
    """Reads a card, and corrects it if its session has died. None if the session has ended and left no copy."""
    try:
        card = msgspec.convert(wire.parse((_path(folder) / f"{session_id}.json").read_bytes()), Card)
    except (OSError, ValueError, wire.WireError):
        # A power cut can leave the file empty.
        known = catalog.summary(session_id)
        card = Card(session_id, known.updated, known.role == "task", True, known.sandbox, known.title)
    if card.state != "ended" and not catalog.holder(session_id):
        was_cut = card.state in ("working", "waiting")
        card = replace(card, state="ended", outcome="interrupted" if was_cut else card.outcome, approval="", ports=())
    return card if card.state != "ended" or catalog.has_copy(session_id) else None


def session_ids(folder: str) -> list[str]:
    return [path.stem for path in _path(folder).glob("[!.]*.json")]


def cards(folder: str, but: str = "") -> list[Card]:
    """The cards of the sessions that are running or have a copy. Tasks come last, and each group is oldest first."""
    found = (read(folder, session_id) for session_id in session_ids(folder) if session_id != but)
    return sorted(filter(None, found), key=lambda card: (card.is_task, card.opened))


def sweep(folder: str) -> None:
    for session_id in session_ids(folder):
        if not read(folder, session_id):
            remove(folder, session_id)


def take_slot(folder: str, most: int) -> int | None:
    """Takes one of `most` slots for a task's turn. Closing the descriptor frees the slot, and so does a crash."""
    tries = (locks.acquire(create(folder) / f"place-{number}") for number in range(most))
    return next((fd for fd in tries if fd is not None), None)
