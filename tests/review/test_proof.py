import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from tests.support.model import bash, call, edit
from tests.support.sandboxes import on
from tests.support.tasks import GOAL, TEST, broken_project
from tests.support.world import tree

FIX = edit("calc.py", "a - b", "a + b")
NEW_TEST = call("write", path="tests/test_new.py", content=TEST)
RUN_NEW = "python3 -m unittest discover -q -s tests"


@pytest.fixture(autouse=True)
def project(world):
    broken_project(world)


def prove(session):
    session.call(requests.Prove())
    session.finish()
    return session.call(requests.ReadProof())


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (FIX, "fails before, passes after"),
        (edit("calc.py", "a - b", "a * b"), "fails after, and also fails before"),
    ],
)
def test_the_new_tests_run_on_the_old_code_and_then_on_the_new(world, confinement, change, verdict):
    world.configure(f"check_command = '{RUN_NEW}'")
    session = world.session("edit")
    session.results(change, NEW_TEST)
    before = tree(world.folder, skip=())
    assert (prove(session).text, tree(world.folder, skip=()) == before) == (f"Proof: {RUN_NEW} {verdict}", True)


def test_a_weakened_test_proves_nothing_and_is_named(world, confinement):
    session = world.session("auto", goal=GOAL)
    session.results(edit("calc.py", "def", "# Fixed.\ndef"), edit("test_calc.py", "2), 3", "2), -1"))
    proof = prove(session)
    assert ("passes before too" in proof.text, proof.level, "test_calc.py" in proof.tests) == (True, "warning", True)


@on("worktree", "memory", "container")
def test_a_copy_has_its_proof_and_its_files_back(world, spec, needs):
    session = world.session("all", goal="sh -c 'grep -q \"a + b\" calc.py'")
    session.results(FIX)
    assert prove(session).level == "success"
    assert "a + b" in session.results(call("read", path="calc.py"))[0]
    assert session.call(requests.ReadProof()).level == "success"


def test_without_a_command_or_a_change_it_says_what_is_missing(world, confinement):
    session = world.session("auto")
    with pytest.raises(HarnessError, match="Set one with /goal"):
        prove(session)
    session.call(requests.Switch(goal=GOAL))
    with pytest.raises(HarnessError, match="nothing to prove"):
        prove(session)


def test_one_key_shows_the_proof_and_a_later_change_makes_it_stale(world, confinement):
    screen = world.screen("auto", goal=GOAL)
    screen.session.results(FIX)
    screen.press("f2")
    screen.sees("No proof yet", "p prove")
    screen.press("p")
    screen.sees("fails before, passes after")
    world.write("calc.py", world.read("calc.py") + "# By the person.\n")
    screen.sees("Stale proof")
    screen.press("p")
    screen.sees("fails before, passes after")


def test_a_missing_build_or_a_changed_test_script_proves_nothing(world, confinement):
    world.write(".gitignore", "dist\n")
    session = world.session("auto", goal="test -e dist/calc.py && sh check.sh")
    world.write("check.sh", "false\n")
    session.results(edit("calc.py", "def", "# Fixed.\ndef"), bash("mkdir dist; cp calc.py dist; echo true > check.sh"))
    assert "passes before too" in prove(session).text
