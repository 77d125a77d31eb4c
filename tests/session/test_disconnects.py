import asyncio
import fcntl
import os
import random
import resource
import threading
import time

import pytest

from harness_tui.host.connection import Connection
from harness_tui.host.host import Host
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Launch
from harness_tui.store import log
from tests.support.model import Reply, call
from tests.support.terminal import until
from tests.support.world import PROGRAM, alive

pytestmark = pytest.mark.usefixtures("program")


def test_a_task_survives_ssh_being_killed_mid_turn_and_at_an_approval(world, sshd):
    go_on = threading.Event()
    world.model.calls("bash", command="echo one >> count")
    world.model.script.append(Reply(["Halfway there", go_on, ", and on."], [call("bash", command="echo two >> count")]))
    world.model.says("All finished.")
    terminal = sshd.login(world, PROGRAM, ".")
    terminal.sees("Chat")
    terminal.send("count")
    terminal.answer("y")
    terminal.sees("Halfway there")
    terminal.process.kill()
    terminal = sshd.login(world, PROGRAM, ".", "--continue")
    terminal.sees("› count", "Halfway there", "1 changed")
    go_on.set()
    terminal.sees("Run this command?", "echo two")
    terminal.process.kill()
    world.env["SSH_AUTH_SOCK"] = "/new/agent"
    terminal = sshd.login(world, PROGRAM, ".", "--continue")
    terminal.answer("y")
    terminal.sees("All finished.")
    assert world.read("count") == "one\ntwo\n"
    terminal.loses("interrupt")
    terminal.send("!echo sock=$SSH_AUTH_SOCK")
    terminal.sees("sock=/new/agent")


def test_two_clients_see_one_approval_and_the_first_answer_wins(world):
    world.model.calls("bash", command="echo x >> count")
    first = world.open()
    first.send("go")
    first.sees("Run this command?")
    world.open().sees("Another session")
    second = world.terminal(PROGRAM, ".", "--continue")
    second.answer("y")
    first.sees("Done.")
    assert "Run this command?" not in first.text
    assert world.read("count") == "x\n"


def test_the_screen_resumes_a_killed_session_and_the_draft_survives(world):
    world.model.calls("bash", command="echo x >> count; echo $$ > pid; sleep 99")
    terminal = world.open("--mode", "all")
    terminal.send("go")
    until(lambda: world.has("pid") and world.read("pid"))
    terminal.type("half a thought")
    terminal.sees("half a thought")
    world.kill_session()
    terminal.sees("process died", "may have run", "half a thought", "2 changed")
    until(lambda: not alive(world.read("pid").strip()))
    terminal.hang_up()
    assert terminal.exit_status() == 129
    terminal = world.open("--continue")
    terminal.sees("half a thought")
    terminal.press("enter")
    terminal.sees("Done.")
    assert (world.read("count"), "may have run" in world.model.results[0]) == ("x\n", True)


def test_quitting_asks_during_a_turn_and_detaching_leaves_it_running(world):
    world.configure("idle_minutes = 0.001")
    world.model.calls("bash", command="until [ -e go ]; do sleep 0.05; done; touch finished")
    terminal = world.open("--mode", "all")
    terminal.send("go")
    terminal.sees("● bash")
    terminal.press("ctrl+q")
    terminal.sees("A turn is running")
    terminal.press("escape")
    terminal.send("/detach")
    assert terminal.exit_status() == 0
    assert world.sessions()[0]["running"]
    world.write("go")
    until(lambda: not world.session_pids())
    assert world.has("finished")


def test_memory_keeps_unapplied_changes_across_a_crash_and_applies_chosen_files(world):
    world.write("clash", "old\n")
    world.model.calls("bash", command="echo agent | tee chosen clash later")
    terminal = world.open("--sandbox", "memory", "--mode", "all")
    terminal.send("go")
    terminal.sees("Done.")
    terminal.close()
    world.kill_session()
    other = world.open()
    other.sees("never applied")
    other.press("ctrl+q")
    world.write("clash", "mine\n")
    terminal = world.open("--continue")
    terminal.send("/apply")
    terminal.sees("! clash", "[x] A later")
    terminal.press("down", "down", "x", "y")
    terminal.sees("You applied")
    assert (world.read("chosen"), world.read("clash"), world.has("later")) == ("agent\n", "mine\n", False)
    terminal.press("ctrl+q")
    terminal.sees("2 changed files")
    terminal.press("x")
    assert terminal.exit_status() == 0
    assert not list(world.state.glob("sessions/*/sandbox"))


def test_a_dead_sessions_untouched_copy_is_cleared_up(world):
    terminal = world.open("--sandbox", "memory")
    terminal.send("hello")
    terminal.sees("Done.")
    terminal.close()
    world.kill_session()
    assert list(world.state.glob("sessions/*/sandbox"))
    world.open()
    until(lambda: not list(world.state.glob("sessions/*/sandbox")))


def test_state_is_private_and_a_session_on_another_host_is_named(world):
    world.run(".", "hello", "--demo", "--mode", "all")
    assert {path.stat().st_mode & 0o077 for path in [world.state, *world.state.glob("sessions/*/*")]} == {0}
    (lock,) = world.state.glob("sessions/*/lock")
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        print("elsewhere 1", file=held, flush=True)
        assert "running on elsewhere" in world.run(".", "go", "--resume", lock.parent.name).stderr


def test_a_torn_record_is_named_and_all_before_it_open(world):
    world.model.says("lone \ud800 surrogate")
    world.run(".", "first words")
    (path,) = world.state.glob("sessions/*/log.jsonl")
    with path.open("ab") as file:
        file.write(b'{"type":"Said","text":"tor')
    done = world.run(".", "second", "--continue")
    assert (done.returncode, "cut short" in done.stderr) == (0, True)
    assert "first words" in world.model.heard
    assert log.read(path)[1] == []


def test_a_log_that_cannot_grow_is_named_and_the_message_is_given_back(world):
    terminal = world.open()
    terminal.send("first")
    terminal.sees("Done.")
    terminal.loses("interrupt")
    (path,), (pid,) = world.state.glob("sessions/*/log.jsonl"), world.session_pids()
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 10, -1))
    terminal.send("second message")
    terminal.sees("Cannot write the session's log", "second message")
    with world.stalled():
        terminal.press("shift+tab")
        terminal.sees("· edit ·")
    terminal.sees("· ask ·")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (-1, -1))
    terminal.press("enter")
    terminal.sees("› second message")
    assert log.read(path)[1] == []


KILLS = int(os.environ.get("HARNESS_KILLS", "4"))


@pytest.mark.parametrize("first", range(0, KILLS, 10))
async def test_kill_9_at_a_random_moment_loses_nothing(world, first):
    """One session is killed up to ten times. The strict server judges the first request after each."""
    contents, shown = [letter * 1_000_000 for letter in "ab"], []
    world.write("big", contents[0])
    launch = Launch(str(world.folder), "local", "scripted", world.model.url, "all")

    def busy(request):
        if request["messages"][-1]["role"] == "tool":
            return Reply(["Turn ", "done."])
        letter = world.read("big")[0]
        swap = call("edit", path="big", old_string=letter * 100, new_string="ab"[letter == "a"] * 100, replace_all=True)
        return Reply("Working.", [swap, call("bash", command=f"echo {len(world.model.requests)} >> ran")])

    async def chatter():
        seen = asyncio.Queue()
        connection = Connection(Host().open(f"kill-{first}", launch), seen.put_nowait)
        while not isinstance(await seen.get(), events.Ready):
            pass
        while True:
            await connection.call(requests.Send(text := f"message {len(shown)}."))
            while not (isinstance(event := await seen.get(), events.UserMessage) and event.text == text):
                pass
            shown.append(text)
            while not isinstance(await seen.get(), events.TurnEnded):
                pass

    def kill(seed, before):
        until(lambda: len(world.model.requests) > before)
        time.sleep(random.Random(seed).uniform(0, 0.6))  # The moment of the kill is this test's input.
        world.kill_session()

    world.model.otherwise = busy
    for seed in range(first, min(first + 10, KILLS)):
        talking = asyncio.create_task(chatter())
        await asyncio.to_thread(kill, seed, len(world.model.requests))
        talking.cancel()
        await asyncio.gather(talking, return_exceptions=True)
        recorded, _ = log.read(world.state / f"sessions/kill-{first}/log.jsonl")
        assert shown
        assert set(shown) <= {event.text for event in recorded if isinstance(event, events.UserMessage)}
        assert world.read("big") in contents
    world.model.otherwise = lambda request: Reply("Back.")
    assert world.run(".", "again", "--continue").stdout == "Back.\n"
    ran = world.read("ran").split() if world.has("ran") else []
    assert len(ran) == len(set(ran))
    assert not list(world.folder.glob(".harness-*"))
