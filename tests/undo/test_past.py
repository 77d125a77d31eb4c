"""Commands in a throw-away view: on the files from before the session's changes, and tests in `read-only`."""

import pytest

from tests.support.model import bash, call, edit
from tests.support.tasks import GOAL, broken_project, task
from tests.support.world import tree

LIST = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; cat calc.py 'odd -name'"


@pytest.fixture(autouse=True)
def project(world, needs):
    world.write("odd -name", "odd\n")
    world.write("pkg/deep/a", "1")
    world.shell("ln -s calc.py link; chmod 755 'odd -name'")
    broken_project(world)


@pytest.mark.parametrize("mode", ["auto", "all"])
@pytest.mark.parametrize("has_bwrap", [True, False])
def test_at_start_sees_the_workspace_as_it_was_and_leaves_no_trace(world, needs, mode, has_bwrap):
    needs("bwrap") if has_bwrap else world.without_programs("bwrap")
    world.write("calc.py", world.read("calc.py") + "# the person's uncommitted line\n")
    at_first, session = world.shell(LIST), world.session(mode)
    session.results(edit("calc.py", "a - b", "a + b"))
    session.results(bash("rm -r pkg link; mkdir -p link new/er; touch link/x pkg new/er/y; chmod 644 ./odd*"))
    now = tree(world.folder)
    listed, tested = session.results(bash(f"{LIST}; touch stray", at="start"), bash(GOAL, at="start"))
    assert listed.partition("\n[It ran offline")[0] == at_first.rstrip()
    assert (tested.startswith("Exit 1"), tree(world.folder) == now) == (True, True)


def test_it_works_in_a_task(world, confinement):
    session = task(world)
    _, old, new = session.results(edit("calc.py", "a - b", "a + b"), bash(GOAL, at="start"), bash(GOAL))
    assert (old.startswith("Exit 1"), new.startswith("Exit")) == (True, False)


@pytest.mark.parametrize(("name", "now"), [(".env", "TOKEN=new-value-12345"), (".npmrc", "fund=false")])
def test_it_asks_nothing_and_shows_no_secret_old_or_new(world, confinement, name, now):
    world.write(name, "_authToken=old-value-12345\n")
    session = world.session("all")
    session.results(bash(f"echo {now} > {name}"))
    (shown,) = session.results(bash(f"python3 -c \"print(open('{name}').read()[::-1])\"", at="start"))
    assert ("eulav" in shown, "thrown away" in shown) == (False, True)


def test_with_no_view_it_is_refused_and_says_what_to_do(world, sshd):
    world.env["PATH"] = f"{sshd.path}:{world.env['PATH']}"
    (refused,) = world.results(bash("touch stray", at="start"), sandbox=f"ssh://box{world.folder}")
    assert ("`git show`" in refused, world.has("stray")) == (True, False)


def test_read_only_runs_tests_in_a_view_and_still_refuses_other_commands(world, confinement):
    world.write("test_writes.py", "def test_it():\n    open('stray', 'w').close()\n")
    before = tree(world.folder, skip=())
    tested, other, written = world.results(
        bash("pytest -q"), bash("pytest -q && rm calc.py"), call("write", path="a", content=""), mode="read-only"
    )
    assert ("1 failed, 1 passed" in tested, "did not run" in other, "did not run" in written) == (True, True, True)
    assert "did not run" in world.results(bash("python3 -c 1", at="start"), mode="read-only")[0]
    assert tree(world.folder, skip=()) == before
