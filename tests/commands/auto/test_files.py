"""A command in `auto` does to the workspace what it would do unconfined, and undo takes that back."""

import os
import sqlite3
import subprocess
import sys

import pytest

from harness_tui.changes.watch import write_watch
from harness_tui.protocol import events, requests
from tests.support import machines
from tests.support.model import bash
from tests.support.terminal import until
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")

WAIT = "touch began; until [ -e go ]; do sleep 0.01; done"


def begin(world, command, **options):
    session = world.session("auto")
    world.model.calls("bash", command=command, **options)
    session.send()
    return session


def test_undo_takes_back_edits_moves_deletions_modes_and_links(world):
    for name in ("a", "b", "d/x", "d/e/y", "gone/z", "data/ignored"):
        world.write(name, f"{name}\n")
    world.write(".gitignore", "data/\n")
    before, session = tree(world.folder), world.session("auto")
    command = "echo more >> a; mv b c; mv d f; echo w > f/x; rm -r gone; chmod 700 c; ln -s a l; echo x > data/ignored"
    assert session.results(bash(command)) == ["(no output)"]
    assert session.latest(events.CallEnded).summary == "2 created, 2 changed, 2 moved, 2 deleted"
    after = tree(world.folder)
    assert session.restore("undo").complete
    assert tree(world.folder) == before
    session.restore("redo")
    assert tree(world.folder) == after


def test_a_select_costs_a_running_server_none_of_its_rows(world):
    server = sqlite3.connect(world.folder / "dev.db", isolation_level=None)
    server.executescript("pragma journal_mode=wal; create table t (n); insert into t values (0)")
    session = world.session("auto")
    select = """python3 -c 'import sqlite3; print(*sqlite3.connect("dev.db").execute("select count(*) from t"))'"""
    world.model.calls("bash", command=f"{select}; {WAIT}")
    session.send()
    session.until(lambda: world.has("began"))
    server.executemany("insert into t values (?)", [(n,) for n in range(100)])
    world.write("go")
    session.finish()
    assert world.model.results == ["(1,)"]
    server.close()
    said = session.restore("undo").text
    assert "Not ticked: dev.db" in said
    assert sqlite3.connect(world.folder / "dev.db").execute("select count(*) from t").fetchone() == (101,)


def test_a_servers_log_keeps_its_later_lines(world):
    with world.write("app.log").open("a", buffering=1) as log:
        world.results(bash("echo x >> app.log"), mode="auto")
        log.write("later\n")
    assert world.read("app.log") == "x\nlater\n"


@pytest.mark.parametrize("commands", [["sed -i s/A/B/ m.c; make -s; sed -i s/B/A/ m.c"], ["make -s", "touch m.c"]])
def test_make_sees_that_a_source_is_newer(world, commands):
    world.write("m.c", "A")
    # The pause outlasts a tick of the file system's clock.
    world.write("Makefile", "m: m.c\n\tcp m.c m; sleep 0.02\n")
    assert world.results(*map(bash, commands), bash("make"), mode="auto")[-1].startswith("cp m.c m")


def test_a_hard_link_from_outside_keeps_its_bytes(world):
    outside = world.write("../store", "A")
    for name in ("one", "two"):
        os.link(outside, world.folder / name)
    replaced, in_place = world.results(bash("sed -i s/A/B/ one"), bash("echo B >> two"), mode="auto")
    assert (replaced, world.read("one")) == ("(no output)", "B")
    assert "two is hard-linked from outside" in in_place
    assert outside.read_text() == "A"


def test_a_write_through_one_name_is_undone_for_all_in_the_workspace(world):
    os.link(world.write("one", "A"), world.folder / "two")
    session = world.session("auto")
    assert session.results(bash("printf B >> one; cat two")) == ["AB"]
    session.restore("undo")
    assert (world.read("one"), world.read("two")) == ("A", "A")


def test_a_folder_moves_whole_with_its_secret_file(world):
    world.write("app/.env", "KEY=1")
    world.write("app/main.py")
    before, session = tree(world.folder), world.session("auto")
    assert session.results(bash("mv app svc")) == ["(no output)"]
    assert (world.has("app"), world.read("svc/.env")) == (False, "KEY=1")
    session.restore("undo")
    assert tree(world.folder) == before


def test_a_file_that_the_person_renames_meanwhile_stays_renamed(world):
    world.write("old", "1\n")
    session = begin(world, f"exec 3>> old; {WAIT}; echo 2 >&3")
    session.until(lambda: world.has("began"))
    world.shell("mv old new; touch go")
    session.finish()
    assert (world.has("old"), world.read("new")) == (False, "1\n2\n")


def test_what_the_person_saves_meanwhile_is_not_the_commands(world):
    world.write("theirs", "old")
    session = begin(world, WAIT)
    session.until(lambda: world.has("began"))
    world.shell("echo new > theirs; touch go")
    session.finish()
    assert [row.path for row in session.plan("undo").files] == ["began"]


def test_opening_a_file_for_writing_is_no_change(world, program):
    world.write("a", "same")
    session = world.session("auto")
    session.results(bash(": >> a; printf same > a"))
    assert "nothing to undo" in world.run("undo").stderr


def test_a_command_that_runs_out_of_time_keeps_its_changes(world):
    world.write("a", "old")
    session = begin(world, "echo new > a; sleep 99", timeout=2)
    session.finish()
    assert "timed out" in world.model.results[0]
    assert world.read("a") == "new\n"
    session.restore("undo")
    assert world.read("a") == "old"


def test_an_interrupted_command_keeps_its_changes(world):
    world.write("a", "old")
    session = begin(world, f"rm a; {WAIT}")
    session.until(lambda: world.has("began"))
    session.call(requests.Interrupt())
    assert (session.finish(), world.has("a")) == ("interrupted", False)
    session.restore("undo")
    assert (world.read("a"), world.has("began")) == ("old", False)


def test_a_killed_session_loses_nothing_even_if_another_runs_since(world, program):
    world.write("a", "old")
    world.write("b", "old")
    client = world.start(bash(f"rm a; echo new > b; {WAIT}"), mode="auto")
    until(lambda: world.has("began"))
    world.kill_session()
    client.wait()
    world.results(bash("true"))
    assert world.run("undo").returncode == 0
    assert (world.read("a"), world.read("b"), world.has("began")) == ("old", "old", False)
    assert not list(world.state.glob("workspaces/*/watched/*"))


def test_a_large_file_is_backed_up_when_it_is_deleted_or_overwritten(world):
    for name in ("one", "two"):
        os.truncate(world.write(name, name), 40 << 20)
    session = world.session("auto")
    session.results(bash("rm one; echo x > two"))
    assert session.restore("undo").complete
    assert [(world.folder / name).read_bytes().rstrip(b"\0") for name in ("one", "two")] == [b"one", b"two"]
    assert os.path.getsize(world.folder / "two") == 40 << 20


@pytest.mark.parametrize(("answer", "size", "other"), [("no", 3 << 20, False), ("yes", 2, True)])
def test_a_write_that_cannot_be_backed_up_waits_for_the_person(world, answer, size, other, disks):
    disks.small(world.state, 2)
    os.truncate(big := world.write("big"), 3 << 20)
    session = begin(world, "touch other; echo x > big")
    assert "undo cannot back up big" in session.approval().reason
    assert big.stat().st_size == 3 << 20
    session.answer(answer)
    session.finish()
    assert (big.stat().st_size, world.has("other")) == (size, other)


def test_time_spent_on_an_approval_does_not_count(world):
    session = begin(world, "name=.envrc; echo x > $name; echo done", timeout=2)
    assert ".envrc can make code run later" in session.approval().reason
    waited = subprocess.Popen(["sleep", "2.2"])
    session.until(lambda: waited.poll() is not None)
    session.answer("yes")
    session.finish()
    assert (world.model.results, world.read(".envrc")) == (["done"], "x\n")
    assert not any("appeared while" in note for note in session.notes)


@pytest.mark.parametrize("answer", ["yes", "no", "nobody"])
def test_a_mass_deletion_is_asked_about_at_the_end_with_the_whole_list(world, answer):
    for number in range(30):
        world.write(f"f{number}", str(number))
    before = tree(world.folder)
    session = begin(world, "rm f*; touch last")
    assert session.approval().reason == "it deletes 30 files"
    assert len(session.preview().files) == 31
    session.answer(answer)
    session.finish()
    if answer == "yes":
        assert list(tree(world.folder)) == ["last"]
        session.restore("undo")
    else:
        assert "rolled back" in world.model.results[0]
    assert tree(world.folder) == before


def test_a_deny_rule_ends_a_script_and_rolls_it_back(world):
    world.configure('[rules]\ndeny = ["file:migrations/*"]')
    world.write("migrations/1.sql", "old")
    world.write("s.sh", "touch first; echo new > migrations/1.sql; touch last")
    before = tree(world.folder)
    assert "deny rule `file:migrations/*`" in world.results(bash("sh s.sh"), mode="auto")[0]
    assert tree(world.folder) == before


def test_a_folder_is_not_disposable_by_its_name(world):
    world.write(".gitignore", "build/\n")
    world.write("build/by-hand.txt", "mine")
    session = world.session("auto")
    session.results(bash("rm -rf build"))
    assert (session.restore("undo").complete, world.read("build/by-hand.txt")) == (True, "mine")


def test_a_rollback_is_whole_or_names_what_it_leaves_in_the_approval_too(world):
    world.write(".gitignore", "build/\n")
    world.shell(
        "mkdir src build node_modules; touch src/{1..20} build/{1..20} node_modules/{{1..30},.package-lock.json}"
    )
    world.write("s.sh", "rm -rf src build node_modules")
    before, session = tree(world.folder, skip=["node_modules"]), begin(world, "sh s.sh")
    assert (session.approval().reason, "but for node_modules/" in session.preview().summary) == (
        "it deletes 40 files",
        True,
    )
    session.answer("no")
    session.finish()
    assert (tree(world.folder), "rolled back, but for node_modules/" in world.model.results[0]) == (before, True)


@machines.on(machines.OVERLAY, machines.LANDLOCK)
@pytest.mark.parametrize(
    "script",
    [
        "echo x > /proc/self/cwd/a.txt",
        "echo x > /proc/$$/cwd/a.txt",
        "echo x > /proc/self/root$PWD/a.txt",
        "ln -s /proc/thread-self/cwd here; echo x > here/a.txt; rm here",
        "{ echo x > /dev/stdin; } < a.txt",
    ],
)
def test_a_write_by_way_of_proc_is_undone(world, machine, script):
    world.write("a.txt", "old")
    world.write("s.sh", script)
    session = world.session("auto")
    assert (session.results(bash("sh s.sh")), world.read("a.txt")) == (["(no output)"], "x\n")
    assert (session.restore("undo").complete, world.read("a.txt")) == (True, "old")


def test_links_that_the_command_makes_need_no_search_of_the_tree(world, monkeypatch):
    searches, search = [], write_watch._hard_links
    monkeypatch.setattr(write_watch, "_hard_links", lambda root: searches.append(root) or search(root))
    world.shell("touch f{1..20}")
    before, session = tree(world.folder), world.session("auto")
    session.results(bash("for f in f*; do ln $f l$f; chmod +x l$f; done"))
    assert (session.restore("undo").complete, tree(world.folder), searches) == (True, before, [])


def test_what_is_moved_into_a_build_folder_outlives_the_next_build(world):
    world.write(".gitignore", "dist/\n")
    world.write("notes", "mine")
    session = world.session("auto")
    session.results(bash("mkdir dist; mv notes dist"), bash("rm -r dist"))
    session.restore("undo")
    assert world.read("notes") == "mine"


def test_a_folder_with_a_tracked_file_is_no_build_folder(world):
    world.write("build/script.sh", "mine")
    world.commit()
    world.write(".gitignore", "build/\n")
    session = world.session("auto")
    session.results(bash("rm -r build"))
    session.restore("undo")
    assert world.read("build/script.sh") == "mine"


@pytest.mark.parametrize("then", ["", "; echo more >> Button.tsx"])
def test_a_change_of_case_is_undone_on_a_disk_that_ignores_it(world, disks, then):
    disks.ignoring_case(world.folder)
    world.write("button.tsx", "mine")
    session = world.session("auto")
    session.results(bash("""python3 -c 'import os; os.rename("button.tsx", "Button.tsx")'""" + then))
    assert os.listdir(world.folder) == ["Button.tsx"]
    session.restore("undo")
    assert (os.listdir(world.folder), world.read("button.tsx")) == (["button.tsx"], "mine")


def test_files_are_backed_up_when_the_state_is_on_another_disk(world, disks):
    disks.small(world.state, 64)
    world.write("a", "old")
    session = world.session("auto")
    session.results(bash("rm a"))
    session.restore("undo")
    assert world.read("a") == "old"


def test_in_a_copy_the_original_is_left_alone(world):
    world.write("a", "old")
    session = world.session("auto", sandbox="memory")
    assert session.results(bash(f"echo new > {world.folder}/a; cat a")) == ["new"]
    assert world.read("a") == "old"
    session.restore("undo")
    assert session.results(bash("cat a")) == ["old"]


def test_a_signal_does_not_fail_a_call_that_is_waiting_its_turn(world):
    script = (
        "import ctypes, os, signal, threading, time\n"
        "threading.Thread(target=lambda: open('.env' + 'rc', 'w')).start()\n"
        "while not os.path.exists('asked'): time.sleep(0.01)\n"
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.5, 0.01)\n"
        "print(ctypes.CDLL(None).mkdir(b'made', 0o777)); signal.setitimer(signal.ITIMER_REAL, 0)\n"
    )
    world.write("s.py", script)
    session = begin(world, f"{sys.executable} s.py")
    session.approval()
    world.write("asked")
    waited = subprocess.Popen(["sleep", "1"])
    session.until(lambda: waited.poll() is not None)
    session.answer("yes")
    session.finish()
    assert world.model.results == ["0"]


@pytest.mark.parametrize("width", [30, 200])
def test_a_path_too_long_to_name_is_blocked_and_the_rest_is_undone(world, width):
    world.write("deep.sh", "for n in $(seq 160); do mkdir $1 && cd -P $1 && echo x > f || break; done 2>/dev/null")
    session = world.session("auto")
    assert "File name too long" in session.results(bash(f"bash deep.sh {'d' * width}"))[0]
    assert (session.restore("undo").complete, os.listdir(world.folder)) == (True, ["deep.sh"])


LINES = "".join(f"{number}\n" for number in range(30))


def test_a_folder_that_becomes_a_link_between_two_writes_is_followed(world):
    world.write("real/old", "mine")
    session = world.session("auto")
    session.results(bash("mkdir d; : > d/a; : > d/b; mv d gone; ln -s real d; : > d/new; echo agent > d/old"))
    assert session.restore("undo").complete
    assert (world.read("real/old"), world.has("real/new")) == ("mine", False)


def has_finished(world, path):
    return any(f'["left","{path}"' in log.read_text() for log in world.state.glob("workspaces/*/pending/*.watching"))


def edit_meanwhile(world, command, path="n"):
    world.write("n", LINES)
    session = begin(world, command)
    session.until(lambda: has_finished(world, path))
    world.write(path, world.read(path) + "mine\n")
    world.write("go")
    return session


@pytest.mark.parametrize("first", ["sed -i s/^2$/agent/ n", "{ echo agent; cat n; } > m; cat m > n; rm m", ": >> n"])
def test_an_edit_of_the_persons_to_a_file_that_the_command_has_finished_outlives_undo(world, first):
    session = edit_meanwhile(world, f"{first}; {WAIT}")
    session.finish()
    assert session.restore("undo").complete
    assert world.read("n") == LINES + "mine\n"


@pytest.mark.parametrize("are_new", [True, False])
def test_such_an_edit_is_told_apart_while_the_command_goes_on_writing_many_files(world, are_new):
    world.shell(":" if are_new else "touch new{0..499}")
    flood = "i=0; until [ -e go ]; do : > new$((i++ % 500)); done"
    session = edit_meanwhile(world, f"for i in {{0..499}}; do : > new$i; done; sed -i s/^2$/agent/ n; {flood}")
    session.finish()
    assert (session.restore("undo").complete, world.read("n")) == (True, LINES + "mine\n")


def test_such_an_edit_outlives_a_rollback_too(world):
    world.shell("mkdir many; touch many/{1..30}")
    session = edit_meanwhile(world, f"sed -i s/^2$/agent/ n; {WAIT}; rm -r many")
    session.answer("no")
    session.finish()
    assert (world.read("n"), world.has("many/30")) == (LINES + "mine\n", True)


@pytest.mark.parametrize(
    ("command", "path"), [(f"sed -i 1d n; {WAIT}; sed -i 1d n", "n"), (f"echo agent > new; {WAIT}", "new")]
)
def test_an_edit_that_cannot_be_told_from_the_commands_is_not_ticked(world, command, path):
    session = edit_meanwhile(world, command, path)
    session.finish()
    assert {row.path: row.ticked for row in session.plan("undo").files} == {"began": True, path: False}


def test_a_file_that_the_command_comes_back_to_is_undone_whole(world):
    world.write("n", LINES)
    session = begin(world, f"sed -i 1d n; {WAIT}; echo more >> n")
    session.until(lambda: has_finished(world, "n"))
    world.write("go")
    session.finish()
    assert (session.restore("undo").complete, world.read("n")) == (True, LINES)


@pytest.mark.parametrize(
    "command",
    [
        "cd lib; touch made; cd ..",
        "cd lib; cd ..; touch lib/made",
        "cd web && true; cd ../lib && touch made",
        "ln -s ../web lib/made",
    ],
)
def test_a_path_that_only_seems_to_lead_outside_does_not_ask(world, command):
    world.shell("mkdir lib web")
    assert (world.results(bash(command), mode="auto"), world.has("lib/made")) == (["(no output)"], True)
    assert "needs approval" in world.results(bash("cd ..; touch made"), mode="auto")[0]


def test_a_write_through_a_loop_of_links_fails_as_it_would_unconfined(world):
    world.write("d/a", "old")
    world.write("s.sh", "rm -r d; ln -s d d; echo x > d/b; echo new > c")
    before, session = tree(world.folder), world.session("auto")
    assert session.results(bash("bash s.sh")) == ["s.sh: line 1: d/b: Too many levels of symbolic links"]
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)


def test_a_device_that_only_gives_bytes_is_read_unasked(world):
    assert world.results(bash("head -c 1M /dev/zero > f; head -c 9 /dev/urandom >> f; wc -c < f"), mode="auto") == [
        "1048585"
    ]


@pytest.mark.parametrize("command", ["./old", "./old; echo went on"])
def test_a_32_bit_program_is_named_as_the_reason(world, machine, needs, command):
    needs("gcc")
    world.write("old.c", 'void _start(void) { __asm__("mov $1, %eax; xor %ebx, %ebx; int $0x80"); }')
    if os.uname().machine == "x86_64":
        world.shell("gcc -m32 -nostdlib -static -o old old.c && ./old")
    else:  # Arm64 may run no such program at all, so the signal comes from the shell.
        world.write("old", "#!/bin/sh\nkill -SYS $$").chmod(0o755)
    assert "Blocked: a 32-bit program" in world.results(bash(command), mode="auto")[0]
