"""How soon a task starts, how soon the screen switches to it, and what eight of them cost the keyboard."""

import itertools
import json
import os
import subprocess
import threading
import time
from statistics import median

from benchmarks.steps import GIT, commit_all, grow_tree, in_turn, p95, warm_up
from tests.support import protocols
from tests.support.model import Reply, bash

_numbers = itertools.count()


def _grow_dependencies(world):
    """1 GB in 40,000 files."""
    for number in range(40_000):
        world.write(f"node_modules/package{number // 40}/file{number}.js", os.urandom(1 << 10) * 26)


def _grow_history(world):
    """1 GB in 1,000 commits on another branch, packed as in a clone."""
    subprocess.run([*GIT, "gc", "-q"], cwd=world.folder, env=world.env, check=True)
    argv = [*GIT, "-c", "pack.compression=0", "fast-import", "--quiet", "--depth=0"]
    with subprocess.Popen(argv, cwd=world.folder, env=world.env, stdin=subprocess.PIPE) as git:
        for _ in range(1000):
            git.stdin.write(b"commit refs/heads/past\ncommitter t <t@example.com> 1 +0000\ndata 0\n")
            git.stdin.write(b"M 644 inline data\ndata %d\n%b\n" % (1 << 20, os.urandom(1 << 20)))


def _first_result(driver, keys):
    """The times from these keys until a new session's sandbox has started, and until its first command has run."""
    world, arrived, times = driver.world, threading.Event(), []

    def reply(request):
        if not protocols.results_in(request):
            return Reply(calls=[bash("touch made")])
        times.append(time.time())
        arrived.set()
        return Reply("Ranit")

    world.model.otherwise = reply
    driver.settle()
    began = time.time()
    driver.terminal.type(keys)
    assert arrived.wait(120)
    # A session records its first message once its sandbox is up.
    logs = (map(json.loads, log.read_text().split("\n")[:-1]) for log in world.state.glob("sessions/*/log.jsonl"))
    said = max(event["time"] for log in logs for event in log if event["type"] == "Said")
    return said - began, times[0] - began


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

    additions = {"no dependencies": None, "1 GB of history": _grow_history, "1 GB of dependencies": _grow_dependencies}
    for name, grow in additions.items():
        if grow:
            grow(world)
            driver.hand_over()
        warm_up(driver, "--mode", "auto")
        rounds = [
            (worktree_add(), *_first_result(driver, "/new\rgo\r"), *_first_result(driver, "/task go\r"))
            for _ in range(5)
        ]
        git, *times = (1000 * median(column) for column in zip(*rounds, strict=True))
        for moment, plain, task in zip(("is ready", "has a first result"), times[:2], times[2:], strict=True):
            figures[f"a task {moment}, {name}, ms"] = f"{task:.0f}, {task / (git + plain):.2f}× {git:.0f} + {plain:.0f}"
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

    def switch(moves, *texts):
        """From Enter on the board, until all of these are on screen."""
        driver.timed(lambda: driver.terminal.press("f3"), "keep branch")
        driver.terminal.press("home", *["down"] * moves)
        time.sleep(0.5)
        since, began = len(driver.terminal.raw), time.perf_counter()
        driver.terminal.press("enter")
        for text in texts:
            driver.shows(text, since)
        elapsed = time.perf_counter() - began
        time.sleep(0.5)
        return elapsed

    def keys_then_clear():
        found = p95(driver)
        driver.terminal.press("ctrl+c")
        return found

    add([1])
    switch(1, "Task · ")
    figures = {"key p95 in a streaming task, with 1 streaming, ms": keys_then_clear()}
    add(range(2, 9))
    figures["key p95 in a streaming task, with 8 streaming, ms"] = keys_then_clear()
    figures["memory with 8 streaming, MB"] = round(driver.megabytes())
    world.write("athome")
    for tree in world.state.glob("sessions/*/sandbox/tree/*"):
        world.write(tree / "intask")
    timers = {
        "switching home, with 8 streaming, ms": lambda: switch(0, "Chat", "Warmedup", "athome"),
        "switching to a task, with 8 streaming, ms": lambda: switch(4, "Task · Number4x", "word", "intask"),
    }
    return figures | in_turn(timers, 9)
