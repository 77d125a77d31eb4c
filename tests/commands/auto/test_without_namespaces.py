"""What `auto` does in place of the confinement that Landlock cannot give."""

import os

import pytest

from tests.support.machines import LANDLOCK, WITHOUT_NAMESPACES, on
from tests.support.model import bash
from tests.support.terminal import until
from tests.support.world import running

pytestmark = pytest.mark.usefixtures("machine")

PROCESSES = """\
import asyncio, multiprocessing, os, shutil, socket, subprocess, tempfile
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
with multiprocessing.Manager() as manager:
    print(manager.list([3])[0])
child = subprocess.Popen(["sleep", "99"], start_new_session=True)
os.setpriority(os.PRIO_PROCESS, child.pid, 19)
os.killpg(child.pid, 15)
print(child.wait(), asyncio.run(asyncio.sleep(0, "loop")))
with tempfile.TemporaryDirectory() as folder:
    print(os.stat(shutil.copy2(__file__, folder)).st_mtime_ns == os.stat(__file__).st_mtime_ns)
"""
TEMPORARY = """\
import ctypes, os, tempfile
for name in "ab":
    with open(made := tempfile.mktemp(), "w") as file:
        file.write("new")
    os.replace(made, name)
print(ctypes.CDLL(None).tmpfile() != 0)
"""


def asked(world, session, command, **more):
    world.model.calls("bash", command=command, **more)
    session.send()
    return session.approval()


@on(*WITHOUT_NAMESPACES)
def test_a_commands_own_processes_sockets_and_semaphores_work(world):
    world.write("run.py", PROCESSES)
    session = world.session("auto")
    results = session.results(bash("python3 run.py"), bash("mkfifo f; cat f & echo piped > f; wait; timeout 9 true"))
    assert results == ["[1, 2]\n3\n-15 loop\nTrue", "piped"]
    assert (session.status.mode_note, "$TMPDIR, but not /tmp" in world.model.heard) == (
        "runs offline, with less confinement",
        True,
    )


@on(LANDLOCK)
def test_the_temporary_folder_lasts_and_the_machines_is_named_when_it_is_missed(world):
    world.write("run.sh", f"echo x > {world.root}/x; true")
    _, kept, blocked = world.results(bash("echo a > $TMPDIR/n"), bash("cat $TMPDIR/n"), bash("sh run.sh"), mode="auto")
    assert (kept, f"[Blocked, outside the workspace: writing {world.root}/x." in blocked) == ("a", True)


@on(LANDLOCK)
def test_temporary_files_work_as_they_do_unconfined(world):
    world.write("a", "old")
    world.write("run.py", TEMPORARY)
    session = world.session("auto")
    assert (session.results(bash("python3 run.py")), world.read("a"), world.read("b")) == (["True"], "new", "new")
    assert (session.restore("undo").complete, world.read("a"), world.has("b")) == (True, "old", False)


@on(LANDLOCK)
def test_a_look_for_ipv6_is_named_only_if_the_command_needed_it(world):
    look = "python3 -c 'import socket; socket.socket(socket.AF_INET6)'"
    quiet, failed = world.results(bash(f"{look} 2>/dev/null"), bash(look), mode="auto")
    assert ("Blocked" in quiet, "opening a socket for UDP or IPv6" in failed) == (False, True)


@on(LANDLOCK)
@pytest.mark.parametrize(
    ("command", "more", "reason"),
    [("npm install left", {}, "needs the network"), ("sh serve.sh", {"background": True}, "in the background")],
)
def test_what_needs_the_network_or_may_listen_asks_first(world, command, more, reason):
    assert reason in asked(world, world.session("auto"), command, **more).reason


@on(LANDLOCK)
def test_a_command_that_fails_for_want_of_a_port_is_rolled_back_and_asks(world):
    world.write("run.py", "import socket; print('ran', file=open('log', 'a')); socket.create_server(('127.0.0.1', 0))")
    session = world.session("auto")
    (result,) = session.results(bash("python3 run.py 2>/dev/null; rm log"))
    assert "[Blocked, since this machine has no namespaces: using the network, or listening on a port." in result
    assert "needs the network or a port" in asked(world, session, "python3 run.py").reason
    assert not world.has("log")
    session.answer("yes")
    session.finish()
    assert world.read("log") == "ran\n"


@on(LANDLOCK)
def test_secret_files_are_asked_about_once_and_a_new_one_again(world):
    world.write(".env", "KEY=one")
    session = world.session("auto")
    assert "cannot hide .env" in asked(world, session, "touch a").reason
    assert not world.has("a")
    session.answer("yes")
    session.finish()
    assert session.results(bash("touch b; ls")) == ["a\nb"]
    world.write("app/.env", "KEY=two")
    assert asked(world, session, "touch c").title == "Let commands in auto read app/.env?"


@on(LANDLOCK)
def test_after_a_no_each_command_asks_with_a_preview(world):
    world.write(".env", "KEY=one")
    session = world.session("auto")
    asked(world, session, "touch a")
    session.answer("no")
    session.finish()
    assert asked(world, session, "touch b").title == "Run this command?"
    assert ([row.path for row in session.preview().files], world.has("a"), world.has("b")) == (["b"], False, False)


@on(LANDLOCK)
def test_a_secret_file_elsewhere_in_the_repository_is_hidden_without_an_approval(world):
    world.write("app/run.sh", "cat ../.env ../shared; touch made")
    world.write("shared", "for all")
    world.commit()
    world.write(".env", "KEY=one")
    world.folder /= "app"
    assert world.results(bash("sh run.sh"), mode="auto") == ["cat: ../.env: Permission denied\nfor all"]


@on(LANDLOCK)
@pytest.mark.parametrize("script", ["echo x >> .git/hooks/pre-commit", "mv .git/hooks old", "echo x > .git/hooks/new"])
def test_the_watch_guards_what_runs_later(world, script):
    world.write("run.sh", f"touch first; {script}")
    world.commit()
    hook = world.write(".git/hooks/pre-commit", "mine")
    assert "makes code run later" in asked(world, world.session("auto"), "sh run.sh").reason
    assert (hook.read_text(), world.has("first"), world.has(".git/hooks/new")) == ("mine", False, False)


@on(LANDLOCK)
def test_a_commands_processes_end_when_the_session_is_killed(world, program):
    mark = f"97.{os.getpid()}"
    with world.start(bash(f"(setsid sleep {mark} &); sleep 99"), mode="auto"):
        until(lambda: running(mark))
        world.kill_session()
        until(lambda: not running(mark))
