"""A preview without an overlay shows what a real run does, or says that it may not."""

import os
import random
import shutil
import subprocess
import sys
import threading

import pytest

from harness_tui.confinement.copy import warm_copy
from harness_tui.confinement.copy.relocation import Relocation
from harness_tui.confinement.copy.warm_copy import WarmCopy
from harness_tui.fs import folder_events
from harness_tui.fs.index import Index
from harness_tui.paths import socket_folder
from tests.commands.auto.test_like_plain_bash import NAMES, STEPS
from tests.support.machines import LANDLOCK, NO_OVERLAY, on
from tests.support.model import bash
from tests.support.world import tree

with_a_copy = on(NO_OVERLAY, LANDLOCK)
FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(name, *_):
        return importlib.util.spec_from_file_location(name, {source!r}) if name == "shop" else None
sys.meta_path.append(Finder)
"""


def paths(preview):
    return [row.path for row in preview.files]


def denied(session, command):
    preview = session.previewed(command)
    session.answer("no")
    session.finish()
    return preview


@pytest.mark.parametrize("has_events", [True, False])
@pytest.mark.parametrize("seed", range(int(os.environ.get("HARNESS_SEEDS", "3"))))
def test_the_copy_follows_the_workspace_and_forgets_what_was_done_to_it(world, monkeypatch, seed, has_events):
    monkeypatch.setattr(folder_events, "sends_all_events", lambda root: has_events)
    world.shell("mkdir -p d/e out; for f in a b 'c d' d/a d/e/b out/a; do echo $f > \"$f\"; done; ln -s d link")
    chance, steps = random.Random(seed), [step for step in STEPS if "$PWD" not in step]
    copy = WarmCopy(Index(str(world.folder)), Relocation(str(world.folder), f"{world.root}/c"), True, frozenset())

    def change(folder):
        pairs = ([f"'{name}'" for name in chance.sample(NAMES, 2)] for _ in range(chance.randint(0, 4)))
        script = "; ".join(chance.choice(steps).format(x=x, y=y, n=chance.randrange(100)) for x, y in pairs)
        subprocess.run(["bash", "-c", script], cwd=folder, env=world.env, capture_output=True)
        return script

    for _ in range(25):
        script = change(world.folder)
        copy.refresh({})
        assert (before := tree(copy.root)) == tree(world.folder), script
        script, after = change(copy.root), tree(copy.root)
        assert {path for path in before | after if before.get(path) != after.get(path)} <= set(copy.written()), script
    copy.close()


@with_a_copy
def test_the_copy_is_made_while_the_model_thinks_and_goes_with_the_session(world, machine):
    def copies(name):
        return list((socket_folder() / f"{session.id}.scratch/copies").rglob(name))

    world.write("same.txt", "mine")
    os.utime(world.folder / "same.txt", (1, 1))
    world.write(".env", "KEY=hidden")
    thinking = threading.Event()
    world.model.says([thinking], calls=[bash("touch made")])
    session = world.session("ask")
    session.send()
    (copied,) = session.until(lambda: copies("same.txt"))
    thinking.set()
    assert paths(session.preview()) == ["made"]
    made_at = copied.stat().st_ctime_ns
    session.answer("no")
    session.finish()
    world.write("new.txt", "since")
    assert denied(session, "cat *.txt; ls > made").output == "sincemine"
    assert copied.stat().st_ctime_ns == made_at
    assert [b"hidden" in path.read_bytes() for path in copies(".env")] == [False]
    session.close()
    assert not copied.exists()


@on(LANDLOCK)
def test_a_secret_file_is_left_out_and_its_loss_is_still_shown(world, machine):
    world.write(".env", "KEY=hidden")
    world.write("tidy.sh", "cat .env; rm .env")
    preview = world.session("ask").previewed("sh tidy.sh")
    assert (paths(preview), "hidden" in preview.output, preview.state) == ([".env"], False, "incomplete")


@with_a_copy
def test_a_large_dependency_folder_is_read_where_it_is(world, machine, monkeypatch):
    monkeypatch.setattr(warm_copy, "MAX_INSTALLED_ENTRIES", 2)
    world.write(".gitignore", "node_modules/\n")
    for name in "abc":
        world.write(f"node_modules/{name}/index.js", name)
    world.commit()
    session, before = world.session("ask"), tree(world.folder)
    preview = denied(session, "cat node_modules/b/index.js > out; git status -s; cat out")
    assert (preview.state, preview.output, paths(preview)) == ("complete", "?? out\nb", ["out"])
    assert not list((socket_folder() / f"{session.id}.scratch/copies").rglob("index.js"))
    for script in ("echo x > node_modules/a/index.js; true", "rm -rf node_modules; true"):
        preview = denied(session, f"sh -c '{script}'")
        assert (preview.state, preview.can_apply) == ("incomplete", False)
        assert "node_modules, which the copy leaves out" in preview.summary
    assert tree(world.folder) == before


@on(LANDLOCK)
def test_taking_the_link_to_a_large_folder_for_the_folder_is_incomplete(world, machine, monkeypatch, needs):
    needs("node")
    monkeypatch.setattr(warm_copy, "MAX_INSTALLED_ENTRIES", 1)
    world.write(".gitignore", "node_modules/\n")
    world.write("node_modules/left/index.js", "console.log('loaded')")
    world.write("use.js", "require('left')")
    session = world.session("ask")
    assert ((preview := denied(session, "node use.js")).state, preview.output) == ("complete", "loaded")
    for command in ("cp -r node_modules/left vendor; node use.js", "tar cf a.tar node_modules/left"):
        preview = denied(session, command)
        assert (preview.can_apply, "a link in place of node_modules/left" in preview.summary) == (False, True)


@with_a_copy
def test_git_sees_no_change_in_a_link_that_names_the_workspace(world, machine):
    (world.folder / "link").symlink_to(world.write("a"))
    world.commit()
    assert world.session("ask").previewed("git status -s > status; cat status").output == "?? status"


@with_a_copy
def test_the_workspaces_path_in_a_command_means_the_copy(world, machine):
    world.write("a", "old\n")
    world.write(".gitignore", "link\n")
    (world.folder / "link").symlink_to(world.folder / "a")
    session = world.session("ask")
    preview = session.previewed(f"echo new > link; cat {world.folder}/a; pwd | tee where; ln -s $PWD/a other")
    assert (preview.state, preview.output, world.read("a")) == ("complete", f"new\n{world.folder}", "old\n")
    session.keep()
    assert (world.read("a"), world.read("where")) == ("new\n", f"{world.folder}\n")
    assert os.readlink(world.folder / "other") == f"{world.folder}/a"


@with_a_copy
@pytest.mark.parametrize(
    ("script", "gap"),
    [
        ("echo new > {0}/a; true", "blocked from writing a at the workspace's own path"),
        ("cd {0} && rm -f a 2>/dev/null; true", "blocked from writing a at the workspace's own path"),
        ("echo new > a; cat {0}/a > b", "reads a at the workspace's own path"),
    ],
)
def test_a_script_that_names_the_workspaces_path_is_right_or_incomplete(world, machine, script, gap):
    world.write("a", "old\n")
    world.write("run.sh", script.format(world.folder))
    preview = world.session("ask").previewed("sh run.sh")
    assert world.read("a") == "old\n"
    if machine == NO_OVERLAY:
        assert (preview.state, "a" in paths(preview)) == ("complete", True)
    else:
        assert (preview.state, gap in preview.summary) == ("incomplete", True), preview.summary


@with_a_copy
@pytest.mark.parametrize("by_finder", [False, True])
def test_an_editable_install_is_right_or_incomplete(world, machine, by_finder):
    """Tools install an editable package as a folder on the path, or as a finder that maps the package to its folder."""
    world.write(".gitignore", ".venv/\n")
    source = world.write("src/shop.py", "PRICE = 'old'\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.folder / ".venv"], check=True)
    (packages,) = world.folder.glob(".venv/lib/*/site-packages")
    world.write(packages / "finder.py", FINDER.format(source=str(source)))
    world.write(packages / "shop.pth", "import finder\n" if by_finder else f"{source.parent}\n")
    preview = world.session("ask").previewed(
        "sed -i s/old/new/ src/shop.py; python -c 'import shop; print(shop.PRICE)'"
    )
    if by_finder and machine == LANDLOCK:
        assert (preview.state, "reads src/shop.py at the workspace's" in preview.summary) == ("incomplete", True)
    else:
        assert (preview.state, preview.output, paths(preview)) == ("complete", "new", ["src/shop.py"]), preview.summary


@on(LANDLOCK)
def test_a_package_of_a_monorepo_finds_what_lies_above_it(world, machine):
    world.write("app/a", "cat ../node_modules/tool linked/x > out; cat out")
    world.write("lib/x", ", linked")
    (world.folder / "app/linked").symlink_to("../lib")
    world.commit()
    world.write("node_modules/tool", "hoisted")
    world.folder /= "app"
    session = world.session("ask")
    preview = denied(session, "sh a")
    assert (preview.state, preview.output) == ("complete", "hoisted, linked"), preview.summary
    preview = denied(session, "git rm a")
    assert (preview.state, "the repository, which lies above the copy" in preview.summary) == ("incomplete", True)


@with_a_copy
def test_a_workspace_that_is_too_large_to_copy_gets_a_prediction(world, machine, monkeypatch):
    monkeypatch.setattr(warm_copy, "MAX_COPIED", 10)
    monkeypatch.setattr(warm_copy.disk, "clone", lambda *_: False)
    world.write("a", "more than ten bytes")
    preview = world.session("ask").previewed("rm a")
    assert (paths(preview), preview.can_apply) == (["a"], False)
    assert "Could not preview: there is no overlay here, and the workspace is over" in preview.warnings[-1]


@on(LANDLOCK)
def test_on_a_disk_with_reflinks_the_copy_takes_no_room(world, machine, disks):
    disks.with_reflinks(disk := world.root / "disk")
    world.folder, world.env["XDG_CACHE_HOME"] = disk / "project", str(disk / "cache")
    world.write("data.bin", os.urandom(20 << 20))
    os.sync()
    free = shutil.disk_usage(disk).free
    assert world.session("ask").previewed("wc -c < data.bin | tee size").output == str(20 << 20)
    assert (len(list(disk.glob("cache/**/data.bin"))), free - shutil.disk_usage(disk).free < 5 << 20) == (1, True)
