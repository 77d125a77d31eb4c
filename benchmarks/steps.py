"""Steps that many measures share."""

import subprocess
import time
from statistics import median, quantiles

from benchmarks.driver import UNPRIVILEGED
from benchmarks.programs import READ_CALLS
from tests.support.model import Reply

GIT = [*UNPRIVILEGED, "git", "-c", "user.name=b", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]


def grow_tree(world, files):
    for number in range(files):
        folder = world.folder / f"package{number % 10}/module{number // 10 % 10}/part{number // 2500}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{('view', 'model', 'test_route')[number % 3]}_{number}.py").write_text(f"value = {number}\n")


def answering(driver, reply):
    """Some peers also ask for a title, without tools. Returns the times at which real requests came."""
    times = []

    def answer(request):
        if driver.name in READ_CALLS and not request.get("tools"):
            return Reply("A title")
        times.append(time.perf_counter())
        return reply(len(times) - 1)

    driver.world.model.otherwise = answer
    return times


def warm_up(driver, *arguments):
    driver.ready(*arguments)
    answering(driver, lambda _: Reply("Warmedup"))
    driver.timed(lambda: driver.say("hello"), "Warmedup")
    driver.settle()


def p95(driver):
    return round(1000 * quantiles(driver.keys(), n=20)[-1], 1)


def in_turn(timers, rounds):
    """Medians in ms. Taking turns spreads the machine's slow spells over all of them, and the first round warms up."""
    times = [[timer() for timer in timers.values()] for _ in range(rounds + 1)][1:]
    return {
        name: round(1000 * median(column), 1) for name, column in zip(timers, zip(*times, strict=True), strict=True)
    }


def commit_all(world):
    # One pack is much quicker to write than an object for each file.
    for words in (["init", "-q"], ["-c", "core.bigFileThreshold=1", "add", "-A"], ["commit", "-qm", "start"]):
        subprocess.run([*GIT, *words], cwd=world.folder, env=world.env, check=True)


def git_status(world):
    began = time.perf_counter()
    subprocess.run([*GIT, "status", "--short"], cwd=world.folder, env=world.env, capture_output=True, check=True)
    return time.perf_counter() - began


def open_file(driver, query, text):
    driver.terminal.press("ctrl+o")
    driver.terminal.type(query)
    driver.settle()
    return driver.timed(lambda: driver.terminal.press("enter"), text)
