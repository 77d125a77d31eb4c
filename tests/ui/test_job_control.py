"""The terminal is shared with a shell: stopping, going on, and ending."""

import contextlib
import os
import signal
import termios
from pathlib import Path

import pytest

from tests.support.terminal import until
from tests.support.world import PROGRAM, alive, state_and_group

pytestmark = pytest.mark.usefixtures("program")

TAKEN, GIVEN_BACK = b"\x1b[?1049h", b"\x1b[?1049l"


def states_in(group):
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, its_group = state_and_group(path.name)
            if its_group == group:
                yield state


class Job:
    """The program, started from an interactive shell."""

    def __init__(self, world, command=f"{PROGRAM} .", shell="bash --norc"):
        self.terminal = world.terminal(*shell.split(), "-i")
        self.terminal.send(command)
        self.terminal.sees("· ask ·")
        self.group = os.tcgetpgrp(self.terminal.master)

    def leaves_the_terminal(self):
        until(lambda: os.tcgetpgrp(self.terminal.master) == self.terminal.process.pid, lambda: "the shell")
        # The shell waits for its own child only, and another process of the job could still take a key.
        until(lambda: set(states_in(self.group)) <= {"T", "Z"}, lambda: "the whole job to stop")

    def returns(self, command="fg"):
        taken = self.terminal.raw.count(TAKEN)
        self.terminal.send(f"printf '\\033[2J'; {command}")
        until(lambda: self.terminal.raw.count(TAKEN) > taken, lambda: f"the program\n{self.terminal.text}")
        self.terminal.sees("· ask ·")

    def works_and_quits(self):
        self.terminal.type("back again")
        self.terminal.sees("│  back again", "Chat")
        self.terminal.press("ctrl+q")
        self.leaves_the_terminal()
        until(lambda: self.terminal.raw.count(TAKEN) == self.terminal.raw.count(GIVEN_BACK))


@pytest.mark.parametrize("ending", ["quit", "terminate", "wrong theme", "wrong sandbox"])
def test_the_terminal_is_restored_however_it_ends(world, ending):
    world.configure({"wrong theme": 'theme = "lihgt"', "wrong sandbox": 'sandbox = "x"'}.get(ending, ""))
    terminal = world.terminal(PROGRAM, ".")
    if ending.startswith("wrong"):
        terminal.sees("theme has no" if "theme" in ending else "Unknown sandbox")
    else:
        terminal.sees("· ask ·")
        terminal.press("ctrl+q") if ending == "quit" else terminal.process.terminate()
        terminal.process.send_signal(signal.SIGCONT)  # As systemd and timeout do after SIGTERM.
    assert terminal.exit_status() == 2 * ending.startswith("wrong")
    assert termios.tcgetattr(terminal.slave)[3] & termios.ECHO
    until(lambda: terminal.raw.count(TAKEN) == terminal.raw.count(GIVEN_BACK))
    until(lambda: not world.session_pids())
    assert world.sessions() == []


def test_it_exits_when_its_terminal_closes_without_a_signal(world):
    terminal = world.terminal("sh", "-c", f"trap '' HUP; {PROGRAM} .; echo $? > ended")
    terminal.sees("· ask ·")
    terminal.hang_up()
    until(lambda: world.has("ended"))


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGSTOP], ids=lambda stop: stop.name)
def test_a_signal_gives_the_shell_back_and_fg_returns(world, stop):
    job = Job(world)
    os.killpg(job.group, stop)
    job.leaves_the_terminal()
    job.returns()
    job.works_and_quits()


def test_suspending_works_under_a_wrapper_and_a_shell_that_repairs_nothing(world):
    job = Job(world, f"sh -c '{PROGRAM} .; true'", shell="dash")
    job.terminal.press("ctrl+z")
    job.leaves_the_terminal()
    assert termios.tcgetattr(job.terminal.slave)[3] & termios.ECHO
    job.returns()
    job.works_and_quits()


def test_it_waits_in_the_background_and_can_be_killed_there(world):
    job = Job(world)
    job.terminal.press("ctrl+z")
    job.leaves_the_terminal()
    job.returns("bg; wait %1; fg")
    job.terminal.press("ctrl+z")
    job.leaves_the_terminal()
    job.terminal.send("kill %1")
    until(lambda: not alive(job.group))


def test_suspending_without_a_shell_comes_straight_back(world):
    terminal = world.open()
    terminal.press("ctrl+z")
    until(lambda: terminal.raw.count(TAKEN) == 2)
    terminal.type("still here")
    terminal.sees("│  still here")


def test_the_editor_is_suspended_along_with_it(world):
    world.env["EDITOR"] = f"sh {world.write('editor', 'echo Editing; read -r line; echo $line > $1')}"
    job = Job(world)
    job.terminal.press("ctrl+x")
    job.terminal.sees("Editing")
    job.terminal.press("ctrl+z")
    job.leaves_the_terminal()
    job.terminal.send("fg")
    until(lambda: os.tcgetpgrp(job.terminal.master) == job.group)
    job.terminal.send("from the editor")
    job.terminal.sees("│  from the editor")


def test_a_signal_may_come_in_the_middle_of_any_write(world):
    terminal = world.open()
    pid = terminal.process.pid

    def stop_and_go():
        os.kill(pid, signal.SIGTSTP)
        with terminal.arrived:
            terminal.arrived.wait(0.01)
        os.kill(pid, signal.SIGCONT)
        return terminal.raw.count(TAKEN) > 60

    until(stop_and_go)
    terminal.process.terminate()
    assert terminal.exit_status() in (0, -signal.SIGTERM)  # The signal itself ends it while it is suspended.
    until(lambda: terminal.raw.count(TAKEN) == terminal.raw.count(GIVEN_BACK))
