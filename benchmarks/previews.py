"""How soon a preview is on screen, on an overlay and in a warm copy."""

import shlex
import shutil
import subprocess
import threading

from benchmarks.driver import UNPRIVILEGED
from benchmarks.steps import answering, commit_all, git_status, grow_tree, in_turn, warm_up
from tests.support import machines
from tests.support.model import Reply, call

EDIT = "sed -i s/old/new/ edit.txt"


def call_until(driver, text, command):
    """From the moment that the model sends the call."""
    release = threading.Event()
    edit = Reply([release], [call("bash", command=command)])
    answering(driver, lambda n: Reply("Denied") if n else edit)
    driver.say("edit")
    driver.settle()
    elapsed = driver.timed(release.set, text)
    driver.settle()
    driver.timed(lambda: driver.terminal.press("n"), "Denied")
    return elapsed


def preview(driver):
    world = driver.world
    grow_tree(world, 10_000)
    world.write("edit.txt", "old\n")
    for name in ("upper", "work"):
        (world.root / name).mkdir()
    driver.hand_over()
    mount = ["--overlay-src", world.folder, "--overlay", world.root / "upper", world.root / "work", world.folder]
    bwrap = [shutil.which("bwrap"), "--unshare-all", "--ro-bind", "/", "/", *mount, "true"]
    warm_up(driver)

    def bare_mount():
        driver.settle()
        # Timed from inside, so that giving up root is not counted as part of the mount.
        timer = f"began=$EPOCHREALTIME; {shlex.join(map(str, bwrap))} && echo $began $EPOCHREALTIME"
        began, ended = map(float, subprocess.check_output([*UNPRIVILEGED, "bash", "-c", timer]).split())
        return ended - began

    timers = {
        "bare overlay mount, ms": bare_mount,
        "prompt for a slow command, ms": lambda: call_until(driver, "Asks because", "sleep 9; rm edit.txt"),
        "preview on screen, ms": lambda: call_until(driver, "Offline preview", EDIT),
    }
    return in_turn(timers, 15)


def warm_preview(driver):
    world, figures = driver.world, {}
    grow_tree(world, 20_000)
    world.write("edit.txt", "old\n")
    driver.hand_over()
    commit_all(world)
    for kind in (machines.NO_OVERLAY, machines.LANDLOCK):
        machines.replace_bubblewrap(kind, world)
        driver.hand_over()
        warm_up(driver)
        timers = {
            f"git status in 20,000 files, in turn with {kind}, ms": lambda: git_status(world),
            f"warm preview on screen, {kind}, ms": lambda: call_until(driver, "Offline preview", EDIT),
        }
        figures |= in_turn(timers, 11)
    return figures
