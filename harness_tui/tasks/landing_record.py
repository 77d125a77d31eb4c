"""Lands a task's changes in the workspace, and logs them in a new session there so that undo finds them."""

import os
from collections.abc import Sequence

from harness_tui.changes.apply import Applied, ChangeSet, NotAppliedError, apply_changes, check_changes
from harness_tui.files import Change
from harness_tui.fs import disk
from harness_tui.journal.journal import Journal
from harness_tui.journal.live import Live
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, Launch
from harness_tui.sandbox.transactions.conflicts import NOT_EMPTY
from harness_tui.store import catalog, log
from harness_tui.workspace.workspace import Workspace


async def land(workspace: Workspace, of_task: Journal, changes: Sequence[Change]) -> Applied:
    """Applies all of the changes, or none."""
    name, title = catalog.new_id(), f"Landing of {of_task.summary.title}"[:MAX_TITLE]
    # A folder that the person has put files in just stays.
    staying = {one.path for one in (await check_changes(workspace.original, changes)).left if one.conflict == NOT_EMPTY}
    wanted = [change for change in changes if not (change.is_folder and change.path in staying)]

    def pass_on(event: events.Event) -> None:
        if isinstance(event, events.Status):
            of_task.live.update(progress=event.progress)

    def commit(landed: Applied) -> None:
        journal.record(events.Changed(landed.files, backup_id=landed.id, call=title, by_tool=True))

    with catalog.locked(name):
        journal = Journal(name, Live(pass_on))
        launch = Launch(workspace.project.launch.folder, "local", role="landing")
        journal.record(events.Opened(log.FORMAT, os.uname().nodename, launch))
        change_set = ChangeSet(
            title, wanted, commit, f"{name}:{journal.record(events.UserMessage(title)).seq}", "agent"
        )
        try:
            landed = await apply_changes(workspace.original, journal, change_set)
        except NotAppliedError:
            journal.close()
            disk.remove_tree(catalog.folder_of(name))
            raise
        journal.record(events.TurnEnded("done"))
        journal.close()
    return landed
