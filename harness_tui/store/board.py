"""The cards of a folder's sessions. Each session writes its own, and anyone may read them all."""

import contextlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness_tui.paths import workspace_state, write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Card, State
from harness_tui.store import catalog, locks


def _place(folder: str) -> Path:
    return workspace_state(folder, create=False) / "board"


def _made(folder: str) -> Path:
    (place := workspace_state(folder) / "board").mkdir(0o700, exist_ok=True)
    return place


def write(folder: str, card: Card) -> None:
    with contextlib.suppress(OSError):  # The session is still listed, and its next change tries again.
        write_private(_made(folder) / f"{card.id}.json", wire.encode(card))


def remove(folder: str, session_id: str) -> None:
    with contextlib.suppress(OSError):
        (_place(folder) / f"{session_id}.json").unlink()


def read(folder: str, session_id: str) -> Card | None:
    """As it stands, also if its session has died."""
    try:
        card = msgspec.convert(wire.parse((_place(folder) / f"{session_id}.json").read_bytes()), Card)
    except (OSError, ValueError, wire.WireError):
        # A power cut can leave it empty.
        known = catalog.summary(session_id)
        card = Card(session_id, known.updated, known.role == "task", True, known.sandbox, known.title)
    if card.state != "ended" and not catalog.holder(session_id):
        was_cut = card.state in ("working", "waiting")
        card = replace(card, state="ended", outcome="interrupted" if was_cut else card.outcome, approval="", ports=())
    return card if card.state != "ended" or catalog.has_copy(session_id) else None


def cards(folder: str, but: str = "") -> list[Card]:
    """Those that run, and those that keep a copy. The oldest comes first."""
    found = (read(folder, path.stem) for path in _place(folder).glob("[!.]*.json") if path.stem != but)
    return sorted(filter(None, found), key=lambda card: (card.is_task, card.opened))


def sweep(folder: str) -> None:
    for path in _place(folder).glob("[!.]*.json"):
        if not read(folder, path.stem):
            remove(folder, path.stem)


def state_of(summary: catalog.Summary) -> State:
    card = read(summary.folder, summary.id) if catalog.holder(summary.id) else None
    return card.state if card else "ended"


def take_slot(folder: str, most: int) -> int | None:
    """One of so many places for a task's turn. It is free again when the descriptor closes, also in a crash."""
    tries = (locks.acquire(_made(folder) / f"place-{number}") for number in range(most))
    return next((fd for fd in tries if fd is not None), None)
