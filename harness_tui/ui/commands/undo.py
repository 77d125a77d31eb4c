"""Taking changes back, or applying them. Each shows its diff first."""

import time

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.text import size, some
from harness_tui.ui.dialogs.dialog import KeyDialog
from harness_tui.ui.dialogs.picker import Option, Picker, among
from harness_tui.ui.dialogs.restore import RestoreDialog, offer
from harness_tui.ui.workbench import Workbench


async def _dealt_with_jobs(bench: Workbench) -> bool:
    """False if the person backs out."""
    if not (running := [job for job in bench.status.jobs if job.exit_code is None]) or bench.status.busy:
        return True
    listed = "\n".join(f"{job.id}  {job.command}" for job in running)
    text = f"{listed}\n\nA job that goes on may write over what is put back, and files that it has open are left alone."
    answer = await bench.show(
        KeyDialog("Stop the running jobs first?", text, [("y", "stop them"), ("l", "leave them")])
    )
    for job in running if answer == "y" else ():
        await bench.call(requests.ReadJob(job.id, stop=True))
    return bool(answer)


async def restore(bench: Workbench, action: requests.RestoreAction) -> None:
    await offer(bench.show, bench.call, requests.PlanRestore(action))


async def undo(bench: Workbench, _: str) -> None:
    """With no work of its own, a session undoes the folder's latest, in the session that did it."""
    if not await _dealt_with_jobs(bench):
        return
    resumed = set()
    while (owner := await bench.call(requests.FindUndo())) != bench.session.link.session_id:
        visitor = await bench.session.visit(owner)
        try:
            # Only once that session has been resumed is it known whether a command that was cut short changed anything.
            await visitor.call(requests.FindUndo())
            if owner in resumed or await bench.call(requests.FindUndo()) == owner:
                if result := await offer(bench.show, visitor.call, requests.PlanRestore("undo")):
                    bench.tell(f"In session {owner}: {result.text} To redo, open that session with /sessions.")
                return
        finally:
            await visitor.leave() if visitor.link.started else visitor.detach()
        resumed.add(owner)
    await restore(bench, "undo")


async def kept(bench: Workbench, query: str) -> None:
    rows = await bench.call(requests.ListBackups())
    if not rows:
        raise HarnessError("Nothing is kept for this folder yet. Files are kept when they are removed or replaced.")

    async def options(text: str) -> list[Option[str]]:
        found = []
        for row in rows:
            paths = [path for path in row.paths if text.casefold() in path.casefold()]
            if paths or text.casefold() in row.title.casefold():
                when = time.strftime("%b %d %H:%M", time.localtime(row.time))
                label = f"{some(paths or list(row.paths), 1)} · {row.title}"
                found.append(Option(row.id, label, f"{size(row.size)} · {when}"))
        return found

    while picked := await bench.show(Picker("Kept files: type a path, or what replaced it", options, query)):
        if await offer(bench.show, bench.call, requests.PlanRestore("restore", backup_id=picked.value)):
            return


async def rewind(bench: Workbench, _: str) -> None:
    messages = await bench.call(requests.ListMessages())
    if not messages:
        raise HarnessError("There is no message to go back to.")
    picked = await bench.show(
        Picker("Rewind to before which message?", among([Option(m, m[1][:300]) for m in messages]))
    )
    if not picked:
        return
    if not await _dealt_with_jobs(bench):
        return
    seq, text = picked.value
    plan = await bench.call(requests.PlanRestore("rewind", seq))
    keys = [("c", "conversation")] if plan.obstacle else [("b", "both"), ("f", "files"), ("c", "conversation")]
    if not (answer := await bench.show(RestoreDialog(plan, keys))):
        return
    if answer.key != "c" and (plan.files or plan.moves_git):
        await bench.call(requests.Restore(plan.token, answer.chosen))
    if answer.key != "f":
        await bench.call(requests.RewindChat(seq))
        bench.composer.put_back(text)
