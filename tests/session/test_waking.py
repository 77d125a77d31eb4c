"""The end of a job starts a turn."""

import os
import signal

import pytest

from harness_tui.protocol import events, requests
from harness_tui.store import board
from tests.support.model import Reply, bash, call
from tests.support.servers import free_port

SLOW_TESTS = "until [ -e ../open ]; do sleep 0.02; done\necho 1 failed; exit 1\n"


@pytest.fixture
def session(world):
    """Its turn has ended, while its tests are still running."""
    world.write("Makefile", "test:\n\t@sh tests.sh\n")
    world.write("tests.sh", SLOW_TESTS)
    made = world.session("all")
    made.results(bash("make test", background=True))
    return made


def end_job(world, session):
    world.shell("touch ../open")
    session.until(lambda: not session.status.running_jobs)
    session.call(requests.Ping())
    session.finish()


def test_a_job_that_fails_after_the_turn_wakes_the_model_and_the_board_says_so_meanwhile(world, session):
    def card():
        return board.read(str(world.folder), session.id)

    session.until(lambda: (card().state, card().step) == ("working", "waiting for job 1"))
    world.model.calls("write", path="fix", content="1")
    end_job(world, session)
    assert ("1 failed" in world.model.heard, world.has("fix"), card().state) == (True, True, "idle")
    assert len(session.seen(events.UserMessage)) == 1
    session.restore("undo")
    assert not world.has("fix")


def test_it_wakes_with_no_client_attached(world, session):
    world.model.calls("write", path="fix", content="1")
    session.detach()
    world.shell("touch ../open")
    session.until(lambda: world.has("fix"))
    session.attach()


@pytest.mark.parametrize("way", ["Esc", "undo"])
def test_once_the_person_has_stepped_in_it_waits_for_their_next_message(world, session, way):
    session.results(call("write", path="fix", content="1"))
    session.call(requests.Interrupt()) if way == "Esc" else session.restore("undo")
    end_job(world, session)
    assert (len(world.model.requests), session.status.awaited) == (4, "")
    session.turn()
    assert "1 failed" in world.model.heard


def test_esc_on_the_screen_stops_any_job_from_waking(world):
    screen = world.screen("all")
    for command in ("sleep 600; echo dev server", "sleep 600"):
        screen.session.results(bash(command, background=True))
        screen.loses("working…")
        screen.sees("waiting for job 2" if "dev" not in command else "1 job")
        screen.press("escape")
        screen.session.until(lambda: not screen.session.status.may_wake)


def test_steps_count_from_the_last_message(world):
    world.configure("max_steps = 5")
    session = world.session("all")
    gated = bash("until rm ../open 2>/dev/null; do sleep 0.02; done; exit 1", background=True)
    world.model.otherwise = lambda _: Reply("Waiting.") if len(world.model.requests) % 2 == 0 else Reply(calls=[gated])
    session.turn()
    for turns in (2, 3):
        world.shell("touch ../open")
        session.until(lambda turns=turns: len(session.seen(events.TurnEnded)) == turns)
    assert "limit of 5 steps" in session.notes[-1]
    end_job(world, session)
    assert len(world.model.requests) == 5


@pytest.mark.parametrize("by", ["/jobs", signal.SIGTERM, signal.SIGINT], ids=str)
def test_a_server_that_the_person_stops_wakes_nobody(world, by):
    session = world.session("all")
    serve = f"import http.server as s, os, signal; signal.signal(2, signal.default_int_handler); print(os.getpid()); s.test(port={free_port()}, bind='127.0.0.1')"  # noqa: E501
    (started,) = session.results(bash(f'python3 -uc "{serve}"', background=True))
    assert not session.status.awaited
    if by == "/jobs":
        session.call(requests.ReadJob(1, stop=True))
    else:
        os.kill(int(started.split("\n")[1]), by)
    end_job(world, session)
    assert len(world.model.requests) == 2


def test_a_job_whose_end_the_model_has_heard_wakes_nobody(world, session):
    session.results(bash("touch ../open"), call("job", id=1, wait=60))
    end_job(world, session)
    assert len(session.seen(events.TurnEnded)) == 2


def test_a_one_shot_run_waits_for_tests_that_it_started_in_the_background(world):
    def answer():
        world.shell("touch ../open")
        yield "They are running."

    world.write("Makefile", "test:\n\t@sh tests.sh\n")
    world.write("tests.sh", SLOW_TESTS)
    world.model.script += [Reply(calls=[bash("make test", background=True)]), Reply(answer()), Reply("One fails.")]
    assert (world.ask("go", "all").stdout.endswith("One fails.\n"), "1 failed" in world.model.heard) == (True, True)
