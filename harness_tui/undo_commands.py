"""`harness-tui undo`, `apply` and `kept`, and the clearing up that every subcommand does first."""

import contextlib
import json
import os
import shlex
import sys
import time
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from harness_tui.changes.backups.blobs import BlobStore
from harness_tui.changes.backups.entries import Backups
from harness_tui.changes.recovery import finish_transactions
from harness_tui.changes.undo_store import UndoStore
from harness_tui.clients import starting, tasks
from harness_tui.clients.connection import Connection
from harness_tui.clients.oneshot import confirm, file_row, progress, progress_printer
from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import HarnessError, UsageError
from harness_tui.paths import state_folder, workspace_state
from harness_tui.policy.paths import inside
from harness_tui.project.project import Project
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import JobStatus, Launch
from harness_tui.sandbox import registry
from harness_tui.store import catalog
from harness_tui.text import count, one_line, size, some, visible
from harness_tui.undo.latest_work import latest_work


async def recover(folder: str) -> None:
    """It starts no session, so it works on a disk that the cut transaction has filled."""
    sandbox = registry.create("local", folder, SandboxOptions(state_folder(), "recovery"))
    for note in await finish_transactions(UndoStore(sandbox, folder, "", 0)):
        progress(note)


@contextlib.asynccontextmanager
async def _attached(session_id: str, launch: Launch) -> AsyncIterator[tuple[Connection, list[JobStatus]]]:
    """With a list that follows the session's running jobs."""
    show_progress, is_live, jobs = progress_printer(), False, list[JobStatus]()

    def on_event(event: events.Event | None) -> None:
        nonlocal is_live
        is_live |= isinstance(event, events.Ready)
        if isinstance(event, events.Status):
            show_progress(event)
            jobs[:] = [job for job in event.jobs if job.exit_code is None]
        elif is_live and isinstance(event, events.Notice) and event.level == "warning" and event.for_model:
            progress(event.text)

    link = starting.reach(session_id, launch)
    connection = Connection(link, on_event)
    try:
        yield connection, jobs
    finally:
        if link.started:
            await connection.quit()
        connection.detach()


async def _offer_to_stop(connection: Connection, jobs: list[JobStatus]) -> None:
    for job in list(jobs):
        progress(f"Job {job.id} is running, and files that it has open are left alone: {one_line(job.command)}")
        if sys.stdin.isatty() and await confirm("Stop it first?"):
            await connection.call(requests.ReadJob(job.id, stop=True))


async def _carry_out(
    connection: Connection, request: requests.PlanRestore, named: list[str], ticks: Callable[[bool, bool], bool]
) -> int:
    """`ticks` gets whether a row is ticked as it stands, and whether it is one of `named` or lies in one."""
    plan = await connection.call(request)
    if plan.obstacle:
        raise HarnessError(plan.obstacle)
    wanted = [os.path.normpath(name) for name in named]
    covering = {row.path: [name for name in wanted if inside(name, row.path)] for row in plan.files}
    if unknown := set(wanted).difference(*covering.values()):
        raise UsageError(f"{some(sorted(unknown))} is not among the files of {plan.title}. Name it from the workspace.")
    chosen = {row.path for row in plan.files if ticks(row.ticked, bool(covering[row.path]))}
    rows = (f"  {file_row(row)}{'' if row.path in chosen or row.conflict else ' (not ticked)'}" for row in plan.files)
    progress("\n".join(filter(None, [plan.title, *rows, plan.warning])))
    if sys.stdin.isatty() and not await confirm("Go ahead?"):
        return 1
    result = await connection.call(requests.Restore(plan.token, tuple(chosen)))
    print(visible(result.text))
    return 0 if result.complete else 1


async def undo(arguments: Namespace) -> int:
    resumed = set()
    while latest := latest_work(arguments.folder):
        async with _attached(latest.id, Launch(arguments.folder, latest.sandbox)) as (connection, jobs):
            # Only once a session has been resumed is it known whether a command that was cut short changed anything.
            await connection.call(requests.FindUndo())
            if latest.id in resumed or ((now := latest_work(arguments.folder)) and now.id == latest.id):
                await _offer_to_stop(connection, jobs)
                request = requests.PlanRestore("undo")
                return await _carry_out(
                    connection, request, arguments.leave, lambda ticked, named: ticked and not named
                )
        resumed.add(latest.id)
    hint = "`harness-tui kept` lists older versions."
    if above := next((str(parent) for parent in Path(arguments.folder).parents if latest_work(str(parent))), ""):
        hint = f"A folder above it has work: run `harness-tui undo {shlex.quote(above)}`."
    raise HarnessError(f"There is nothing to undo in {arguments.folder}. {hint}")


async def apply(arguments: Namespace) -> int:
    found = catalog.find(arguments.id)
    if not catalog.has_copy(found.id):
        raise HarnessError(
            f"Session {found.id} has no copy: it works in place, or its work has landed or been dropped."
        )
    async with _attached(found.id, Launch(found.folder, found.sandbox)) as (connection, _):
        request, resume = requests.PlanRestore("land"), f"`harness-tui --resume {found.id}` and /land"
        plan = await connection.call(request)
        if plan.obstacle:
            raise HarnessError(f"{plan.obstacle} {resume} can hand that to its agent.")
        if plan.files and plan.check and not arguments.no_check:
            progress(f"Checking the merged result: {plan.check}")
            if failure := await connection.call(requests.CheckMerged()):
                progress(failure)
                raise HarnessError(f"The check failed, so nothing landed. Give --no-check, or try {resume}.")
        if not any(row.ticked or arguments.all for row in plan.files):
            print(f"That session has nothing more to land. {visible(plan.warning)}".strip())
        elif status := await _carry_out(connection, request, [], lambda ticked, _: ticked or arguments.all):
            return status
        if (connection.link.started or found.role == "task") and (said := await tasks.finish(connection)):
            print(visible(said))
    return 0


async def kept(arguments: Namespace) -> int:
    if arguments.only and not arguments.restore:
        raise UsageError("--only goes with --restore ID.")
    sandbox = Project(Launch(arguments.folder, arguments.sandbox or "")).settings.sandbox
    sandbox = sandbox if sandbox.startswith("ssh://") else "local"
    if arguments.restore:
        async with _attached(catalog.new_id(), Launch(arguments.folder, sandbox)) as (connection, _):
            request = requests.PlanRestore("restore", backup_id=arguments.restore)
            return await _carry_out(connection, request, arguments.only, lambda _, named: named or not arguments.only)
    store = Backups(BlobStore(workspace_state(arguments.folder if sandbox == "local" else sandbox)))
    if arguments.show:
        for file in store.find(arguments.show)[1]:
            fields = {"path": file.path, "size": file.size}
            print(json.dumps(fields) if arguments.json else f"{size(file.size):>8}  {one_line(file.path)}")
        return 0
    rows = store.rows()
    for row in rows:
        if arguments.json:
            print(json.dumps({name: getattr(row, name) for name in ("id", "time", "title", "paths", "size")}))
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.time))
            print(f"{row.id}  {when}  {one_line(row.title[:80])}")
            print(f"{'':10}{count(len(row.paths), 'file')}, {size(row.size)}: {one_line(some(list(row.paths)))}")
    if not arguments.json:
        progress("`harness-tui kept --restore ID` brings one back." if rows else "Nothing is kept for this folder.")
    return 0
