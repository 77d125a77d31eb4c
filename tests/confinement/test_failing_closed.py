"""Nothing that a command prints, and no trouble with confinement, gets it run again or run unconfined unasked."""

import shutil

import pytest

from harness_tui.confinement import detect
from harness_tui.protocol import events
from tests.support.model import bash

pytestmark = pytest.mark.usefixtures("confinement")

SEARCH = "grep -r KEY . | rev"


@pytest.fixture
def too_many_to_hide(world):
    for number in range(2001):
        world.write(f"certificates/{number}.pem")
    world.write(".env", "KEY=short\n")


@pytest.fixture
def break_bubblewrap(world):
    """Once the result is called, bubblewrap fails as it does when the machine has run out of namespaces."""
    broken = world.root / "broken"
    failure = "echo 'bwrap: No space left on device' >&2; exit 1"
    world.write("../bin/bwrap", f'#!/bin/sh\n[ -e {broken} ] && {{ {failure}; }}\nexec {shutil.which("bwrap")} "$@"\n')
    (world.root / "bin/bwrap").chmod(0o755)
    world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
    return broken.touch


def test_a_reading_command_that_prints_what_bubblewrap_would_stays_confined(world):
    world.write(".env", "KEY=short\n")
    (result,) = world.results(bash(f'echo "bwrap: x"; {SEARCH}; false'), mode="read-only")
    assert result.startswith("Exit 1: bwrap: x")
    assert "trohs" not in result


@pytest.mark.parametrize("said", ["bwrap: x", "EXDEV", "Invalid cross-device link"])
@pytest.mark.parametrize("status", [0, 1])
def test_auto_runs_a_command_once_whatever_it_prints(world, said, status):
    world.write("a.c", said)
    _, runs = world.results(bash(f"echo run >> /tmp/n; cat a.c; exit {status}"), bash("cat /tmp/n"), mode="auto")
    assert runs == "run"


def test_the_check_command_runs_once_whatever_it_prints(world):
    world.configure("check_command = 'echo run >> /tmp/n; echo EXDEV; false'")
    session = world.session("auto")
    session.results(bash("touch a"))
    assert session.results(bash("cat /tmp/n")) == ["run"]


def test_a_syntax_error_is_not_taken_for_a_failure_to_confine(world):
    (result,) = world.results(bash("fi"), mode="auto")
    assert result.startswith("Exit 2:")


def test_in_auto_a_script_can_rename_a_folder(world):
    world.write("d/x")
    (result,) = world.results(bash("""python3 -c 'import os; os.rename("d", "e")'"""), mode="auto")
    assert (result, world.has("d"), world.has("e/x")) == ("(no output)", False, True)


def test_a_reading_command_asks_where_the_secrets_cannot_be_hidden(world, too_many_to_hide):
    world.model.calls("bash", command=SEARCH)
    session = world.session("ask")
    session.send()
    assert "could not be confined" in session.approval().reason
    session.answer("yes")
    session.finish()
    assert "trohs" in world.model.results[0]


def test_read_only_refuses_a_command_that_it_cannot_confine(world, too_many_to_hide):
    (result,) = world.results(bash(SEARCH), mode="read-only")
    assert "did not run" in result
    assert "could not be confined" in result


def test_all_says_when_a_reading_command_ran_unconfined(world, too_many_to_hide):
    session = world.session("all")
    assert "trohs" in session.results(bash(SEARCH))[0]
    assert any("unconfined" in note for note in session.notes)


@pytest.mark.parametrize(("mode", "command"), [("ask", "ls"), ("auto", "touch made")])
def test_a_command_asks_when_bubblewrap_stops_working(world, break_bubblewrap, mode, command):
    world.model.calls("bash", command=command)
    session = world.session(mode)
    break_bubblewrap()
    session.send()
    assert "No space left on device" in session.approval().reason
    session.answer("no")
    session.finish()
    assert session.latest(events.CallEnded).status == "did not run"
    assert not world.has("made")


def test_a_probe_that_times_out_does_not_turn_confinement_off(world, monkeypatch):
    monkeypatch.setattr(detect, "PROBE_SECONDS", (0, 60))
    world.write(".env", "KEY=short\n")
    (result,) = world.results(bash(SEARCH), mode="ask")
    assert result == "(no output)\n[Hidden: it read a blank file in place of .env.]"


def test_auto_runs_git_mv_of_a_folder_once(world):
    world.write("pkg/m.py")
    world.commit()
    session = world.session("auto")
    session.results(bash("echo run >> /tmp/n; git mv pkg lib"))
    assert world.shell("git status -s") == "R  pkg/m.py -> lib/m.py\n"
    assert session.results(bash("cat /tmp/n")) == ["run"]


def test_a_check_that_cannot_be_confined_fails_without_running(world, too_many_to_hide):
    world.configure("check_command = 'touch checked'")
    world.model.calls("write", path="a", content="")
    assert world.ask("go", "edit").returncode == 0
    assert ("too many to hide" in world.model.heard, world.has("checked")) == (True, False)
