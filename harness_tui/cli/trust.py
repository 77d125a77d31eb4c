"""`harness-tui trust`: trusts a project's own settings."""

import sys
from argparse import Namespace

from harness_tui.clients.terminal import confirm, progress
from harness_tui.host.host import Host
from harness_tui.project.project import Project
from harness_tui.protocol.data import Launch


async def run(host: Host, arguments: Namespace) -> int:
    project = Project(Launch(arguments.folder))
    if not project.waiting:
        progress("This project has no settings that are waiting for trust.")
        return 0
    progress(project.shown())
    if sys.stdin.isatty() and not await confirm("Trust these settings?"):
        return 1
    project.trust()
    print("Trusted, until their content changes.")
    return 0
