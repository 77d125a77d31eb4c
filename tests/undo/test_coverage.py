"""Undo covers what an unconfined command does to any file, or says first that it cannot."""

import os
import sqlite3
import subprocess
import sys

import pytest

from harness_tui.changes.snapshot import baseline_update
from harness_tui.errors import HarnessError
from harness_tui.fs import disk_snapshot, folder_events
from harness_tui.protocol import events, requests
from harness_tui.sandbox.remote import shell
from tests.support.model import bash, call
from tests.support.sandboxes import on
from tests.support.tiers import asks_for_slow_fixture
from tests.support.world import tree

WAIT = "touch ../began; until [ -e ../go ]; do sleep 0.02; done"
NO_BACKUP = "Undo has no backup of video (2.0 MB), so it may not be able to take back a change there."
in_all_and_auto = pytest.mark.parametrize("mode", ["all", pytest.param("auto", marks=asks_for_slow_fixture)])


@on("local", "ssh")
@pytest.mark.parametrize(
    "script",
    [
        "echo x > data/2024/rows.csv",
        "rm -r data dist vendor",
        "rm dist/a1.js; touch dist/b2.js; rmdir data/empty",
        "mv data old; echo x >> old/2024/rows.csv",
        "rm -r node_modules",
        "touch data/CACHEDIR.TAG; rm -r data/2024",
    ],
)
def test_ignored_folders_come_back_and_the_turn_before_stays(world, spec, script):
    world.write(".gitignore", "data/\ndist/\n")
    for name in ("data/2024/rows.csv", "vendor/.git/HEAD", "vendor/a.c", "dist/a1.js", "node_modules/mine/a.js"):
        world.write(name, name)
    (world.folder / "data/empty").mkdir()
    world.write("clean.sh", script)
    session = world.session("all")
    session.results(call("write", path="older", content=""))
    before = tree(world.folder)
    session.results(bash("sh clean.sh"))
    assert session.restore("undo").complete
    assert {path: entry for path, entry in tree(world.folder).items() if "CACHEDIR" not in path} == before


@on("local", "ssh")
@pytest.mark.parametrize("script", ["rm recording.wav", "printf x | dd of=recording.wav conv=notrunc", "gzip -1 *.wav"])
def test_a_large_file_comes_back_and_can_be_redone(world, spec, script):
    os.truncate(world.write("recording.wav", "RIFF"), 33 << 20)
    before, session = tree(world.folder), world.session("all")
    session.results(bash(script))
    after = tree(world.folder)
    assert (session.restore("undo").complete, tree(world.folder) == before != after) == (True, True)
    assert (session.restore("redo").complete, tree(world.folder) == after) == (True, True)


@in_all_and_auto
def test_a_large_file_that_keeps_its_size_and_time_comes_back(world, mode):
    os.truncate(world.write("disk.img", "old"), 33 << 20)
    world.write("s.sh", "touch -r disk.img t; printf $1 | dd of=disk.img conv=notrunc; touch -r t disk.img; rm t")
    session = world.session(mode)
    session.results(bash("sh s.sh mid"), bash("sh s.sh new"))
    assert (session.restore("undo").complete, world.read("disk.img")[:3]) == (True, "old")
    assert (session.restore("redo").complete, world.read("disk.img")[:3]) == (True, "new")


MARKED = {
    "target": "target/CACHEDIR.TAG",
    "env": "env/pyvenv.cfg",
    "node_modules": "node_modules/.package-lock.json",
    "own": "own/CACHEDIR.TAG",
}


@in_all_and_auto
@pytest.mark.parametrize("folder", MARKED)
def test_a_marked_folder_is_left_and_named_however_deep_the_change(world, mode, folder):
    world.write(".gitignore", "target\nenv\nnode_modules\n")
    world.write("own/.gitignore", "*\n")
    for name in (MARKED[folder], f"{folder}/a/b/c", "source"):
        world.write(name, "old")
    world.commit()
    session = world.session(mode)
    session.results(bash(f"echo new | tee source {folder}/a/b/c"))
    result = session.restore("undo")
    assert (result.complete, f"restores it: {folder}/." in result.text) == (True, True)
    assert (world.read("source"), world.read(f"{folder}/a/b/c")) == ("old", "new\n")


@in_all_and_auto
@pytest.mark.parametrize("why", ["not ignored", "a tracked file", "the workspace"])
def test_a_mark_alone_proves_nothing(world, mode, why):
    world.write("cache/a/notes", "mine")
    world.write("CACHEDIR.TAG" if why == "the workspace" else "cache/CACHEDIR.TAG")
    world.write("cache/tracked")
    world.write(".gitignore", "" if why == "not ignored" else "cache\n")
    world.shell("git init -q" + "; git add -f cache/tracked" * (why == "a tracked file"))
    session = world.session(mode)
    session.results(bash("rm -r cache/a"))
    assert (session.restore("undo").complete, world.read("cache/a/notes")) == (True, "mine")


@in_all_and_auto
def test_a_turn_that_only_installed_is_not_passed_over(world, mode):
    session = world.session(mode)
    session.results(call("write", path="older", content=""))
    session.results(bash("mkdir -p node_modules/a; touch node_modules/a/a.js node_modules/.package-lock.json"))
    assert ("node_modules/" in session.restore("undo").text, world.has("older")) == (True, True)


def test_a_job_is_undone_and_what_changes_after_its_turn_starts_unticked(world):
    world.shell("echo mine | tee a b c")
    session = world.session("all")
    world.model.calls("bash", command=f"echo job > a; {WAIT}; echo job > b", background=True)
    session.turn()
    world.shell("echo saved > c; touch ../go")
    session.until(lambda: any("ended with exit 0" in note for note in session.notes))
    session.finish()
    plan = session.plan("undo")
    assert {row.path: row.ticked for row in plan.files} == {"a": True, "b": False, "c": False}
    session.call(requests.Restore(plan.token, ("a", "b")))
    assert [world.read(name) for name in "abc"] == ["mine\n", "mine\n", "saved\n"]


def test_a_server_from_an_earlier_turn_casts_no_doubt_on_later_commands(world):
    world.write("a", "old")
    session = world.session("all")
    session.results(bash("sleep 999", background=True))
    world.write("mine")
    session.results(bash("sh -c 'echo new > a'"))
    assert (session.restore("undo").complete, world.read("a"), world.has("mine")) == (True, "old", True)


def test_a_save_during_the_real_run_of_a_whole_preview_stays(world, confinement):
    world.write("essay.md", "draft")
    world.write("s.sh", f"echo out > out.txt; if [ -e ../real ]; then {WAIT}; fi")
    session = world.session("ask")
    assert [row.path for row in session.previewed("sh s.sh").files] == ["out.txt"]
    world.write("../real")
    session.answer("yes")
    session.until(lambda: world.has("../began"))
    world.shell("echo saved > essay.md; touch ../go")
    session.finish()
    result = session.restore("undo")
    assert ("Not ticked: essay.md" in result.text, world.read("essay.md"), world.has("out.txt")) == (
        True,
        "saved\n",
        False,
    )


@pytest.mark.parametrize(("answer", "left"), [("nobody", "old"), ("no", "old"), ("yes", "new\n")])
def test_an_allowed_command_that_changes_a_denied_file_asks_afterwards(world, answer, left):
    world.configure('[rules]\nallow = ["sh test.sh"]\ndeny = ["file:migrations/*"]')
    world.write("migrations/1.sql", "old")
    world.write("test.sh", "touch other; echo new > migrations/1.sql")
    world.model.calls("bash", command="sh test.sh")
    session = world.session("ask")
    session.send()
    assert "it changed migrations/1.sql, which the deny rule" in session.approval().reason
    session.answer(answer)
    session.finish()
    assert (world.read("migrations/1.sql"), world.has("other")) == (left, answer == "yes")
    assert ("rolled back" in world.model.results[0]) == (answer != "yes")


@pytest.fixture
def tight(world, monkeypatch):
    """A budget that has no room for `video`."""
    monkeypatch.setattr(baseline_update, "MAX_TOTAL", 1 << 20)
    return world.write("video", os.urandom(2 << 20)).read_bytes()


@pytest.mark.parametrize("previews", ["true", "false"])
def test_the_approval_names_what_has_no_backup_unless_the_command_names_it(world, tight, previews, confinement):
    world.configure(f"previews = {previews}")
    session = world.session("ask")
    session.previewed("touch a")
    session.until(lambda: NO_BACKUP in session.latest(events.ApprovalChanged).approval.preview.warnings)
    session.answer("no")
    session.finish()
    assert not any("video (" in warning for warning in session.previewed("echo x > video").warnings)
    session.answer("yes")
    session.finish()
    assert (session.restore("undo").complete, (world.folder / "video").read_bytes() == tight) == (True, True)


def test_under_a_rule_the_chat_says_it_once_and_undo_names_the_loss(world, tight):
    session = world.session("all")
    session.results(bash("touch a"), bash("sh -c 'echo x > video'"))
    assert [note for note in session.notes if "no backup" in note] == [NO_BACKUP]
    result = session.restore("undo")
    assert (result.complete, "video (it has no backup" in result.text, world.has("a")) == (False, True, False)


@pytest.mark.parametrize("script", ["rm video", "echo x > new; mv new video", "gzip video"])
def test_beyond_the_budget_a_deleted_or_replaced_file_still_comes_back(world, tight, script):
    world.write("s.sh", script)
    before, session = tree(world.folder), world.session("all")
    assert session.results(bash("sh s.sh")) == ["(no output)"]
    assert (session.restore("undo").complete, tree(world.folder) == before) == (True, True)


@on("local", "ssh")
def test_an_ignored_folder_past_the_limit_crowds_out_no_source_and_is_named(world, spec, monkeypatch):
    for module in (disk_snapshot, shell):
        monkeypatch.setattr(module, "MAX_ENTRIES", 8)
    world.write(".gitignore", "data\n")
    for name in (*(f"data/{number}/image" for number in range(9)), "src/deep/a"):
        world.write(name, "old")
    session = world.session("all")
    session.results(bash("sh -c 'echo new | tee src/deep/a data/8/image'"))
    assert any(note.startswith("Undo does not cover data/") for note in session.notes)
    result = session.restore("undo")
    assert (result.complete, "what has changed in data/" in result.text, world.read("src/deep/a")) == (
        False,
        True,
        "old",
    )


@in_all_and_auto
@pytest.mark.parametrize("together", [False, True])
def test_a_folder_that_was_locked_after_an_edit_is_undone(world, mode, together, unprivileged):
    world.write("d/c.txt", "old")
    before, session = tree(world.folder), world.session(mode)
    commands = ["echo new > d/c.txt", "chmod 644 d"]
    session.results(*map(bash, ["; ".join(commands)] if together else commands))
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)


@in_all_and_auto
def test_a_folders_change_of_case_is_undone_on_a_disk_that_ignores_it(world, disks, mode):
    disks.ignoring_case(world.folder)
    world.write("ui/parts/a.tsx", "mine")
    before, session = tree(world.folder), world.session(mode)
    session.results(bash("""python3 -c 'import os; os.rename("ui", "UI")'"""))
    assert os.listdir(world.folder) == ["UI"]
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)


@pytest.mark.parametrize("has_events", [True, False])
@pytest.mark.parametrize(
    "script",
    [
        "mv a x; mv b a; echo new > a/sub/f",
        "rm -r a; mkdir -p a/sub; echo new > a/sub/f",
        "ln a/sub/f b/twin; echo new >> b/twin",
        "for n in $(seq 17000); do : > b/$n; done; rm b/[0-9]*; echo new > a/sub/f",
    ],
)
def test_a_later_snapshot_misses_nothing(world, script, has_events, monkeypatch, long_search):
    monkeypatch.setattr(folder_events, "sends_all_events", lambda root: has_events)
    for name in ("a/sub/f", "b/sub/f"):
        world.write(name, name)
    session = world.session("all")
    session.results(bash("touch first"))
    before = tree(world.folder)
    session.results(bash(script))
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)


def test_a_snapshot_looks_only_where_something_changed(world, monkeypatch):
    for number in range(20):
        world.write(f"d{number}/f")
    session, looked, look = world.session("all"), set(), disk_snapshot.snapshot_worker.look
    session.results(bash("touch first"))
    monkeypatch.setattr(disk_snapshot.snapshot_worker, "look", lambda *work: looked.add(work[0]) or look(*work))
    session.results(bash("touch d7/new"))
    assert looked == {bytes(world.folder) + b"/", bytes(world.folder / "d7")}


def test_the_persons_own_command_is_in_the_history_and_plain_undo_leaves_it(world):
    world.write("notes", "mine")
    session = world.session("all")
    session.call(requests.RunUserCommand("rm notes"))
    session.finish()
    with pytest.raises(HarnessError, match="nothing to undo"):
        session.plan("undo")
    (row,) = session.call(requests.ListBackups())
    assert (row.author, row.title, session.restore("revert", backup_id=row.id).complete) == ("you", "rm notes", True)
    assert world.read("notes") == "mine"


def database(world, megabytes):
    with sqlite3.connect(world.folder / "dev.db") as db:
        db.execute("create table t (data)")
        db.executemany("insert into t values (randomblob(100000))", [()] * (megabytes * 10))
    db.close()


def query(text):
    return bash(
        f"""{sys.executable} -c 'import sqlite3; d = sqlite3.connect("dev.db"); d.execute("{text}"); d.commit()'"""
    )


@in_all_and_auto
def test_a_new_row_costs_a_chunk_and_pushes_out_no_only_copy(world, mode, long_search):
    world.configure("kept_mb = 100")
    world.write("notes.md", "only copy")
    database(world, 38)
    before, session = tree(world.folder), world.session(mode)
    for command in (bash("rm notes.md"), *[query("insert into t values (1)")] * 5):
        assert session.results(command) == ["(no output)"]
    assert world.stored() < 42 << 20
    assert all(session.restore("undo").complete for _ in range(6))
    assert tree(world.folder) == before


def test_a_select_on_a_database_over_the_cap_runs_and_stores_nothing(world, confinement):
    world.configure("kept_mb = 10")
    database(world, 38)
    assert world.session("auto").results(*[query("select count(*) from t")] * 4) == ["(no output)"] * 4
    assert world.stored() < 1 << 20


def test_a_disk_that_can_clone_covers_a_file_beyond_the_budget_at_no_cost(world, disks, monkeypatch):
    disks.with_reflinks(disk := world.root / "disk")
    world.folder, world.env["XDG_STATE_HOME"] = disk / "project", str(disk / "state")
    monkeypatch.setattr(baseline_update, "MAX_TOTAL", 1 << 20)
    data = world.write("big", os.urandom(40 << 20)).read_bytes()
    os.sync()
    free, session = os.statvfs(disk).f_bfree, world.session("all")
    session.results(bash("sh -c 'echo x | dd of=big conv=notrunc'"))
    assert (free - os.statvfs(disk).f_bfree) * os.statvfs(disk).f_frsize < 20 << 20
    assert (session.restore("undo").complete, (world.folder / "big").read_bytes() == data) == (True, True)


def test_a_move_that_the_preview_showed_as_a_copy_is_ticked(world, confinement):
    world.write("a", "same")
    before, session = tree(world.folder), world.session("ask")
    session.previewed("mv a b; cp -p b a")
    session.finish("yes")
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)


@in_all_and_auto
def test_a_database_is_not_replaced_beneath_a_later_log(world, mode):
    database(world, 1)
    session = world.session(mode)
    session.results(query("pragma journal_mode=wal"), query("create table agents (x)"))
    killed = "import sqlite3, os; d = sqlite3.connect('dev.db'); d.execute('create table mine (x)'); os._exit(0)"
    world.shell(f'python -c "{killed}"')
    assert "dev.db (its database has later writes in dev.db-wal)" in session.restore("undo").text
    assert sqlite3.connect(world.folder / "dev.db").execute("select * from mine").fetchall() == []


@in_all_and_auto
def test_rows_that_were_deleted_in_a_servers_log_can_be_restored(world, mode):
    database(world, 1)
    holding = (
        "import sqlite3; d = sqlite3.connect('dev.db'); d.executescript('pragma journal_mode=wal; select * from t')"
    )
    argv = [sys.executable, "-c", f"{holding}; print(flush=True); input(); d.close()"]
    with subprocess.Popen(argv, cwd=world.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        (session := world.session(mode)).results(query("delete from t"))
        server.communicate(b"\n")
    assert session.restore("restore", backup_id=session.call(requests.ListBackups())[0].id).complete
    assert sqlite3.connect(world.folder / "dev.db").execute("select count(*) from t").fetchone() == (10,)
