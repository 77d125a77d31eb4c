"""`format-1` is what release 0.1 stored for one session. It is never regenerated."""

import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.errors import HarnessError
from harness_tui.files import digest
from harness_tui.paths import workspace_state
from harness_tui.store import log

SAMPLE = Path(__file__).with_name("format-1")
LOG = (SAMPLE / "log.jsonl").read_bytes()
# A session's id names its socket, whatever the home folder, so tests of the one id must take turns.
pytestmark = pytest.mark.xdist_group("sample")


def install(world):
    folder, workspace = world.state / "sessions/sample", workspace_state(str(world.folder))
    world.write(folder / "log.jsonl", LOG.replace(b"/project", bytes(world.folder)))
    shutil.copy(SAMPLE / "grants.json", workspace)
    with sqlite3.connect(workspace / "checkpoints.db") as db:
        db.executescript((SAMPLE / "checkpoints.sql").read_text())
        db.execute("UPDATE blobs SET expires = strftime('%s') + 30 * 86400")  # As if they were stored today.
    return folder


def test_a_session_of_format_1_opens_whole_goes_on_and_is_undone(world, program):
    folder = install(world)
    assert (len(log.read(folder / "log.jsonl")[0]), log.read(folder / "log.jsonl")[1]) == (LOG.count(b"\n"), [])
    assert [session["title"] for session in world.sessions()] == ["A sample"]
    assert world.run("check", "touch made").stdout.startswith("run")
    world.write("a.txt", "new\n")
    world.write("made")
    assert world.run("undo").returncode == 0
    assert (world.read("a.txt"), world.has("made")) == ("old\n", False)
    assert world.run(".", "go on", "--resume", "sample").returncode == 0
    assert all(text in world.model.heard for text in ("change @a.txt", "Edited a.txt", "did not run", "Changed it."))


def test_a_log_from_a_later_release_is_refused_and_left_alone(world, program):
    path = install(world) / "log.jsonl"
    path.write_bytes(later := path.read_bytes().replace(b'"format":1', b'"format":2'))
    assert "Upgrade" in world.run(".", "go", "--resume", "sample").stderr
    assert path.read_bytes() == later


def test_damage_costs_only_the_records_that_it_touches(tmp_path):
    @given(st.integers(0, len(LOG) - 1), st.binary(max_size=9), st.booleans())
    def holds(position, junk, torn):
        (tmp_path / "log").write_bytes(LOG[:position] + junk + LOG[position + len(junk) :] * (not torn))
        try:
            found, _ = log.read(tmp_path / "log")
        except HarnessError:
            assert b'"format":1' not in (tmp_path / "log").read_bytes()
            return
        before = LOG[:position].count(b"\n")
        assert found[:before] == log.read(SAMPLE / "log.jsonl")[0][:before]
        assert torn or len(found) >= LOG.count(b"\n") - 2

    holds()


def test_backups_of_format_1_merge_and_outlast_the_upgrade(world, program):
    install(world)
    world.session().close()
    world.write("a.txt", "new\nmine\n")
    assert (world.run("undo").returncode, world.read("a.txt")) == (0, "old\nmine\n")


def test_a_large_file_that_format_1_recorded_is_known_again(world, program):
    log = install(world) / "log.jsonl"
    os.truncate(made := world.write("made"), 33 << 20)
    found = made.stat()
    stamp = f"large:{found.st_mtime_ns:x}.{found.st_ctime_ns:x}.{found.st_ino:x}.{found.st_size:x}"
    log.write_text(log.read_text().replace(digest(b""), stamp))
    world.write("a.txt", "new\n")
    assert (world.run("undo").returncode, world.has("made")) == (0, False)


def test_backups_from_a_later_release_are_refused(world, program):
    install(world)
    with sqlite3.connect(workspace_state(str(world.folder)) / "checkpoints.db") as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade" in world.run("kept").stderr


@pytest.mark.parametrize(
    ("content", "said"), [('[2, "s", "r", "make"]\n', "Upgrade"), ('[1, "s", "r", "make"]\n["seen", \n', "is damaged")]
)
def test_a_watch_log_that_cannot_be_read_is_named_and_left_alone(world, content, said, program):
    install(world)
    path = world.write(workspace_state(str(world.folder)) / "watched/0/log", content)
    assert (said in world.run("undo").stderr, path.read_text()) == (True, content)
