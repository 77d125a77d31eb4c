"""Search agrees with git about what is ignored."""

import random

import pytest

from harness_tui.fs.index import Index
from tests.support.model import bash, call
from tests.support.sandboxes import on

FOLDERS = ["a", "a/b", "a/b/out", "a/out", "out", "out/b", "c"]
NAMES = ["x.log", "y.py", "keep.log", "b.txt"]
LINES = [
    *("*.log", "!keep.log", "out", "out/", "/out", "!out/", "b/", "!b", "/b/*", "a/b", "a/**", "**/out/*.py", "y.py"),
    *("!y.py", "*", "!*/", "!*.py", "b/**/", "/*", "!/a", "[xy].*", "# y.py", "b.txt  ", "*/", "a/*/y.py", "/**"),
]
UNTRACKED = "git ls-files --others --exclude-standard --exclude=node_modules"


def build(world, seed):
    """In a linked work tree for every other seed. Returns the folders that hold a tracked file."""
    chance = random.Random(seed)

    def rules():
        return "".join(f"{line}\n" for line in chance.sample(LINES, chance.randint(0, 3)))

    world.write("first")
    world.commit()
    world.write(".git/info/exclude", rules())
    world.write(world.home / ".config/git/ignore", rules())
    if seed % 2:
        world.shell("git worktree add -q ../linked")
        world.folder = world.root / "linked"
    files = [f"{folder}/{name}" for folder in [".", *FOLDERS] for name in NAMES]
    for path in files:
        world.write(path)
    for folder in chance.sample([".", ".", *FOLDERS], 4):
        world.write(f"{folder}/.gitignore", rules())
    tracked = chance.sample(files, 4)
    world.shell(f"git add -f {' '.join(tracked)}")
    return sorted({".", *(path.rpartition("/")[0] for path in tracked), *(path.split("/")[0] for path in tracked)})


def by_git(world, folder="."):
    return sorted(world.shell(f"cd {folder}; git ls-files; {UNTRACKED}").splitlines())


def by_glob(session):
    return sorted(session.results(call("glob", pattern="**/*"))[0].splitlines())


@pytest.mark.parametrize("seed", range(40))
def test_the_listing_is_gits_from_any_folder(world, seed, long_search):
    for folder in build(world, seed):
        expected = by_git(world, folder)
        assert Index(str(world.folder / folder)).listing().files == expected, folder
        below = Index(str(world.folder)).listing(folder.removeprefix(".")).files
        assert [path.removeprefix(f"{folder}/") for path in below] == expected, folder


@pytest.mark.parametrize("seed", range(3))
@on("local", "memory", "ssh")
def test_glob_is_gits_listing_from_any_folder(world, spec, seed, long_search):
    folders = build(world, seed)
    root = world.folder
    if spec.startswith("ssh"):
        world.shell(f"git config core.excludesFile {world.home}/.config/git/ignore")
    for folder in folders[:3]:
        world.folder = root / folder
        sandbox = f"ssh://box{world.folder}" if spec.startswith("ssh") else spec
        assert by_glob(world.session(sandbox=sandbox)) == by_git(world), folder


@on("local", "ssh")
def test_search_follows_the_index_and_the_rules_as_they_change(world, spec):
    for path in ("pkg/a.log", "pkg/b.tmp", "pkg/node_modules/patched.js", "pkg/node_modules/other.js", "pkg/c.txt"):
        world.write(path)
    world.write(".gitignore", "*.log\nnode_modules\n")
    world.commit()
    world.folder /= "pkg"
    session = world.session("all", sandbox=spec.replace("/project", "/project/pkg"))
    changes = ["git add -f a.log node_modules/patched.js", "echo '*.tmp' > .gitignore", "touch d.md"]
    for change in [*changes, "echo '*.md' >> ../.gitignore", "git rm -q --cached a.log"]:
        by_glob(session)
        world.shell(change)
        assert by_glob(session) == by_git(world), change


@on("local", "memory", "ssh", "container")
def test_a_submodule_has_rules_of_its_own(world, spec):
    for path, text in {"lib/.gitignore": "*.o\n", "lib/a.log": "", "lib/b.o": "", "lib/c.o": "", "lib/d.x": ""}.items():
        world.write(path, text)
    world.shell("cd lib; git init -q; git add -f c.o; git commit -qm one; echo '*.x' > .git/info/exclude")
    world.write(".gitignore", "*.log\n")
    world.commit()
    assert by_glob(world.session()) == [".gitignore", "lib/.gitignore", "lib/a.log", "lib/c.o"]


def test_a_project_that_the_repository_around_it_ignores_stands_alone(world):
    world.write(".gitignore", "*\n")
    world.shell("git init -q")
    world.folder = world.write("scratch/a.py").parent
    assert by_glob(world.session()) == ["a.py"]


def test_a_dot_ignore_file_hides_even_what_is_tracked(world):
    world.write(".ignore", "*.snap\n")
    world.write("a.snap")
    world.commit()
    assert by_glob(world.session()) == [".ignore"]


@on("container")
def test_a_container_gets_tracked_files_under_ignored_names_and_keeps_their_edits(world, spec):
    world.write(".gitignore", "dist\n")
    world.write("pkg/dist/kept.js", "old\n")
    world.write("pkg/dist/built.js")
    world.shell("git init -q && git add -f pkg/dist/kept.js")
    world.folder /= "pkg"
    session = world.session("all")
    assert session.results(bash("ls dist; echo new > dist/kept.js; touch dist/more.js")) == ["kept.js"]
    assert by_glob(session) == ["dist/kept.js"]
