"""A task's commits land, or stay on its branch, without the person's uncommitted work."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from tests.support.model import bash
from tests.support.tasks import LINES, finish, land, leftovers, task
from tests.support.world import git_state, tree

pytestmark = pytest.mark.usefixtures("confinement")
TWO_COMMITS = (
    "sed -i s/1/one/ a.txt; git commit -qam first; "
    "sed -i s/3/two/ a.txt; echo 2 > new; git add -A; git commit -qm second"
)


@pytest.fixture(autouse=True)
def project(world):
    for name in ("a.txt", "b.txt", "src/c.txt"):
        world.write(name, LINES)
    world.commit()


def log(world, span="HEAD"):
    """For each commit since the first, oldest first, its title and its changed lines."""
    shown = world.shell(f"git log --reverse --format=@%s -U0 -p {span} ^$(git rev-list --max-parents=0 HEAD)")
    lines = (line for line in shown.splitlines() if line[:1] in "@+-" and line[:2] not in ("", "@@", "++", "--"))
    return " ".join(lines).replace("line ", "")


def uncommitted(world):
    shown = world.shell("git diff --cached -U0; echo +then; git diff -U0; git status -s | grep '^?' || :").splitlines()
    return " ".join(line for line in shown if line[0] in "?+-" and line[:2] not in ("++", "--")).replace("line ", "")


def state(world):
    refs = [line for line in git_state(world.folder, world.env).splitlines() if "/task" not in line]
    return tree(world.folder, (".git",)), refs


def hook(world, name, script):
    world.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.mark.parametrize(
    ("how", "commits", "rest"),
    [
        ("commits", "@first -1 +one @second -3 +two +2", " ?? later"),
        ("one commit", "@All in one -1 +one -3 +two +3 +2", ""),
    ],
)
def test_commits_land_on_the_branch_as_it_is_now_and_undo_takes_them_back(world, how, commits, rest, program):
    world.shell("sed -i s/7/staged/ a.txt; git add a.txt; sed -i s/9/mine/ a.txt; rm src/c.txt; echo x > notes")
    session = task(world)
    session.results(bash(f"{TWO_COMMITS}; echo 3 > later"))
    world.shell("sed -i s/5/since/ b.txt; git commit -qm since b.txt")
    before, mine = state(world), uncommitted(world)
    land(session, how)
    assert (log(world), leftovers(world)) == (f"@since -5 +since {commits}", [])
    assert uncommitted(world) == mine.replace(" ?? notes", f"{rest} ?? notes")
    assert (world.run("undo").returncode, state(world)) == (0, before)


@pytest.mark.parametrize(
    "meanwhile", ["git commit -qam mine", "git stash -q", "sed -i s/mine/again/ a.txt", "echo more >> b.txt"]
)
@pytest.mark.parametrize("check", ["", "true"])
def test_what_the_person_does_with_their_work_meanwhile_stays_theirs(world, meanwhile, check):
    world.configure(f"check_command = '{check}'")
    world.shell("sed -i s/9/mine/ a.txt")
    session = task(world)
    session.results(bash(TWO_COMMITS))
    world.shell(meanwhile)
    session.call(requests.PlanLanding())  # With a check, this brings the person's changes into the copy.
    session.results(bash("sed -i s/5/three/ a.txt; git commit -qam third"))
    earlier, mine = log(world), uncommitted(world)
    land(session, "commits")
    assert (log(world), uncommitted(world)) == (
        f"{earlier} @first -1 +one @second -3 +two +2 @third -5 +three".strip(),
        mine,
    )


@pytest.mark.parametrize(
    ("line", "commits"),
    [(1, "@first -mine +both @second -3 +two +2"), (3, "@first -1 +one @second -mine +both +2")],
)
@pytest.mark.parametrize("resolver", ["person", "agent"])
def test_a_resolution_goes_into_the_commit_that_had_the_conflict(world, line, commits, resolver):
    session = task(world)
    session.results(bash(f"{TWO_COMMITS}; sed -i s/5/rest/ a.txt"))
    world.shell(f"sed -i s/{line}/mine/ a.txt; git commit -qam mine; sed -i s/9/wip/ a.txt")
    if resolver == "person":
        (conflict,) = session.call(requests.PlanLanding()).conflicts
        session.call(requests.Resolve("a.txt", conflict.stamp, ("line both\n",)))
    else:
        world.model.calls("bash", command="sed -i '/^<<</,/^>>>/c line both' a.txt")
        session.call(requests.HandOver())
        session.finish()
    land(session, "commits")
    assert (log(world), uncommitted(world)) == (f"@mine -{line} +mine {commits}", "+then -5 +rest -9 +wip")


def test_an_edit_that_followed_the_tasks_move_stays_committed(world):
    session = task(world)
    session.results(bash("git mv a.txt moved.txt; git commit -qm move"))
    world.shell("sed -i s/9/mine/ a.txt; git commit -qam mine")
    land(session, "commits")
    assert (world.shell("git show HEAD:moved.txt; git status -s"), world.has("a.txt")) == (
        LINES.replace("9", "mine"),
        False,
    )


@pytest.mark.parametrize("edit", ["$a line {}", "5s/.*/line {}/"])
def test_taking_both_sides_leaves_the_tasks_lines_in_its_commit(world, edit):
    session = task(world)
    session.results(bash(f"sed -i '{edit.format('task')}' a.txt; git commit -qam task"))
    world.shell(f"sed -i '{edit.format('mine')}' a.txt; git commit -qam mine")
    (conflict,) = session.call(requests.PlanLanding()).conflicts
    session.call(requests.Resolve("a.txt", conflict.stamp, ("line mine\nline task\n",)))
    land(session, "commits")
    assert (log(world).endswith("+mine @task +task"), uncommitted(world)) == (True, "+then")


def test_what_was_staged_follows_its_resolution_and_a_commit_left_empty_is_named(world):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    world.shell("sed -i s/1/mine/ a.txt; git commit -qam mine; sed -i s/3/staged/ a.txt; git add a.txt")
    (conflict,) = session.call(requests.PlanLanding()).conflicts
    session.call(requests.Resolve("a.txt", conflict.stamp, ("line mine\n", "line two\n")))
    outcome = land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@mine -1 +mine @second -3 +two +2", "+then")
    assert ("1 commit had nothing left" in outcome.landed, "stay within reach" in outcome.branch) == (True, True)


def test_a_commit_follows_the_persons_rename(world):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    world.shell("git mv a.txt z.txt; git commit -qm move")
    land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@move @first -1 +one @second +2 -3 +two", "+then")


@pytest.mark.parametrize("how", ["rebase", "merge --no-edit"])
def test_commits_that_the_task_pulled_are_never_made_anew(world, how):
    world.shell("sed -i s/5/theirs/ b.txt; git commit -qam theirs; git update-ref refs/remotes/origin/main HEAD")
    world.shell("git reset -q --hard HEAD~")
    session = task(world)
    session.results(bash(f"{TWO_COMMITS}; git {how} -q origin/main"))
    with pytest.raises(HarnessError, match="taken in 1 commit from another branch"):
        land(session, "commits")
    world.shell("git merge -q origin/main")
    land(session, "commits")
    assert (log(world, "origin/main..main"), uncommitted(world)) == ("@first -1 +one @second -3 +two +2", "+then")


def test_lines_that_build_on_uncommitted_ones_are_named_first(world):
    world.shell("sed -i 's/1/mine/; s/9/apart/' a.txt")
    session = task(world)
    session.results(bash("sed -i s/mine/task/ a.txt; git commit -qam more"))
    assert "build on your uncommitted lines in a.txt" in session.call(requests.PlanLanding()).warning
    land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@more -1 +task", "+then -9 +apart")


def test_a_file_that_is_not_ticked_is_in_no_commit_until_it_lands(world):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    session.call(requests.Land(session.call(requests.PlanLanding()).token, ("a.txt",), how="commits"))
    assert (log(world), world.has("new")) == ("@first -1 +one @second -3 +two", False)
    land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@first -1 +one @second -3 +two @second +2", "+then")


@pytest.mark.parametrize("how", ["commits", "one commit"])
def test_the_persons_hooks_run_and_their_changes_are_undone_too(world, how, program):
    session = task(world)
    session.results(bash("echo task > a.txt; git commit -qam more"))
    hook(world, "pre-commit", "echo formatted >> a.txt; git add a.txt")
    hook(world, "commit-msg", 'sed -i "1s/^/ok: /" "$1"')
    before = state(world)
    land(session, how)
    assert (
        world.shell("git log -1 --format=%s | cut -c-3; git show HEAD:a.txt; git status -s") == "ok:\ntask\nformatted\n"
    )
    assert (world.run("undo").returncode, state(world)) == (0, before)


def test_a_hook_that_refuses_the_second_commit_leaves_all_as_it_was(world):
    world.shell("sed -i s/9/staged/ a.txt; git add a.txt")
    session = task(world)
    session.results(bash(TWO_COMMITS))
    hook(world, "commit-msg", 'if grep -q second "$1"; then echo Name the ticket; exit 1; fi')
    before = state(world)
    with pytest.raises(HarnessError, match=r"(?s)Nothing landed.*Name the ticket"):
        land(session, "commits")
    assert state(world) == before
    world.shell("rm .git/hooks/commit-msg")
    land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@first -1 +one @second -3 +two +2", "-9 +staged +then")
    assert sum(note.startswith("Landed") for note in taken_in(world).notes) == 1


def taken_in(world):
    own = world.session()
    assert own.call(requests.TakeInLandings())
    return own


def test_esc_during_a_hook_takes_the_landing_back(world):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    hook(world, "pre-commit", "touch ../waiting; while :; do sleep 0.1; done")
    before, plan = state(world), session.call(requests.PlanLanding())
    landing = session.begin_call(requests.Land(plan.token, ("a.txt", "new"), how="commits"))
    session.until((world.root / "waiting").exists)
    session.call(requests.Interrupt())
    session.until(landing.done)
    assert (str(landing.exception()), state(world)) == ("That did not run to its end.", before)


def test_a_packages_commits_land_with_the_rest_of_the_monorepo(world):
    world.shell("sed -i s/9/mine/ a.txt")
    world.folder /= "src"
    session = task(world, "all")
    session.results(bash("sed -i s/1/task/ ../a.txt c.txt; git commit -qam both"))
    before = state(world)
    land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@both -1 +task -1 +task", "+then -9 +mine")
    assert (taken_in(world).restore("undo").complete, log(world), uncommitted(world)) == (True, "", "+then -9 +mine")
    assert state(world) == before


def test_a_memory_copy_lands_as_one_commit_without_secret_or_ignored_files(world):
    world.shell("echo '*.log' > .git/info/exclude")
    session = task(world, "all", "memory")
    session.results(bash("echo task | tee new .env out.log"))
    land(session, "one commit")
    assert (log(world), uncommitted(world), world.has("out.log")) == ("@All in one +task", "+then ?? .env", True)


@pytest.mark.parametrize("ending", [land, finish])
def test_commits_that_do_not_land_as_commits_stay_within_reach(world, ending):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    ending(session)
    world.shell("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert (log(world, "--glob=refs/tasks"), leftovers(world)) == ("@first -1 +one @second -3 +two +2", [])


def test_a_kept_branch_holds_all_of_the_tasks_work_and_none_of_the_persons(world):
    world.shell("sed -i s/9/mine/ a.txt b.txt; echo x > notes")
    hook(world, "commit-msg", 'sed -i "1s/$/!/" "$1"')
    session = task(world, "all")
    session.results(bash(f"{TWO_COMMITS}; echo 3 > later; echo KEY=hidden > .env"))
    before = state(world)
    assert finish(session, keeps_branch=True) == f"Its work is on the branch {session.status.branch}."
    assert (log(world, session.status.branch), state(world)) == ("@first! -1 +one @second! -3 +two +2 @go! +3", before)


def test_a_kept_branch_has_the_tasks_very_commits_or_says_what_it_took_in(world):
    session = task(world)
    (tip,) = session.results(bash(f"{TWO_COMMITS}; git rev-parse HEAD"))
    finish(session, keeps_branch=True)
    assert world.shell(f"git rev-parse {session.status.branch}") == f"{tip}\n"
    world.write("notes", "mine\n")
    session = task(world)
    session.results(bash("echo task >> notes"))
    assert "build on your uncommitted lines in notes" in finish(session, keeps_branch=True)


@pytest.mark.parametrize("ending", ["commits", "one commit", "branch"])
@pytest.mark.parametrize("then", ["true", "git add -A; git commit -qm all"])
def test_the_persons_ignored_files_stay_out_when_the_task_stops_ignoring_them(world, ending, then):
    world.write(".gitignore", ".env\nlocal.yml\n")
    world.commit()
    world.shell("echo KEY=private | tee .env local.yml")
    session = task(world, "all")
    session.results(bash(f"echo dist > .gitignore; git commit -qam ignore; {then}"))
    finish(session, keeps_branch=True) if ending == "branch" else land(session, ending)
    assert ("+dist" in log(world, "--branches"), "private" in log(world, "--branches")) == (True, False)


@pytest.mark.parametrize("then", ["true", "echo task >> src/notes"])
def test_an_uncommitted_file_that_the_task_moves_is_named(world, then):
    world.write("notes", LINES.replace("line", "note"))
    session = task(world)
    session.results(bash(f"mv notes src/notes; {then}"))
    assert "uncommitted lines in src/notes" in session.call(requests.PlanLanding()).warning
    assert "uncommitted lines in src/notes" in finish(session, keeps_branch=True)


def test_a_kept_branch_lacks_what_the_task_took_back(world):
    world.shell("sed -i s/9/mine/ a.txt")
    session = task(world)
    session.results(bash("sed -i s/1/debug/ a.txt; git commit -qam debug; sed -i s/debug/1/ a.txt"))
    finish(session, keeps_branch=True)
    assert log(world, session.status.branch) == "@debug -1 +debug @go -debug +1"


@pytest.mark.parametrize("how", ["commits", "one commit"])
@pytest.mark.parametrize(
    "setup",
    [
        "git update-index --skip-worktree a.txt; sed -i s/9/mine/ a.txt",
        "git update-index --assume-unchanged a.txt; sed -i s/9/mine/ a.txt",
        "sed -i s/9/staged/ a.txt; git add a.txt; sed -i s/staged/9/ a.txt",
        "git update-index --split-index; git config core.splitIndex true",
        "git sparse-checkout set --cone --sparse-index other",
    ],
)
def test_what_the_index_holds_of_the_persons_outlasts_a_landing_and_its_undo(world, setup, how):
    world.shell(setup)
    session = task(world)
    unflag = "git update-index --no-skip-worktree a.txt; git update-index --no-assume-unchanged a.txt"
    session.results(bash(f"{unflag}; sed -i s/1/task/ a.txt; git commit -qam 'All in one'"))
    before, mine = state(world), (uncommitted(world), world.shell("git ls-files -v"))
    land(session, how)
    assert (log(world), (uncommitted(world), world.shell("git ls-files -v"))) == ("@All in one -1 +task", mine)
    assert (taken_in(world).restore("undo").complete, state(world)) == (True, before)


AS_THE_PERSON = "unset GIT_INDEX_FILE; sed -i s/9/mine/ b.txt; git commit -nqm mine b.txt"


def test_the_persons_commit_during_a_hook_is_not_taken_for_the_landings(world):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    hook(world, "pre-commit", AS_THE_PERSON)
    with pytest.raises(HarnessError, match="Nothing landed"):
        land(session, "commits")
    assert (log(world), uncommitted(world)) == ("@mine -9 +mine", "+then")


@pytest.mark.parametrize("code", [0, 1])
def test_the_persons_save_during_a_hook_outlasts_the_way_back(world, code):
    session = task(world)
    session.results(bash("sed -i s/1/task/ a.txt"))
    hook(world, "pre-commit", f"sed -i s/9/mine/ a.txt; exit {code}")
    if code:
        with pytest.raises(HarnessError, match="Nothing landed"):
            land(session, "one commit")
    else:
        land(session, "one commit")
        taken_in(world).restore("undo")
    assert (log(world), uncommitted(world)) == ("", "+then -9 +mine")


def test_a_formatter_that_refuses_leaves_nothing_of_the_landing(world):
    session = task(world)
    session.results(bash("echo task | tee a.txt new"))
    hook(world, "pre-commit", "sed -i s/task/TASK/ a.txt new; exit 1")
    before = state(world)
    with pytest.raises(HarnessError, match=r"Nothing landed\. /kept has what was written to a.txt, new meanwhile"):
        land(session, "one commit")
    assert state(world) == before


@pytest.mark.parametrize("undoes", [False, True])
def test_after_a_crash_between_two_commits_the_landing_is_undone_or_finished(world, undoes, program):
    world.one_shot(bash(TWO_COMMITS), flags=["--sandbox", "worktree"])
    name, before = world.sessions()[0]["id"], state(world)
    lock = world.state / "sessions" / name / "lock"
    hook(world, "commit-msg", f"""if grep -q second "$1"; then kill -9 $(cut -d' ' -f2 {lock}) 0; fi""")
    assert (world.run("apply", name, "--commits").returncode, log(world)) == (1, "@first -1 +one")
    assert not undoes or (world.run("undo").returncode, state(world)) == (0, before)
    world.shell("rm .git/hooks/commit-msg")
    assert (world.run("apply", name, "--commits").returncode, log(world)) == (0, "@first -1 +one @second -3 +two +2")
    assert uncommitted(world) == "+then"


def test_commits_do_not_land_on_another_branch_than_was_shown(world):
    session = task(world)
    session.results(bash(TWO_COMMITS))
    plan = session.call(requests.PlanLanding())
    world.shell("git switch -qc other")
    with pytest.raises(HarnessError, match="has left main"):
        session.call(requests.Land(plan.token, ("a.txt", "new"), how="commits"))


EDITS = st.lists(st.tuples(st.sampled_from(["a.txt", "b.txt"]), st.integers(1, 9)), max_size=3)


def test_no_commit_has_the_persons_lines_unless_that_was_said_and_all_of_the_tasks_land(world, long_search):
    world.shell("cp -a . ../pristine")

    def editing(edits, word):
        return "; ".join([*(f"sed -i '{line}s/$/ {word}/' {name}" for name, line in edits), ":"])

    @settings(max_examples=max(settings().max_examples // 200, 15))
    @given(
        EDITS, st.lists(EDITS, min_size=1, max_size=3), EDITS, st.sampled_from(["commits", "one commit"]), st.booleans()
    )
    @example([], [[("a.txt", 1), ("a.txt", 2)]], [("a.txt", 1)], "commits", True)
    def holds(earlier, commits, later, how, both):
        world.shell(f"find . -mindepth 1 -delete; cp -a ../pristine/. .; {editing(earlier, 'private')}")
        session = task(world, "all")
        try:
            session.results(bash("; ".join(f"{editing(edits, 'task')}; git commit -qam more" for edits in commits)))
            world.shell(editing(later, "private"))
            conflicts = session.call(requests.PlanLanding()).conflicts
            for conflict in conflicts:
                session.call(
                    requests.Resolve(
                        conflict.path, conflict.stamp, tuple(o.yours * both + o.task for o in conflict.overlaps)
                    )
                )
            warning = session.call(requests.PlanLanding()).warning
            land(session, how)
        finally:
            session.close()
        for name in ("a.txt", "b.txt"):
            # A line of the task's that the person takes beside their own may hold their earlier words.
            is_chosen = both and name in [conflict.path for conflict in conflicts]
            assert is_chosen or name in warning or "private" not in world.shell(f"git log -p main -- {name}")
            assert world.shell(f"git show HEAD:{name}").count("task") == world.read(name).count("task")

    holds()


def with_signing(world, passphrase):
    world.shell(f"ssh-keygen -q -t ed25519 -N '{passphrase}' -f ~/key; git config gpg.format ssh")
    world.shell("git config user.signingkey ~/key; git config commit.gpgsign true")


def test_apply_lands_signed_commits_with_their_authors(world, needs, program):
    needs("ssh-keygen")
    world.one_shot(
        bash(f"export GIT_AUTHOR_NAME=Agent; {TWO_COMMITS}; echo 3 > later"), flags=["--sandbox", "worktree"]
    )
    with_signing(world, "")
    done = world.run("apply", world.sessions()[0]["id"], "--commits")
    assert (done.returncode, "main has 2 new commits." in done.stdout, uncommitted(world)) == (
        0,
        True,
        "+then ?? later",
    )
    assert (
        world.shell("git log -2 --format='%an %s'; git log --format=raw | grep -c gpgsig")
        == "Agent second\nAgent first\n2\n"
    )
    assert (world.run("undo").returncode, log(world), uncommitted(world)) == (0, "", "+then")


def test_a_kept_branch_is_signed_in_the_persons_terminal(world, needs, program):
    needs("ssh-keygen")
    world.one_shot(bash("echo task > new"), flags=["--sandbox", "worktree"])
    with_signing(world, "opensesame")
    terminal = world.open()
    terminal.press("f3")
    terminal.sees("keep branch", "task/")
    terminal.press("home", "b")
    terminal.sees("Keep its branch?")
    terminal.press("y")
    terminal.sees("passphrase")
    terminal.send("opensesame")
    terminal.sees("Press Enter to go back")
    terminal.press("enter")
    terminal.sees("Its work is on the branch")
    assert "gpgsig" in world.shell("git log -1 --format=raw --branches='task*'")
