import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness_tui.errors import SandboxError
from harness_tui.files import Change, Node
from harness_tui.progress import Meter
from harness_tui.sandbox import create_local_sandbox
from harness_tui.sandbox.remote.shell import ShellSandbox
from harness_tui.sandbox.transactions import conflicts
from harness_tui.sandbox.transactions.steps import lay_out
from harness_tui.sandbox.transactions.transaction import Transaction
from tests.support.stored import install
from tests.support.world import tree

HERE = Path(__file__).parent
SHARE = os.environ.get("HARNESS_FAULTS", "0.06")


def inject(world, trial):
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", world.root / "faults.so", HERE / "faults.c"], check=True)
    env = world.env | {"LD_PRELOAD": str(world.root / "faults.so"), "PYTHONPATH": str(HERE.parents[1])}
    argv = [sys.executable, "-P", HERE / "faults.py", trial, SHARE]
    done = subprocess.run(argv, cwd=world.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return json.loads(done.stdout)


@pytest.mark.usefixtures("confinement")
def test_after_a_kill_or_a_full_disk_at_any_call_the_workspace_is_wholly_old_or_wholly_new(world, needs):
    needs("gcc")
    names = "edited removed folder/a folder/b/c script touched becomes_folder becomes_link/a locked/file locked/gone"
    for name in names.split():
        world.write(name, f"old {name}\n")
    world.commit()
    world.shell("rm .git/hooks/*; chmod u-w locked; truncate -s 33M large")
    assert all(found["calls"] > 80 and found["faults"] > 8 for found in inject(world, "transactions").values())


def test_after_a_fault_in_a_snapshot_or_an_eviction_the_turn_is_undone_whole(world, needs):
    needs("gcc")
    world.configure("kept_mb = 1")
    world.write("removed", "only copy")
    world.commit()
    world.shell("rm .git/hooks/*; head -c 270K /dev/urandom > medium; seq 9000 > small")
    world.write("large", bytes(300_000))
    assert inject(world, "snapshots")["snapshots"]["calls"] > 80


@pytest.mark.xdist_group("sample")
@pytest.mark.parametrize("release", ["731d4fd", "9a3172b"])
def test_after_a_fault_in_the_migration_all_that_a_release_stored_is_there(world, needs, program, release):
    needs("gcc")
    install(world, "undone", release)
    assert inject(world, release)["migration"]["calls"] > 10


class Cut(BaseException):
    pass


class FarSide(ShellSandbox):
    """A real shell, whose scripts that write end after a number of lines, as when its machine goes down."""

    type = "far"
    lines_left = None

    def __init__(self, folder, shell):
        super().__init__()
        self.working_directory, self._argv = str(folder), shell

    async def execute(self, script, sink, lane):
        lines, cut = script.split("\n"), False
        if self.lines_left is not None:
            writing = [number for number, line in enumerate(lines) if line.endswith("|| exit 1")]
            if cut := len(writing) > self.lines_left:
                lines = lines[: writing[self.lines_left]]
            self.lines_left -= len(writing)
        done = subprocess.run(self._argv, input=os.fsencode("\n".join(["sync() { :; }", *lines])), capture_output=True)
        if cut:
            raise Cut
        sink(done.stdout + done.stderr)
        return done.returncode

    def terminal_command(self, command):
        raise SandboxError("There is no terminal.")


async def begun(sandbox, planned):
    """A transaction that has been checked, and the list that its phases are recorded in."""
    checked, phases = await conflicts.check(sandbox, planned), ["staging"]
    assert checked.left == []
    intent = lay_out("name", checked, unlocks=True)
    return checked, intent, phases, Transaction(sandbox, intent, Meter(), phases.append)


async def some_changes(sandbox):
    now = await sandbox.nodes_at(["a", "b", "d", "d/c", "gone"])
    return [
        Change("a", now["a"], Node("file", 0o600, b"new")),
        Change("b", now["b"], None),
        Change("n/b", None, now["b"]._replace(moved_from="b")),
        Change("n/new", None, Node("file", 0o644, b"new")),
        Change("d", now["d"], Node("link", 0, b"n")),
        Change("d/c", now["d/c"], None),
        Change("gone", now["gone"], None),
    ]


START = "rm -rf ./* .harness-*; mkdir d; for f in a b d/c gone; do echo old $f > $f; done"


@pytest.mark.parametrize("shell", [["sh"], ["busybox", "sh"]], ids=["gnu", "busybox"])
async def test_a_script_on_the_far_side_that_ends_at_any_line_is_rolled_back(world, shell, needs):
    needs(shell[0])
    sandbox = FarSide(world.folder, shell)
    world.shell(START)
    old = tree(world.folder)
    for lines in range(100):
        checked, intent, phases, transaction = await begun(sandbox, await some_changes(sandbox))
        sandbox.lines_left = lines
        try:
            await transaction.write(checked)
            break
        except Cut:
            sandbox.lines_left = None
        assert await Transaction(sandbox, intent, Meter(), phases.append, phases[-1]).roll_back() == []
        assert tree(world.folder) == old, lines
    sandbox.lines_left = None
    await transaction.finish()
    assert (lines > 20, sorted(tree(world.folder)), world.read("d/b")) == (
        True,
        ["a", "d", "n", "n/b", "n/new"],
        "old b\n",
    )


async def test_a_roll_back_leaves_alone_and_names_what_has_changed_since(world):
    world.shell(START)
    sandbox = create_local_sandbox(world.folder)
    checked, _, _, transaction = await begun(sandbox, await some_changes(sandbox))
    await transaction.write(checked)
    world.shell("echo mine | tee a b n/new")
    rescued, *left = sorted(await transaction.roll_back(), key=len, reverse=True)
    assert (left, [world.read(name) for name in ("a", "b", "n/new")]) == (["n/new", "a"], ["mine\n"] * 3)
    assert [world.read(name) for name in ("d/c", "gone", rescued.split()[-1][:-1])] == [
        "old d/c\n",
        "old gone\n",
        "old b\n",
    ]
