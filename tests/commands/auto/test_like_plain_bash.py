"""The same commands, at the same path, in `auto` and in plain bash. Undo then restores the start."""

import difflib
import itertools
import os
import random
import re
import subprocess

import pytest

from harness_tui.fs import disk
from tests.support import machines, projects
from tests.support.model import bash
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")

NAMES = ["a", "b", "c d", "d", "d/a", "d/e", "d/e/b", "out", "out/a", "link"]
# No link holds `..`, which could lead out of the workspace once it has been moved.
STEPS = [
    *("echo {n} > {x}", "echo {n} >> {x}", ": > {x}", "touch {x}", "truncate -s {n} {x}", "sed -i s/^/{n}/ {x}"),
    *("rm {x}", "rm -r {x}", "rmdir {x}", "mkdir -p {x}", "mv {x} {y}", "mv -T {x} {y}", "cp {x} {y}"),
    *("ln {x} {y}", "ln -f {x} {y}", "ln -s $PWD/{x} {y}", "ln -sfn {x} {y}", "chmod 750 {x}", "chmod -R g+w {x}"),
    *("cat -v {x}", "echo {n} | dd of={x} conv=notrunc status=none", "install -D {x} {y}", "(cd d && echo {n} >> a)"),
    *("exec 3>> {x} && mv {x} {y} && echo {n} >&3", "stat -c '%h %a %F' {x}"),
    "tar cf all --format=posix d; tar xf all -C out; rm all",  # In a pipe they would race, if `out` leads to `d`.
    "cp -a {x} copy && mv copy {y}",  # What a copy into itself leaves depends on the order of inodes.
]
UNSEEN = (".git", "__pycache__", ".pytest_cache")
# Cargo writes the rows of these files in another order each time.
SHUFFLED = re.compile(r"^target/(\.rustc_info\.json|.*/\.fingerprint/.*/dep-)")
UNIT = re.compile(r"(?<=-)[0-9a-f]{16}\b")  # Cargo builds its units in another order each time.
# Each project and each kind of machine comes once, unless all pairs are asked for.
PAIRS = list(zip(("Rust", "Node", "Python", "C"), machines.ALL, strict=True))
if os.environ.get("HARNESS_ALL_PAIRS"):
    PAIRS = list(itertools.product(projects.PROJECTS, machines.ALL))


def plainly(world, command):
    """The result in the form that the model gets."""
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["bash", "-c", command], cwd=world.folder, env=world.env, errors="replace", **both)
    text = done.stdout.rstrip() or "(no output)"
    return f"Exit {done.returncode}: {text}" if done.returncode else text


def outcome(world):
    files = tree(world.folder, UNSEEN)
    stats = {path: os.lstat(world.folder / path) for path, (_, content) in files.items() if content is not None}
    names = {}
    for path in sorted(stats):
        names.setdefault(stats[path].st_ino, []).append(path)
    return files, sorted(names.values()), {path: found.st_mtime_ns for path, found in stats.items()}


def compare(world, commands, steady=lambda text: text):
    """Returns the session, the results, and the start."""
    world.shell("cp -a . ../start")
    start, expected = tree(world.folder, UNSEEN), [plainly(world, command) for command in commands]
    files, links, times = outcome(world)
    disk.remove_tree(world.folder)
    (world.root / "start").rename(world.folder)
    session = world.session("auto")
    results = session.results(*(bash(command, timeout=100) for command in commands))
    for own, plain in zip(results, expected, strict=True):
        assert steady(own) == steady(plain), "\n".join(difflib.unified_diff(plain.split("\n"), own.split("\n"), n=0))
    own_files, own_links, own_times = outcome(world)
    assert sorted(own_files) == sorted(files)
    assert [path for path in files if own_files[path] != files[path] and not SHUFFLED.search(path)] == []
    assert own_links == links
    # Two files that share a tick of the clock in one run may not in the other, but none may change places.
    orders = {}
    for path in sorted(times, key=lambda path: (times[path], own_times[path])):
        orders.setdefault(tuple(UNIT.findall(path)), []).append(own_times[path])
    assert all(order == sorted(order) for order in orders.values())
    return session, results, start


@pytest.mark.parametrize("seed", range(int(os.environ.get("HARNESS_SEEDS", "3"))))
def test_generated_commands(world, machine, seed):
    chance = random.Random(seed * len(machines.ALL) + machines.ALL.index(machine))

    def step():
        x, y = (f"'{name}'" for name in chance.sample(NAMES, 2))
        return chance.choice(STEPS).format(x=x, y=y, n=chance.randrange(100))

    world.shell("mkdir -p d/e out; for f in a b 'c d' d/a d/e/b out/a; do echo $f > \"$f\"; done; ln -s d link")
    world.write(".gitignore", "out/\n")
    commands = ["; ".join(step() for _ in range(chance.randint(1, 8))) for _ in range(8)]
    # In a script, where no paths are judged beforehand.
    for number, command in enumerate(commands):
        world.write(f"steps/{number}", command)
    session, _, start = compare(world, [f"bash steps/{number}" for number in range(len(commands))])
    end = tree(world.folder)
    assert session.restore("undo").complete, commands
    assert tree(world.folder) == start != end, commands
    assert session.restore("redo").complete, commands
    assert tree(world.folder) == end, commands


def test_a_call_that_takes_a_file_for_a_folder_leaves_it_with_one_name(world):
    world.shell("mkdir d; echo a > a; echo b > b; echo c > c")
    at = "os.rmdir('b', dir_fd=os.open('.', 0))"
    calls = "; ".join(f'python3 -c "import os; {call}" 2> /dev/null' for call in (at, "os.rename('d', 'c')"))
    _, (result,), _ = compare(world, [f"rmdir a 2> /dev/null; {calls}; stat -c %h a b c"])
    assert result == "1\n1\n1"


@pytest.mark.parametrize(("name", "machine"), PAIRS, indirect=["machine"])
def test_real_projects(world, name, machine, needs, registries):
    needs("npm", "make", "gcc", "cargo")
    projects.install(name, world.folder)
    world.commit()
    world.env["PATH"] += f":{projects.rust_programs()}"
    world.env["CARGO_BUILD_JOBS"] = "1"
    world.env["npm_config_update_notifier"] = "false"  # As `auto` sets it. Otherwise the output depends on a race.

    def steady(text):
        return re.sub(r" in [\d.]+s\b", "", text)

    check = projects.PROJECTS[name].check.replace("-O1", "-O0")
    if not os.environ.get("HARNESS_ALL_PAIRS"):  # The rest of lz4's tests mostly compress, for half a minute.
        check = check.replace("-O0 check", "-O0 -C tests test-lz4-multiple test-lz4-frame-concatenation")
    session, (result,), start = compare(world, [check], steady)
    assert not result.startswith("Exit")
    if name == "Rust":
        assert "restores it: target/" in session.restore("undo").text
    elif name != "Python":
        assert session.restore("undo").complete
    assert tree(world.folder, (*UNSEEN, "target")) == start
