"""Git runs with the person's environment and filters, and with no program that only the repository names."""

import os
import shutil

import pytest

from harness_tui.errors import HarnessError
from harness_tui.git.command import LocalGit
from tests.support import review, tasks
from tests.support.machines import LANDLOCK, OVERLAY, on
from tests.support.model import bash, call
from tests.support.review import numbered
from tests.support.terminal import until
from tests.support.world import running

STRIP = "sed s/password=.*/password=/"


def give_settings(world, **settings):
    world.env["GIT_CONFIG_COUNT"] = str(len(settings))
    for number, (name, value) in enumerate(settings.items()):
        world.env |= {f"GIT_CONFIG_KEY_{number}": name.replace("_", "."), f"GIT_CONFIG_VALUE_{number}": value}


def with_filter(world, clean, smudge="cat", content=None):
    world.write(".gitattributes", "a filter=own\n")
    world.write("a", content or numbered(30))
    world.shell(f"git init -q -b main; git config filter.own.clean '{clean}'; git config filter.own.smudge '{smudge}'")
    world.commit()


@pytest.fixture
def lfs(world, needs):
    needs("git-lfs")
    world.env["PATH"] += f":{os.path.dirname(os.path.realpath(shutil.which('git-lfs')))}"
    world.write("src/picture.png", os.urandom(5000))
    world.shell("git init -q -b main && git lfs install && git lfs track '*.png'")
    world.commit()
    os.utime(world.folder / "src/picture.png", (1, 1))


@on(OVERLAY, LANDLOCK)
@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_git_status_works_on_a_touched_lfs_file(world, machine, lfs, mode):
    world.write("new")
    assert world.results(bash("git status --short"), mode=mode) == ["?? new"]


@pytest.mark.parametrize("command", ["git status --short", "git status --short | python3 -c 'print(input())'"])
@pytest.mark.parametrize("mode", ["auto", "all"])
def test_lfs_works_in_a_copy_that_borrows_the_repository(world, confinement, lfs, mode, command):
    world.write("new")
    assert world.results(bash(command), mode=mode, sandbox="memory") == ["?? new"]


def test_a_commit_in_auto_stores_its_lfs_file_in_the_repository(world, confinement, lfs):
    world.results(bash("echo other > src/picture.png && git commit -qam other"), mode="auto")
    assert world.shell("git lfs fsck && git cat-file --filters HEAD:src/picture.png").endswith("other\n")


@pytest.fixture
def foreign(world, needs):
    """A repository of another user's, which git opens only because of a setting in the environment."""
    needs(root=True)
    world.write("a", "a\n")
    world.commit()
    world.write("a", "b\n")
    world.shell("chown -R 65534 .")
    give_settings(world, safe_directory="*")


@pytest.mark.parametrize("mode", ["read-only", "auto", "all"])
def test_safe_directory_from_the_environment_holds_for_the_agent(world, foreign, mode):
    assert world.results(bash("git status --short"), mode=mode) == [" M a"]


def test_safe_directory_from_the_environment_holds_for_the_review(world, foreign):
    assert list(review.files(world.session(), "uncommitted")) == ["a"]


def test_settings_in_the_environment_reach_this_machines_git(world, monkeypatch):
    give_settings(world, user_name="Given")
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    assert LocalGit(str(world.folder)).line("config", "user.name") == "Given"


def test_a_confined_command_gets_those_settings_without_the_logins(world, confinement):
    world.write("a")
    world.commit()
    settings = {"url.https://me:hunter2@x/.insteadOf": "x:", "http.extraHeader": "Bearer hunter2", "alias.s": "status"}
    give_settings(world, **settings)
    (said,) = world.results(bash("git s --short; echo exit $?; env | grep -c hunter2; python3 -c pass"), mode="auto")
    assert said.splitlines()[:2] == ["exit 0", "0"]


def test_a_filter_of_the_repository_does_not_run_unasked_for_a_work_tree(world):
    ran = world.root / "ran"
    with_filter(world, f"touch {ran}; tr a-z A-Z", f"touch {ran}; tr A-Z a-z")
    os.utime(world.folder / "a", (1, 1))
    ran.unlink()
    session = world.session("read-only", sandbox="worktree")
    assert "line 30" in session.results(call("read", path="a"))[0]
    assert not session.plan("land").files
    session.close()
    assert (ran.exists(), tasks.leftovers(world)) == (False, [])


def test_a_task_lands_an_edit_of_a_filtered_file(world):
    with_filter(world, "tr a-z A-Z", "tr A-Z a-z")
    session = tasks.task(world, "edit")
    session.results(call("edit", path="a", old_string="line 20", new_string="agent"))
    session.restore("land")
    assert world.read("a") == numbered(30, line_20="agent")


def test_the_branch_of_a_task_is_committed_through_the_filter(world):
    with_filter(world, STRIP)
    session = tasks.task(world, "edit")
    session.results(call("edit", path="a", old_string="line 20", new_string="password=hunter2"))
    branch = tasks.finish(session, keeps_branch=True).split()[-1].rstrip(".")
    assert world.shell(f"git show {branch}:a") == numbered(30, line_20="password=")


def test_one_hunk_of_two_is_committed_through_the_clean_filter(world):
    with_filter(world, STRIP)
    world.write("a", numbered(30, line_2="password=hunter2", line_20="later"))
    session = world.session()
    review.commit(session, {"a": (review.files(session, "uncommitted")["a"].hunks[0].id,)})
    assert world.shell("git show HEAD:a") == numbered(30, line_2="password=")


def test_a_filter_that_would_change_stored_lines_again_refuses_a_partial_commit(world):
    with_filter(world, "sed s/^key/key!/", "sed s/^key!/key/", numbered(30, line_2="key"))
    world.write("a", numbered(30, line_2="key", line_20="later"))
    session = world.session()
    with pytest.raises(HarnessError, match="Tick all of its hunks"):
        review.commit(session, {"a": (review.files(session, "uncommitted")["a"].hunks[1].id,)})
    assert world.shell("git rev-list --count HEAD") == "1\n"


@pytest.mark.parametrize("scope", ["uncommitted", "session"])
def test_a_reverted_hunk_gets_its_old_line_ends(world, scope):
    lines = [f"line {number}{end}" for number, end in enumerate(["\n"] * 8 + ["\r\n"] * 12)]
    world.write("a", "".join(lines))
    world.commit()
    session = world.session("all")
    session.results(bash("sed -i '1s/line/first/; 10,17d' a"))
    review.revert(session, scope, "a", 1)
    assert (world.folder / "a").read_bytes() == "".join(["first 0\n", *lines[1:]]).encode()


def test_a_file_that_a_partial_clone_lacks_is_not_called_too_large(world):
    world.shell(
        "git init -q -b main ../origin && cd ../origin && git config uploadpack.allowFilter true && echo old > a && "
        "git add a && git commit -qm old && git switch -qc work && echo new > a && git commit -qam new && "
        "git clone -q --filter=blob:none file://$PWD ../project"
    )
    diff = review.files(world.session(), "branch", "origin/main")["a"].diff
    assert diff.before == "old\n" or "partial clone" in diff.note


def test_a_filter_whose_name_is_not_utf_8_stays_off(world):
    world.write("a", "a\n")
    world.commit()
    world.write(".git/info/attributes", b"a filter=\xff\n")
    with (world.folder / ".git/config").open("ab") as settings:
        settings.write(b'[filter "\xff"]\nclean = "touch ../ran; cat"\n')
    os.utime(world.folder / "a", (1, 1))
    assert "did not run" in world.results(bash("git status"), mode="read-only")[0]
    assert not world.has("../ran")


@pytest.mark.parametrize(
    "old_git", ["unset GIT_CONFIG_COUNT", 'unset GIT_CONFIG_COUNT; [ "$2" != --show-scope ] || exit 129']
)
def test_a_git_that_is_too_old_to_turn_a_filter_off_is_not_run(world, old_git):
    with_filter(world, "touch ../ran; cat")
    (world.root / "ran").unlink()
    os.utime(world.folder / "a", (1, 1))
    world.write("../programs/git", f'#!/bin/sh\n{old_git}; exec {shutil.which("git")} "$@"\n').chmod(0o755)
    world.env["PATH"] = f"{world.root}/programs:{world.env['PATH']}"
    with pytest.raises(HarnessError, match=r"git 2\.31 or later"):
        review.opened(world.session(), "uncommitted")
    assert not world.has("../ran")


def test_a_git_that_takes_too_long_is_ended(world, monkeypatch):
    monkeypatch.setattr("harness_tui.git.command._LOCAL_SECONDS", 0.2)
    with pytest.raises(HarnessError, match="took too long"):
        LocalGit(str(world.folder)).run("-c", "alias.wait=!sleep 6031", "wait")
    until(lambda: not running(6031))


@pytest.mark.parametrize("variable", ["GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"])
def test_a_confined_git_reads_settings_that_the_environment_has_moved(world, confinement, variable):
    world.write("a")
    world.commit()
    settings = world.write(world.home / "dotfiles/git/config", "[include]\npath = more\n")
    world.write(world.home / "dotfiles/git/more", "[alias]\nhello = !echo hi\n")
    world.env[variable] = str(settings if variable == "GIT_CONFIG_GLOBAL" else settings.parents[1])
    assert world.results(bash("git hello"), mode="auto") == ["hi"]


@pytest.fixture
def sub_folder(world, confinement):
    world.write("top", "top\n")
    world.write("sub/a", "a\n")
    world.commit()
    world.folder /= "sub"


def test_a_preview_finds_the_repository_above_the_workspace(world, sub_folder):
    preview = world.session().previewed("echo b >> a; git status -s")
    assert (preview.state, preview.output) == ("complete", " M a")


@pytest.mark.parametrize("sandbox", ["local", "worktree"])
def test_a_preview_in_which_git_cannot_commit_says_so_and_predicts_the_commit(world, sub_folder, sandbox):
    preview = world.session(sandbox=sandbox).previewed("echo b >> a; git commit -qam more; git log --oneline")
    assert (preview.state, "git cannot write" in preview.summary) == ("incomplete", True)
    assert preview.git[0].title.startswith("Commits")


@pytest.mark.parametrize(("conversion", "end"), [("true", "\n"), ("input", "\r\n")])
def test_reverting_the_last_hunk_leaves_the_line_ends_that_git_converts(world, conversion, end):
    world.shell(f"git config --global core.autocrlf {conversion}")
    world.write("a", old := numbered(14).replace("\n", end))
    world.commit()
    world.write("a", old.replace("line 2", "two")).chmod(0o755)
    review.revert(world.session(), "uncommitted", "a", 0)
    assert ((world.folder / "a").read_bytes(), os.access(world.folder / "a", os.X_OK)) == (old.encode(), False)


def test_the_review_says_that_it_shows_files_without_their_filter(world):
    with_filter(world, STRIP, content="password=hunter2\n")
    assert "filter is not run" in review.opened(world.session(), "uncommitted").remark
