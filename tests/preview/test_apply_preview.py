"""`k`: a preview's changes are applied whole, or not at all."""

import gzip
import os
import sqlite3
import subprocess
import sys
import threading

import pytest

from harness_tui.changes.backups.baseline import Baseline
from harness_tui.paths import socket_folder
from harness_tui.preview import changed_files
from harness_tui.protocol import requests
from tests.support.disks import fill
from tests.support.model import bash, call
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")


def test_with_too_little_room_for_the_output_nothing_changes(world, disks, program):
    disks.small(world.folder, 2)
    world.write("dump.gz", gzip.compress(bytes(4 << 20)))
    before, session = tree(world.folder), world.session("ask")
    session.previewed("gunzip dump.gz")
    told = session.keep()
    assert ("No space left" in told, "Nothing was changed" in told, tree(world.folder)) == (True, True, before)
    assert world.backups() == []


@pytest.mark.parametrize("script", ["cat > a < b; true", "cat b b > t; cat t > a; rm t"])
def test_a_preview_that_had_no_room_cannot_be_applied(world, disks, script):
    disks.small(socket_folder(), 40)
    world.write("a", "whole")
    world.write("b", os.urandom(15 << 20))
    world.write("rewrite.sh", script)
    session = world.session("ask")
    if script.endswith("true"):
        fill(socket_folder(), leaving=1 << 20)
    preview = session.previewed("sh rewrite.sh")
    assert (preview.can_apply, "ran with under 32 MB free" in preview.summary) == (False, True)


def test_a_save_while_the_approval_is_open_stops_all_of_a_switch(world):
    world.write("a", "main\n")
    world.commit()
    world.shell("git switch -qc x; echo x | tee a b; git add .; git commit -qm x; git switch -q main")
    session = world.session("ask")
    session.previewed("git switch x")
    world.write("a", "mine\n")
    before = tree(world.folder)
    assert "a: it has changed since. Nothing was changed." in session.keep()
    assert tree(world.folder) == before


def test_a_save_at_the_last_moment_is_put_back(world, monkeypatch):
    world.write("a", "old\n")
    session, link = world.session("ask"), os.link
    session.previewed("echo new | tee a b")
    monkeypatch.setattr(os, "link", lambda *names, **options: (world.write("a", "mine\n"), link(*names, **options)))
    assert "a was saved meanwhile. Nothing was changed." in session.keep()
    assert (os.listdir(world.folder), world.read("a")) == (["a"], "mine\n")


@pytest.mark.usefixtures("unprivileged")
def test_read_only_folders_are_removed_and_come_back(world):
    world.shell("mkdir -p v/d; echo x > v/d/f; chmod -R a-w v")
    before, session = tree(world.folder), world.session("ask")
    session.previewed("chmod -R u+w v && rm -r v")
    session.keep()
    assert tree(world.folder) == {}
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)
    session.call(requests.Switch(mode="edit"))
    assert "Permission denied" in session.results(call("write", path="v/new", content=""))[0]
    assert tree(world.folder) == before


def is_stale(world):
    return world.shell("make -q || echo stale") == "stale\n"


@pytest.mark.parametrize(
    ("command", "stale"),
    [
        ("sed -i s/A/B/ z.c; make; sleep 0.02; sed -i s/B/C/ z.c", True),
        ("sed -i s/A/B/ z.c; make; sleep 0.02; sed -i s/B/A/ z.c", True),
        ("touch z.c", True),
        ("sed -i s/A/B/ z.c; make", False),
    ],
)
def test_file_times_keep_their_order(world, command, stale):
    world.write("Makefile", "program: z.c\n\tcp z.c program\n")
    world.shell("echo A > z.c; make; touch -d yesterday z.c program")
    session = world.session("ask")
    session.previewed(command)
    session.keep()
    assert is_stale(world) == stale


@pytest.mark.parametrize("ignored", ["", "program"])
def test_undo_does_not_make_a_stale_build_look_fresh(world, ignored):
    world.write(".gitignore", ignored)
    world.write("Makefile", "program: a.c\n\tcp a.c program\n")
    world.shell("echo old > program; touch -d yesterday program; echo A > a.c")
    session = world.session("all")
    session.results(bash("make" if ignored else "sed -i s/A/B/ a.c; make"))
    session.restore("undo")
    assert (world.read("program"), is_stale(world)) == ("old\n", True)


@pytest.mark.parametrize("how", ["sed -i s/old/new/ a", "chmod 600 a", "touch a", "edit"])
def test_a_file_that_is_linked_from_outside_is_never_written_through(world, how):
    world.shell("echo old > ../store; touch -d yesterday ../store; ln ../store a")

    def outside():
        found = (world.root / "store").stat()
        return world.read("../store"), found.st_mode, found.st_mtime_ns

    before, session = outside(), world.session("edit")
    if how == "edit":
        session.results(call("edit", path="a", old_string="old", new_string="new"))
    else:
        session.previewed(how)
        session.keep()
    assert (outside(), os.path.samefile(world.folder / "a", world.root / "store")) == (before, False)


@pytest.fixture
def server(world):
    """Another program, which has a database and a log open."""
    script = (
        "import sqlite3; db = sqlite3.connect('dev.db');"
        "db.executescript('PRAGMA journal_mode=WAL; CREATE TABLE t(n)');"
        "log = open('app.log', 'a'); print(flush=True); input();"
        "db.execute('INSERT INTO t VALUES (1)'); db.commit(); log.write('later'); log.close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=world.folder, **pipes) as process:
        process.stdout.readline()

        def goes_on():
            process.communicate(b"\n")
            rows = sqlite3.connect(world.folder / "dev.db").execute("SELECT count(*) FROM t WHERE n = 1").fetchone()
            return rows == (1,) and world.read("app.log").endswith("later")

        yield goes_on
        process.kill()


INSERT = """python3 -c 'import sqlite3; sqlite3.connect("dev.db").executescript("INSERT INTO t VALUES (2)")'"""


@pytest.mark.parametrize("command", ["echo x >> app.log", INSERT])
def test_applying_is_not_offered_for_a_file_that_another_program_has_open(world, server, command):
    session = world.session("ask")
    preview = session.previewed(command)
    assert (preview.can_apply, "another program has" in " ".join(preview.warnings)) == (False, True)
    assert not session.answer("keep")
    assert server()


def test_undo_leaves_alone_a_file_that_another_program_has_open(world, server):
    session = world.session("all")
    session.results(bash(f"echo x >> app.log; {INSERT}; touch other"))
    result = session.restore("undo")
    assert (result.complete, "open for writing" in result.text, world.has("other")) == (False, True, False)
    assert server()


def test_a_large_build_does_not_crowd_out_a_source_file(world, monkeypatch):
    monkeypatch.setattr(changed_files, "MAX_HELD", 8 << 20)
    world.write("z.c", "old\n")
    world.write(".gitignore", "build/\n")
    session = world.session("ask")
    preview = session.previewed(
        "mkdir build; for n in 1 2 3 4 5 6 7 8 9; do truncate -s 1M build/$n; done; echo new > z.c"
    )
    assert ([row.after for row in preview.files if row.path == "z.c"], preview.warnings) == (["new\n"], ())
    session.keep()
    assert (session.restore("undo").complete, world.read("z.c"), world.has("build")) == (True, "old\n", False)


def test_the_session_answers_and_shows_progress_while_changes_are_applied(world, monkeypatch):
    session, rename, release = world.session("ask"), os.rename, threading.Event()
    session.previewed("touch $(seq 100)")

    def slow(source, target):
        if str(target).endswith("/50"):
            release.wait()
        rename(source, target)

    monkeypatch.setattr(os, "rename", slow)
    session.answer("keep")
    try:
        session.until(lambda: (shown := session.status.progress) and 0 < shown.done < shown.total)
        assert session.status.progress.what == "writing files"
        assert all(entry.name.isdigit() for entry in session.call(requests.ListFolder("")))
    finally:
        release.set()
    session.finish()
    assert len(os.listdir(world.folder)) == 100
    # The first backup, which began behind the approval, may outlast the turn.
    session.until(lambda: session.status.progress is None)


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_1100_nested_folders_are_made_and_undone(world, mode):
    world.write(".gitignore", "*.log\n")
    session = world.session(mode)
    session.results(bash(f"mkdir -p {'d/' * 1100} && touch {'d/' * 1100}f"))
    assert world.has(f"{'d/' * 1100}f")
    assert (session.restore("undo").complete, os.listdir(world.folder)) == (True, [".gitignore"])


def test_folders_too_deep_to_name_cannot_be_applied(world):
    world.write("deep.sh", "for n in $(seq 50); do mkdir -p $1; cd -P $1; done")
    session = world.session("ask")
    preview = session.previewed(f"sh deep.sh {'d' * 200}")
    assert (preview.can_apply, "made a path of over 3,000 bytes" in preview.summary) == (False, True)
    session.answer("no")
    session.finish()
    assert not list(socket_folder().glob(f"{session.id}.scratch/preview-*"))


def test_a_second_approval_does_not_disturb_the_first_backup(world, monkeypatch):
    world.write("a", "only copy")
    session, add, release = world.session("ask"), Baseline.add_to_pack, threading.Event()
    monkeypatch.setattr(Baseline, "add_to_pack", lambda *arguments: (release.wait(), add(*arguments))[1])
    try:
        session.previewed("touch b")
        session.until(lambda: session.status.progress)
        session.answer("no")
        session.finish()
        session.previewed("rm a")
        session.answer("yes")
    finally:
        release.set()
    session.finish()
    assert (world.has("a"), session.restore("undo").complete, world.read("a")) == (False, True, "only copy")
