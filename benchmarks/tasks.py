"""How soon a task starts, how soon the screen switches to it, and what eight of them cost the keyboard."""

import itertools
import os
import subprocess
import threading
import time
from statistics import quantiles

from benchmarks.steps import GIT, commit_all, grow_tree, in_turn, warm_up
from tests.support import protocols
from tests.support.model import Reply, bash

_numbers = itertools.count()


def _grow_dependencies(world):
    """1 GB in 40,000 files."""
    for number in range(40_000):
        world.write(f"node_modules/package{number // 40}/file{number}.js", os.urandom(1 << 10) * 26)


def _first_result(driver):
    """Has each new conversation run a command. Returns what waits for the next one's result, and gives its time."""
    arrived, times = threading.Semaphore(0), []

    def reply(request):
        if not protocols.results_in(request):
            return Reply(calls=[bash("touch made")])
        times.append(time.perf_counter())
        arrived.release()
        return Reply("Ranit")

    driver.world.model.otherwise = reply
    return lambda: arrived.acquire(timeout=120) and times[-1]


def task_start(driver):
    world, figures = driver.world, {}
    grow_tree(world, 5000)
    world.write(".gitignore", "node_modules/\nmade\n")
    driver.hand_over()
    commit_all(world)

    def worktree_add():
        began, place = time.perf_counter(), world.root / f"tree{next(_numbers)}"
        subprocess.run([*GIT, "worktree", "add", "-q", place], cwd=world.folder, env=world.env, check=True)
        return time.perf_counter() - began

    def until_result(keys):
        result = _first_result(driver)
        driver.settle()
        began = time.perf_counter()
        driver.terminal.type(keys)
        return result() - began

    def session():
        return until_result("/new\rgo\r")

    for name in ("no dependencies", "1 GB of dependencies"):
        if name.startswith("1"):
            _grow_dependencies(world)
            driver.hand_over()
        warm_up(driver, "--mode", "auto")
        timers = {"git": worktree_add, "session": session, "task": lambda: until_result("/task go\r")}
        git, plain, task = in_turn(timers, 5).values()
        figures[f"a task's first result, {name}, ms"] = (
            f"{task:.0f}, {task / (git + plain):.2f}× {git:.0f} + {plain:.0f}"
        )
    return figures


def _endless(streaming):
    streaming.release()
    for number in itertools.count():
        time.sleep(0.005)
        yield f"word{number} " if number % 60 else "\n\n"


def many_tasks(driver):
    world, streaming = driver.world, threading.Semaphore(0)
    grow_tree(world, 5000)
    driver.hand_over()
    commit_all(world)
    warm_up(driver, "--mode", "auto")
    world.model.otherwise = lambda _: Reply(_endless(streaming))

    def add(numbers):
        for number in numbers:
            driver.say(f"/task Number{number}x")
            assert streaming.acquire(timeout=120)
        time.sleep(3)

    def switch(moves, text):
        """From Enter on the board, until that session's chat and status are on screen."""
        driver.timed(lambda: driver.terminal.press("f3"), "keep branch")
        driver.terminal.press(*["up"] * 9, *["down"] * moves)
        time.sleep(0.5)
        elapsed = driver.timed(lambda: driver.terminal.press("enter"), text)
        time.sleep(0.5)
        return elapsed

    def p95():
        found = round(1000 * quantiles(driver.keys(), n=20)[-1], 1)
        driver.terminal.press("ctrl+c")
        return found

    add([1])
    switch(1, "Task · ")
    figures = {"key p95 in a streaming task, with 1 streaming, ms": p95()}
    add(range(2, 9))
    figures["key p95 in a streaming task, with 8 streaming, ms"] = p95()
    figures["memory with 8 streaming, MB"] = round(driver.megabytes())
    timers = {
        "switching home, with 8 streaming, ms": lambda: switch(0, "Warmedup"),
        "switching to a task, with 8 streaming, ms": lambda: switch(4, "Task · Number4x"),
    }
    return figures | in_turn(timers, 9)
