"""The kinds of machine that confine in different ways, each made from this one."""

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import harness_tui
from harness_tui.confinement.linux import libc
from harness_tui.fs import disk
from tests.support.engines import require
from tests.support.world import World

NOBODY = 65534
OVERLAY, NO_OVERLAY, OLD_LANDLOCK, LANDLOCK = ALL = ["overlay", "old bubblewrap", "Landlock 2", "Landlock"]
WITH_COPY = ALL[1:]
WITHOUT_NAMESPACES = ALL[2:]
# Bubblewrap 0.6 has neither of these options.
_OLD = """\
for word; do
  case $word in
    --help) {real} --help | grep -v -e -overlay -e --size; exit;;
    --overlay* | --size) echo "bwrap: Unknown option $word" >&2; exit 1;;
    --) break;;
  esac
done
exec {real} "$@"
"""
_REFUSED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


def replace_bubblewrap(kind, world):
    script = _OLD.format(real=shutil.which("bwrap")) if kind == NO_OVERLAY else _REFUSED
    world.write("../programs/bwrap", f"#!/bin/sh\n{script}").chmod(0o755)
    world.env["PATH"] = f"{world.root}/programs:{world.env['PATH']}"


def become(kind, world, monkeypatch):
    """The ABI is held only for sessions in this process."""
    if kind != OVERLAY:
        replace_bubblewrap(kind, world)
        monkeypatch.setenv("PATH", f"{world.root}/programs:{os.environ['PATH']}")
    if kind == OLD_LANDLOCK:
        monkeypatch.setattr(libc, "landlock_abi", lambda: 2)


def without_confinement(world, monkeypatch):
    def missing():
        raise OSError(errno.ENOSYS, "")

    world.without_programs("bwrap")
    monkeypatch.setattr(libc, "landlock_abi", missing)


@pytest.fixture(params=ALL)
def machine(request, world, confinement, monkeypatch):
    become(request.param, world, monkeypatch)
    return request.param


def on(*kinds):
    return pytest.mark.parametrize("machine", kinds, indirect=True)


def as_nobody(*mounts):
    """The start of a command line. Python and this package stay in reach, even if they lie in root's home folder."""
    wanted = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(harness_tui.__file__).parents[1])]
    closed = {above for path in wanted for above in path.parents if not above.stat().st_mode & 1}
    argv = [shutil.which("bwrap"), "--dev-bind", "/", "/", *mounts]
    for folder in sorted(closed):
        argv += ["--tmpfs", folder]
    for path in wanted:
        argv += [*(word for above in path.parents[-2::-1] for word in ("--dir", above)), "--ro-bind", path, path]
    return [*argv, "--", "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


@pytest.fixture
def open_world():
    """One that another user can reach. It is outside /tmp, which a confined command would not see in any case."""
    require("bwrap", "setpriv", root=True)
    made = World(tempfile.mkdtemp(dir="/var/tmp"))
    os.chmod(made.root, 0o755)
    yield made
    made.close()
    disk.remove_tree(made.root)
