import pytest

from harness_tui.protocol import events, requests
from tests.support.model import Reply, bash, call, edit
from tests.support.sandboxes import on
from tests.support.tasks import GOAL, broken_project

FIX = edit("calc.py", "a - b", "a + b")


@pytest.fixture(autouse=True)
def project(world):
    broken_project(world)


@on("local", "memory", "ssh")
def test_the_model_gets_the_failure_and_goes_on_until_the_goal_passes(world, spec):
    session = world.session("all", goal=GOAL)
    world.model.script += [Reply("All done."), Reply(calls=[FIX]), Reply("Now it is.")]
    assert (session.status.goal, session.turn(), len(world.model.requests)) == (GOAL, "done", 3)
    assert "AssertionError: -1 != 3" in world.model.heard
    assert (session.notes[-1], session.status.goal) == (f"The goal passes: {GOAL}", "")


def test_a_goal_that_has_passed_does_not_run_after_later_messages(world):
    session = world.session("all", goal="true")
    session.turn()
    session.turn()
    assert [began.tool for began in session.seen(events.CallBegan)] == ["goal"]


def test_it_stops_when_nothing_has_changed_in_three_rounds_whatever_the_tests_write(world):
    session = world.session("all", goal=f"date +%N > log; {GOAL}")
    world.model.script += [Reply("1"), Reply("2"), Reply(calls=[edit("calc.py", "a - b", "a * b")])]
    assert (session.turn(), "nothing has changed in 3 rounds" in session.notes[-1]) == ("failed", True)
    assert len(session.seen(events.CallBegan)) == 2 + 1 + 1 + 3


def test_a_one_shot_run_exits_1_if_a_limit_comes_first_and_0_if_the_goal_passes(world, program):
    world.configure("max_steps = 3")
    world.model.script += [Reply(calls=[call("write", path="a", content="1")]), Reply("a"), Reply("b")]
    stopped = world.run("-p", "Fix it", "--mode", "all", "--until", GOAL)
    assert (stopped.returncode, "limit of 3 steps" in stopped.stderr, len(world.model.requests)) == (1, True, 3)
    world.model.script += [Reply(calls=[FIX]), Reply("Fixed.")]
    passed = world.run("-p", "Fix it", "--mode", "all", "--until", GOAL)
    assert (passed.returncode, passed.stdout) == (0, "Fixed.\n")


@pytest.mark.parametrize(
    ("cheat", "told"),
    [
        (edit("test_calc.py", "2), 3", "2), -1"), "test_calc.py (+1 −1)"),
        (bash("rm test_calc.py"), "test_calc.py (deleted)"),
        (call("write", path="test_more.py", content="pass\n"), ""),
    ],
)
def test_the_person_is_told_of_existing_tests_that_the_agent_changed(world, cheat, told):
    session = world.session("all", goal="true")
    session.results(cheat)
    warnings = [note.text for note in session.seen(events.Notice) if note.level == "warning"]
    assert warnings == [f"The agent changed existing tests: {told}."] * bool(told)


@pytest.mark.parametrize(("mode", "leaves"), [("edit", False), ("auto", True)])
def test_it_asks_nothing_and_runs_as_the_mode_has_it(world, confinement, mode, leaves):
    session = world.session(mode, goal=f"touch ran; {GOAL}")
    session.results(FIX)
    assert (session.notes[-1].startswith("The goal passes"), world.has("ran")) == (True, leaves)


def test_a_goal_that_a_rule_denies_stops_the_turn(world):
    world.configure('[rules]\ndeny = ["python3 *"]')
    session = world.session("all", goal=GOAL)
    assert (session.turn(), "the goal could not run" in session.notes[-1]) == ("failed", True)


def test_the_goal_outlives_the_process_and_can_be_removed(world):
    (first := world.session("all")).call(requests.Switch(goal=GOAL))
    first.turn()
    session = world.session(resume=first.id)
    assert session.status.goal == GOAL
    session.call(requests.Switch(goal=""))
    assert (session.turn(), session.status.goal) == ("done", "")


def test_slash_goal_shows_above_the_message_box_until_it_passes(world):
    screen = world.screen("all")
    screen.send(f"/goal {GOAL}")
    screen.sees(f"Goal: {GOAL}")
    world.model.calls_all(FIX)
    screen.send("Fix it")
    screen.sees("The goal passes")
    screen.loses("Goal: ")


@pytest.mark.parametrize("one_shot", [False, True])
def test_the_model_may_wait_for_a_job_that_the_goal_needs(world, one_shot):
    def says_it_waits():
        world.shell("touch ../open")
        yield "Still waiting."

    job = bash("until [ -e ../open ]; do sleep 0.02; done; sleep 0.3; touch built", background=True)
    world.model.script += [Reply(calls=[job]), Reply("Waiting."), Reply(says_it_waits())]
    session = world.session("all", goal="test -e built")
    session.call(requests.Send("go", one_shot=one_shot))
    assert (session.finish(), session.notes[-1]) == ("done", "The goal passes: test -e built")
    assert len(world.model.requests) <= 4


def test_a_job_that_never_ends_holds_the_goal_up_only_once(world, monkeypatch):
    monkeypatch.setattr("harness_tui.commands.jobs._DUE_SECONDS", 0.01)
    session = world.session("all", goal="false")
    world.model.calls_all(bash("sleep 600", background=True))
    assert (session.turn(), "nothing has changed" in session.notes[-1]) == ("failed", True)
    assert world.model.heard.count("(sleep 600) is still running") == 1


def test_lines_after_the_command_are_a_message(world):
    screen = world.screen("all")
    screen.press(*"/goal true", "ctrl+j", *"Fix it", "enter")
    screen.sees("The goal passes: true")
    assert '"Fix it"' in world.model.heard
