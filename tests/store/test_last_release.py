"""What the last release stored still opens.

Each sample is a project and a state folder as that release left them, file by file. Its project began as a.txt, b.txt
and notes.md in one commit.
"""

import base64
import json
import sqlite3
from pathlib import Path

import pytest

from harness_tui.paths import workspace_state
from harness_tui.store import log

SAMPLES = Path(__file__).with_name("release-9a3172b")
# A session's id names its socket, whatever the home folder, so tests of one sample must take turns.
pytestmark = [pytest.mark.xdist_group("sample"), pytest.mark.usefixtures("program")]


def install(world, name):
    """Returns the id of its session."""
    text = (SAMPLES / f"{name}.json").read_text().replace("{root}", str(world.root)).replace("{url}", world.model.url)
    for path, stored in json.loads(text.replace("{workspace}", workspace_state(str(world.folder)).name)).items():
        (path := world.root / path).parent.mkdir(parents=True, exist_ok=True)
        match stored:
            case {"lines": lines}:
                path.write_text("".join(lines))
            case {"base64": data}:
                path.write_bytes(base64.b64decode(data))
            case {"link": target}:
                path.symlink_to(target)
            case {"sql": statements}:
                with sqlite3.connect(path) as db:
                    db.executescript("\n".join(statements))
                    db.execute("UPDATE entries SET time = time + strftime('%s') - (SELECT max(time) FROM entries)")
            case _:
                path.mkdir(exist_ok=True)
    (session,) = world.sessions()
    assert log.read(world.state / "sessions" / session["id"] / "log.jsonl")[1] == []
    return session["id"]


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
