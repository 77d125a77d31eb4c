"""Finds the session that holds a folder's latest work."""

import contextlib

from harness_tui.changes import command_record, first_release
from harness_tui.changes.backups.blobs import BlobStore
from harness_tui.changes.backups.history import WorkspaceHistory
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.paths import workspace_state
from harness_tui.store import catalog, log


def latest_work(folder: str, sandbox: str = "") -> catalog.Summary | None:
    """Looks at the sessions that work in place. A session whose command was cut short wins until it is resumed."""
    sessions = [s for s in catalog.sessions(folder) if s.sandbox.startswith(("local", "ssh:"))]
    chosen = [summary for summary in sessions if sandbox in ("", summary.sandbox)]
    times: dict[str, float] = {}
    for workspace in {folder if summary.sandbox == "local" else summary.sandbox for summary in chosen}:
        for record in command_record.read_all(workspace_state(workspace), ""):
            is_job = record.until is None and record.has_outlived_turn()
            if (record.header.turn and not is_job) or (record.state == "watching" and record.is_over):
                times[record.header.session] = float("inf")
    # The log has the last word, since a crash leaves the summary behind it.
    for written, summary in sorted(((_written(s), s) for s in chosen), key=lambda pair: pair[0], reverse=True):
        if written + 2 > max(times.values(), default=0):
            times.setdefault(summary.id, _last_change(summary))
    return max((s for s in chosen if times.get(s.id)), key=lambda summary: times[summary.id], default=None)


def session_to_undo(journal: Journal) -> str:
    """The journal's own session if it has work."""
    found = None if journal.ledger.steps else latest_work(journal.summary.folder, journal.summary.sandbox)
    return found.id if found else journal.id


def has_waiting_landing(folder: str) -> bool:
    with contextlib.closing(BlobStore(workspace_state(folder))) as blobs:
        return bool(WorkspaceHistory(blobs).waiting_landings())


def _written(summary: catalog.Summary) -> float:
    with contextlib.suppress(OSError):
        return catalog.log_of(summary.id).stat().st_mtime
    return 0


def _last_change(summary: catalog.Summary) -> float:
    ledger, history = Ledger(), log.read(catalog.log_of(summary.id))[0]
    if call := first_release.cut_short(history):
        return call.time
    for event in history:
        ledger.follow(event)
    return ledger.steps[-1].time if ledger.steps else 0
