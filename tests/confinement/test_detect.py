import contextlib
import os
import re
import subprocess

import pytest

from harness_tui.confinement import detect, install_hints
from harness_tui.confinement.linux import landlock, libc, seccomp
from harness_tui.host.host import Host
from harness_tui.paths import socket_folder
from harness_tui.protocol import requests, wire
from tests.support.machines import LANDLOCK, NO_OVERLAY, OVERLAY, on
from tests.support.model import bash


@pytest.fixture
def scratch(world):
    return world.folder


async def test_a_bubblewrap_that_confines_nothing_is_passed_over(world, scratch, monkeypatch):
    world.write("../bin/bwrap", '#!/bin/sh\nwhile [ "${1---}" != -- ]; do shift; done; [ $# = 0 ] || shift; exec "$@"')
    (world.root / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{world.root}/bin:/usr/bin:/bin")
    _, support = await detect.choose(scratch)
    assert support.name.startswith("Landlock")
    assert "it let a write and a connection and a signal through" in support.no_bubblewrap


@on(LANDLOCK)
async def test_landlock_that_lets_a_write_through_is_not_used(machine, scratch, monkeypatch):
    monkeypatch.setattr(landlock, "_grants", lambda limits: [("/", landlock._ALL)])
    enforcer, support = await detect.choose(scratch)
    assert (enforcer, "it let a write through" in support.obstacle) == (None, True)


@on(LANDLOCK)
async def test_the_first_landlock_is_too_old(machine, scratch, monkeypatch):
    monkeypatch.setattr(libc, "landlock_abi", lambda: 1)
    _, support = await detect.choose(scratch)
    assert re.search("Permission denied.* too old, from before Linux 5.19", support.obstacle)


async def test_what_has_never_passed_its_self_test_is_not_used(confinement, scratch, monkeypatch):
    monkeypatch.setattr(detect, "PROBE_SECONDS", (0,))
    enforcer, support = await detect.choose(scratch)
    assert (enforcer, "did not end within 0 s" in support.obstacle) == (None, True)


def test_the_numbers_of_calls_are_the_kernels(needs):
    """Arm64 uses the generic table. Headers may be older than the newest calls."""
    needs("gcc")
    for column, header in enumerate(("asm/unistd_64.h", "asm-generic/unistd.h")):
        wanted = "".join(f"#define __ARCH_WANT_{name}\n" for name in ("RENAMEAT", "NEW_STAT"))
        source = f"{wanted}#include <{header}>\n" + "".join(f"={name} __NR_{name}\n" for name in seccomp.TABLE)
        done = subprocess.run(["gcc", "-E", "-P", "-"], input=source, capture_output=True, text=True, check=True)
        found = {name: int(number) for name, number in re.findall(r"^=(\w+) (\d+)$", done.stdout, re.MULTILINE)}
        ours = {name: row[column] for name, row in seccomp.TABLE.items() if row[column] is not None}
        assert found | {"fchmodat2": 452} == ours


@pytest.mark.parametrize(
    ("files", "programs", "remedy"),
    [
        ({}, "dnf", "sudo dnf install bubblewrap, or without sudo: conda"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apt bwrap", "bwrap-userns-restrict"),
        ({".dockerenv": "", "proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "bwrap", "container"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "bwrap", "administrator"),
    ],
)
def test_the_remedy_is_the_narrow_one_for_the_system(world, monkeypatch, files, programs, remedy):
    for name, content in files.items():
        world.write(name, content)
    for name in programs.split():
        world.write(f"bin/{name}").chmod(0o755)
    monkeypatch.setenv("PATH", str(world.folder / "bin"))
    said = install_hints.for_bubblewrap(world.folder)
    assert (remedy in said, "sysctl" in said) == (True, False)


@on(OVERLAY, NO_OVERLAY)
def test_nothing_is_mounted_at_a_link_that_a_command_has_made(world, machine):
    """A workspace in the machine's /tmp is mounted inside the session's, which commands write."""
    session, outside = world.session("auto"), world.root / "outside"
    outside.mkdir()
    session.results(bash("touch first"))
    top = socket_folder() / f"{session.id}.scratch/tmp" / world.folder.parts[2]
    subprocess.run(["rm", "-r", top], check=True)
    top.symlink_to(f"/oldroot{outside}")
    assert session.results(bash("touch second; ls")) == ["first\nsecond"]
    assert not list(outside.iterdir())


def test_a_client_with_many_open_files_still_gets_a_confined_session(world, confinement):
    with contextlib.ExitStack() as files:
        for _ in range(1024):
            files.enter_context(open(os.devnull))
        session = world.session("auto")
        assert session.results(bash("touch made")) == ["(no output)"]
        other = Host().open(None, session.launch)
        with other.socket, other.socket.makefile("rwb", 0) as link:
            link.write(wire.encode({"id": 0, "request": requests.Hello(wire.PROTOCOL)}))
            assert b"Reset" in link.readline()
