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
        assert "Undo has no backup of old.log (34.0 MB)" in " ".join(session.notes)
    assert os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize > 33 << 20


def test_deleting_output_that_a_command_made_is_no_mass_deletion(world, confinement):
    world.write(".gitignore", "dist\ndata\n")
    world.shell("mkdir data; touch data/{1..30}")
    session = world.session("auto")
    session.results(bash("mkdir dist; touch dist/{1..30}"))
    output, data = session.results(bash("rm -r dist"), bash("rm -r data"))
    assert (output, "deletes 30 files" in data) == ("(no output)", True)


@pytest.fixture
def small_store(world):
    world.configure("kept_mb = 4")
    world.write("notes", "1\n2\n3\n4\n5\n")
    world.write("big", os.urandom(1 << 20))
    return world.session("all")


def overflow(session, *commands):
    """A turn that takes the store past its cap."""
    session.results(*map(bash, commands), *(bash(f"{RANDOM} big # {number}") for number in range(6)))


def test_an_original_stays_though_a_copy_of_it_was_made_and_removed(world, small_store):
    overflow(small_store, "cp notes notes.bak", "sed -i s/1/x/ notes; rm notes.bak")
    assert (small_store.restore("undo").complete, world.read("notes")[0]) == (True, "1")


def test_a_later_edit_is_merged_without_the_versions_in_between(world, small_store):
    overflow(small_store, "sed -i s/1/x/ notes", "sed -i s/2/y/ notes")
    world.shell("echo mine >> notes")
    assert (small_store.restore("undo").complete, world.read("notes")) == (True, "1\n2\n3\n4\n5\nmine\n")


def test_an_earlier_turns_job_does_not_cost_the_latest_turn_its_backups(world, small_store):
    small_store.results(bash("sleep 999", background=True))
    world.write("huge", os.urandom(5 << 20))
    small_store.results(bash("rm huge"))
    world.write("server.log")
    assert (small_store.restore("undo").complete, world.has("huge")) == (True, True)


@pytest.mark.parametrize("command", ["rm huge", "chmod go-r huge"])
def test_a_small_only_copy_does_not_go_for_nothing(world, small_store, command):
    world.write("huge", os.urandom(5 << 20))
    small_store.results(bash("rm notes"))
    small_store.results(bash(f"sh -c '{command}'"))
    assert (("rm notes", "notes") in backups(small_store), world.stored() > 5 << 20) == (True, command == "rm huge")


def test_build_output_leaves_room_for_a_new_source_file(world, small_store):
    world.write(".gitignore", "dist\n")
    small_store.results(bash("mkdir dist; head -c 4M /dev/urandom | split -b 4K - dist/"))
    world.write("new.py", "x" * 8000)
    small_store.results(bash("sh -c ': > new.py'"))
    assert (small_store.restore("undo").complete, len(world.read("new.py"))) == (True, 8000)


def test_a_dropped_entry_leaves_none_of_its_bytes(world):
    world.write("notes", "a password")
    session = world.session("all")
    session.results(bash("rm notes"))
    session.call(requests.DropOperation(session.call(requests.ListBackups())[0].id))
    assert not any(b"a password" in path.read_bytes() for path in world.state.rglob("*") if path.is_file())
