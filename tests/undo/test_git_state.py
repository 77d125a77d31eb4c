"""Undo takes back what a command did to a repository, however the command ran."""

import shlex

import pytest

from harness_tui.git import index_file
from harness_tui.git.command import LocalGit
from harness_tui.protocol import requests
from harness_tui.undo.proposal import GIT_ROW
from tests.support.model import bash
from tests.support.sandboxes import on
from tests.support.world import git_state, tree

WAIT = "touch ../began; until [ -e ../go ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def repository(world):
    world.shell("echo 1 | tee a b; mkdir pkg; echo 1 > pkg/c")
    world.commit()
    world.shell("git switch -qc feat; echo feat | tee a pkg/c; git commit -qam feat; git switch -q main")
    world.shell("echo 2 > b; git commit -qam second; git pack-refs --all; echo stashed > a; git stash -q")


def state(world):
    return git_state(world.folder, world.env), tree(world.folder, skip=(".git",))


def run(world, how, script):
    """Approves whatever is asked."""
    world.model.calls("bash", command=f"sh -c {shlex.quote(script)}")
    session = world.session({"y": "ask", "k": "ask"}.get(how, how))
    session.send()
    if how == "k":
        session.preview()
        session.keep()
    assert (session.finish("yes"), world.model.results[-1].startswith(("Exit", "This call"))) == ("done", False)
    return session


CASES = {
    "reset": ("", "git reset -q --hard HEAD~1"),
    "stash": ("", "git stash clear"),
    "staged": ("", "git rm -q a && git mv b c"),
    "commit": ("", "git switch -qc x; echo 3 > a; git commit -qam third; git tag v1"),
    "rename": ("", "git branch -m feat feat/login"),
    "rename back": ("git branch -m feat feat/login", "git branch -m feat/login feat"),
    "intent": ("echo new > new; git add -N new", "git add new"),
    "sparse": ("git sparse-checkout set other", "git merge -q feat -m merged"),
    "flag": ("git update-index --assume-unchanged b", "git rm -q --cached b"),
    "conflict": ("echo 3 > a; git commit -qam third", "git rebase feat >/dev/null 2>&1; test -d .git/rebase-merge"),
    "autostash": (
        "echo 3 > a; git commit -qam third; echo mine > b; ! git rebase --autostash feat",
        "rm -rf .git/rebase-merge",
    ),
    "lfs": ("mkdir -p .git/lfs/objects/ab; echo only > .git/lfs/objects/ab/cd", "rm -rf .git/lfs/objects"),
    "settings": ("", "git config user.name other; git branch -q --track follow main"),
    "pruned": ("", "git branch -qD feat; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now"),
    "index": ("echo 3 > a; git add a", "git read-tree --empty"),
}


def check(world, how, case):
    setup, script = CASES[case]
    world.shell(setup)

    def whole():
        return state(world), tree(world.folder / ".git/lfs"), world.read(".git/config")

    before, session = whole(), run(world, how, script)
    after = whole()
    result = session.restore("undo")
    assert (result.complete, "Not ticked" in result.text) == (True, False), result.text
    assert whole() == before != after
    assert world.shell("git fsck --no-dangling 2>&1") == ""
    if case not in ("lfs", "pruned"):  # Objects stay once they are back.
        assert (session.restore("redo").complete, whole()) == (True, after)


@pytest.mark.parametrize("case", CASES)
def test_after_a_snapshot(world, case):
    check(world, "all", case)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("how", ["auto", "y", "k"])
def test_after_the_watch_an_approval_or_an_applied_preview(world, how, case, confinement):
    check(world, how, case)


@on("ssh")
@pytest.mark.parametrize("case", ["reset", "stash", "intent", "pruned"])
def test_on_another_machine(world, spec, case):
    check(world, "all", case)


@pytest.mark.parametrize("script", ["rm -rf .git", "rm -rf .git; git init -q", "mv .git away", "rm -r .git/refs"])
def test_a_whole_repository_comes_back(world, script):
    before, session = state(world), run(world, "all", script)
    assert len(session.plan("undo").files) < 60
    assert (session.restore("undo").complete, state(world)) == (True, before)
    assert world.shell("git fsck --no-dangling 2>&1") == ""


@pytest.mark.parametrize("folder", ["pkg", "../linked"])
@pytest.mark.parametrize("sandbox", ["local", pytest.param("ssh", marks=pytest.mark.slow)])
def test_from_a_sub_folder_and_a_linked_work_tree(world, folder, sandbox, request):
    world.shell("git worktree add -q ../linked -b linked")
    world.folder = (world.folder / folder).resolve()
    if sandbox == "ssh":
        world.env["PATH"] = f"{request.getfixturevalue('sshd').path}:{world.env['PATH']}"
        world.env["SANDBOX"] = f"ssh://box{world.folder}"
    before = state(world)
    session = run(world, "all", "echo 2 > c; git add c; git commit -qm two; git stash clear; git branch -qD feat")
    assert (session.restore("undo").complete, state(world)) == (True, before)


def test_a_commit_in_a_repository_that_was_then_removed_is_named_and_goes_back_next(world):
    before, session = state(world), world.session("all")
    session.results(bash("echo 3 > a; git commit -qam third"), bash("rm -rf .git"))
    assert ([session.restore("undo").complete for _ in range(2)], state(world)) == ([False, True], before)


def test_a_submodule_goes_back_too(world):
    world.shell(
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm l"
    )
    before = git_state(world.folder / "lib", world.env)
    session = run(world, "all", "cd lib; git switch -qc x; git rm -q a")
    assert (session.restore("undo").complete, git_state(world.folder / "lib", world.env)) == (True, before)


def test_a_new_repository_stays_and_is_named(world):
    result = run(world, "all", "git clone -q . copy").restore("undo")
    assert (result.complete, "the new repository copy/.git/" in result.text, world.has("copy/a")) == (
        False,
        True,
        False,
    )


@pytest.mark.parametrize("agents", ["true", "git status -s", "git add a"])
def test_a_commit_of_the_persons_during_a_command_is_listed_and_stays(world, agents):
    world.model.calls("bash", command=f"echo agent > a; {agents}; {WAIT}")
    session = world.session("all")
    session.send()
    session.until(lambda: world.has("../began"))
    world.shell("git commit -q --allow-empty --only -m mine; touch ../go")
    session.finish()
    assert {row.path: row.ticked for row in session.plan("undo").files} == {"a": True, GIT_ROW: False}
    session.restore("undo")
    assert (world.read("a"), world.shell("git log -1 --format=%s")) == ("1\n", "mine\n")


@pytest.mark.parametrize(
    ("agents", "theirs"),
    [("true", "git switch -q feat"), ("git branch --show-current; git stash list", "git rm -q --cached b")],
)
def test_what_the_persons_git_does_during_a_command_stays(world, agents, theirs):
    world.model.calls("bash", command=f"{agents}; {WAIT}; touch made")
    session = world.session("all")
    session.send()
    session.until(lambda: world.has("../began"))
    world.shell(theirs)
    expected = state(world)
    world.write("../go")
    session.finish()
    session.restore("undo")
    assert state(world) == expected


def test_a_ref_that_moved_without_git_goes_back_when_ticked(world):
    before, session = state(world), run(world, "all", "git rev-parse feat > .git/refs/heads/main")
    session.call(requests.Restore(session.plan("undo").token, (GIT_ROW,)))
    assert state(world) == before


@pytest.mark.parametrize(("theirs", "goes_back"), [("b", True), ("a", False)])
def test_a_later_commit_stops_undo_only_if_it_holds_what_the_agent_staged(world, theirs, goes_back):
    session = run(world, "all", "echo agent > a; git add a")
    world.shell(f"echo mine >> b; git commit -qm mine {theirs}")
    assert (session.restore("undo").complete, world.read("a") == "1\n") == (goes_back, goes_back)


def test_a_pull_goes_back_and_a_push_does_not(world):
    world.shell("git clone -q --bare . ../far; git remote add origin ../far; git reset -q --hard HEAD~1")
    head, session = world.shell("git rev-parse HEAD"), run(world, "all", "git pull -q origin main")
    assert (session.restore("undo").complete, world.shell("git rev-parse HEAD")) == (True, head)
    session.results(bash("git commit -q --allow-empty -m x; git push -qf origin main"))
    assert "has been pushed" in session.restore("undo").text


def test_when_git_cannot_go_back_ignored_files_do_and_the_rest_is_named_and_tried_again(world):
    world.shell("echo .env > .git/info/exclude; echo KEY > .env")
    before, session = state(world), run(world, "all", "echo 3 > a; git commit -qam third; rm .env")
    world.shell("git commit -q --allow-empty -m mine")
    result = session.restore("undo")
    assert (result.complete, "Not ticked: a." in result.text, world.read(".env"), world.read("a")) == (
        False,
        True,
        "KEY\n",
        "3\n",
    )
    world.shell("git reset -q HEAD~1")
    assert (session.restore("undo").complete, state(world)) == (True, before)


def test_a_turn_that_git_holds_back_does_not_bar_the_one_before(world):
    session = run(world, "all", "touch older")
    session.results(bash("git commit -q --allow-empty -m agent"))
    world.shell("git commit -q --allow-empty -m mine")
    assert ([session.restore("undo").complete for _ in range(3)], world.has("older")) == ([False, False, True], False)


@pytest.mark.parametrize(
    ("script", "goes_back"),
    [
        ("git stash -q", False),
        ("git checkout -qf feat", False),
        ("git commit -qam all", True),
        ("git stash clear", True),
    ],
)
def test_from_a_sub_folder_git_stays_if_it_also_wrote_files_outside(world, script, goes_back):
    world.shell("echo mine | tee a pkg/c; touch -d '1 minute ago' a")
    root, world.folder = world.folder, world.folder / "pkg"
    before, session = (git_state(root, world.env), tree(root, [".git"])), run(world, "all", script)
    after, result = (git_state(root, world.env), tree(root, [".git"])), session.restore("undo")
    assert (result.complete, "git also changed ../a" in result.text) == (goes_back, not goes_back)
    assert (git_state(root, world.env), tree(root, [".git"])) == (before if goes_back else after)


def test_undo_says_what_the_person_has_staged_or_put_back(world):
    session = run(world, "all", "echo agent > a")
    world.shell("git add a")
    assert "What you have staged for a stays staged." in session.plan("undo").warning
    world.shell("git stash -q")
    assert "Already as it was: a." in session.restore("undo").text


@pytest.mark.parametrize("how", ["all", pytest.param("auto", marks=pytest.mark.slow)])
def test_many_branches_take_no_more_git_commands_than_one(world, how, monkeypatch):
    calls, script = [], LocalGit.script
    monkeypatch.setattr(LocalGit, "script", lambda *given, **more: calls.append(1) or script(*given, **more))
    before = state(world)
    session = run(world, how, "seq 200 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin")
    assert (session.restore("undo").complete, state(world), len(calls) < 20) == (True, before, True)


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_the_index_is_read_as_git_reads_it(world, version, hashes):
    world.shell(f"rm -rf .git; git init -q --object-format={hashes}; mkdir {'d' * 200}; touch {'d' * 200}/x 'ä b'")
    world.shell(f"git add -A; git update-index --index-version {version}")
    read = index_file.entries((world.folder / ".git/index").read_bytes())
    assert "".join(f"{line}\t{path.decode()}\0" for path, line in read.items()) == world.shell("git ls-files -sz")


def test_reftable_refs_go_back_as_a_set(world):
    """Made by hand, since Debian's git is too old to write such tables."""
    world.shell("mkdir .git/reftable; echo one | tee .git/reftable/tables.list .git/reftable/one")
    script = "cd .git/reftable; mv one two; echo more >> two; echo two > tables.list"
    before = tree(world.folder / ".git/reftable")
    assert (run(world, "all", script).restore("undo").complete, tree(world.folder / ".git/reftable")) == (True, before)
    session = run(world, "all", script)
    world.shell("cd .git/reftable; echo three | tee three tables.list")
    theirs = tree(world.folder / ".git/reftable")
    assert (session.restore("undo").complete, tree(world.folder / ".git/reftable")) == (False, theirs)
