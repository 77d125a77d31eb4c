"""How soon a program shows a key, is ready to work, and sends its first request."""

import subprocess
import time

from benchmarks.driver import UNPRIVILEGED, Driver
from benchmarks.programs import ONE_SHOT
from benchmarks.steps import answering, commit_all, grow_tree, in_turn
from tests.support.model import Reply


def start(driver):
    grow_tree(driver.world, 100)
    floor = Driver("floor", driver.world, driver.installed)
    driver.hand_over()
    driver.ready()

    def shown(text):
        driver.start()
        driver.shows(text)
        return time.perf_counter() - driver.terminal.started

    timers = {"start, ms": driver.start, "the floor's start, in turn with it, ms": floor.start}
    if driver.name == "harness-tui":
        timers["start until the panes show and Enter is taken, ms"] = lambda: shown("Chat")
        timers["start until the tree lists its files, ms"] = lambda: shown("package9")
    return in_turn(timers, 15 if driver.name in ONE_SHOT else 3)


def first_request(driver):
    world = driver.world
    grow_tree(world, 100)
    driver.hand_over()
    commit_all(world)

    def warm():
        driver.settle()
        times, began = answering(driver, lambda _: Reply("Done.")), time.perf_counter()
        argv = [*UNPRIVILEGED, *driver.argv, *ONE_SHOT[driver.name]]
        subprocess.run(argv, cwd=world.folder, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return times[0] - began

    def cold():
        driver.stop()
        return warm()

    figures = in_turn({"one-shot, first request, cold, ms": cold, "one-shot, first request, warm, ms": warm}, 9)
    world.write("AGENTS.md", "Run the tests with pytest.\n")
    return figures | in_turn({"one-shot, first request, warm, with an AGENTS.md, ms": warm}, 9)
