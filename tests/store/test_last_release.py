"""What the releases stored still opens.

Each sample is a project and a state folder as a release left them, file by file. Its project began as a.txt, b.txt
and notes.md in one commit.
"""

import re
import time

import pytest

from tests.support import tasks
from tests.support.model import bash
from tests.support.stored import install

# A session's id names its socket, whatever the home folder, so tests of one sample must take turns.
pytestmark = [pytest.mark.xdist_group("sample"), pytest.mark.usefixtures("program")]


def test_a_session_is_undone_turn_by_turn_and_goes_on(world):
    session = install(world, "session")
    assert world.run("undo").returncode == 0
    assert (world.shell("git log --format=%s"), world.read("b.txt")) == ("start\n", "b\n")
    assert (world.run("undo").returncode, world.read("notes.md")) == (0, "my notes\n")
    world.write("a.txt", "1\ntwo\nthree\nmine\n")
    assert (world.run("undo").returncode, world.read("a.txt")) == (0, "one\ntwo\nthree\nmine\n")
    assert world.run(".", "go on", "--resume", session).returncode == 0
    assert all(text in world.model.heard for text in ("edit it", "Edited a.txt", "remove the notes", "more"))


def test_its_backups_are_listed_and_restored(world):
    install(world, "session")
    (removal,) = (backup for backup in world.backups() if backup["paths"] == ["notes.md"])
    assert (world.run("kept", "--restore", removal["id"]).returncode, world.read("notes.md")) == (0, "my notes\n")


@pytest.mark.parametrize("sample", ["crash-in-auto", "crash-unconfined"])
def test_a_command_that_it_crashed_in_is_undone(world, sample):
    install(world, sample)
    assert not world.has("notes.md")
    assert (world.run("undo").returncode, world.read("notes.md")) == (0, "my notes\n")
    assert not [*world.state.glob("workspaces/*/pending/*"), *world.state.glob("workspaces/*/watched/*")]


def test_a_task_that_had_not_landed_lands_and_is_undone(world):
    task = install(world, "task")
    world.write("a.txt", "mine\ntwo\nthree\n")
    assert world.run("apply", task).returncode == 0
    assert [world.read(name) for name in ("a.txt", "b.txt", "new.txt")] == [
        "mine\ntwo\n3\n",
        "b\nuncommitted\n",
        "new\n",
    ]
    assert world.shell("git branch --list 'task*'") == ""
    assert (world.run("undo").returncode, world.read("a.txt"), world.has("new.txt")) == (0, "mine\ntwo\nthree\n", False)


def test_a_task_that_it_left_gets_a_repository_of_its_own_and_lands_its_commits(world, confinement):
    session = world.session("auto", resume=install(world, "task"))
    world.shell("git config user.name t; git config user.email t@example.com")
    who = "git -c user.name=t -c user.email=t@example.com"
    assert session.results(bash(f"git status -s; git add -A; {who} commit -qm task; git branch side")) == [
        " M a.txt\n M b.txt\n?? new.txt"
    ]
    assert (world.shell("git branch --list side"), world.has(".git/worktrees")) == ("", False)
    tasks.land(session, "commits")
    assert world.shell("git show --format=%s --name-only; git status -s") == "task\n\na.txt\nnew.txt\n M b.txt\n"


@pytest.mark.parametrize("release", ["731d4fd", "9a3172b"])
def test_what_it_had_undone_is_redone(world, release):
    session = world.session(resume=install(world, "undone", release))
    assert (session.restore("redo").complete, world.read("a.txt")) == (True, "1\ntwo\nthree\n")
    assert [session.restore("undo").complete for _ in range(2)] == [True, True]
    assert (world.read("a.txt"), world.read("notes.md")) == ("one\ntwo\nthree\n", "my notes\n")
    assert "merg" not in world.shell("git status")


@pytest.mark.parametrize("how", ["undo", "restore"])
def test_its_large_backup_comes_back(world, how):
    install(world, "undone")
    (entry,) = (backup for backup in world.backups() if "big" in backup["paths"])
    done = world.run("undo") if how == "undo" else world.run("kept", "--restore", entry["id"], "--only", "big")
    assert (done.returncode, (world.folder / "big").stat().st_size) == (0, 33 << 20)


def test_a_command_that_the_first_release_crashed_in_is_undone(world):
    session = install(world, "crash", "731d4fd")
    path = world.state / "sessions" / session / "log.jsonl"
    path.write_text(re.sub(r'"time":[\d.]+', f'"time":{time.time()}', path.read_text()))  # As if it had just crashed.
    assert (world.has("notes.md"), world.has("made"), world.read("a.txt")[0]) == (False, True, "1")
    assert world.run("undo").returncode == 0
    assert (world.read("notes.md"), world.has("made"), world.read("a.txt")[:3]) == ("my notes\n", False, "one")
