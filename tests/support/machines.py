"""The kinds of machine that confine in different ways, each made from this one."""

import os
import shutil

import pytest

from harness_tui.confinement import linux
from tests.support.engines import needs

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


def become(kind, world, monkeypatch):
    """The ABI is held only for sessions in this process."""
    if kind != OVERLAY:
        script = _OLD.format(real=shutil.which("bwrap")) if kind == NO_OVERLAY else _REFUSED
        world.write("../programs/bwrap", f"#!/bin/sh\n{script}").chmod(0o755)
        world.env["PATH"] = f"{world.root}/programs:{world.env['PATH']}"
        monkeypatch.setenv("PATH", f"{world.root}/programs:{os.environ['PATH']}")
    if kind == OLD_LANDLOCK:
        monkeypatch.setattr(linux, "landlock_abi", lambda: 2)


@pytest.fixture(params=ALL)
def machine(request, world, monkeypatch):
    needs("bwrap")
    become(request.param, world, monkeypatch)
    return request.param


def on(*kinds):
    return pytest.mark.parametrize("machine", kinds, indirect=True)
