"""`harness-tui sessions`: lists the sessions of one folder, or of all on this machine."""

import json
import shlex
import time
from argparse import Namespace

from harness_tui.clients.terminal import progress
from harness_tui.host.host import Host
from harness_tui.text import one_line

_FIELDS = ("id", "title", "folder", "sandbox", "messages", "updated", "running", "state")


async def run(host: Host, arguments: Namespace) -> int:
    rows = host.sessions(arguments.folder)
    for row in rows:
        if arguments.json:
            print(json.dumps({name: getattr(row, name) for name in _FIELDS}))
        else:
            state = "running" if row.running else "unapplied" if row.has_copy else ""
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.updated))
            print(f"{row.id}  {when}  {state:9}  {one_line(row.folder)}  {one_line(row.title)}")
    if not rows and not arguments.json:
        progress(f"No sessions yet. Start one with: harness-tui {shlex.quote(arguments.folder or '.')}")
    return 0
