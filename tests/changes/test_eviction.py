"""Backups go in order of their worth, and never keep a disk full."""

import os
import re

import pytest

from harness_tui.protocol import requests
from tests.support.disks import fill
from tests.support.model import bash

RANDOM = "head -c 1M /dev/urandom >"


def backups(session):
    return [(row.title.rpartition("# ")[2], *row.paths) for row in session.call(requests.ListBackups()) if row.paths]


def test_they_go_in_order_and_the_person_hears_of_an_only_copy(world):
    world.configure("kept_mb = 7")
    world.write(".gitignore", "dist\n")
    world.write("committed", os.urandom(1 << 20))
    world.write("notes", "small and only")
    world.shell(
        "git init -q; git add committed; git commit -qm start; git gc -q; mv .git ../git; echo gitdir: ../git > .git"
    )
    world.write("photo", os.urandom(1 << 20))
    session = world.session("all")
    session.results(bash("rm notes photo # only"))
    session.results(bash(f"{RANDOM} draft; mkdir dist; {RANDOM} dist/app"))
    session.results(bash("rm draft # agent's"))
    session.results(bash("rm committed # in git"))
    session.results(bash("rm dist/app # output"))
    session.results(bash(f"{RANDOM} step"), bash("rm step # mid-turn"))
    order = []
    for number in range(16):
        before = backups(session)
        world.write("more", os.urandom(400_000))
        session.results(bash(f"rm more # {number}"))
        order += [entry for entry in reversed(before) if entry not in backups(session) and not entry[0].isdigit()]
        assert world.stored() < 9 << 20
    assert [entry[0] for entry in order] == ["mid-turn", "output", "in git", "agent's", "only"]
    assert ("only", "notes") in backups(session)
    assert [note for note in session.notes if "only old copy of photo" in note]


def test_a_long_turn_stays_within_the_cap_and_is_undone_whole(world):
    world.configure("kept_mb = 8")
    first = world.write("program", os.urandom(1 << 20)).read_bytes()
    session = world.session("all")
    session.results(*(bash(f"{RANDOM} program # {number}") for number in range(14)))
    assert world.stored() < 10 << 20
    assert (session.restore("undo").complete, (world.folder / "program").read_bytes() == first) == (True, True)


@pytest.mark.parametrize("mode", ["all", "auto"])
def test_on_a_full_disk_a_deletion_frees_room_or_says_how(world, disks, mode, program):
    disks.small(disk := world.root / "disk", 60)
    world.folder, world.env["XDG_STATE_HOME"] = disk / "project", str(disk / "state")
    world.write("old.log", os.urandom(34 << 20))
    fill(disk, leaving=1 << 20)
    session = world.session(mode)
    assert session.results(bash("rm old.log")) == ["(no output)"]
    if advice := re.search(r"`harness-tui (kept --drop \w+)`", " ".join(session.notes)):
        assert advice[0] in world.model.heard
        assert "freed 34.0 MB" in world.run(*advice[1].split()).stdout
    else:
        assert "Undo has no backup of old.log (34.0 MB)." in session.notes
    assert os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize > 33 << 20


def test_deleting_output_that_a_command_made_is_no_mass_deletion(world, confinement):
    world.write(".gitignore", "dist\ndata\n")
    world.shell("mkdir data; touch data/{1..30}")
    session = world.session("auto")
    session.results(bash("mkdir dist; touch dist/{1..30}"))
    output, data = session.results(bash("rm -r dist"), bash("rm -r data"))
    assert (output, "deletes 30 files" in data) == ("(no output)", True)
