"""A task's work is merged beside the person's, whole or not at all, and can be taken back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.errors import HarnessError
from harness_tui.formats import line_merge
from harness_tui.formats.line_merge import merge
from harness_tui.protocol import requests
from tests.support import review
from tests.support.model import bash, call, edit
from tests.support.tasks import LINES, finish, land, leftovers, task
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
def test_it_lands_beside_what_the_person_did_before_and_since_and_is_undone(world, sandbox, program):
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
    assert "old/c.txt: the workspace has deleted or moved it" in world.model.heard
    assert world.model.results[-1] == "<<<<<<< this task\nline task\n=======\nline mine\n>>>>>>> the workspace\nmine"
    assert ("still has the marks" in session.plan("land").obstacle, files(world)) == (True, before)
    session.results(bash("sed -i '1,5c line both' a.txt; rm -r old"))
    assert session.restore("land").complete
    assert (world.read("a.txt"), world.has("old/c.txt")) == (LINES.replace("1", "both").replace("9", "more"), False)


def test_a_save_while_the_landing_is_shown_lands_nothing(world, program):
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
    assert session.call(requests.PlanLanding()).check_failure == ""
    world.write("clash.txt", "mine")
    assert session.call(requests.PlanLanding()).check_failure == "Exit 1: line task\nmine"
    assert ([row.path for row in session.plan("land").files], world.read("a.txt")) == (["a.txt"], LINES)


@in_each
def test_a_landing_ends_the_task_only_once_every_ticked_file_has_landed(world, sandbox):
    session = task(world, sandbox=sandbox)
    session.results(bash("sed -i s/1/task/ a.txt b.txt"))
    with pytest.raises(HarnessError, match="Open it again"):
        session.call(requests.Land("unknown", ()))
    session.call(requests.PlanLanding())
    with pytest.raises(HarnessError, match="Open it again"):
        session.call(requests.Land("", ()))
    outcome = session.call(requests.Land(session.call(requests.PlanLanding()).token, ("a.txt",)))
    assert (outcome.ends_session, "task" in world.read("a.txt"), world.read("b.txt")) == (False, True, LINES)
    outcome = session.call(requests.Land(session.call(requests.PlanLanding()).token, ("b.txt",)))
    session.leave()
    assert (outcome.ends_session, "task" in world.read("b.txt"), leftovers(world)) == (True, True, [])


def test_a_landing_is_a_step_of_the_persons_own_session(world, program):
    own = world.session("all")
    own.results(bash("touch mine"))
    for name in ("one", "two"):
        session = task(world)
        session.results(bash(f"echo task > {name}; sed -i s/1/task/ a.txt"))
        land(session)
    world.shell("echo mine >> b.txt")
    again = world.session(resume=own.id)
    again.turn()
    assert "landed the task “go” in this folder, as uncommitted changes. It changed a.txt, one." in world.model.heard
    assert sorted(review.ticked(again)) == ["a.txt", "mine", "one", "two"]
    again = world.session(resume=own.id)
    assert (sum(note.startswith("Landed “go”") for note in again.notes), len(world.sessions())) == (2, 3)
    assert (again.restore("undo").complete, world.has("two"), world.has("one")) == (True, False, True)
    assert (world.run("undo").returncode, world.has("one"), world.has("mine")) == (0, False, True)
    assert (again.restore("redo").complete, world.has("one")) == (True, True)


@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize("folder", ["", "old"])
def test_a_crlf_file_under_text_auto_lands(world, both, folder):
    world.write(".gitattributes", "* text=auto\n")
    path = world.write("w.txt", LINES.replace("\n", "\r\n"))
    world.commit()
    world.folder /= folder
    session = task(world, "all")
    session.results(bash(f"sed -i s/1/task/ {path}"))
    world.shell(f"sed -i s/9/mine/ {path}" if both else "true")
    land(session, "one commit")
    expected = LINES.replace("1", "task")
    assert path.read_bytes().decode() == expected.replace("9", "mine" if both else "9").replace("\n", "\r\n")
    assert world.shell("git cat-file blob HEAD:w.txt | tr '\\r' R") == expected


def test_a_conflict_shows_both_sides_and_the_base_and_is_resolved_hunk_by_hunk(world):
    world.write("picture", b"\0\1")
    world.commit()
    session = task(world)
    session.results(bash("sed -i 's/1/täsk/; s/5/task/; s/9/task/' a.txt; echo task | tee -a picture b.txt"))
    world.shell("sed -i 's/1/mine/; s/5/mine/; s/7/mine/' a.txt; echo mine >> picture; rm b.txt")
    before, plan = files(world), session.call(requests.PlanLanding())
    lines, deleted, binary = plan.conflicts
    assert "<<<<<<< yours\nline mine\n||||||| before both\nline 1\n=======\nline täsk\n" in plan.files[0].after
    assert [(one.yours, one.base, one.task) for one in lines.overlaps] == [
        ("line mine\n", "line 1\n", "line täsk\n"),
        ("line mine\n", "line 5\n", "line task\n"),
    ]
    assert deleted.whole == "The task changed it, and you deleted or moved it."
    with pytest.raises(HarnessError, match="has changed since its conflict was shown"):
        session.call(requests.Resolve("a.txt", "stale", ("", "")))
    session.call(requests.Resolve("a.txt", lines.stamp, ("bóth\n", "")))
    session.call(requests.Resolve("b.txt", deleted.stamp, takes_yours=True))
    session.close(discard=False)
    session = world.session(resume=session.id)
    assert ([one.path for one in session.call(requests.PlanLanding()).conflicts], files(world)) == (["picture"], before)
    session.call(requests.Resolve("picture", binary.stamp))
    land(session)
    assert world.read("a.txt") == "bóth\nline 2\nline 3\nline 4\nline 6\nline mine\nline 8\nline task\n"
    assert (world.has("b.txt"), world.read("picture")) == (False, "\0\1task\n")


@pytest.mark.parametrize(
    ("beside", "change", "command"),
    [
        ("README", """echo '{"devDependencies": {"vitest": "1"}}' > package.json""", "npm install"),
        ("yarn.lock", """echo '{"dependencies": {"a": "1"}}' > package.json""", "yarn install"),
        ("README", """echo '{"scripts": {"test": "x"}}' > package.json""", ""),
        ("README", "echo x > old/uv.lock", "(cd ./old && uv sync --inexact)"),
    ],
)
def test_a_landing_names_the_install_that_it_needs(world, beside, change, command):
    world.write("package.json", "{}")
    world.write(beside)
    session = task(world)
    session.results(bash(change))
    assert land(session).install == command


def test_a_one_shot_run_keeps_its_work_for_apply(world, program):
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
    assert "Checking the merged result: ! test -e clash" in done.stderr
    assert world.run("apply", name, "--no-check").returncode == 0
    assert (world.read("a.txt"), leftovers(world)) == (LINES.replace("1", "task").replace("9", "mine"), [])
    assert "has no copy" in world.run("apply", name).stderr


TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"d\n"]), max_size=7).map(b"".join)


@in_each
@pytest.mark.parametrize("with_check", [False, True])
@pytest.mark.parametrize("mover", ["person", "task"])
def test_an_edit_follows_the_other_sides_rename(world, sandbox, mover, with_check):
    world.configure('check_command = "grep -q edited moved.txt"' if with_check else "")
    move, change = "mv a.txt moved.txt; sed -i s/9/moved/ moved.txt", "sed -i s/1/edited/ a.txt"
    session = task(world, sandbox=sandbox)
    session.results(edit("a.txt", "line 1", "line edited") if mover == "person" else bash(move))
    world.shell(move if mover == "person" else change)
    assert not with_check or session.call(requests.PlanLanding()).check_failure == ""
    assert session.restore("land").complete
    assert (world.has("a.txt"), world.read("moved.txt")) == (False, LINES.replace("1", "edited").replace("9", "moved"))
    assert session.plan("land").files == ()


def test_a_task_that_tidies_its_tree_does_not_take_the_persons_uncommitted_work_unasked(world, program):
    world.shell("echo mine | tee -a a.txt b.txt notes.md")
    session = task(world)
    session.results(bash("git checkout -q .; git clean -fdq; sed -i s/1/task/ b.txt"))
    plan = session.plan("land")
    assert [(row.path, row.ticked) for row in plan.files] == [("a.txt", False), ("b.txt", True), ("notes.md", False)]
    assert all("erases your uncommitted work" in row.note for row in plan.files)
    assert "erases some of your uncommitted work in b.txt" in world.run("apply", session.id).stderr
    assert (world.read("a.txt"), world.read("notes.md")) == (f"{LINES}mine\n", "mine\n")


def test_an_ignored_database_neither_lands_unasked_nor_bars_the_landing(world, program):
    world.shell("echo '*.db' > .gitignore; head -c 99 /dev/zero | tee one.db > both.db")
    session = task(world)
    session.results(bash("echo task | tee -a a.txt one.db both.db"))
    world.shell("echo mine >> both.db")
    plan = session.plan("land")
    assert ([(row.path, row.ticked) for row in plan.files], plan.obstacle) == ([("a.txt", True), ("one.db", False)], "")
    assert world.run("apply", session.id, "--all").returncode == 0
    assert [world.read(name)[-5:] for name in ("one.db", "both.db")] == ["task\n", "mine\n"]
    assert ["both.db"] in [entry["paths"] for entry in world.backups()]


def with_marks(clash):
    return line_merge.marked(clash.ours, clash.theirs, ("ours", "theirs"))


@given(TEXTS, TEXTS, TEXTS)
def test_marks_appear_exactly_where_a_merge_fails_and_lose_no_new_line(base, ours, theirs):
    plain, marked = merge(base, ours, theirs), merge(base, ours, theirs, with_marks)
    assert marked == plain if plain is not None else b"<<<<<<< ours\n" in marked
    assert {*ours.split(), *theirs.split()} - set(base.split()) <= set(marked.split())


def test_utf_16_is_merged_but_never_marked():
    base, first, last, rival = (LINES.replace(*edit).encode("utf-16") for edit in ("11", "1a", "9b", "1c"))
    assert merge(base, first, last).decode("utf-16") == LINES.replace("1", "a").replace("9", "b")
    assert merge(base, first, rival, with_marks) is None


def test_work_that_came_after_an_empty_landing_was_shown_is_not_dropped(world):
    world.write("a", "old\n")
    world.commit()
    session = task(world, "edit")
    shown = session.call(requests.PlanLanding())
    session.results(call("write", path="new", content="new\n"))
    with pytest.raises(HarnessError, match="changed since"):
        session.call(requests.Land(shown.token, ()))
    assert [row.path for row in session.plan("land").files] == ["new"]
