"""Tells the person, once, about each part of their set-up that is not used."""

import hashlib
from collections.abc import Sequence

from harness_tui.journal.journal import Journal
from harness_tui.project.project import Project
from harness_tui.protocol.data import SetupFile
from harness_tui.store import user_state
from harness_tui.text import count, one_line

_MOST_FILES = 8
_WIDTH = 240


def name_once(accounts: Sequence[SetupFile], project: Project, journal: Journal) -> None:
    """A file in the person's home is named only once across all projects."""
    rows = []
    for folder in ("", project.launch.folder):
        files = [file for file in accounts if file.left and file.path.startswith(("~", "/")) != bool(folder)]
        if not files:
            continue
        grants = user_state.load(user_state.Grants, folder)
        known = set(grants.named)
        for file in files:
            new = {mark: item for item in file.left if (mark := _mark(file.path, item)) not in known}
            if new:
                grants.named += new
                rows.append(f"{file.path}: {'; '.join(new.values())}")
        if len(grants.named) > len(known):
            user_state.save(grants, folder)
    if rows:
        # A deny rule that does not apply matters most.
        rows.sort(key=lambda row: ("deny " not in row, "/trust" not in row))
        lines = [one_line(row if len(row) <= _WIDTH else f"{row[:_WIDTH]}…") for row in rows[:_MOST_FILES]]
        lines += [f"And parts of {count(len(rows) - _MOST_FILES, 'more file')}."] if rows[_MOST_FILES:] else []
        ending = "This is said once. /setup and `harness-tui doctor` list it all."
        journal.note("\n".join(["These parts of your set-up are not used:", *lines, ending]), "warning")


def _mark(path: str, item: str) -> str:
    return hashlib.sha256(ascii((path, item)).encode()).hexdigest()[:12]
