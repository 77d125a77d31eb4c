"""Makes each write, rename and sync of some work fail in turn, and checks what recovery makes of it.

It runs with `faults.c` preloaded, in a folder that holds `project`, and prints how many faults it tried. Its
arguments are what to try, and the share of the faults.
"""

import asyncio
import contextlib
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
from harness_tui.changes.recorder import Expectation
from harness_tui.changes.snapshot import baseline_update
from harness_tui.errors import HarnessError
from harness_tui.fs import disk
from harness_tui.journal.journal import Journal
from harness_tui.journal.live import Live
from harness_tui.preview.trial_run import TrialRun
from harness_tui.project.project import Project
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Launch
from harness_tui.sandbox import create_local_sandbox, read_tree
from harness_tui.store import catalog
from harness_tui.undo import undo
from harness_tui.workspace.workspace import Workspace
from tests.support.world import git_state, tree

COMMAND = """git gc -q; echo new > edited; echo made > made; rm removed; mv folder moved; chmod +x script; touch touched
rm becomes_folder; mkdir becomes_folder; echo in > becomes_folder/file; rm -r becomes_link; ln -s edited becomes_link
chmod u+w locked; echo new > locked/file; rm locked/gone; chmod u-w locked; rm large"""
SCRIPTS = [
    "head -c 270K /dev/urandom > medium; printf x | dd of=large conv=notrunc 2>&-; rm removed; git commit -qam x",
    "head -c 270K /dev/urandom > medium; head -c 200K /dev/urandom > more",
]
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


def save():
    shell("rm -rf saved; mkdir saved; cp -a project home/.local saved")


def reset():
    for path in (folder, state):
        disk.erase(str(path))
    assert shell("cp -a saved/project . && cp -a saved/.local home").returncode == 0


def some_faults(calls, share, chance):
    faults = [(number, by_kill) for number in range(1, calls + 1) for by_kill in (True, False)]
    return sorted(chance.sample(faults, min(max(round(len(faults) * share), 10), len(faults))))


def try_faults(work, event, share, chance):
    """`event` is what the log has if the work counts as done."""
    save()
    old, calls, new = contents(), in_child(work), contents()
    assert old != new
    chosen, outcomes = some_faults(calls, share, chance), set()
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


def rows():
    undo_store = opened()[0].undo_store
    with contextlib.closing(undo_store.blobs):
        return list(undo_store.history.rows())


def try_store(work, check, share):
    """Whatever goes wrong in the work, `check` must hold afterwards, and no list of chunks may lack one."""
    save()
    calls = in_child(work)
    assert not any("medium" in row.paths for row in rows()[:1]), "the version in the middle of the turn was evicted"
    chosen = some_faults(calls, share if share == 1 else share / 3, random.Random(0))
    for fault in chosen:
        reset()
        in_child(work, *fault)
        print(fault, file=sys.stderr)
        in_child(check)
        with contextlib.closing(blobs := opened()[0].undo_store.blobs), blobs.open() as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            for (name,) in db.execute("SELECT digest FROM blobs").fetchall():
                assert blobs.get(name) is not None
    return {"calls": calls, "faults": len(chosen)}


async def undo_all(session):
    workspace, journal = opened(session)
    await workspace.recover(journal)
    while journal.ledger.steps:
        plan = await undo.plan(workspace, journal, requests.PlanRestore("undo"))
        result = await undo.restore(workspace, journal, plan, requests.Restore(plan.shown.token))
        assert result.complete, result.text


def snapshots(share):
    """The first backup, a command's changes, and the eviction that they cause."""
    opened()[1].record(events.UserMessage("go"))
    baseline_update.MAX_FILE = read_tree.MAX_FILE = 280_000  # So that `large` is stored as a large file is.
    old = tree(folder, skip=[".git"]), git_state(folder, os.environ)

    async def work(arm):
        workspace, _ = opened()
        arm()
        for script in SCRIPTS:
            async with workspace.changes.by_snapshots(
                script, Expectation(at_risk=["large", "medium"]), 0, is_agents=True
            ):
                subprocess.run(script, shell=True, cwd=folder, check=True)

    async def check(arm):
        await undo_all("one")
        assert (tree(folder, skip=[".git"]), git_state(folder, os.environ)) == old
        assert repository_is_whole()

    return {"snapshots": try_store(work, check, share)}


def migration(share):
    (session,) = os.listdir(state / "state/harness-tui/sessions")

    async def work(arm):
        workspace, _ = opened(session)
        arm()
        workspace.undo_store.prune(copy_gone=False)

    async def check(arm):
        await undo_all(session)
        assert (folder / "notes.md").read_text() == "my notes\n"
        assert "9a3172b" not in sys.argv or (folder / "big").stat().st_size == 33 << 20

    return {"migration": try_store(work, check, share)}


def transactions(share):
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
    return {"keep": kept, "undo": undone}


TRIALS = {"transactions": transactions, "snapshots": snapshots, "731d4fd": migration, "9a3172b": migration}
print(json.dumps(TRIALS[sys.argv[1]](float(sys.argv[2]))))
