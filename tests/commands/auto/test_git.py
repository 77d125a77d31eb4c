"""Local git runs unasked in `auto`, and undo takes it back together with the files."""

import pytest

from harness_tui.errors import HarnessError
from tests.support.model import bash
from tests.support.terminal import until
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")

WAIT = "touch began; until [ -e go ]; do sleep .01; done"
STATE = "git for-each-ref --format='%(refname) %(objectname)'; git stash list; git ls-files -s; git status -sb"


@pytest.fixture(autouse=True)
def repository(world):
    world.write("a", "1\n")
    world.write("pkg/b", "1\n")
    world.commit()
    world.shell("git switch -qc other; echo other > a; git commit -qam other; git switch -q main; git pack-refs --all")


def state(world):
    return world.shell(STATE), tree(world.folder, skip=(".git",))


@pytest.mark.parametrize(
    "commands",
    [
        ["echo 2 > a; git add -A", "git commit -qm two"],
        ["git switch -qc topic; echo 2 > a; git commit -qam two; git tag v1"],
        ["git switch -q other"],
        ["git stash -qu"],
        ["git stash pop -q", "git commit -qam popped --amend"],
        ["git branch -qD other; git branch -q --track follow main; git branch -m main trunk"],
        ["git mv pkg lib; git checkout -q --detach; git commit -qm moved"],
        ["echo 2 > a; git commit -qam two", "git merge other >/dev/null; git status -s | grep -q UU"],
        ["echo 2 > a; git commit -qam two", "git rebase other >/dev/null 2>&1; git status -s | grep -q UU"],
    ],
)
def test_undo_and_redo_move_refs_the_index_and_the_stash_with_the_files(world, commands):
    world.shell("echo stashed > a; git stash -q; echo staged > pkg/b; git add pkg; echo mine > new")
    before, session = state(world), world.session("auto")
    assert all(not result.startswith(("Exit", "This call")) for result in session.results(*map(bash, commands)))
    after = state(world)
    assert session.plan("undo").warning.startswith("In git: ")
    assert session.restore("undo").complete
    assert state(world) == before != after
    assert "in progress" not in world.shell("git status; git fsck 2>&1")
    session.restore("redo")
    assert state(world) == after


@pytest.mark.parametrize("folder", ["../linked", "pkg", "../linked/pkg"])
def test_it_works_in_a_linked_work_tree_and_in_a_sub_folder(world, folder):
    world.shell("git worktree add -q ../linked -b linked")
    world.folder = (world.folder / folder).resolve()
    before, session = state(world), world.session("auto")
    command = "echo 2 > c; git add c; git stash -q; git stash pop -q; git switch -qc x; git commit -qm two"
    assert session.results(bash(f"{command}; git log -1 --format=%s")) == ["two"]
    session.restore("undo")
    assert state(world) == before


@pytest.mark.parametrize(
    ("since", "why"),
    [
        ("git commit -q --allow-empty -m mine", "main has moved since"),
        ("git switch -qc mine", "HEAD has moved since"),
        ("echo 3 > a; git add a", "what is staged for a has changed since"),
        ("git init -q --bare ../far; git remote add origin ../far; git push -q origin main", "has been pushed"),
    ],
)
def test_nothing_goes_back_once_git_has_moved_on(world, since, why, program):
    world.results(bash("echo 2 > a; git commit -qam two"), mode="auto")
    world.shell(since)
    before, done = state(world), world.run("undo")
    assert (done.returncode, why in done.stderr) == (1, True), done.stderr
    assert state(world) == before


def test_what_the_person_does_to_other_refs_and_paths_stays(world):
    world.model.calls("bash", command=f"echo 2 > a; git commit -qam two; {WAIT}")
    session = world.session("auto")
    session.send()
    session.until(lambda: world.has("began"))
    world.shell("git branch mine other; touch go")
    session.finish()
    world.shell("echo mine > pkg/b; git add pkg")
    session.restore("undo")
    assert (
        world.shell("git branch --list mine; git log --format=%s; git status -s") == "  mine\nstart\nM  pkg/b\n?? go\n"
    )


def test_a_commit_of_the_persons_during_the_command_is_not_taken_for_the_agents(world):
    world.model.calls("bash", command=f"echo 2 > a; git commit -qam two; {WAIT}")
    session = world.session("auto")
    session.send()
    session.until(lambda: world.has("began"))
    world.shell("git commit -q --allow-empty -m mine; touch go")
    session.finish()
    assert ("main has moved since" in session.restore("undo").text, world.read("a")) == (True, "2\n")


def test_files_stay_as_they_are_if_git_cannot_go_back(world):
    session = world.session("auto")
    session.results(bash("echo 2 > a; git commit -qam two"))
    before, lock = state(world), world.write(".git/refs/heads/main.lock")
    with pytest.raises(HarnessError, match="Nothing was changed"):
        session.restore("undo")
    assert state(world) == before
    lock.unlink()
    assert session.restore("undo").complete


def test_a_commit_is_undone_after_the_session_was_killed(world, program):
    before = state(world)
    client = world.start(
        bash("echo 2 > a; git commit -qam two; GIT_EDITOR='touch began; sleep 99 #' git commit -a --amend"), mode="auto"
    )
    until(lambda: world.has("began"))
    world.kill_session()
    client.wait()
    assert world.run("undo").returncode == 0
    assert state(world) == before


def test_a_new_repository_needs_no_approval(world):
    world.shell("rm -rf .git; git config --global user.name t; git config --global user.email t@example.com")
    session = world.session("auto")
    assert session.results(bash("git init -q -b main; git add -A; git commit -qm one")) == ["(no output)"]
    session.restore("undo")
    assert world.shell("git status -s") == "?? a\n?? pkg/\n"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("git config core.hooksPath h", "sets core.hookspath=h"),
        ("git remote add x http://a.test/", "sets remote.x.url"),
        ("echo '[alias]' >> .git/config", ".git/config can make code run later"),
        ("echo x > .git/hooks/pre-commit", "it writes .git/hooks/pre-commit"),
        ("git worktree add -q ../b -b b", "which is outside the workspace"),
        ("mv .git away", ".git can make code run later"),
        ("rm -rf .git", "code run later"),
        ("rm -rf .git/objects", "git's own store"),
        ("rm .git/index .git/packed-refs", "git's own store"),
        ("echo 2 > a; git commit -qam two; git gc -q", "git's own store"),
    ],
)
def test_settings_hooks_and_the_store_ask_and_are_whole_when_nobody_answers(world, script, why):
    world.write("s.sh", script)
    before, settings = state(world), world.read(".git/config")
    assert why in world.results(bash("sh s.sh"), mode="auto")[0]
    assert (state(world), world.read(".git/config"), world.has("../b")) == (before, settings, False)
    assert world.shell("git fsck --no-dangling 2>&1") == ""


def test_undo_brings_back_a_store_whose_loss_was_accepted(world):
    before = state(world)
    world.model.calls("bash", command="rm -rf .git/objects")
    session = world.session("auto")
    session.send()
    session.answer("yes")
    session.finish()
    session.restore("undo")
    assert (state(world), world.shell("git fsck 2>&1")) == (before, "")


@pytest.mark.parametrize(
    "command", ["git gc", "git prune", "git reflog expire --all", "git commit -S -m x", "git push"]
)
def test_these_ask_before_they_start(world, command):
    assert world.results(bash(command), mode="auto")[0].startswith("This call did not run")


def test_a_commit_that_needs_signing_asks(world):
    world.shell("git config --global commit.gpgsign true")
    staged, committed = world.results(bash("echo 2 > a; git add a"), bash("git commit -m x"), mode="auto")
    assert (staged, "signed" in committed) == ("(no output)", True)


def test_switching_away_from_many_files_is_no_mass_deletion(world):
    world.shell("touch f{1..30}; git add -A; git commit -qm many; touch u{1..30}")
    assert world.results(bash("git stash -qu; git switch -q other"), mode="auto") == ["(no output)"]


@pytest.mark.parametrize("mode", ["ask", "auto", "all"])
def test_a_committed_secret_file_does_not_break_git(world, mode):
    world.shell("echo A=1 > .env.production; echo fund=false > .npmrc; git add -A; git commit -qm more; echo 2 > a")
    diff, status = world.results(bash("git diff --stat"), bash("git status -s"), mode=mode)
    assert (diff.split()[0], "1 file changed" in diff, status) == ("a", True, " M a")


def test_a_changed_secret_file_is_never_committed_as_its_mask(world):
    world.shell("echo A=1 > .env.production; git add -A; git commit -qm more; echo A=2 > .env.production; echo 2 > a")
    world.write("s.sh", "git commit -qam x")
    asked, diff, scripted = world.results(bash("git commit -am x"), bash("git diff"), bash("sh s.sh"), mode="auto")
    assert "git would not see its uncommitted changes" in asked
    assert "A=2" not in diff
    assert all("it saw .env.production as git has it" in result for result in (diff, scripted))
    assert world.shell("git show HEAD:.env.production; git status -s") == "A=1\n M .env.production\n?? s.sh\n"


def test_an_untracked_secret_file_is_never_staged_as_its_mask(world):
    world.write(".env", "A=1")
    before = state(world)
    assert "record a blank file" in world.results(bash("git add -A; git commit -qm x"), mode="auto")[0]
    assert state(world) == before
    assert not world.has(".git/index.lock")


def test_a_branch_that_the_person_has_checked_out_elsewhere_stays(world):
    session = world.session("auto")
    session.results(bash("git switch -qc topic; echo 2 > a; git commit -qam two; git switch -q main"))
    world.shell("git worktree add -q ../theirs topic")
    before, result = state(world), session.restore("undo")
    assert (result.complete, "a work tree has checked out topic" in result.text, state(world)) == (False, True, before)


@pytest.mark.parametrize(
    "setup", ["git config --global core.hooksPath '~/hooks'", "ln -s ~/hooks/pre-commit .git/hooks/pre-commit"]
)
def test_a_hook_in_the_home_folder_runs(world, setup):
    world.write("../home/hooks/pre-commit", "#!/bin/sh\necho not this one; exit 1").chmod(0o755)
    world.shell(setup)
    assert world.results(bash("echo 2 > a; git commit -qam two"), mode="auto") == ["Exit 1: not this one"]


def test_a_rebase_goes_on_after_a_conflict_without_an_editor(world):
    world.shell("echo 2 > a; git commit -qam two")
    command = "git rebase other; echo both > a; git add a; git rebase --continue"
    assert "Successfully rebased" in world.results(bash(command), mode="auto")[0]


@pytest.mark.parametrize(
    ("setup", "link"),
    [
        ("git config core.hooksPath pkg", "pkg/hook"),
        ("rm -r .git/hooks; ln -s ../pkg .git/hooks", "pkg/hook"),
        ("ln -s ../../hook .git/hooks/pre-push", "hook"),
    ],
)
def test_a_link_that_a_command_could_have_made_brings_no_file_into_sight(world, setup, link):
    world.write("../home/private", "its content")
    world.write("s.sh", "cat ~/private")
    world.shell(f"{setup}; ln -s ~/private {link}")
    assert "No such file" in world.results(bash("sh s.sh"), mode="auto")[0]
