"""Makes each write, rename and sync of a transaction fail in turn, and checks what recovery makes of it.

It runs with `faults.c` preloaded, in a folder that holds `project`, and prints how many faults it tried.
"""

import asyncio
import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import traceback
from pathlib import Path

from harness_tui.background import Background
from harness_tui.errors import HarnessError
from harness_tui.fs import disk
from harness_tui.journal.journal import Journal
from harness_tui.journal.live import Live
from harness_tui.preview.trial_run import TrialRun
from harness_tui.project.project import Project
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Launch
from harness_tui.sandbox import create_local_sandbox
from harness_tui.store import catalog
from harness_tui.undo import undo
from harness_tui.workspace.workspace import Workspace
from tests.support.world import tree

COMMAND = """git gc -q; echo new > edited; echo made > made; rm removed; mv folder moved; chmod +x script; touch touched
rm becomes_folder; mkdir becomes_folder; echo in > becomes_folder/file; rm -r becomes_link; ln -s edited becomes_link
chmod u+w locked; echo new > locked/file; rm locked/gone; chmod u-w locked; rm large"""
shim, folder, state = ctypes.CDLL(os.environ["LD_PRELOAD"]), Path("project").absolute(), Path.home() / ".local"


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True)


def opened(session="one"):
    catalog.folder_of(session).mkdir(exist_ok=True)
    journal = Journal(session, Live(lambda event: None))
    return Workspace(Project(Launch(str(folder))), create_local_sandbox(folder), Background(), journal), journal


def in_child(work, fault=0, by_kill=False):
    """Returns how many calls the work made, or None if the process was killed."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            asyncio.run(work(lambda: shim.arm(ctypes.c_long(fault), by_kill)))
        except (HarnessError, OSError):
            if not fault:
                traceback.print_exc()
                os._exit(1)
        except BaseException:
            shim.disarm()
            traceback.print_exc()
            os._exit(1)
        os.write(writing, str(shim.disarm()).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        said = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == 0 or (by_kill and status == -signal.SIGKILL), status
    return int(said) if said else None


async def preview():
    sandbox = create_local_sandbox(folder)
    await sandbox.probe()
    await (trial := TrialRun(sandbox.confinement())).preview(COMMAND, 60)
    assert (trial.exit_code, trial.stopped) == (0, ""), trial.output.text()
    return sandbox, trial


async def recover(arm):
    workspace, journal = opened("another")
    arm()
    await workspace.recover(journal)


async def take_back(arm):
    workspace, journal = opened()
    plan = await undo.plan(workspace, journal, requests.PlanRestore("undo"))
    arm()
    await undo.restore(workspace, journal, plan, requests.Restore(plan.shown.token))


def contents():
    return {path: (mode, len(data) if path == "large" else data) for path, (mode, data) in tree(folder).items()}


def repository_is_whole():
    done = shell("git -C project fsck --strict --no-dangling")
    return (done.returncode, done.stdout + done.stderr) == (0, "")


def try_faults(work, event, share, chance):
    """`event` is what the log has if the work counts as done."""
    shell("rm -rf saved; mkdir saved; cp -a project home/.local saved")

    def reset():
        for path in (folder, state):
            disk.erase(str(path))
        assert shell("cp -a saved/project . && cp -a saved/.local home").returncode == 0

    old, calls, new = contents(), in_child(work), contents()
    assert old != new
    faults = [(number, by_kill) for number in range(1, calls + 1) for by_kill in (True, False)]
    chosen = sorted(chance.sample(faults, round(len(faults) * share)))
    outcomes = set()
    for fault in chosen:
        reset()
        in_child(work, *fault)
        assert repository_is_whole(), ("before recovery", fault)
        # Recovery is cut short too, somewhere.
        in_child(recover, chance.randint(1, 30), chance.random() < 0.5)
        in_child(recover)
        is_done = any(isinstance(recorded, event) for recorded in opened()[1].history)
        now, wanted = contents(), new if is_done else old
        assert now == wanted, (fault, is_done, {path for path, _ in now.items() ^ wanted.items()})
        assert repository_is_whole(), fault
        assert not list(state.rglob("pending/[!.]*")), fault
        if is_done:
            assert_backed_up(old, new, fault)
        outcomes.add(is_done)
    assert outcomes == {True, False}
    reset()
    in_child(work)
    return {"calls": calls, "faults": len(chosen)}


def assert_backed_up(old, new, fault):
    undo_store, had = opened()[0].undo_store, {data for _, data in new.values()}
    for file in undo_store.history.entries()[-1].files:
        data = b"".join(undo_store.blobs.pieces(file.blob))
        had.add(len(data) if file.path == "large" else os.fsdecode(data) if file.version.kind == "link" else data)
    undo_store.blobs.close()
    assert {data for _, data in old.values() if data} <= had, fault


def main(share):
    opened()[1].record(events.UserMessage("go"))
    sandbox, trial = asyncio.run(preview())

    async def keep(arm):
        workspace, _ = opened()
        arm()
        await workspace.changes.apply("k", [*trial.changes, *trial.touched])

    chance = random.Random(0)
    try:
        kept, undone = (
            try_faults(keep, events.Changed, share, chance),
            try_faults(take_back, events.Restored, share, chance),
        )
    finally:
        sandbox.confinement().clean_up()
    print(json.dumps({"keep": kept, "undo": undone}))


main(float(sys.argv[1]))
