import asyncio
import os
import subprocess
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_tui.preview import trial_run
from harness_tui.preview.trial_run import TrialRun
from harness_tui.sandbox import create_local_sandbox
from harness_tui.sandbox.transactions import conflicts, transaction
from tests.support.machines import LANDLOCK, NO_OVERLAY, OVERLAY, on
from tests.support.model import call
from tests.support.terminal import until
from tests.support.world import running, tree

pytestmark = pytest.mark.usefixtures("confinement")

NAMES = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/f", "n", "n/m", "link", "link/a"])
OPERATIONS = st.sampled_from(
    [
        "echo new > {0}",
        "echo more >> {0}",
        "rm -rf {0}",
        "mkdir -p {0}",
        "mv {0} {1}",
        # In two steps: how far cp gets with a folder copied into itself depends on inode numbers.
        "cp -r {0} .copy && cp -rT .copy {1}; rm -rf .copy",
        "touch {0}",
        "chmod 751 {0}",
        "ln -sfn {0} {1}",
        "rm -rf {0}; mkdir {0}",
        "sed -i s/old/x/ {0}",
        "rm -rf {0}; echo f > {0}",
    ]
)
START = "mkdir -p d/e; for f in a b d/a d/e/f; do echo old $f > $f; done; ln -s d link"


def test_applying_a_preview_equals_a_real_run(world, machine):
    """One sandbox serves all scripts, so a warm copy must also follow what was applied, and forget what was not."""
    sandbox = create_local_sandbox(world.folder)

    async def through_preview(script):
        before, trial = tree(world.folder), TrialRun(sandbox.confinement())
        await trial.preview(script, 20)
        assert (tree(world.folder), trial.gaps) == (before, [])
        await transaction.apply(sandbox, trial.changes)
        await trial.close()
        after = tree(world.folder)
        assert {c.path for c in trial.changes} == {p for p in before | after if before.get(p) != after.get(p)}

    @settings(max_examples=max(settings().max_examples // 10, 40))
    @given(st.lists(st.builds(str.format, OPERATIONS, NAMES, NAMES), min_size=1, max_size=8).map("; ".join))
    def holds(script):
        real = tempfile.mkdtemp(dir=world.root)
        subprocess.run(["bash", "-c", f"{START}; {script}"], cwd=real, env=world.env, capture_output=True)
        world.shell(f"rm -rf ./* .copy; {START}")
        runner.run(through_preview(script))
        assert tree(world.folder) == tree(real)

    with asyncio.Runner() as runner:
        assert runner.run(sandbox.probe()).overlay == (machine == OVERLAY)
        holds()
        runner.run(sandbox.stop())


async def test_applying_never_overwrites_the_person_or_follows_a_new_link(world):
    world.shell("echo old > a; mkdir d gone ../outside; echo old > gone/x")
    sandbox = create_local_sandbox(world.folder)
    await sandbox.probe()
    trial = TrialRun(sandbox.confinement())
    await trial.preview("echo agent > a; echo agent > b; echo agent > d/c; rm -r gone; echo agent > fine", 20)
    world.shell("echo mine > a; echo mine > b; rmdir d; ln -s ../outside d; echo mine > gone/y")
    ready, left, _ = await conflicts.check(sandbox, trial.changes)
    await transaction.apply(sandbox, ready)
    await sandbox.stop()
    assert {change.path for change in left} == {"a", "b", "d/c", "gone"}
    assert [world.read(name) for name in ("a", "b", "gone/y", "fine")] == ["mine\n"] * 3 + ["agent\n"]
    assert not world.has("../outside/c")


async def test_a_save_during_the_run_is_a_conflict_and_a_folder_can_be_renamed(world, machine):
    world.shell("echo old > a; mkdir d; touch d/x")
    sandbox = create_local_sandbox(world.folder)
    await sandbox.probe()
    trial = TrialRun(sandbox.confinement())
    await trial.run("echo agent >> a; echo saved", 20, sink=lambda _: world.write("a", "mine\n"))
    assert [bool(change.conflict) for change in trial.changes] == [True]
    trial = TrialRun(sandbox.confinement())
    await trial.preview("""python3 -c 'import os; os.rename("d", "e")'""", 20)
    assert (trial.exit_code, [change.path for change in trial.changes]) == (0, ["d", "d/x", "e", "e/x"])
    await sandbox.stop()


@on(OVERLAY, NO_OVERLAY, LANDLOCK)
async def test_a_preview_keeps_to_its_caps(world, machine, monkeypatch):
    sandbox = create_local_sandbox(world.folder)
    await sandbox.probe()

    async def stopped(command, timeout=60):
        trial = TrialRun(sandbox.confinement())
        await trial.preview(command, timeout)
        await trial.close()
        return trial.stopped

    assert await stopped(f"setsid sleep 98.{os.getpid()} & sleep 99", 0.5) == "ran over 0.5 s"
    until(lambda: not running(f"98.{os.getpid()}"))
    monkeypatch.setattr(trial_run, "MAX_DISK", 16 << 20)
    monkeypatch.setattr(trial_run, "MAX_PROCESSES", 30)
    assert await stopped("for n in $(seq 200); do head -c 1M /dev/zero > f$n; done; sleep 99") == "wrote over 16 MB"
    assert await stopped("for n in $(seq 50); do sleep 99 & done; wait") == "started over 30 processes"
    await sandbox.stop()


def test_in_memory_commands_see_the_copy_at_the_workspaces_path(world):
    world.write(".venv/tool", "from the venv\n")
    world.write("a", "old\n")
    world.commit()
    before = tree(world.folder)
    results = world.results(
        call(
            "bash",
            command=f"echo new > {world.folder}/a; pwd; cat .venv/tool; git status -s; ! touch .venv/x 2>/dev/null",
        ),
        call("read", path=f"{world.folder}/a"),
        sandbox="memory",
    )
    assert results == [f"{world.folder}\nfrom the venv\n M a", "1\tnew"]
    assert tree(world.folder) == before
