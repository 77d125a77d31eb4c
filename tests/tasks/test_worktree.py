"""A work tree starts as the workspace is, has its dependencies at once, and never writes to it."""

import os
import subprocess
import sys

import pytest

from harness_tui.protocol import events, requests
from harness_tui.sandbox.worktree import populate
from harness_tui.store import catalog
from tests.support.machines import LANDLOCK, NO_OVERLAY, OVERLAY, on
from tests.support.model import bash, call, edit
from tests.support.tasks import LINES, finish, land, leftovers, task
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")
on_each = on(OVERLAY, NO_OVERLAY, LANDLOCK)


@pytest.fixture
def project(world, monkeypatch):
    """With `node_modules` and `data` too large to copy."""
    monkeypatch.setattr(populate, "MAX_INSTALLED_ENTRIES", 2)
    monkeypatch.setattr(populate, "MAX_ENTRIES", 2)
    world.write(".gitignore", "node_modules/\ndata/\ndist/\n*.local\n")
    for name in ("a.txt", "gone.txt", "src/b.txt", "dist/out", "dev.local"):
        world.write(name, "old\n")
    for name in "xyz":
        world.write(f"node_modules/{name}/index.js", f"module {name}\n")
        world.write(f"data/{name}", "rows\n")
    world.commit()


@on_each
@pytest.mark.parametrize("mode", ["auto", "all"])
def test_a_work_tree_starts_as_the_workspace_is_and_leaves_that_alone(world, project, machine, mode):
    world.shell("echo mine > a.txt; rm gone.txt; mkdir new; echo mine > new/c.txt")
    before, session = tree(world.folder, (".git",)), task(world, mode)
    look = "git status -s; git branch --show-current | cut -c-19; cat a.txt dist/out dev.local node_modules/x/index.js"
    change = "echo task | tee a.txt node_modules/x/index.js node_modules/new; rm -r dist src; cat node_modules/new"
    seen, changed, place = session.results(bash(look), bash(change), bash("pwd"))
    assert seen == " M a.txt\n D gone.txt\n?? new/\ntask/fix-the-parser\nmine\nold\nold\nmodule x"
    assert (changed, place == str(world.folder)) == ("task\ntask", machine != LANDLOCK)
    assert [row.path for row in session.plan("land").files] == ["a.txt", "src/b.txt"]
    finish(session)
    assert (tree(world.folder, (".git",)), leftovers(world)) == (before, [])


@pytest.mark.parametrize(
    ("machine", "said", "data"),
    [
        (NO_OVERLAY, "read-only here: data.", "rows"),
        (LANDLOCK, "not shared since bubblewrap is missing: data.", "Exit 1"),
    ],
    indirect=["machine"],
)
def test_without_an_overlay_a_task_says_what_it_cannot_share(world, project, machine, said, data):
    session = task(world)
    assert session.results(bash("cat data/x"))[0].startswith(data)
    assert (said in " ".join(session.notes), said in world.model.heard) == (True, True)


@on(LANDLOCK)
def test_on_a_disk_with_reflinks_all_is_there_without_bubblewrap(world, machine, disks, monkeypatch):
    monkeypatch.setattr(populate, "MAX_ENTRIES", 0)
    disks.with_reflinks(disk := world.root / "disk")
    world.folder, world.env["XDG_STATE_HOME"] = disk / "project", str(disk / "state")
    world.write(".gitignore", "target/\n")
    world.write("target/built", "old\n")
    world.commit()
    assert task(world).results(bash("echo new >> target/built; cat target/built")) == ["old\nnew"]
    assert world.read("target/built") == "old\n"


@on_each
def test_an_editable_install_imports_the_tasks_code(world, machine):
    world.write(".gitignore", ".venv/\n")
    world.write("src/shop.py", "PRICE = 'old'\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.folder / ".venv"], check=True)
    world.write(next(world.folder.glob(".venv/lib/*/site-packages")) / "shop.pth", f"{world.folder}/src\n")
    world.write(".venv/bin/price", f"#!{world.folder}/.venv/bin/python\nimport shop; print(shop.PRICE)").chmod(0o755)
    world.commit()
    calls = call("read", path="src/shop.py"), edit("src/shop.py"), bash(".venv/bin/price")
    assert (task(world).results(*calls)[-1], world.shell(".venv/bin/price")) == ("new", "old\n")


def test_a_job_and_the_file_tools_see_what_a_command_put_in_a_shared_folder(world, project):
    waiting = bash(
        "until [ -e node_modules/new/a.js ]; do sleep 0.01; done; cat node_modules/new/a.js", background=True
    )
    *_, job, read, found, refused = task(world).results(
        waiting,
        bash("mkdir node_modules/new; echo installed > node_modules/new/a.js"),
        call("job", id=1, wait=60),
        call("read", path="node_modules/new/a.js"),
        call("grep", pattern="installed|module y", path="node_modules"),
        edit("node_modules/new/a.js", "installed", "edited"),
    )
    assert ("ended with exit 0" in job, read, found.count("node_modules/")) == (True, "1\tinstalled", 2)
    assert "only a command can change it here" in refused


def test_a_preview_leaves_a_shared_folder_alone_and_says_so(world, project):
    session = task(world, "ask")
    preview = session.previewed("sh -c 'echo x > node_modules/x/index.js; echo x > a.txt'")
    assert ([row.path for row in preview.files], "it changes node_modules" in preview.summary) == (["a.txt"], True)
    session.answer("no")
    session.finish()
    assert session.results(bash("cat node_modules/x/index.js a.txt")) == ["module x\nold"]


def test_a_secret_in_a_shared_folder_is_hidden_and_data_made_there_is_backed_up(world, project, program):
    world.write("data/.env", "KEY=hidden")
    session = task(world)
    (result,) = session.results(bash("sh -c 'cat data/.en?; echo result > data/made'"))
    assert ("hidden" in result.partition("[")[0], "a blank file in place of data/.env" in result) == (False, True)
    finish(session)
    assert (world.has("data/made"), [entry["paths"] for entry in world.backups()]) == (False, [["data/made"]])


@on_each
def test_a_commit_runs_the_hooks_shows_in_the_repository_and_is_undone(world, project, machine):
    world.write(".git/hooks/commit-msg", '#!/bin/sh\necho checked >> "$1"').chmod(0o755)
    session, titles = task(world), "git log --format=%s --branches='task*'"
    assert session.results(bash("echo new > a.txt; git commit -qam more")) == ["(no output)"]
    assert (world.shell(titles), world.shell("git status -s")) == ("more checked\nstart\n", "")
    assert session.restore("undo").complete
    assert (world.shell(titles), session.results(bash("git status -s"))) == ("start\n", ["(no output)"])


def test_a_command_cannot_change_the_repositorys_hooks_unasked(world, project):
    world.write("run.sh", 'echo x > "$(git rev-parse --git-common-dir)/hooks/pre-push"')
    assert "did not run" in task(world).results(bash("sh run.sh"))[0]
    assert not world.has(".git/hooks/pre-push")


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_a_package_of_a_monorepo_has_the_rest_of_its_own_tree(world, project, mode):
    root = world.folder
    world.write("src/run.sh", "cat ../node_modules/y/index.js ../a.txt; echo new > b.txt; git commit -qm more b.txt")
    world.folder /= "src"
    session = task(world, mode)
    (root / "a.txt").write_text("saved since\n")
    assert session.results(bash("sh run.sh")) == ["module y\nold"]
    assert session.restore("land").complete
    finish(session)
    assert (world.read("b.txt"), leftovers(world)) == ("new\n", [])


def test_all_of_a_packages_changes_land_and_are_undone(world, project, program):
    world.write("far/list.txt", LINES)
    world.commit()
    root, world.folder = world.folder, world.folder / "src"
    session = task(world, "all")
    change = "echo new | tee ../a.txt b.txt ../dev.local ../far/new ../dist/out; rm ../gone.txt"
    session.results(bash(f"{change}; sed -i s/1/task/ ../far/list.txt"))
    world.shell("sed -i s/9/mine/ ../far/list.txt")
    before, changed = (
        tree(root, (".git",)),
        ["../a.txt", "../dev.local", "../far/list.txt", "../far/new", "../gone.txt"],
    )
    assert sorted(row.path for row in session.plan("land").files) == [*changed, "b.txt"]
    land(session)
    assert world.shell("cat ../a.txt ../dev.local ../far/new b.txt ../dist/out").split() == [*["new"] * 4, "old"]
    assert (world.read("../far/list.txt"), leftovers(world)) == (LINES.replace("1", "task").replace("9", "mine"), [])
    assert (world.run("undo").returncode, tree(root, (".git",))) == (0, before)


@pytest.mark.parametrize(
    ("before", "path"),
    [("true", "data/x"), ("true", "dev.local"), ("true", "a.txt"), ("git init -q ../new", "new/file")],
)
def test_a_dropped_tasks_work_outside_the_workspace_is_backed_up(world, project, before, path, program):
    world.folder /= "src"
    session = task(world, "all")
    session.results(bash(f"{before}; echo task | tee ../{path} ../dist/out ../node_modules/new"))
    finish(session)
    (entry,) = world.backups()
    assert [found for found in entry["paths"] if "/.git/" not in found] == [f"../{path}"]
    assert world.run("kept", "--restore", entry["id"], "--only", f"../{path}").returncode == 0
    assert (world.read(f"../{path}"), leftovers(world)) == ("task\n", [])


@on_each
def test_files_inherited_outside_the_workspace_are_not_the_tasks_work(world, project, machine, monkeypatch):
    monkeypatch.setattr(populate, "MAX_BYTES", 100)
    world.write("large.local", "x" * 101)
    world.folder /= "src"
    session = task(world, "all")
    session.results(bash("echo new > b.txt"))
    world.write("../dev.local", "mine\n")
    assert ([row.path for row in session.plan("land").files], session.plan("land").warning) == (["b.txt"], "")


def test_a_tasks_branch_can_be_kept_beside_a_repository_that_it_made(world, project, program):
    session = task(world)
    session.results(bash("git init -q new; echo task | tee a.txt new/file"))
    branch = finish(session, keeps_branch=True).removeprefix("Its work is on the branch ").rstrip(".")
    assert world.shell(f"git show {branch}:a.txt") == "task\n"
    assert {"new/file", "new/.git/HEAD"} <= {path for entry in world.backups() for path in entry["paths"]}


@pytest.mark.parametrize(("setup", "why"), [("true", "it is no git repository"), ("git init -q", "git has no commit")])
def test_a_folder_without_a_commit_gets_a_memory_copy(world, setup, why):
    world.shell(setup)
    session = task(world)
    assert (session.status.sandbox, f"not a work tree, since {why}" in session.notes[0]) == ("memory", True)


def test_many_files_are_copied_with_their_modes_links_and_empty_folders(world, project, monkeypatch):
    monkeypatch.setattr(populate, "_FILES_PER_PROCESS", 1)
    world.shell("mkdir -p empty/inner private links; chmod 700 private; chmod 777 a.txt; ln -s ../a.txt links/a")
    session, skipped = task(world), (".git", "node_modules", "data")
    (copy,) = world.state.glob("sessions/*/sandbox/tree/*")
    assert (tree(copy, skipped), session.plan("land").files) == (tree(world.folder, skipped), ())


def test_a_work_tree_is_found_again_with_all_that_it_had(world, project):
    session = task(world)
    session.results(bash("echo task | tee a.txt node_modules/new"))
    session.close(discard=False)
    again = world.session(resume=session.id)
    assert (again.status.is_task, again.results(bash("cat a.txt node_modules/new"))) == (True, ["task\ntask"])


def test_a_work_tree_that_was_left_half_made_is_cleared_up(world, project):
    session = task(world)
    session.results(bash("true"))
    session.close(discard=False)
    os.unlink(catalog.folder_of(session.id) / "sandbox/copied.json")
    world.session().until(lambda: not leftovers(world))


def test_deleting_a_task_backs_up_its_work_and_removes_its_tree(world, project, program):
    session = task(world)
    session.results(bash("echo task > made"))
    session.close(discard=False)
    world.session().call(requests.DeleteSession(session.id))
    assert (leftovers(world), [entry["paths"] for entry in world.backups()]) == ([], [["made"]])


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_the_persons_later_build_does_not_pass_for_the_tasks(world, project, mode):
    world.write("Makefile", "data/out: a.txt src/b.txt\n\t@cat $^ > $@\n")
    session, build = task(world, mode), bash("make -s data/out; cat data/out")
    session.results(bash("echo task > a.txt"))
    world.shell("echo mine > src/b.txt; make -s data/out")
    assert session.results(build) == ["task\nold"]
    assert session.results(bash("make -q data/out && echo fresh")) == ["fresh"]


def test_a_task_follows_a_reinstall_once_it_has_no_job_and_outlives_a_removal(world, project):
    session, look = task(world), bash("cat node_modules/*/index.js data/own")
    session.results(bash("echo own > data/own"), look, bash("sleep 999", background=True))
    world.shell("rm -r node_modules data; mkdir -p node_modules/x; echo new > node_modules/x/index.js")
    assert session.results(look, call("job", id=1, stop=True), look)[-1] == "new\nown"
    assert world.model.heard.count("data, node_modules has changed. While this task has a job") == 1


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_task_has_the_edits_that_git_was_told_to_overlook(world, project, flag):
    world.shell(f"git update-index {flag} a.txt; echo local > a.txt")
    session = task(world)
    assert session.results(bash("cat a.txt; git status -s")) == ["local"]
    assert session.plan("land").files == ()


def test_what_cannot_land_is_named_and_backed_up(world, project, program):
    session = task(world)
    session.results(bash("echo 1 > data/result; git init -q new; echo 2 > new/file"))
    assert "will have a backup of it: data/result, new/.git." in session.plan("land").warning
    finish(session)
    assert {"data/result", "new/.git/HEAD"} <= {path for entry in world.backups() for path in entry["paths"]}


@pytest.mark.parametrize("then", ["true", "ln -s lib src", "touch src"])
@pytest.mark.parametrize("reopened", [False, True])
def test_shared_data_is_backed_up_after_the_folder_above_it_is_moved(world, project, then, reopened, program):
    for name in "xyz":
        world.write(f"src/data/{name}", "rows\n")
    session = task(world, "all")
    session.results(bash(f"echo 1 > src/data/before; mv src lib; echo 2 > lib/data/after; {then}"))
    if reopened:
        session.close(discard=False)
        session = world.session("all", resume=session.id)
        assert session.results(bash("cat lib/b.txt node_modules/x/index.js")) == ["old\nmodule x"]
        assert ("a file or link is in the way: src/data." in " ".join(session.notes)) == (then != "true")
    assert "will have a backup of it: src/data/after, src/data/before." in session.plan("land").warning
    finish(session)
    assert ["src/data/after", "src/data/before"] in [entry["paths"] for entry in world.backups()]
    assert leftovers(world) == []


def test_reading_an_ended_task_leaves_nothing_behind(world, project):
    session = task(world)
    session.results(bash("echo 1 > made"))
    finish(session)
    again = world.session(resume=session.id)
    again.until(lambda: any("earlier copy is gone" in told.text for told in again.seen(events.Toast)))
    again.close(discard=False)
    assert leftovers(world) == []


def test_a_session_in_a_copy_is_not_said_to_change_the_same_files(world, program):
    world.write("a")
    world.commit()
    world.open("--sandbox", "worktree")
    assert not any("Another session" in note for note in world.session().notes)


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_undo_names_the_shared_folders_as_the_task_did_at_its_start(world, project, mode):
    session = task(world, mode)
    assert any("undo does not cover this task's changes in: data." in note for note in session.notes)
    session.results(bash("echo task | tee a.txt data/x node_modules/x/index.js"))
    result = session.restore("undo")
    assert (result.complete, "changed in data/" in result.text, "node_modules/" in result.text) == (False, True, True)
    assert session.results(bash("cat a.txt")) == ["old"]
