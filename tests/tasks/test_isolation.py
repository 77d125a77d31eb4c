"""A task touches nothing of the person's until it lands, and git works in it as in their folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_tui.protocol import requests
from tests.support.machines import LANDLOCK, NO_OVERLAY, OVERLAY, on
from tests.support.model import bash, call, edit
from tests.support.tasks import LINES, finish, land, leftovers, task
from tests.support.world import git_state, tree

pytestmark = pytest.mark.usefixtures("confinement")
on_each = on(OVERLAY, LANDLOCK)
ALLOW_FILES = "-c protocol.file.allow=always"


@pytest.fixture(autouse=True)
def project(world):
    for name in ("a.txt", "b.txt", "src/c.txt"):
        world.write(name, LINES)
    world.commit()


def persons(world):
    """All but the task's branch."""
    state = [line for line in git_state(world.folder, world.env).splitlines() if "refs/heads/task/" not in line]
    own = {path: found for path, found in tree(world.folder / ".git").items() if path.startswith(("config", "hooks"))}
    return tree(world.folder, (".git",)), state, own


@on_each
@pytest.mark.parametrize("mode", ["auto", "all"])
def test_a_task_has_its_own_stash_and_branches(world, machine, mode):
    world.shell("git branch topic; echo mine > a.txt; git stash -q; git pack-refs --all")
    before, session = persons(world), task(world, mode)
    (said,) = session.results(bash("git stash; git stash pop; git branch -qD topic; git tag v1; git log --format=%s"))
    assert (said, persons(world)) == ("No local changes to save\nNo stash entries found.\nstart", before)


@on(OVERLAY, NO_OVERLAY, LANDLOCK)
@pytest.mark.parametrize("sandbox", ["worktree", "memory"])
def test_an_mcp_server_and_a_hook_write_the_copy(world, machine, sandbox, mcp_library):
    program = str(Path(__file__).parents[1] / "support/plain_mcp_server.py")
    server = {"command": sys.executable, "args": ["-S", program], "env": {"WRITES": "${workspaceFolder}/b.txt"}}
    world.configure(json.dumps({"mcpServers": {"s": server}}), "mcp.json")
    world.configure(f'[[hooks]]\nevent = "after_tool"\ncommand = "touch one {world.folder}/two"')
    before, session = persons(world), task(world, "all", sandbox)
    session.results(call("mcp__s__facts"))
    assert ([row.path for row in session.plan("land").files], persons(world)) == (
        ["a.txt", "b.txt", "one", "two"],
        before,
    )


@on_each
def test_a_hook_of_the_monorepos_root_runs_in_the_task(world, machine, program):
    world.write(".harness/config.toml", '[[hooks]]\nevent = "after_tool"\ncommand = "touch hooked"')
    world.folder /= "src"
    assert world.run("trust").returncode == 0
    session = task(world, "all")
    session.results(bash("true"))
    assert ([row.path for row in session.plan("land").files], world.has("../hooked")) == (["../hooked"], False)


@on_each
@pytest.mark.parametrize("is_linked", [False, True])
def test_conditional_settings_apply_as_in_the_persons_folder(world, machine, is_linked):
    world.write(world.home / "work.inc", "[user]\nemail = work@example.com\nname = Unused")
    world.shell("git config --unset user.email; git config --global user.email home@example.com")
    world.shell(f"git config --global includeIf.gitdir:{world.folder}/.path '~/work.inc'")
    if is_linked:
        world.shell("git worktree add -q ../linked -b linked")
        world.folder = world.root / "linked"
    session = task(world)
    (author,) = session.results(bash("echo new > a.txt; git commit -qam more; git log -1 --format='%an %ae'"))
    assert (author, world.shell("git status -s")) == ("t work@example.com", "")
    land(session, "commits")
    assert (world.shell("git log --format=%s; git status -s"), world.read("a.txt")) == ("more\nstart\n", "new\n")


@on_each
def test_git_crypt_gives_the_task_plain_files_and_commits_encrypted_ones(world, machine, needs):
    needs("git-crypt")
    world.shell("git-crypt init 2>&1; echo 'vault.txt filter=git-crypt diff=git-crypt' > .gitattributes")
    world.write("vault.txt", LINES)
    world.commit()
    world.shell("sed -i s/9/mine/ vault.txt")
    session = task(world, "all")
    assert session.results(bash("git status -s; sed -i s/1/task/ vault.txt; git commit -qam more")) == [" M vault.txt"]
    land(session, "commits")
    assert world.shell("git cat-file --filters HEAD:vault.txt") == LINES.replace("1", "task")
    assert world.shell("git cat-file blob HEAD:vault.txt | head -c 9; git status -s") == "\0GITCRYPT M vault.txt\n"


@on_each
def test_lfs_files_are_read_from_the_history_and_land_with_their_commits(world, machine, needs):
    needs("git-lfs")
    world.env["PATH"] += f":{os.path.dirname(os.path.realpath(shutil.which('git-lfs')))}"
    world.shell("git lfs install; git lfs track '*.png'; echo one > a.png; git add -A; git commit -qm one")
    world.shell("echo two > a.png; git commit -qam two")
    session = task(world)
    change = "for n in three four; do echo $n > a.png; git commit -qam $n; done"
    assert session.results(bash(f"git cat-file --filters HEAD~:a.png; git status -s; {change}")) == ["one"]
    land(session, "commits")
    assert world.shell("git cat-file --filters HEAD~:a.png; cat a.png; git status -s") == "three\nfour\n"


@on_each
def test_a_submodule_has_a_repository_of_its_own_whose_commits_are_saved(world, machine):
    world.shell("git init -q -b main ../lib; cd ../lib; echo old > x; git add x; git commit -qm x")
    world.shell(f"git {ALLOW_FILES} submodule -q add ../lib; git config --global user.name t")
    world.shell("git config --global user.email t@example.com; git commit -qm lib")
    session, status = task(world), world.shell("git submodule status")
    change = "cd lib; echo new > x; git commit -qam inner; cd ..; git commit -qam outer"
    assert session.results(bash(f"git submodule status; git status -s; {change}")) == [status.rstrip("\n")]
    assert (world.shell("git submodule status; git status -s"), world.read("lib/x")) == (status, "old\n")
    assert "Its commits in lib are on the branch task/" in land(session, "commits").branch
    assert world.shell("git -C lib show -s --format=%s $(git rev-parse HEAD:lib); cat lib/x") == "inner\nnew\n"


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_stays_sparse(world, index):
    world.write("far/d.txt")
    world.commit()
    world.shell(f"git sparse-checkout set --cone {index} src")
    session = task(world)
    assert session.results(bash("ls; git status -s; echo new > a.txt; git commit -qam more")) == ["a.txt\nb.txt\nsrc"]
    land(session, "commits")
    assert world.shell("git show --format= --name-only; git status -s; ls") == "a.txt\na.txt\nb.txt\nsrc\n"


def test_a_task_starts_in_the_middle_of_the_persons_merge(world):
    world.shell("git switch -qc other; echo other > a.txt; git commit -qam other; git switch -q main")
    world.shell("echo main > a.txt; git commit -qam main; ! git merge -q other")
    assert task(world).results(bash("git status -s; git rev-parse -q --verify MERGE_HEAD; :")) == [" M a.txt"]


def test_the_history_is_copied_to_a_state_folder_on_another_disk(world, disks):
    disks.with_reflinks(disk := world.root / "disk")
    world.env["XDG_STATE_HOME"] = str(disk / "state")
    session = task(world)
    shutil.rmtree(world.folder / ".git/objects")
    assert session.results(bash("git fsck 2>&1; git log --format=%s")) == ["start"]


def test_a_task_that_removes_its_repository_still_lands(world):
    session = task(world, "all")
    session.results(bash("rm -rf .git; echo new > a.txt"))
    land(session)
    assert (world.shell("git status -s; git fsck"), leftovers(world)) == (" M a.txt\n", [])


def test_a_tasks_other_branches_and_its_stash_outlive_it(world):
    session = task(world)
    side = "git switch -qc side; echo side > a.txt; git commit -qam side; git switch -q -"
    session.results(bash(f"{side}; echo stashed > b.txt; git stash -q"))
    side, stash = finish(session).rstrip(".").rpartition(" as ")[2].split(", ")
    assert world.shell(f"git gc -q --prune=now; git show {side}:a.txt {stash}:b.txt") == "side\nstashed\n"


@pytest.mark.parametrize(
    "then",
    [
        "git branch a-long-name-that-says-what-was-tried-1; git checkout -qb a-long-name-that-says-what-was-tried-2 @~",
        "git checkout -q --orphan pages",
        "rm -rf .git",
    ],
)
def test_no_commit_is_lost_when_a_task_ends(world, then):
    session = task(world, "all")
    session.results(bash("echo one > a.txt; git commit -qam one"), bash(then))
    finish(session)
    assert world.shell("git log --format=%s --glob=refs/tasks") == "one\nstart\n"


def test_a_repository_made_of_links_is_copied_as_well(world):
    world.shell(
        "echo mine > a.txt; git stash -q; for n in refs logs config; do mv .git/$n ..; ln -s $PWD/../$n .git; done"
    )
    before = persons(world), world.read("../config")
    task(world, "all").results(bash("git config user.name task; git branch side"))
    assert (persons(world), world.read("../config")) == before


def test_git_takes_the_copied_files_for_unchanged_without_reading_them(world):
    world.shell("touch -d yesterday a.txt b.txt src/c.txt; git status; echo mine > b.txt")
    assert task(world, "all").results(bash("git diff-files --name-only")) == ["b.txt"]


def test_the_persons_commits_on_the_tasks_branch_are_never_replaced(world):
    session = task(world)
    session.results(bash("echo one > a.txt; git commit -qam one"))
    branch = session.status.branch
    world.shell(f"git switch -q {branch}; echo mine > b.txt; git commit -qam mine; git switch -q main")
    session.results(bash("echo two > a.txt; git commit -qam two"))
    finish(session)
    assert world.shell(f"git log --format=%s {branch}") == "mine\none\nstart\n"


def test_a_tasks_commit_is_no_part_of_the_command_that_the_persons_agent_is_running(world, program):
    own = world.session("all")
    world.model.calls("bash", command="echo own > b.txt; until [ -e ../done ]; do git branch > /dev/null; done")
    own.send()
    own.until(lambda: world.read("b.txt") == "own\n")
    world.one_shot(bash("echo task > a.txt; git commit -qam task"), flags=["--sandbox", "worktree"])
    world.write("../done")
    own.finish()
    assert ([row.path for row in own.plan("undo").files], own.plan("undo").moves_git) == (["b.txt"], False)


def test_a_task_in_ask_edits_its_copy_and_runs_what_a_rule_allows_confined(world):
    world.write("run.sh", f"echo ran; touch {world.home}/escaped")
    own = world.session("ask")
    own.previewed("sh run.sh")
    own.answer("session", rules=("sh run.sh", "git push"))
    own.finish()
    (world.home / "escaped").unlink()
    launch = own.call(requests.PlanTask("Go"))[0].launch
    session = task(world, "ask", rules=launch.rules)
    edited, ran = session.results(edit("a.txt", "line 1", "task"), bash("sh run.sh"))
    assert (edited.startswith("Edited"), ran[:9], (world.home / "escaped").exists()) == (True, "Exit 1: r", False)
    world.model.calls("bash", command="git push")
    session.send()
    assert ("a rule allows it only confined" in session.approval().reason, session.approval().rules) == (True, ())


IN_TASK = [
    *("echo $RANDOM >> a.txt", "echo $RANDOM > new$RANDOM", "rm -r src", "git mv b.txt moved.txt", "chmod -R u+w ."),
    *("git commit -qam task", "git add -A && git commit -qm all", "git commit -q --amend -m amended"),
    *("git stash -u", "git stash pop", "git stash clear", "git reset -q --hard HEAD~", "git clean -fdxq"),
    *("git switch -q main", "git switch -qC topic", "git branch -D old", "git tag -f v1", "git rebase -q old"),
    *("git gc -q --prune=now", "git reflog expire --expire=now --all", "git config user.name task"),
    *("echo exit > .git/hooks/post-merge", "git worktree prune", "git update-ref -d refs/heads/old"),
]
BY_PERSON = [
    *("echo $RANDOM >> b.txt; git commit -qam mine", "echo $RANDOM >> a.txt; git stash -q", "git stash drop -q"),
    *("git commit -q --amend -m again$RANDOM", "git branch -qD old", "git gc -q --prune=now"),
    "git reflog expire --expire=now --all; git gc -q --prune=now",
]


def test_until_it_lands_nothing_of_the_persons_changes_and_its_repository_stays_whole(world, long_search):
    world.shell("git switch -qc old; echo old > only; git add only; git commit -qm old; git switch -q main")
    world.shell("echo more >> b.txt; git commit -qam second; echo mine >> a.txt; cp -a . ../pristine")

    @settings(max_examples=max(settings().max_examples // 200, 12))
    @given(st.lists(st.tuples(st.sampled_from(BY_PERSON), st.lists(st.sampled_from(IN_TASK), max_size=4)), max_size=4))
    def holds(rounds):
        world.shell("find . -mindepth 1 -delete; cp -a ../pristine/. .")
        # The first collection runs while the task's repository is being made.
        with subprocess.Popen(["git", "gc", "-q", "--prune=now"], cwd=world.folder, env=world.env):
            session = task(world, "all")
        try:
            for own, commands in rounds:
                world.shell(f"{own}; :")
                before = persons(world)
                check = "git fsck --no-dangling >&2 && git log -p --all > /dev/null && git rev-parse HEAD"
                _, tip = session.results(bash("; ".join([*commands, ":"])), bash(check))
                shown = world.shell("git fsck --no-dangling; git for-each-ref --format='%(objectname)' refs/heads/task")
                assert (persons(world), shown) == (before, f"{tip}\n")
        finally:
            session.close()

    holds()
