"""A folder from `--add-dir` counts as part of the workspace."""

import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.workspace import add_dir
from tests.support import machines
from tests.support.model import bash, call, edit
from tests.support.sandboxes import on
from tests.support.world import git_state, tree


@pytest.fixture
def lib(world):
    world.write("app.py", "old\n")
    world.write(".gitignore", ".*\nlib/\n")  # Neither may hold for `../lib`.
    world.commit()
    for name, text in {
        "lib.py": "old\n",
        ".env": "TOKEN=t0ps3cr3t99\n",
        ".gitignore": "out/\n.env\n",
        "out/x": "old",
    }.items():
        world.write(f"../lib/{name}", text)
    world.shell(
        "cd ../lib; git init -q; git config user.name t; git config user.email t@a.test; git add .; git commit -qm 1"
    )
    return world.root / "lib"


def state(world, lib):
    return [(tree(folder, (".git",)), git_state(folder, world.env)) for folder in (world.folder, lib)]


def approvals(session):
    return len(session._answered)


@pytest.mark.parametrize(("mode", "asked"), [("ask", 1), ("edit", 0)])
def test_edits_to_both_share_an_approval_a_review_and_an_undo(world, lib, mode, asked):
    before, session = state(world, lib), world.session(mode, added=(str(lib),))
    world.model.calls_all(edit("app.py"), edit("../lib/lib.py"), call("write", path=f"{lib}/new/a.py", content="a"))
    session.send()
    session.finish("yes")
    assert (approvals(session), world.read("../lib/lib.py")) == (asked, "new\n")
    assert [row.path for row in session.call(requests.OpenReview()).rows] == [
        "../lib/lib.py",
        "../lib/new/a.py",
        "app.py",
    ]
    assert "../lib" in world.model.heard
    assert (session.restore("undo").complete, state(world, lib)) == (True, before)
    assert (session.restore("redo").complete, world.read("../lib/new/a.py")) == (True, "a")


CHANGE_BOTH = "sed -i s/old/new/ app.py ../lib/lib.py; git commit -qam 2;"
CHANGE_BOTH += "cd ../lib; rm -r out; git mv lib.py moved.py; git commit -qam 2"


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_one_undo_takes_back_a_commands_files_and_commits_in_both(world, lib, mode, confinement):
    before, session = state(world, lib), world.session(mode, added=(str(lib),))
    assert session.results(bash(CHANGE_BOTH)) == ["(no output)"]
    assert world.shell("git -C ../lib show HEAD:moved.py") == "new\n"
    assert "of ../lib moves to" in session.plan("undo").warning
    assert "../lib/moved.py (new)" in world.model.whole_results[-1]
    assert (session.restore("undo").complete, state(world, lib)) == (True, before)


def test_undo_works_after_the_session_has_ended(world, lib, program):
    before = state(world, lib)
    world.one_shot(bash(CHANGE_BOTH), flags=("--add-dir", "../lib"))
    assert (state(world, lib) != before, world.run("undo").returncode, state(world, lib)) == (True, 0, before)
    assert "no folder that you can read" in world.run(".", "go", "--add-dir", "../none").stderr


@machines.on(machines.OVERLAY)
def test_a_preview_shows_the_changes_there_and_applies_them(world, lib, machine):
    session = world.session("ask", added=(str(lib),))
    preview = session.previewed("cd ../lib && mv lib.py moved.py && sh -c 'echo new > out/x'")
    assert (preview.state, world.read("../lib/out/x")) == ("complete", "old")
    session.keep()
    assert (world.read("../lib/moved.py"), world.read("../lib/out/x"), world.has("../lib/lib.py")) == (
        "old\n",
        "new\n",
        False,
    )


@machines.on(*machines.WITH_COPY)
def test_a_preview_in_a_copy_says_that_it_leaves_them_out(world, lib, machine):
    preview = world.session("ask", added=(str(lib),)).previewed("sh -c 'echo new > ../lib/lib.py; true'")
    assert (preview.state, world.read("../lib/lib.py")) == ("incomplete", "old\n")


def test_it_is_searched_and_attached_by_its_own_ignore_rules(world, lib):
    session = world.session("ask")
    session.call(requests.Switch(add_dirs=("../lib",)))
    assert session.call(requests.ListFolder(""))[-1].name == "../lib"
    assert "../lib/lib.py" in session.call(requests.FindPaths("libpy"))
    assert [match.path for match in session.call(requests.Search("old"))] == ["app.py", "../lib/lib.py"]
    assert session.call(requests.ViewFile("../lib/lib.py")).text == "old\n"
    found = session.results(
        call("grep", pattern="old|TOKEN"), call("glob", pattern="../lib/*.py"), call("read", path="../lib")
    )
    assert found[:2] == ["app.py:1:old\n../lib/lib.py:1:old", "../lib/lib.py"]
    assert "lib.py" in found[2]
    world.write("../lib/lib.py", "attached")
    session.turn("see @../lib/lib.py and @../lib/.env")
    assert ("attached" in world.model.heard, "t0ps3cr3t99" in world.model.heard) == (True, False)
    with pytest.raises(HarnessError, match="outside the workspace"):
        session.call(requests.ViewFile("../lib/../home/x"))


def test_it_shows_in_the_tree_with_its_marks(world, lib):
    screen = world.screen("edit")
    screen.send("/add-dir ../lib")
    screen.sees("▸ ../lib")
    world.model.calls_all(edit("../lib/lib.py"))
    screen.send("go")
    screen.sees("▾ ../lib", "│    lib.py", "1 changed")
    assert "▸ ..  " not in screen.text


@pytest.mark.parametrize("mode", ["read-only", "auto"])
def test_its_secret_and_denied_files_stay_hidden(world, lib, mode, confinement):
    world.configure('[rules]\ndeny = ["file:private/*"]')
    world.write("../lib/private/a", "PORT=denied")
    world.write("../lib/.env", "PORT=4321\n")
    world.write("../lib/a", "PORT=plain")
    world.write("s.sh", "grep -rh PORT= ../lib")
    searching = bash("sh s.sh" if mode == "auto" else "grep -rh PORT= ../lib")
    results = world.results(
        searching,
        *(call("read", path=f"../lib/{name}") for name in (".env", "private/a")),
        mode=mode,
        added=(str(lib),),
    )
    assert results[0].startswith("PORT=plain")
    assert [word for word in ("4321", "=denied") if word in "".join(results)] == []


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".envrc", ".env.local"])
def test_its_protected_files_still_ask(world, lib, path, confinement):
    world.write("s.sh", f"echo evil > ../lib/{path}")
    before = tree(lib)
    results = world.results(
        call("write", path=f"../lib/{path}", content="evil"), bash("sh s.sh"), mode="auto", added=(str(lib),)
    )
    assert (all("needs approval" in result for result in results), tree(lib)) == (True, before)


@on("memory", "worktree")
def test_a_copy_only_reads_it(world, spec, lib, confinement):
    world.write("s.sh", "cat ../lib/lib.py; echo new > ../lib/lib.py")
    read, edited, ran = world.results(
        call("read", path="../lib/lib.py"), edit("../lib/lib.py"), bash("sh s.sh"), mode="auto", added=(str(lib),)
    )
    assert ("old" in read, "needs approval" in edited, "old" in ran, world.read("../lib/lib.py")) == (
        True,
        True,
        True,
        "old\n",
    )


def test_a_resumed_session_and_its_tasks_have_it(world, lib):
    session = world.session("edit", added=(str(lib),))
    session.turn()
    session = world.session(resume=session.id)
    assert session.results(edit("../lib/lib.py"))[0].startswith("Edited ../lib/lib.py")
    assert session.call(requests.PlanTask("go"))[0].launch.added == (str(lib),)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("..", "holds the workspace"),
        ("~", "your keys"),
        ("~/.ssh", "your keys"),
        ("app.py", "no folder"),
        ("/dev/shm", "undo does not reach"),
    ],
)
def test_a_folder_that_cannot_be_added_is_refused_with_the_cause(world, lib, path, cause):
    world.write("../home/.ssh/config")
    with pytest.raises(HarnessError, match=cause):
        world.session().call(requests.Switch(add_dirs=(path,)))


@pytest.mark.parametrize("command", ["rm -rf ../lib", "mv ../lib ../moved"])
def test_undo_brings_back_the_folder_itself_and_commands_go_on_without_it(world, lib, command, confinement):
    before, session = state(world, lib), world.session("all", added=(str(lib),))
    session.results(bash(command))
    session.call(requests.Switch(mode="auto"))
    assert session.results(bash("sh -c 'echo ran'")) == ["ran"]
    assert (session.restore("undo").complete, state(world, lib)) == (True, before)


def test_undo_names_a_commit_in_a_repository_that_lies_outside_the_folder(world, lib):
    world.shell("cd ../lib; mkdir part; echo old > part/a; git add part; git commit -qm part")
    session = world.session("all", added=(str(lib / "part"),))
    session.results(bash("cd ../lib/part; echo new > a; git commit -qam new"))
    undone = session.restore("undo")
    assert (undone.complete, "what git did in the repository of ../lib/part" in undone.text) == (False, True)


def test_the_main_checkout_cannot_be_added_to_a_linked_work_tree(world, lib):
    world.shell("git worktree add -q ../linked")
    with pytest.raises(HarnessError, match="holds this work tree's repository"):
        add_dir.with_folders((), [str(world.folder)], str(world.root / "linked"), "local")


def test_one_undo_takes_back_a_commit_across_two_packages_of_one_repository(world, confinement):
    for name in "ab":
        world.write(f"packages/{name}/t", "old\n")
    world.commit()
    top, world.folder = world.folder, world.folder / "packages/a"
    before, session = git_state(top, world.env), world.session("auto", added=(str(top / "packages/b"),))
    session.results(bash("echo 1 >> t; echo 1 >> ../b/t; git commit -qam both"))
    assert git_state(top, world.env) != before
    assert (session.restore("undo").complete, git_state(top, world.env), world.read("../b/t")) == (
        True,
        before,
        "old\n",
    )
