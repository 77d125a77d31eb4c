"""Undo finds the latest work, blames only the agent, and says when it could not finish."""

import base64
import os
import time

import pytest

from harness_tui.changes.recorder import ChangeRecorder
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.snapshot.baseline_update import BaselineUpdate
from harness_tui.changes.transaction_record import PendingTransactions
from harness_tui.errors import HarnessError
from harness_tui.fs import disk_snapshot
from harness_tui.protocol import events, requests
from tests.support.disks import fill
from tests.support.model import Reply, bash, call, edit
from tests.support.sandboxes import on
from tests.support.terminal import until
from tests.support.world import PROGRAM, tree

WAIT = "touch ../began; until [ -e ../go ]; do sleep 0.02; done"
KILL_AT_700TH_RENAME = """
import itertools, os, sys
renames = itertools.count()
sys.addaudithook(lambda event, _: event == "os.rename" and next(renames) == 700 and os.kill(os.getpid(), 9))
"""


def crash_during(world, command):
    client = world.start(bash(f"{command}; {WAIT}"))
    until(lambda: world.has("../began"))
    world.kill_session()
    client.wait()


@on("local", "ssh")
@pytest.mark.parametrize("since", ["nothing", "a command", "a change"])
def test_a_command_that_a_crash_cut_off_is_undone(world, spec, since, program):
    world.write("a", "only copy")
    world.results(call("write", path="older", content=""))
    crash_during(world, "rm a")
    world.write("../go")
    if since != "nothing":
        world.results(bash("touch later" if since == "a change" else "sh -c true; . /dev/null"))
    if since == "a change":
        assert (world.run("undo").returncode, world.has("later"), world.has("a")) == (0, False, False)
    assert (world.run("undo").returncode, world.read("a"), world.has("older")) == (0, "only copy", True)


def test_what_the_person_does_after_a_crash_is_not_the_commands(world, program):
    world.write("a", "only copy")
    world.write("b", "old")
    crash_during(world, "rm a")
    over = time.time() + 2 * attribution.SLACK_SECONDS
    until(lambda: time.time() > over)
    world.shell("echo mine | tee b c")
    assert world.run("undo").returncode == 0
    assert [world.read(name) for name in "abc"] == ["only copy", "mine\n", "mine\n"]


def test_a_crashed_command_that_changed_nothing_does_not_hide_earlier_work(world, program):
    world.results(call("write", path="older", content=""))
    crash_during(world, "true")
    assert (world.run("undo").returncode, world.has("older")) == (0, False)


def test_undo_in_a_new_session_takes_back_the_folders_latest_work(world, program):
    world.write("a", "only copy")
    crash_during(world, "rm a")
    screen = world.screen()
    screen.send("/undo")
    screen.sees("[x] A a", "changed during a command")
    screen.press("y")
    screen.sees("You undid the changes to a")
    assert world.read("a") == "only copy"


def test_undo_on_a_full_disk_exits_1_and_can_be_tried_again(world, disks, program):
    disks.small(world.folder, 2)
    world.write("a", data := os.urandom(300_000))
    world.results(call("write", path="older", content=""))
    world.results(bash("rm a; touch b"))
    filler = fill(world.folder)
    before, done = tree(world.folder), world.run("undo")
    assert (done.returncode, "No space left" in done.stderr, tree(world.folder)) == (1, True, before)
    filler.unlink()
    assert world.run("undo").returncode == 0
    assert (sorted(os.listdir(world.folder)), (world.folder / "a").read_bytes()) == (["a", "older"], data)


def test_a_kill_during_an_undo_of_1500_files_loses_none(world, program):
    world.results(bash("for n in $(seq 1500); do echo $n > $n; done"))
    made, (listed,) = tree(world.folder), world.sessions()
    world.write("../hook/sitecustomize.py", KILL_AT_700TH_RENAME)
    world.shell(f"PYTHONPATH={world.root}/hook {PROGRAM} undo </dev/null; true")
    assert 1 < len(os.listdir(world.folder)) < 1500
    assert (world.run("undo").returncode, os.listdir(world.folder)) == (0, [])
    world.session(resume=listed["id"]).restore("redo")
    assert tree(world.folder) == made


def test_a_command_is_reported_when_the_states_disk_fills_just_after_it(world, disks):
    disks.small(world.state, 8)
    world.write("a", "only copy")
    session = world.session("all")
    filling = f"cat /dev/zero > {world.state}/filler 2>/dev/null"
    world.model.calls("bash", command=f"rm a; head -c 1M /dev/urandom > b; seq 3000; {filling}; echo ran")
    session.turn()
    ended = session.latest(events.CallEnded)
    assert (ended.status, ended.output.endswith("3000\nran")) == ("ok", True)
    assert any(
        "The command ran, but its changes could not be recorded for undo. a, b: " in note for note in session.notes
    )
    assert b"3000\\nran" in (world.state / f"sessions/{session.id}/log.jsonl").read_bytes()
    (world.state / "filler").unlink()
    assert (session.restore("undo").complete, world.read("a")) == (True, "only copy")


SOURCE = 'def f(a):\n    return a\n\n\ndef g():\n    """Old."""\n'


@pytest.mark.parametrize("when", ["between", "after"])
def test_the_agents_hunks_go_and_the_persons_stay(world, when):
    world.write("a.py", SOURCE)
    session = world.session("all")
    theirs = "sed -i s/Old/Mine/ a.py"

    def then(request):
        world.model.otherwise = lambda request: Reply("Done.")
        if when == "between":
            world.shell(theirs)
        return Reply(calls=[edit("a.py", "return a", "return a + b")])

    world.model.otherwise = then
    session.results(edit("a.py", "f(a)", "f(a, b)"))
    if when == "after":
        world.shell(theirs)
    (row,) = session.plan("undo").files
    assert (row.note, session.restore("undo").complete) == ("keeps your edits", True)
    assert world.read("a.py") == SOURCE.replace("Old", "Mine")


def test_an_overlap_is_tried_once_more_and_then_passed_over(world, program):
    world.write("a.py", SOURCE)
    world.results(call("write", path="older", content=""))
    world.results(edit("a.py", "f(a)", "f(b)"), call("write", path="new", content=""))
    world.shell("sed -i 's/f(b)/f(c)/' a.py")
    done = world.run("undo")
    assert (done.returncode, "your edits overlap" in done.stdout, world.has("new")) == (1, True, False)
    done = world.run("undo")
    assert (done.returncode, "goes on to the turn before" in done.stdout, world.has("older")) == (1, True, True)
    assert (world.run("undo").returncode, world.has("older"), "f(c)" in world.read("a.py")) == (0, False, True)


def test_an_overlap_that_the_person_has_resolved_is_undone_at_the_next_try(world):
    world.write("a.py", SOURCE)
    session = world.session("all")
    session.results(edit("a.py", "f(a)", "f(b)"))
    world.shell("sed -i 's/f(b)/f(c)/' a.py")
    assert not session.restore("undo").complete
    world.shell("sed -i 's/f(c)/f(b)/' a.py")
    assert (session.restore("undo").complete, world.read("a.py")) == (True, SOURCE)


@pytest.mark.parametrize("writer", ["tool", "auto", "command", "script", "!", "editor"])
def test_what_another_session_wrote_meanwhile_stays(world, writer, program):
    world.write("b", "old\n")
    world.write("b.sh", "echo theirs > b")
    waiting = world.start(bash(f"{WAIT}; touch a"))
    until(lambda: world.has("../began"))
    other = world.session("auto" if writer == "auto" else "all")
    if writer == "!":
        other.call(requests.RunUserCommand("echo theirs > b"))
        other.finish()
    elif writer == "editor":
        _, digest = other.call(requests.CheckOut("b"))
        other.call(requests.CheckIn("b", base64.b64encode(b"theirs\n").decode(), digest))
    else:
        made = {"tool": edit("b", "old", "theirs"), "script": bash("sh b.sh")}
        other.results(made.get(writer) or bash("echo theirs > b"))
    world.write("../go")
    assert waiting.wait() == 0
    done = world.run("undo")
    assert (done.returncode, world.has("a"), world.read("b")) == (0, False, "theirs\n")
    assert ("maybe by another session" in done.stderr) == (writer in ("script", "!"))


def test_an_ignored_file_that_another_session_deleted_meanwhile_is_not_called_lost(world, program):
    world.write(".gitignore", "data/\n")
    world.write("data/x", "only copy")
    waiting = world.start(bash(f"{WAIT}; touch a"))
    until(lambda: world.has("../began"))
    world.session("all").results(call("delete", path="data/x"))
    world.write("../go")
    assert waiting.wait() == 0
    assert (world.run("undo").returncode, world.has("a"), world.has("data/x")) == (0, False, False)


def test_a_change_during_a_command_is_marked_and_can_be_unticked(world):
    screen = world.screen("all")
    world.model.calls_all(call("write", path="a", content="tool"), bash(f"{WAIT}; touch c"))
    screen.send("go")
    screen.session.until(lambda: world.has("../began"))
    world.shell("echo mine > b; touch ../go")
    screen.sees("Done.")
    screen.loses("interrupt")
    screen.send("/undo")
    screen.sees("[x] D b", "changed during a command")
    assert [row.note for row in screen.session.plan("undo").files] == [
        "",
        "changed during a command",
        "changed during a command",
    ]
    screen.press("down", "x")
    screen.sees("[ ] D b")
    screen.press("y")
    screen.sees("Not ticked: b")
    assert os.listdir(world.folder) == ["b"]


def test_the_subcommand_leaves_what_it_is_told_to(world, program):
    world.results(bash("mkdir d; touch a d/b"))
    assert world.run("undo", "--leave", "c").returncode == 2
    assert (world.run("undo", "--leave", "./d").returncode, world.has("a"), world.has("d/b")) == (0, False, True)


@on("ssh")
def test_a_write_that_a_broken_connection_cut_off_is_cleared_up_on_reconnecting(world, spec, sshd, monkeypatch):
    world.write("a", "old")
    session, enter = world.session("all"), PendingTransactions.enter

    def cut(pending, name, phase):
        monkeypatch.setattr(PendingTransactions, "enter", enter)
        sshd.relay.cut()
        enter(pending, name, phase)

    monkeypatch.setattr(PendingTransactions, "enter", cut)
    (told,) = session.results(edit("a"))
    assert ("taken back as soon as" in told, len(os.listdir(world.folder))) == (True, 2)
    sshd.relay.accepting = True
    session.call(requests.ListFolder(""))
    session.until(lambda: any("was cut short" in note for note in session.notes))
    assert (os.listdir(world.folder), world.read("a")) == (["a"], "old")
    with pytest.raises(HarnessError, match="nothing to undo"):
        session.plan("undo")


def test_a_tree_that_is_shared_out_among_processes_is_covered_whole(world, monkeypatch):
    for limit in ("FOLDERS_PER_PROCESS", "READS_PER_PROCESS", "FILES_OPEN_AT_ONCE"):
        monkeypatch.setattr(disk_snapshot, limit, 2)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    for number in range(9):
        world.write(os.fsdecode(b"%d/\xff" % number), "old")
    os.utime(world.write("from the future"), (1 << 33, 1 << 34))
    before, session = tree(world.folder), world.session("all")
    session.results(bash("echo new | tee */*"))
    assert (len(session.plan("undo").files), session.restore("undo").complete, tree(world.folder)) == (9, True, before)


def test_undo_below_the_workspace_says_where_the_work_is(world, program):
    world.results(call("write", path="src/a", content=""))
    done = world.run("undo", "src")
    assert (done.returncode, f"`harness-tui undo {world.folder}`" in done.stderr, world.has("src/a")) == (1, True, True)


def test_what_the_person_does_during_the_first_backup_is_not_the_commands(world, monkeypatch):
    world.write("a")
    world.commit()
    back_up = BaselineUpdate.back_up

    async def meanwhile(update, meter):
        monkeypatch.setattr(BaselineUpdate, "back_up", back_up)
        await back_up(update, meter)
        world.shell("echo mine > a; git commit -qam mine")

    monkeypatch.setattr(ChangeRecorder, "warm_up", lambda _: None)
    monkeypatch.setattr(BaselineUpdate, "back_up", meanwhile)
    session = world.session("all")
    session.results(bash("touch b"))
    assert [row.path for row in session.plan("undo").files] == ["b"]
