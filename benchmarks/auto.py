"""What `auto` costs, beside the same commands in plain bash."""

import os
import subprocess

from benchmarks.driver import UNPRIVILEGED
from benchmarks.programs import AUTO, SHELL_CALLS
from benchmarks.steps import answering, commit_all, grow_tree, in_turn, warm_up
from tests.support import projects
from tests.support.model import Reply, call

SMALL = "sh -c 'echo note > note$$-$RANDOM.txt'"
CLEAN = "git checkout -q . && git clean -qfdx"
BUT_DEPENDENCIES = "-e .venv -e '*.egg-info' -e node_modules"
EMPTY_CACHES = "rm -rf ~/.cache ~/.npm"  # In the benchmark's own home folder. Those of `auto` are there too.
# What tells the package managers where their registries are, and whom to trust.
REGISTRY_SETTINGS = ("PIP_INDEX_URL", "PIP_CERT", "npm_config_registry", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")


def plainly(driver, command):
    """Timed from inside, so that giving up root is not counted."""
    timer = 'began=$EPOCHREALTIME; bash -c "$0" >&2 </dev/null && echo $began $EPOCHREALTIME'
    argv, world = [*UNPRIVILEGED, "bash", "-c", timer, command], driver.world
    driver.settle()
    done = subprocess.run(argv, cwd=world.folder, env=world.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    began, ended = map(float, done.stdout.split())
    return ended - began


def _timed_call(driver, made, expected):
    """From the moment that the model sends the call, until it has the result."""
    ending = f"Ran{len(driver.world.model.requests)}x"  # Earlier ones are drawn again as the chat scrolls.
    times = answering(driver, lambda n: Reply(ending) if n else Reply(calls=[made]))
    driver.settle()
    driver.timed(lambda: driver.say("run"), ending, timeout=600)
    assert expected in (result := driver.world.model.results[-1]), result
    return times[1] - times[0]


def in_auto(driver, command):
    return _timed_call(driver, SHELL_CALLS[driver.name](f"{command} && echo Succeeded"), "Succeeded")


def small_command(driver):
    world, figures = driver.world, {}
    for files in (200, 200_000):
        world.folder = world.root / f"tree{files}"
        grow_tree(world, files)
        driver.hand_over()
        commit_all(world)
        warm_up(driver, "--mode", "auto")
        timers = {
            "plain": lambda: plainly(driver, SMALL),
            "step": lambda: _timed_call(driver, call("read", path="package0/module0/part0/view_0.py"), "value"),
            "auto": lambda: in_auto(driver, SMALL),
        }
        plain, step, auto = in_turn(timers, 11).values()
        figures[f"A small command in {files:,} files, beyond plain bash, ms"] = round(auto - plain)
        figures[f"auto's part of that in {files:,} files, ms"] = round(auto - plain - step)
    return figures


def unpacking(driver):
    world = driver.world
    grow_tree(world, 20_000)
    world.shell("tar cf ../files.tar . && rm -r package* && echo 'A project' > README.md")
    driver.hand_over()
    commit_all(world)
    world.shell("mv ../files.tar .")
    warm_up(driver, *AUTO[driver.name])
    return _compared(driver, "unpacking 20,000 files", "tar xf files.tar", "rm -rf package*; sync")


def real_projects(driver):
    world, figures = driver.world, {}
    world.env |= {name: os.environ[name] for name in REGISTRY_SETTINGS if name in os.environ}
    world.env["PATH"] = f"{driver.installed}/rust/bin:{world.env['PATH']}"
    world.configure('[rules]\nallow = ["net:*"]\n')
    for name, project in projects.PROJECTS.items():
        world.folder = world.root / name
        world.folder.mkdir()
        projects.fetch(name, world.folder)
        driver.hand_over()
        commit_all(world)
        warm_up(driver, "--mode", "auto")
        if project.install:
            figures |= _compared(driver, f"{name}: installing, cold", project.install, f"{CLEAN}; {EMPTY_CACHES}")
            figures |= _compared(driver, f"{name}: installing, warm", project.install, CLEAN)
        figures |= _compared(driver, f"{name}: compiling and testing", project.check, f"{CLEAN} {BUT_DEPENDENCIES}")
    return figures


def _compared(driver, title, command, reset):
    def timer(run):
        plainly(driver, reset)
        return run(driver, command)

    plain, auto = in_turn({"plain": lambda: timer(plainly), "auto": lambda: timer(in_auto)}, 5).values()
    return {f"{title}, ms": f"{auto:.0f}, {auto / plain:.2f}× {plain:.0f}"}
