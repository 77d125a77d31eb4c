import os
import random
import signal
import threading

import pytest

from tests.support.far_machine import ADDRESS
from tests.support.model import Reply, bash
from tests.support.tasks import script_each
from tests.support.terminal import until
from tests.support.world import PROGRAM, World

LOST = "connection lost, reconnecting"


def come_back(far, terminal):
    terminal.sees(LOST)
    far.relay.accepting = True
    terminal.loses(LOST)


@pytest.mark.parametrize("seed", [1, 2])
def test_cuts_in_a_stream_an_approval_and_a_landing_lose_nothing_and_repeat_nothing(world, far, confinement, seed):
    chance, held = random.Random(seed), threading.Event()
    far.write("count")
    far.commit()
    words = [f"word{number} " for number in range(40)]
    place = chance.randrange(5, 35)
    world.model.script.append(Reply([*words[:place], held, *words[place:]], [bash("echo ran >> count")]))
    world.model.says("Counted.")
    terminal = world.open(folder=ADDRESS)
    terminal.send("go")
    terminal.sees(words[place - 2])
    far.relay.cuts_at = far.relay.sent + chance.randrange(300)
    held.set()
    come_back(far, terminal)

    terminal.sees("k apply")
    terminal.armed()
    far.relay.cuts_at = far.relay.sent + chance.randrange(200)  # Before the answer has arrived, or just after.
    terminal.press("y")
    terminal.sees(LOST)
    terminal.type("typed meanwhile")
    terminal.sees("typed meanwhile")
    come_back(far, terminal)
    terminal.sees("Counted.")
    assert ([word for word in terminal.text.split() if word.startswith("word")], far.read("count")) == (
        "".join(words).split(),
        "ran\n",
    )
    assert len(world.model.requests) == 2

    script_each(world, {"go": [], "Task-one": [bash("echo task >> count; for n in $(seq 30); do echo > f$n; done")]})
    terminal.press("ctrl+u")
    terminal.send("/task --mode auto Task-one")
    terminal.sees("1 task")
    terminal.press("f3")
    terminal.sees("Finished Task-one")
    terminal.press("down", "l")
    terminal.armed("y land")
    far.relay.cuts_at = far.relay.sent + chance.randrange(600)
    terminal.press("y")
    come_back(far, terminal)
    terminal.sees("Landed “Task-one”")
    assert (far.read("count"), len(list(far.folder.glob("f*")))) == ("ran\ntask\n", 30)


def test_after_a_sleep_the_command_has_gone_on_and_the_turn_goes_on(world, far):
    far.shell("mkfifo go")
    world.model.calls("bash", command="touch began; cat go; echo ran >> count", timeout=100)
    terminal = world.terminal(PROGRAM, ADDRESS, "go", "--mode", "all")
    until(lambda: far.has("began"))
    far.relay.fall_silent()
    far.shell("echo > go")
    terminal.sees(f"far: {LOST}")
    assert (far.read("count"), len(world.model.requests)) == ("ran\n", 1)
    far.relay.accepting = True
    assert (terminal.exit_status(), far.read("count"), "Done." in terminal.text) == (0, "ran\n", True)


def test_another_computer_takes_over_a_turn_and_what_was_asked_offline_does_not_follow(world, far, tmp_path_factory):
    other = World(tmp_path_factory.mktemp("other"))
    other.env["PATH"] = world.env["PATH"]
    other.env["HARNESS_BASE_URL"] = world.model.url
    world.model.calls("bash", command="echo ran >> count")
    world.model.says("Never heard", held=threading.Event())
    world.model.says("Heard by the other")
    first = world.open("--mode", "all", folder=ADDRESS)
    first.send("go")
    until(lambda: len(world.model.requests) == 2)
    far.relay.cut()
    first.sees(LOST)
    first.send("not sent")
    first.sees("sent once connected not sent")
    first.press("ctrl+q")
    first.armed("y stop it")
    first.press("y")
    assert (first.exit_status(), "so the session goes on" in first.text) == (1, True)
    (near_end,) = world.model_pids("remote.near")
    os.kill(near_end, signal.SIGSTOP)  # The first computer sleeps.
    far.relay.accepting = True
    try:
        second = other.open("-c", folder=ADDRESS)
        second.sees("Heard by the other")
        os.kill(near_end, signal.SIGCONT)
        world.open("-c", folder=ADDRESS).sees("Heard by the other", "not sent")
        assert second.process.poll() is None
    finally:
        other.close()
    assert (far.read("count"), len(world.model.requests)) == ("ran\n", 3)


def test_the_screen_comes_back_after_a_restart_of_the_far_machine_or_of_the_near_end(world, far):
    terminal = world.open(folder=ADDRESS)
    terminal.send("First words")
    terminal.sees("Done.")
    far.relay.cut()
    far.power_off()
    far.boot()
    come_back(far, terminal)
    terminal.sees("Resumed from its log", "First words")
    world.kill_tunnels()
    terminal.sees("Attached again")
    world.model.says("Still here.")
    terminal.send("Second words")
    terminal.sees("Still here.")
    terminal.loses("interrupt")
    terminal.press("ctrl+q")
    assert terminal.exit_status() == 0
    until(lambda: not far.pids("session"))


def test_a_drop_is_named_in_a_terminal_command_and_in_the_review_and_nothing_opens_later(world, far):
    world.model.calls("bash", command="sudo() { read -p Pass$((1+1)): word; }; sudo ls")
    terminal = world.open(folder=ADDRESS)
    terminal.send("go")
    terminal.sees("! in your terminal")
    terminal.answer("!")
    terminal.sees("Pass2:")
    far.relay.cut()
    terminal.sees("Press Enter to go back")
    terminal.press("enter")
    come_back(far, terminal)
    terminal.sees("Done.")
    assert "may have run, in whole or in part" in world.model.results[-1]
    far.relay.cut()
    terminal.sees(LOST)
    terminal.press("f2")
    terminal.sees("far is out of reach")
    terminal.press("escape")
    terminal.sees(LOST)
    terminal.send("/fork")
    terminal.sees("far is out of reach")
    come_back(far, terminal)
    assert len(world.run("sessions", ADDRESS).stdout.splitlines()) == 1


def test_a_file_that_is_saved_offline_arrives_even_if_the_person_quits_first(world, far):
    far.write("a.txt", "old\n")
    os.mkfifo(saving := world.root / "saving")
    world.env["EDITOR"] = f"cat {saving}; sed -i s/old/new/"
    terminal = world.open(folder=ADDRESS)
    terminal.press("ctrl+o", *"a.txt")
    until(lambda: terminal.text.count("a.txt") > 2, lambda: terminal.text)
    terminal.press("enter")
    terminal.sees("old")
    watching = world.open(folder=ADDRESS)
    terminal.press("e")
    with saving.open("w"):
        far.relay.cut()
        watching.sees(LOST)
    terminal.sees(LOST)
    terminal.press("ctrl+q")
    terminal.exit_status()
    come_back(far, watching)
    until(lambda: far.read("a.txt") == "new\n")


def test_a_draft_alone_is_found_again(world, far):
    terminal = world.open(folder=ADDRESS)
    terminal.type("only a draft")
    terminal.sees("only a draft")
    terminal.press("ctrl+q")
    terminal.exit_status()
    world.open("-c", folder=ADDRESS).sees("only a draft")
