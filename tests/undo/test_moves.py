import os

import pytest

from harness_tui.protocol import requests
from tests.support.model import bash, call
from tests.support.sandboxes import on
from tests.support.world import tree

LARGE = 33 << 20


def large(world, name, start=b"only copy"):
    os.truncate(path := world.write(name, start), LARGE)
    return path


@on("local", "ssh")
def test_a_moved_folder_is_moved_back_with_its_large_file(world, spec):
    inode = large(world, "data/big").stat().st_ino
    world.write("data/small", "small")
    before, session = tree(world.folder), world.session("all")
    session.results(bash("mv data dataset"))
    rows = [(row.path, row.note) for row in session.plan("undo").files]
    assert rows == [
        (f"data/{name}", f"moved from dataset/{name}, changed during a command") for name in ("big", "small")
    ]
    assert session.restore("undo").complete
    assert (tree(world.folder), (world.folder / "data/big").stat().st_ino) == (before, inode)
    session.restore("redo")
    assert (world.has("data"), (world.folder / "dataset/big").stat().st_ino) == (False, inode)


@on("local", "ssh")
@pytest.mark.parametrize(
    "script",
    [
        "mkdir r; for f in out/*; do mv $f r/; done",
        "mv src/a out/deep/",
        "mv out kept; mv src out",
        "mv app svc",
        "mv src/a t; mv src/b src/a; mv t src/b",
    ],
)
def test_moves_in_and_out_of_ignored_folders_are_moved_back(world, spec, script):
    world.write(".gitignore", "out/\n")
    for name in ("out/one", "out/deep/two", "src/a", "src/b", "app/main.js", "app/node_modules/x/index.js"):
        world.write(name, name)
    world.write("move.sh", script)
    before, session = tree(world.folder), world.session("all")
    session.results(bash("sh move.sh"))
    moved = tree(world.folder)
    assert (session.restore("undo").complete, tree(world.folder)) == (True, before)
    assert (session.restore("redo").complete, tree(world.folder)) == (True, moved)


def test_a_new_file_that_gets_a_deleted_ones_inode_is_no_move(world):
    world.write(".gitignore", "out/\n")
    world.write("out/a", "built")
    world.write("new.sh", "rm out/a; echo fresh > a")
    session = world.session("all")
    session.results(bash("sh new.sh"))
    session.restore("undo")
    assert (world.has("a"), world.read("out/a")) == (False, "built")


def test_a_file_goes_back_with_the_edits_that_the_person_made_after_the_move(world):
    world.write("a", "one\n")
    session = world.session("all")
    session.results(bash("mv a b"))
    world.shell("echo mine >> b")
    assert session.restore("undo").complete
    assert (world.read("a"), world.has("b")) == ("one\nmine\n", False)


@pytest.mark.usefixtures("confinement")
@pytest.mark.parametrize("mode", ["all", "auto"])
@pytest.mark.parametrize("to", ["lib/a.py", "b.py"])
def test_so_does_one_that_was_rewritten_as_it_was_moved(world, mode, to):
    world.write("a.py", "one\ntwo\nthree\nfour\n")
    world.write("0.py", "unrelated\nlines\nup to\nfour\n")
    session = world.session(mode)
    session.results(bash(f"mkdir lib; mv a.py {to}; sed -i s/one/agent/ {to}; rm 0.py"))
    world.shell(f"echo mine >> {to}")
    edited = tree(world.folder)
    assert session.restore("undo").complete
    assert (world.read("a.py"), sorted(os.listdir(world.folder))) == ("one\ntwo\nthree\nfour\nmine\n", ["0.py", "a.py"])
    assert (session.restore("redo").complete, tree(world.folder)) == (True, edited)


def test_the_undo_of_a_move_over_another_file_names_both(world):
    world.write("a", "one")
    world.write("b", "two")
    session = world.session("all")
    session.results(bash("mv a b"))
    assert (session.restore("undo").text, world.read("b")) == ("You undid the changes to a, b.", "two")


def test_a_move_is_left_alone_if_its_old_place_is_taken(world):
    world.write("a", "one")
    session = world.session("all")
    session.results(bash("mv a b"))
    world.write("a", "mine")
    assert not session.restore("undo").complete
    assert (world.read("a"), world.read("b")) == ("mine", "one")


@pytest.mark.usefixtures("confinement")
def test_an_applied_move_is_shown_as_one_and_renames_the_file(world):
    inode = large(world, "data/big").stat().st_ino
    session = world.session("ask")
    preview = session.previewed("mv data dataset")
    assert ("1 moved" in preview.summary, preview.warnings) == (True, ())
    session.keep()
    assert (world.folder / "dataset/big").stat().st_ino == inode
    session.restore("undo")
    assert (os.listdir(world.folder), (world.folder / "data/big").stat().st_ino) == (["data"], inode)


@pytest.mark.usefixtures("confinement")
def test_large_files_of_one_size_and_time_are_not_mistaken_for_each_other(world):
    for name in "ab":
        os.utime(large(world, name, name.encode()), (10**9, 10**9))
    session = world.session("ask")
    session.previewed("mv a y; mv b x")
    session.keep()
    assert [(world.folder / name).read_bytes()[:1] for name in "yx"] == [b"a", b"b"]
    session.restore("undo")
    assert [(world.folder / name).read_bytes()[:1] for name in "ab"] == [b"a", b"b"]


def test_on_a_disk_that_ignores_case_a_new_spelling_is_moved_back(world, disks):
    disks.ignoring_case(world.folder)
    world.write("ui/button.tsx", "only copy")
    session = world.session("all")
    session.results(bash("mv ui/button.tsx ui/t; mv ui/t ui/Button.tsx; mv ui t; mv t UI"))
    assert list(tree(world.folder)) == ["UI", "UI/Button.tsx"]
    assert session.restore("undo").complete
    assert (list(tree(world.folder)), world.read("ui/button.tsx")) == (["ui", "ui/button.tsx"], "only copy")
    session.results(call("edit", path="UI/BUTTON.tsx", old_string="only", new_string="one"))
    assert (list(tree(world.folder)), world.read("ui/button.tsx")) == (["ui", "ui/button.tsx"], "one copy")


def test_on_a_disk_that_ignores_case_so_do_rules_and_protected_paths(world, disks):
    disks.ignoring_case(world.folder)
    world.configure('[rules]\ndeny = ["file:migrations/*", "file:*.sql"]')
    for name in ("migrations/1", ".git/HEAD", ".git/config"):
        world.write(name)
    before = tree(world.folder)
    writes = [call("write", path=path, content="new") for path in ("MIGRATIONS/1", "a.SQL", ".GIT/head", ".Git/Config")]
    results = world.results(*writes, bash("rm Migrations/1"), mode="edit")
    assert ["deny rule" in result for result in results] == [True, True, False, False, True]
    assert all("did not run" in result for result in results)
    assert tree(world.folder) == before


@pytest.mark.parametrize("script", ["mv notes.txt out/", "mv notes.txt out/; echo more >> out/notes.txt"])
def test_a_file_that_is_moved_into_an_ignored_folder_of_a_copy_is_offered(world, script):
    world.write(".gitignore", "out/\n")
    world.write("notes.txt", "only copy\n")
    world.write("tidy.sh", f"mkdir out; {script}")
    session = world.session("all", sandbox="memory")
    session.results(bash("sh tidy.sh"))
    assert "out/notes.txt" in [row.path for row in session.plan("apply").files]
    session.restore("apply")
    assert session.call(requests.CountUnapplied()) == 0
    session.close()
    assert (world.has("notes.txt"), world.read("out/notes.txt")[:10]) == (False, "only copy\n")
