"""A review of 1,000 changed files, beside `git diff` and the viewer."""

import shlex
import subprocess
import time
from statistics import median

from benchmarks.driver import UNPRIVILEGED
from benchmarks.steps import answering, commit_all, in_turn, warm_up
from tests.support.model import Reply, bash

FILES = 1000
FUNCTION = 'def function_{0}(value):\n    """Doubles it."""\n    return value * 2 + {0}  # a comment\n\n'
CHANGE = "sed -i -E 's/(\\+ (0|40|80))  # a comment/\\1  # rewritten/' src/*/*.py"


def drawn(driver, key):
    """Until the last output before a quiet spell."""
    terminal, began = driver.terminal, time.perf_counter()
    with terminal.arrived:
        terminal.press(key)
        assert terminal.arrived.wait(10), terminal.text
        last = time.perf_counter()
        while terminal.arrived.wait(0.15):
            last = time.perf_counter()
    return last - began


def keys(driver, key, times=40):
    return round(1000 * median(drawn(driver, key) for _ in range(times)), 1)


def review(driver):
    world = driver.world
    for number in range(FILES):
        text = f"name = 'file{number:04}'\n" + "".join(map(FUNCTION.format, range(100)))
        world.write(f"src/part{number // 50:02}/module{number:04}.py", text)
    driver.hand_over()
    commit_all(world)
    warm_up(driver, "--mode", "all")
    answering(driver, lambda n: Reply("Rewrote") if n else Reply(calls=[bash(CHANGE)]))
    driver.timed(lambda: driver.say("rewrite"), "1,000 changed files")
    terminal = driver.terminal

    def git_diff():
        driver.settle()
        timer = (
            f"began=$EPOCHREALTIME; git -C {shlex.quote(str(world.folder))} diff >/dev/null; echo $began $EPOCHREALTIME"
        )
        began, ended = map(float, subprocess.check_output([*UNPRIVILEGED, "bash", "-c", timer], env=world.env).split())
        return ended - began

    def opening(scope):
        """Until the first file's first hunk, which comes with the list."""
        terminal.type(f"/diff {scope}")
        driver.settle()
        elapsed = driver.timed(lambda: terminal.press("enter"), "1/3")
        driver.settle()
        terminal.press("escape")
        return elapsed

    first = opening("session")
    figures = {"the first review of a run, ms": round(1000 * first, 1)} | in_turn(
        {
            "git diff of 1,000 files, ms": git_diff,
            "review of the session, ms": lambda: opening("session"),
            "review of what is uncommitted, ms": lambda: opening("uncommitted"),
        },
        7,
    )
    driver.settle()
    driver.timed(lambda: terminal.press("f2"), "1/3")
    figures["review, ↓ while it counts, ms"] = keys(driver, "down", 5)
    driver.settle()
    figures |= {"review, ↓, ms": keys(driver, "down", 15), "review, ], ms": keys(driver, "]", 60)}
    figures["review, next file, ms"] = keys(driver, "right")
    terminal.press("enter")
    driver.settle()
    return figures | {"viewer, ↓, ms": keys(driver, "down", 15), "viewer, ], ms": keys(driver, "]", 60)}
