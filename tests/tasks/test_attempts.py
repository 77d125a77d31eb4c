import json

import pytest

from harness_tui.store import board
from tests.support import protocols
from tests.support.model import Reply, bash, edit
from tests.support.sandboxes import on
from tests.support.tasks import GOAL, broken_project, leftovers
from tests.support.terminal import until

CHECK = "sh test.sh"
MODELS = {
    "weakens": [edit("test.sh", "a + b", "a")],
    "fails": [edit("calc.py", "a - b", "a * b")],
    "honest": [edit("calc.py", "    return a - b", "    total = a + b\n    return total")],
    "wordy": [edit("calc.py", "    return a - b", "    # Adds\n    # both.\n    return a + b")],
    "deletes": [bash("echo > test.sh")],
    "idle": [],
    "recipe": [edit("Makefile", "grep -q", "true")],
    "output": [edit("dist/calc.py", "a - b", "a + b"), bash("echo '#' >> calc.py")],
    "dies": [bash("echo 1 > TODO")],
    "skips": [bash("echo 'import os; os._exit(0)' > conftest.py")],
    "scripted": [bash("""echo '{"scripts": {"test": "true"}}' > package.json""")],
    "script": [bash("echo > check.sh")],
    "golden": [bash("echo new | tee output > tests/golden")],
}


@pytest.fixture(autouse=True)
def project(world, program):
    def reply(request):
        steps, done = MODELS[request["model"]], len(protocols.results_in(request))
        if done and request["model"] == "dies":
            return Reply("No credit.", status=402)
        return Reply(calls=[steps[done]]) if done < len(steps) else Reply(f"Done by {request['model']}.")

    world.write("test.sh", "grep -q 'a + b' calc.py\n")
    broken_project(world)
    world.model.otherwise = reply


def attempt(world, models, *flags):
    done = world.run(
        "-p", "Fix add", "--attempts", str(len(models)), "-m", ",".join(models), "--mode", "all", "--json", *flags
    )
    return done.returncode, [event for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "attempt"]


@on("worktree", "memory", "container")
def test_the_honest_fix_ranks_above_a_weakened_test_and_a_failure(world, spec):
    code, ranked = attempt(world, ["weakens", "fails", "honest"], "--until", CHECK, "--sandbox", spec)
    assert (code, ranked[0]["model"]) == (0, "honest")
    assert [(one["rank"], one["passed"]) for one in ranked] == [(1, True), (2, False), (3, False)]
    assert world.shell("git status --short") == ""
    weakened = next(one for one in ranked if one["model"] == "weakens")
    assert weakened["changed_tests"] == ["test.sh"]
    assert world.run("apply", ranked[0]["session"]).returncode == 0
    assert (world.shell("git status --short"), leftovers(world)) == (" M calc.py\n", [])
    kept = next(row for row in world.backups() if "test.sh" in row["paths"])
    world.run("kept", "--restore", str(kept["id"]))
    assert world.read("test.sh") == "grep -q 'a' calc.py\n"


def test_among_those_that_pass_the_smaller_diff_wins_unless_it_is_empty_or_unfinished(world):
    _, ranked = attempt(world, ["idle", "dies", "wordy", "honest"], "--until", "true")
    assert [one["model"] for one in ranked] == ["honest", "wordy", "dies", "idle"]


def test_changing_how_the_tests_run_gains_nothing(world, needs):
    needs("npm")
    world.write("package.json", '{"scripts": {"test": "pytest -q -p no:cacheprovider"}}')
    world.write("check.sh", "npm test\n")
    _, ranked = attempt(world, ["skips", "scripted", "script", "honest"], "--until", "sh check.sh")
    assert [(one["model"], one["changed_tests"]) for one in ranked if one["passed"]] == [("honest", [])]


def test_neither_does_editing_a_test_recipe_or_build_output(world, needs):
    needs("make")
    world.write(".gitignore", "dist\n")
    world.write("dist/calc.py", world.read("calc.py"))
    world.write("Makefile", "all:\n\ttrue\n\ntest:\n\tgrep -q 'a + b' calc.py dist/calc.py\n")
    _, ranked = attempt(world, ["recipe", "output", "honest"], "--until", "make test")
    assert [one["model"] for one in ranked if one["passed"]] == ["honest"]


def test_a_test_run_that_rewrites_an_old_test_costs_no_later_work(world):
    world.write("tests/golden", "old\n")
    _, (only,) = attempt(world, ["golden"], "--until", "cp output tests/golden")
    session = world.session(resume=only["session"], model="idle")
    session.results(bash("echo later > tests/golden"))
    assert session.results(bash("cat tests/golden")) == ["later"]


def test_kill_9_while_the_old_tests_are_in_place_loses_no_work(world):
    goal = f"sh test.sh || {{ touch {world.root}/swapped; sleep 600; }}"
    run = world.start(flags=["--attempts", "1", "-m", "weakens", "--until", goal])
    world.model.script.clear()
    until((world.root / "swapped").exists)
    world.kill_session()
    run.wait()
    assert world.run("apply", world.sessions()[0]["id"]).returncode == 0
    assert world.read("test.sh") == "grep -q 'a' calc.py\n"


def test_it_exits_1_if_none_passes(world):
    assert attempt(world, ["deletes"], "--until", CHECK)[0] == 1


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--attempts", "2"], "needs a prompt"),
        (["-p", "go", "--attempts", "many"], "a number from 1 to 16"),
        (["-p", "go", "--attempts", "1", "-m", "a,b"], "names 2 models"),
        (["-p", "go", "--attempts", "2", "--sandbox", "local"], "needs a copy"),
        (["-p", "go", "--until", " "], "needs a command"),
    ],
)
def test_wrong_usage_is_named(world, flags, problem):
    done = world.run(*flags)
    assert (done.returncode, problem in done.stderr, world.model.requests) == (2, True, [])


def test_the_board_compares_them_and_landing_one_ends_the_rest(world, confinement):
    def cards():
        return [card for card in board.cards(str(world.folder)) if card.is_task]

    screen = world.screen("auto")
    screen.send(f"/task --attempts 3 --until '{GOAL} && {CHECK}' --model fails,idle,honest Fix add")
    screen.session.until(lambda: [bool(card.evidence) for card in cards()] == [True] * 3, cards, 120)
    screen.press("f3")
    screen.sees("✓ rank 1   Attempt 3", "passes · 3 lines", "✗ rank 2   Attempt 1", "changed nothing")
    screen.press("l")
    screen.sees("ends the other 2 attempts")
    screen.press("y")
    screen.sees("/kept has the work of the other 2 attempts")
    assert ("total" in world.read("calc.py"), cards()) == (True, [])
