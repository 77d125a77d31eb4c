"""With `kind:online-read`, a pull's fetch runs with the person's credentials, and its merge runs confined."""

import pytest

from tests.support.model import bash
from tests.support.world import git_state


@pytest.fixture(autouse=True)
def behind(world):
    """Only an unconfined command can reach the remote, and a hook says whether it could too."""
    world.write("a", "old\n")
    world.commit()
    world.shell(
        "git clone -q . ~/remote; git remote add origin ~/remote; git fetch -q;"
        "git branch -qu origin/main; git branch side;"
        "git -C ~/remote config user.name t; echo new > ~/remote/a; git -C ~/remote commit -qam theirs"
    )
    for hook in ("post-merge", "post-rewrite"):
        world.write(
            f".git/hooks/{hook}", "#!/bin/sh\ncat ~/remote/a >/dev/null 2>&1 && echo unconfined || echo confined"
        ).chmod(0o755)


def allow(world, more=""):
    world.configure(f'[rules]\nallow = ["kind:online-read"]\n{more}')


def local_commit(world):
    world.shell("touch b; git add b; git commit -qm ours")


@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_a_pull_offers_the_rule_and_then_asks_no_more(world, machine, mode):
    before, session = world.shell("git rev-parse HEAD"), world.session(mode)
    world.model.calls_all(bash("git pull -q"))
    session.send()
    assert session.approval().rules == ("kind:online-read",)
    session.finish("no")
    allow(world)
    session = world.session(mode)
    assert (session.results(bash("git pull -q")), world.read("a")) == (["confined"], "new\n")
    assert (session.restore("undo").complete, world.read("a"), world.shell("git rev-parse HEAD")) == (
        True,
        "old\n",
        before,
    )


@pytest.mark.parametrize(
    "command",
    [
        "git pull --rebase",
        "git pull --no-rebase origin main",
        "git pull",  # Refused by git, since the branches have diverged.
        "git fetch && git merge --no-edit origin/main",
        "git fetch origin; git rebase origin/main 2>&1 | tail -3",
        "git switch -q side && git pull --ff-only origin main",
        "git pull origin missing",
    ],
)
def test_it_ends_as_in_plain_bash(world, command, confinement):
    def state():
        return world.shell("git log --all --format='%s %D' | sort; git status -sb; cat a")

    allow(world)
    local_commit(world)
    world.shell("cp -a . ../plain")
    (result,) = world.results(bash(command), mode="auto")
    confined = state()
    world.shell("find . -mindepth 1 -delete; cp -a ../plain/. .")
    status = world.shell(f"({command}) >/dev/null 2>&1; echo $?").strip()
    assert (confined, result.startswith("Exit"), "unconfined" in result.splitlines()) == (state(), status != "0", False)


@pytest.mark.parametrize(
    "fetch",
    [
        "git fetch origin main:side",
        "git fetch --upload-pack='touch ~/x' origin",
        "cd /usr; git fetch",
        "ln -sf ~/x .git/FETCH_HEAD; git fetch",
        "ln -s ~/remote o; git fetch o",
    ],
)
def test_a_script_beside_the_pull_gets_no_more_than_the_rule_allows(world, fetch, confinement):
    allow(world)
    world.write("s.sh", fetch)
    world.shell("git fetch -q")
    before = git_state(world.folder, world.env)
    assert "This fetch needs approval" in world.results(bash("git fetch && sh s.sh"), mode="auto")[0]
    assert (git_state(world.folder, world.env), world.has("../home/x")) == (before, False)


@pytest.mark.parametrize(
    ("rules", "command"),
    [('deny = ["git fetch *"]', "git pull"), ("", "git merge side"), ("", "git pull; touch x")],
)
def test_the_rule_covers_no_more(world, rules, command, confinement):
    allow(world, rules)
    (result,) = world.results(bash(command), mode="edit")
    assert ("needs approval" in result, world.read("a")) == (True, "old\n")


def test_the_merge_may_come_in_a_later_call(world, confinement):
    allow(world)
    session = world.session("ask")
    session.results(bash("git fetch -q"))
    assert (session.results(bash("git merge -q origin/main")), world.read("a")) == (["confined"], "new\n")


@pytest.mark.parametrize("cause", ["Git LFS", "outside the workspace"])
def test_a_pull_that_would_stop_halfway_asks_before_it_changes_anything(world, cause, confinement):
    allow(world)
    world.write("sub/b")
    if cause == "Git LFS":
        world.write(".git/info/attributes", "a filter=lfs")
    else:
        world.folder /= "sub"
    (result,) = world.results(bash("git pull"), mode="auto")
    assert ("needs approval" in result, cause in result, world.shell("git show origin/main:a")) == (True, True, "old\n")


def test_a_protected_file_that_a_pull_replaces_is_not_said_to_be_deleted(world, confinement):
    allow(world)
    world.shell("cd ~/remote; echo 1 > .npmrc; git add .; git commit -qm 1; cd -; git pull -q")
    world.shell("cd ~/remote; echo save-exact=true > .npmrc; git commit -qam 2")
    session = world.session("auto")
    world.model.calls_all(bash("git pull -q"))
    session.send()
    assert session.approval().title == "Let this command change .npmrc?"
