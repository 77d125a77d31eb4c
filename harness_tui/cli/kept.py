"""`harness-tui kept`: lists the backups of a workspace, and restores or drops them."""

import json
import time
from argparse import Namespace

from harness_tui.changes.backups.blobs import BlobStore
from harness_tui.changes.backups.history import WorkspaceHistory
from harness_tui.cli.restore import attached, restore
from harness_tui.clients.terminal import progress
from harness_tui.errors import UsageError
from harness_tui.host.host import Host
from harness_tui.paths import is_address, workspace_state
from harness_tui.project.project import Project
from harness_tui.protocol import requests
from harness_tui.protocol.data import AUTHORS, Launch
from harness_tui.store import locks
from harness_tui.text import count, one_line, size, some


async def run(host: Host, arguments: Namespace) -> int:
    if arguments.only and not arguments.restore:
        raise UsageError("--only goes with --restore ID.")
    sandbox = Project(Launch(arguments.folder, arguments.sandbox or "")).settings.sandbox
    sandbox = sandbox if is_address(sandbox) else "local"
    if arguments.restore:
        async with attached(host, None, Launch(arguments.folder, sandbox)) as connection:
            request = requests.PlanRestore("restore", backup_id=arguments.restore)
            return await restore(connection, request, arguments.only, lambda _, named: named or not arguments.only)
    history = WorkspaceHistory(BlobStore(workspace_state(arguments.folder if sandbox == "local" else sandbox)))
    if arguments.drop:  # No session is started, since the disk may be full.
        with locks.held(history.blobs.folder / "lock", wait=True):
            print(one_line(history.drop_for_good(arguments.drop)))
        return 0
    if arguments.show:
        for file in history.backed_up(history.find(arguments.show)):
            fields = {"path": file.path, "size": file.size}
            print(json.dumps(fields) if arguments.json else f"{size(file.size):>8}  {one_line(file.path)}")
        return 0
    rows = [row for row in history.rows() if row.paths]
    for row in rows:
        if arguments.json:
            print(json.dumps({name: getattr(row, name) for name in ("id", "time", "title", "paths", "size", "author")}))
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.time))
            print(f"{row.id}  {when}  {AUTHORS[row.author]}: {one_line(row.title[:80])}")
            print(f"{'':10}{count(len(row.paths), 'file')}, {size(row.size)}: {one_line(some(list(row.paths)))}")
    if not arguments.json:
        progress("`harness-tui kept --restore ID` brings one back." if rows else "This folder has no backups.")
    return 0
