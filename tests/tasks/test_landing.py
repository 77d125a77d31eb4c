"""A task's work is merged beside the person's, whole or not at all, and can be taken back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.workspace.merging import merge
from tests.support.model import bash
from tests.support.tasks import LINES, finish, leftovers, task
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")
in_each = pytest.mark.parametrize("sandbox", ["worktree", "memory"])


@pytest.fixture(autouse=True)
def project(world):
    for name in ("a.txt", "b.txt", "old/c.txt"):
        world.write(name, LINES)
    world.commit()


def files(world):
    return tree(world.folder, (".git",))


@in_each
def test_it_lands_beside_what_the_person_did_before_and_since_and_is_undone(world, sandbox):
    world.shell("sed -i s/5/before/ a.txt")
    session = task(world, sandbox=sandbox)
    session.results(bash("sed -i s/1/task/ a.txt b.txt; chmod +x b.txt; rm -r old; mkdir new; echo task > new/d.txt"))
    world.shell("sed -i s/9/since/ a.txt b.txt; git commit -qm since b.txt; echo mine > old/mine.txt")
    before = files(world)
    assert session.restore("land").complete
    assert world.read("a.txt") == LINES.replace("1", "task").replace("5", "before").replace("9", "since")
    assert world.shell("git status -s; git diff --summary b.txt; grep -c 'task\\|since' b.txt").splitlines() == [
        *(" M a.txt", " M b.txt", " D old/c.txt", "?? new/", "?? old/mine.txt"),
        *(" mode change 100644 => 100755 b.txt", "2"),
    ]
    assert [row.path for row in session.plan("land").files if row.path != "old/"] == []
    finish(session)
    assert (leftovers(world), world.run("undo").returncode, files(world)) == ([], 0, before)


@in_each
def test_a_conflict_changes_nothing_and_its_agent_can_resolve_it(world, sandbox):
    session = task(world, sandbox=sandbox)
    session.results(bash("sed -i s/1/task/ a.txt b.txt old/c.txt"))
    world.shell("sed -i 's/1/mine/; s/9/more/' a.txt; rm old/c.txt; echo mine > e.txt")
    before, plan = files(world), session.plan("land")
    assert [row.path for row in plan.files if row.conflict] == ["a.txt", "old/c.txt"]
    with pytest.raises(HarnessError, match="Nothing was changed"):
        session.call(requests.Restore(plan.token))
    world.model.calls("bash", command="head -5 a.txt; cat e.txt")
    session.call(requests.HandOver())
    session.finish()
    assert "old/c.txt: the workspace has deleted it" in world.model.heard
    assert world.model.results[-1] == "<<<<<<< this task\nline task\n=======\nline mine\n>>>>>>> the workspace\nmine"
    assert ("still has the marks" in session.plan("land").obstacle, files(world)) == (True, before)
    session.results(bash("sed -i '1,5c line both' a.txt; rm -r old"))
    assert session.restore("land").complete
    assert (world.read("a.txt"), world.has("old/c.txt")) == (LINES.replace("1", "both").replace("9", "more"), False)


def test_a_save_while_the_landing_is_shown_lands_nothing(world):
    session = task(world)
    session.results(bash("sed -i s/1/task/ a.txt b.txt"))
    plan = session.plan("land")
    world.write("b.txt", "mine")
    with pytest.raises(HarnessError, match="Nothing was changed"):
        session.call(requests.Restore(plan.token))
    assert (world.read("a.txt"), len(world.sessions())) == (LINES, 1)


@in_each
def test_the_check_runs_on_the_merged_result(world, sandbox):
    world.configure("check_command = '! (grep -h task a.txt && cat clash.txt)'")
    session = task(world, sandbox=sandbox)
    session.results(bash("sed -i s/1/task/ a.txt"))
    assert session.call(requests.CheckMerged()) == ""
    world.write("clash.txt", "mine")
    assert session.call(requests.CheckMerged()) == "Exit 1: line task\nmine"
    assert ([row.path for row in session.plan("land").files], world.read("a.txt")) == (["a.txt"], LINES)


def test_undo_in_the_persons_session_takes_a_landing_back_before_its_own_work(world):
    own = world.session("all")
    own.results(bash("touch mine"))
    session = task(world)
    session.results(bash("touch landed"))
    session.restore("land")
    finish(session)
    again = world.session(resume=own.id)
    assert again.call(requests.FindUndo()) != own.id
    assert (world.run("undo").returncode, world.has("landed"), again.call(requests.FindUndo())) == (0, False, own.id)


def test_keeping_the_branch_commits_all_but_a_secret_file(world):
    world.write(".env", "KEY=hidden")
    session = task(world, "all")
    session.results(bash("echo one > one; git add one; git commit -qm first; echo two > two"))
    assert "Its 1 commit would land as uncommitted changes" in session.plan("land").warning
    finish(session, keeps_branch=True)
    (branch,) = leftovers(world)
    assert world.shell(f"git log --format=%s --name-only main..{branch}").split("\n") == [
        *("Fix the parser", "", "two", "first", "", "one", ""),
    ]


def test_a_one_shot_run_keeps_its_work_for_apply(world):
    world.configure("check_command = '! test -e clash'")
    world.one_shot(bash("sed -i s/1/task/ a.txt"), mode="auto", flags=["--sandbox", "worktree", "--json"])
    name = json.loads(world.last.stdout.splitlines()[0])["session"]
    assert f"`harness-tui apply {name}`" in world.last.stderr
    world.shell("sed -i s/1/mine/ a.txt")
    done = world.run("apply", name)
    assert (done.returncode, "conflict: a.txt" in done.stderr, "task" in world.read("a.txt")) == (1, True, False)
    world.shell("git checkout -q a.txt; sed -i s/9/mine/ a.txt; touch clash")
    done = world.run("apply", name)
    assert (done.returncode, "The check failed" in done.stderr, "task" in world.read("a.txt")) == (1, True, False)
    assert world.run("apply", name, "--no-check").returncode == 0
    assert (world.read("a.txt"), leftovers(world)) == (LINES.replace("1", "task").replace("9", "mine"), [])
    assert "has no copy" in world.run("apply", name).stderr


TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"d\n"]), max_size=7).map(b"".join)


@given(TEXTS, TEXTS, TEXTS)
def test_marks_appear_exactly_where_a_merge_fails_and_lose_no_new_line(base, ours, theirs):
    plain, marked = merge(base, ours, theirs), merge(base, ours, theirs, ("ours", "theirs"))
    assert marked == plain if plain is not None else b"<<<<<<< ours\n" in marked
    assert {*ours.split(), *theirs.split()} - set(base.split()) <= set(marked.split())
