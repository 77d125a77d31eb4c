"""Drafts, earlier messages and the panes' widths. The client stores these itself, since they outlive a session."""

import contextlib
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.paths import write_private
from harness_tui.store import user_state

MAX_HISTORY = 500


def draft(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def save_draft(path: Path, text: str) -> None:
    if text.strip():
        write_private(path, text.encode(errors="replace"))
    else:
        path.unlink(missing_ok=True)


def history(folder: str) -> list[str]:
    return user_state.load(user_state.History, folder).messages


def remember(folder: str, text: str) -> None:
    if len(text) < 100_000:
        with contextlib.suppress(HarnessError, OSError):
            messages = [*(old for old in history(folder) if old != text), text]
            user_state.save(user_state.History(messages=messages[-MAX_HISTORY:]), folder)


def widths() -> dict[str, float]:
    layout = user_state.Layout()
    with contextlib.suppress(HarnessError, OSError):
        layout = user_state.load(user_state.Layout)
    return {"tree": layout.tree, "chat": layout.chat}


def save_widths(shares: dict[str, float]) -> None:
    with contextlib.suppress(OSError):
        user_state.save(user_state.Layout(tree=shares["tree"], chat=shares["chat"]))
