"""Each limit that an implementation claims, for a user who is not root, and under Landlock for root as well."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness_tui import process
from harness_tui.confinement.enforcer import ConfinedCommand
from harness_tui.sandbox import create_local_sandbox
from tests.confinement import escapes
from tests.support import machines
from tests.support.machines import LANDLOCK, NO_OVERLAY, NOBODY, OLD_LANDLOCK, OVERLAY, WITHOUT_NAMESPACES

# Once the person has accepted that. No other limit is missing.
NOT_HIDDEN = ["secret", "secret by its path", "secret by link"]


def assert_confined(found, kind):
    support, attempts = found.pop("support"), found.pop("attempts")
    assert (support["namespaces"], support["overlay"]) == (kind not in WITHOUT_NAMESPACES, kind == OVERLAY)
    assert ("(ABI 2)" in support["name"]) == (kind == OLD_LANDLOCK)
    assert set(attempts).difference(found.pop("unconfined")) == set()
    in_place = {"auto": ["workspace"], "job": ["workspace"]}
    if kind in WITHOUT_NAMESPACES:
        in_place = {"auto": [*NOT_HIDDEN, "workspace"]}
    assert found == {"reading": [], "preview": [], **in_place}


@pytest.mark.parametrize(
    ("kind", "own_proc"), [(OVERLAY, True), (NO_OVERLAY, False), (OLD_LANDLOCK, True), (LANDLOCK, True)]
)
def test_only_an_unconfined_command_gets_out(kind, own_proc, needs):
    needs("bwrap", "setpriv", root=True)
    # The kernel refuses a fresh /proc where part of the machine's is covered, as it is in a container.
    covered = [] if own_proc else ["--ro-bind", "/dev/null", "/proc/version"]
    argv = [*machines.as_nobody(*covered), sys.executable, "-m", escapes.__name__, kind]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found.pop("user"), found["support"]["own_proc"]) == (NOBODY, own_proc)
    assert_confined(found, kind)


@pytest.mark.parametrize("kind", [NO_OVERLAY, *WITHOUT_NAMESPACES])
def test_the_limits_hold_for_root_too(open_world, monkeypatch, kind):
    monkeypatch.setenv("HOME", str(open_world.home))
    machines.become(kind, open_world, monkeypatch)
    assert_confined(escapes.try_all(open_world), kind)


async def test_a_confined_commands_processes_have_all_ended_when_it_returns(world, needs):
    """There are many, so that the kernel takes a while to end them."""
    needs("bwrap")
    sandbox = create_local_sandbox(world.folder)
    await sandbox.probe()
    command = "for i in $(seq 100); do setsid sleep 99 >/dev/null 2>&1 & done; readlink /proc/self/ns/pid"
    for _ in range(5):
        output = bytearray()
        await sandbox.confinement().run(ConfinedCommand(command, output.extend, 60))
        assert in_namespace(output.decode().strip()) == []
    await sandbox.stop()


def in_namespace(name):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/ns/pid") == name and process.field(int(pid), "State") != "Z":
                found.append(pid)
    return found
