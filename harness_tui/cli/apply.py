"""`harness-tui apply`: lands the work of a task, or of any other session that has a copy."""

from argparse import Namespace

from harness_tui.cli.restore import attached, confirm_plan
from harness_tui.clients.terminal import progress
from harness_tui.errors import HarnessError
from harness_tui.host.host import Host
from harness_tui.protocol import requests
from harness_tui.protocol.data import LandAs, Launch
from harness_tui.text import visible


async def run(host: Host, arguments: Namespace) -> int:
    row = host.find(arguments.id)
    if not row.has_copy:
        raise HarnessError(f"Session {row.id} has no copy: it works in place, or its work has landed or been dropped.")
    resume = f"`harness-tui --resume {row.id}` and /land"
    async with attached(host, row.id, Launch(row.folder, row.sandbox)) as connection:
        plan = await connection.call(requests.PlanLanding(check=not arguments.no_check))
        if plan.check_failure:
            progress(plan.check_failure)
            raise HarnessError(f"The check failed, so nothing landed. Give --no-check, or try {resume}.")
        if plan.obstacle:
            raise HarnessError(f"{plan.obstacle} {resume} can resolve that.")
        chosen = tuple(file.path for file in plan.files if file.ticked or arguments.all)
        how: LandAs = "commits" if arguments.commits and plan.commits else "uncommitted"
        if arguments.commits and not plan.commits:
            progress("It has made no commit, so its work lands uncommitted.")
        if not chosen and how == "uncommitted":
            print(f"That session has nothing more to land. {visible(plan.warning)}".strip())
        elif not await confirm_plan(plan, chosen):
            return 1
        is_in_use = not connection.link.started and row.role != "task"
        outcome = await connection.call(requests.Land(plan.token, chosen, is_in_use, how))
        install = outcome.install and f"The dependencies have changed. Install them with: {outcome.install}"
        for text in filter(None, (outcome.landed, outcome.branch, install)):
            print(visible(text))
        if outcome.ends_session:
            await connection.wait_closed()
    return 0 if outcome.complete else 1
