import json
import os
import time

import pytest

from harness_tui.changes.backups.schema import DAY
from harness_tui.protocol import requests
from tests.support.model import bash, call
from tests.support.sandboxes import on


@on("local", "ssh")
def test_the_subcommand_brings_back_what_a_wrong_undo_took(world, spec, program):
    world.results(bash("echo one > a; echo two > b; printf big > c; truncate -s 33M c"))
    assert (world.run("undo").returncode, os.listdir(world.folder)) == (0, [])
    (entry,) = world.backups()
    assert (entry["title"], entry["paths"], entry["id"] in world.run("kept").stdout) == ("Undo “go”", list("abc"), True)
    shown = world.run("kept", "--json", "--show", entry["id"][:4]).stdout.splitlines()
    assert [json.loads(line)["size"] for line in shown] == [4, 4, 33 << 20]
    world.write("a", "mine")
    assert world.run("kept", "--restore", entry["id"], "--only", "a", "--only", "c").returncode == 0
    assert (world.read("a"), world.has("b"), world.read("c")[:4]) == ("one\n", False, "big\0")
    assert world.run("kept", "--restore", world.backups()[0]["id"]).returncode == 0
    assert (world.read("a"), len(world.sessions())) == ("mine", 1)


@pytest.mark.parametrize(
    "words", [["--restore", "nothing"], ["--show", "nothing"], ["--drop", "nothing"], ["--only", "a"]]
)
def test_a_wrong_entry_is_named(world, words, program):
    done = world.run("kept", *words)
    assert (done.returncode != 0, "harness-tui kept" in done.stderr or "--restore" in done.stderr) == (True, True)


def test_the_screen_finds_a_file_by_its_path_and_restores_it(world):
    world.write("src/notes.txt", "only copy\n")
    world.write("other", "other\n")
    screen = world.screen("all")
    screen.session.results(call("delete", path="src/notes.txt"), bash("rm other"))
    screen.send("/kept notes")
    screen.sees("Delete src/notes.txt")
    screen.press("enter")
    screen.sees("[x] A src/notes.txt", "only copy")
    screen.press("y")
    screen.sees("You restored src/notes.txt")
    assert (world.read("src/notes.txt"), world.has("other")) == ("only copy\n", False)


def test_the_timeline_shows_a_diff_takes_back_one_operation_and_drops_an_entry(world):
    world.write("a", "1\n2\n3\n4\n5\n")
    screen = world.screen("all")
    for command in ("sed -i s/1/first/ a", "echo made > new", "sed -i s/5/last/ a"):
        screen.session.results(bash(command))
    screen.send("/kept first")
    screen.sees("agent: sed -i s/1/first/ a")
    screen.press("enter")
    screen.sees("u take it back")
    screen.press("v")
    screen.sees("What “sed -i s/1/first/ a” did")
    screen.press("u")
    screen.sees("keeps your edits")
    screen.press("y")
    screen.sees("You reverted the changes to a")
    assert (world.read("a"), world.has("new")) == ("1\n2\n3\n4\nlast\n", True)
    screen.send("/kept made")
    screen.sees("agent: echo made > new")
    screen.press("ctrl+d")
    screen.sees("Drop this entry?")
    screen.press("y")
    screen.sees("Nothing matches")
    assert [row.author for row in screen.session.call(requests.ListBackups())] == ["you", "command", "command"]


def test_taking_back_a_commit_can_itself_be_undone(world):
    world.write("a", "old")
    world.commit()
    session = world.session("all")
    session.results(bash("echo new > a; git commit -qam two"))
    session.restore("revert", backup_id=session.call(requests.ListBackups())[0].id)
    assert (world.read("a"), world.shell("git log --format=%s")) == ("old", "start\n")
    session.restore("undo")
    assert (world.read("a"), world.shell("git log --format=%s")) == ("new\n", "two\nstart\n")


def test_after_30_days_only_the_latest_turn_is_left(world, monkeypatch, program):
    world.shell("echo a > a; echo b > b")
    for name in "ab":
        world.results(call("delete", path=name))
    folder, world.folder, now = world.folder, world.root / "elsewhere", time.time()
    world.folder.mkdir()
    for days, left in ((29, [["b"], ["a"]]), (31, [["b"]])):
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda days=days: now + days * DAY)
            world.session().close()
        listed = world.run("kept", str(folder), "--json").stdout.splitlines()
        assert [json.loads(line)["paths"] for line in listed] == left


def test_a_file_too_large_to_copy_is_left_alone_and_named(world, disks, program):
    disks.small(world.folder, 1)
    world.configure("kept_mb = 8")
    world.results(bash("truncate -s 33M big; touch small"))
    done = world.run("undo")
    assert (done.returncode, "big (it is too large to back up" in done.stdout) == (1, True)
    assert os.listdir(world.folder) == ["big"]


def test_on_one_file_system_a_file_of_any_size_is_backed_up(world):
    world.configure("kept_mb = 8")
    session = world.session("all")
    session.results(bash("truncate -s 5G big"))
    inode = (world.folder / "big").stat().st_ino
    assert (session.restore("undo").complete, world.has("big")) == (True, False)
    assert [path.stat().st_ino for path in world.state.glob("workspaces/*/files/*")] == [inode]


@on("memory", "container")
@pytest.mark.parametrize("how", ["discarded", "deleted"])
def test_the_work_in_a_copy_is_backed_up_when_the_copy_goes(world, spec, how, program):
    world.write(".gitignore", "out/\n")
    world.write("run.sh", "mkdir out; echo result > out/r.csv")
    session = world.session("all")
    session.results(call("write", path="a", content="work"), bash("sh run.sh"))
    session.close(discard=how == "discarded")
    if how == "deleted":
        world.session(sandbox="local").call(requests.DeleteSession(session.id))
    assert not list(world.state.glob("sessions/*/sandbox"))
    (entry,) = world.backups()
    assert (world.run("kept", "--restore", entry["id"]).returncode, world.read("a")) == (0, "work")
    assert world.has("out/r.csv")


@on("memory", "container")
def test_apply_backs_up_what_it_replaces_and_brings_large_files(world, spec):
    world.shell("echo old > a; echo gone > b")
    session = world.session("all")
    session.results(bash("echo new > a; rm b; printf big > c; truncate -s 33M c"))
    assert session.restore("apply").complete
    assert (world.read("a"), world.has("b"), len(world.read("c"))) == ("new\n", False, 33 << 20)
    assert session.call(requests.CountUnapplied()) == 0
    session.restore("restore", backup_id=session.call(requests.ListBackups())[0].id)
    assert (world.read("a"), world.read("b")) == ("old\n", "gone\n")


@on("container")
def test_ignored_files_that_are_too_much_to_fetch_from_a_copy_are_named(world, spec, program):
    world.write(".gitignore", "out/\n")
    world.results(bash("mkdir out; echo x > out/small; truncate -s 2G out/huge"))
    (entry,) = world.backups()
    assert (entry["paths"], entry["title"].endswith("without the ignored out/huge")) == (["out/small"], True)
