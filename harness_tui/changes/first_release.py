"""Finds the changes of a command that the first release crashed in. That release kept no record of the command."""

import os
from collections.abc import Sequence

from harness_tui.background import in_thread
from harness_tui.changes.undo_store import UndoStore
from harness_tui.files import is_at, version
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange, Version

_COMMAND_SECONDS = 300  # A later change is taken for the person's.
_IGNORED_FOLDER = "closed"


def cut_short(history: Sequence[events.Recorded]) -> events.CallAllowed | None:
    steps = (e for e in reversed(history) if isinstance(e, events.CallAllowed | events.CallEnded | events.Changed))
    return last if isinstance(last := next(steps, None), events.CallAllowed) and last.tracked else None


async def recover(undo_store: UndoStore, journal: Journal) -> None:
    if not (call := cut_short(journal.history)):
        return
    sandbox = undo_store.sandbox

    def last_scan() -> dict[str, Version]:
        with undo_store.blobs.open() as db:
            query = "SELECT path, kind, mode, digest FROM last_scan WHERE root = ?"
            rows = db.execute(query, (ascii((sandbox.type, sandbox.working_directory)),))
            return {os.fsdecode(path): Version(*rest) for path, *rest in rows}

    if not (old := await in_thread(last_scan)):
        return
    stats = await sandbox.exact_stats({*old, *await sandbox.all_stats()})
    written = {path: stat.changed / 1e9 - call.time for path, stat in stats.items() if path != "."}
    recent = [path for path, seconds in written.items() if seconds > -1 and stats[path].kind != "other"]
    now, changes = await sandbox.nodes(stats, recent, room=0), []
    for path in sorted({*recent, *old.keys() - stats.keys()} - {".git"}):
        before, is_late = old.get(path), written.get(path, 0) > _COMMAND_SECONDS
        if not (is_at(now.get(path), before) or (before.digest == _IGNORED_FOLDER if before else is_late)):
            changes.append(FileChange(path, before, version(now.get(path)), doubt="shared" if is_late else "during"))
    if changes:
        journal.record(events.Changed(tuple(changes), happened=call.time, by_snapshot=True))
