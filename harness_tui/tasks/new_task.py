"""What a task takes from the session that starts it."""

import os

from harness_tui.journal.journal import Journal
from harness_tui.protocol.data import COPIES, Launch
from harness_tui.protocol.events import Switched
from harness_tui.workspace import add_dir


def sandbox_beside(own: str) -> str:
    """The sandbox for a task of a session that has this one. Empty if that is not on this machine's folder."""
    return "worktree" if own in ("local", "memory") else own if own.startswith(COPIES) else ""


def launch(own: Launch, journal: Journal, choice: Switched, sandbox: str, title: str) -> Launch:
    added = journal.choice.added if sandbox in add_dir.SANDBOXES else ()
    return Launch(
        own.folder,
        sandbox,
        choice.model,
        choice.base_url,
        choice.mode,
        own.demo,
        "task",
        title,
        journal.rules,
        added=tuple(filter(os.path.isdir, added)),
    )
