"""The measures. Each takes a driver and returns its figures by name."""

import itertools
import json
import os
import random
import subprocess
import threading
import time
from statistics import median

from benchmarks.auto import real_projects, small_command, unpacking
from benchmarks.driver import NOBODY
from benchmarks.far_machine import far_machine
from benchmarks.previews import preview, warm_preview
from benchmarks.programs import AUTO, CAN_CHAT, ONE_SHOT, READ_CALLS
from benchmarks.review import review
from benchmarks.snapshots import database, tracking
from benchmarks.starts import first_request, start
from benchmarks.steps import answering, grow_tree, in_turn, open_file, p95, warm_up
from benchmarks.tasks import many_tasks, task_start
from tests.support import protocols
from tests.support.model import Reply, call
from tests.support.servers import Sshd
from tests.support.stored import long_session

SOURCE = 'def function_{0}(value):\n    """Doubles it."""\n    return value * 2 + {0}  # a comment\n\n'
SECTION = (
    "## Part {0}\n\nA paragraph with **bold** words and `code`, which goes on for long enough to wrap in a pane.\n\n"
    "- one item\n- another item\n\n```python\n" + SOURCE + "```\n\n"
)


def filled(template, size):
    return "".join(template.format(number) for number in range(size // len(template)))


def idle(driver):
    driver.hand_over()
    warm_up(driver) if driver.name in CAN_CHAT else driver.ready()
    time.sleep(2)
    cpu, sent = driver.cpu_seconds(), len(driver.terminal.raw)
    time.sleep(10)
    figures = {
        "idle CPU, % of a core": round((driver.cpu_seconds() - cpu) * 10, 2),
        "idle bytes in 10 s": len(driver.terminal.raw) - sent,
        "memory, MB": round(driver.megabytes()),
        "idle key p95, ms": p95(driver),
    }
    if driver.name != "toad" and (requests := driver.world.model.requests):
        figures["prompt and tools, bytes"] = max(
            len(json.dumps(request, separators=(",", ":"))) for request in requests
        )
    return figures


def long_paste(driver):
    driver.hand_over()
    driver.ready()
    usual = p95(driver)
    driver.terminal.paste("word " * 20_000)
    driver.settle()
    return {"key p95 before a paste, ms": usual, "key p95 after a pasted line of 100 KB, ms": p95(driver)}


def paced(words):
    began = time.perf_counter()
    for number, word in enumerate(words):
        time.sleep(max(began + number / 200 - time.perf_counter(), 0))
        yield word


def keys_while_streaming(driver):
    done, words = threading.Event(), [f"{word} " for word in filled(SECTION, 100_000).split(" ") if word]
    times = answering(driver, lambda _: Reply(paced(itertools.takewhile(lambda _: not done.is_set(), words))))
    driver.say("stream")
    while not times:
        time.sleep(0.05)
    time.sleep(0.5)
    try:
        return p95(driver)
    finally:
        done.set()


def streaming(driver):
    driver.hand_over()
    if driver.name == "floor":
        driver.ready()
        return {"streaming key p95, ms": p95(driver)}
    warm_up(driver)
    words = [f"{word} " for word in filled(SECTION, 5000).split(" ")]
    answering(driver, lambda _: Reply(paced([*words, "\n\nStreamended"])))
    before = len(driver.terminal.raw)
    driver.timed(lambda: driver.say("stream"), "Streamended")
    driver.settle()
    figures = {"KB sent for a 5 KB answer": round((len(driver.terminal.raw) - before) / 1000)}
    # aider takes no keys while it answers.
    return figures | ({"streaming key p95, ms": keys_while_streaming(driver)} if driver.name != "aider" else {})


def long_answer(driver):
    driver.hand_over()
    warm_up(driver)
    figures = {}
    for name, size in {"100 KB": 100_000, **({"1 MB": 1_000_000} if driver.name == "harness-tui" else {})}.items():
        times = answering(driver, lambda _, size=size: Reply(f"{filled(SECTION, size)}Lastline{size}"))
        driver.say("answer")
        shown = driver.shows(f"Lastline{size}", timeout=45, required=False)
        elapsed = round(1000 * (time.perf_counter() - times[0]))
        figures[f"{name} answer, ms"] = elapsed if shown else f"over {elapsed}"
        driver.settle()
    return figures


def tool_calls(driver):
    paths = [driver.world.write(f"file{number}.txt", f"content {number}\n") for number in range(100)]
    driver.hand_over()
    runs = [
        hundred_calls(driver, [READ_CALLS[driver.name](str(path)) for path in paths])
        for _ in range(9 if driver.name in OWN else 1)
    ]
    seconds, growth = (round(median(column), 2) for column in zip(*runs, strict=True))
    return {"100 tool calls, s": seconds, "last ten / first ten": growth}


def hundred_calls(driver, calls):
    warm_up(driver)
    times = answering(driver, lambda n: Reply(calls=[calls[n]]) if n < 100 else Reply("Allread"))
    driver.timed(lambda: driver.say("read"), "Allread", timeout=120)
    elapsed = time.perf_counter() - times[0]
    results = [result for request in driver.world.model.requests[-3:] for result in protocols.results_in(request)[-1:]]
    assert any("content 99" in result for result in results), results
    return elapsed, (times[100] - times[90]) / (times[10] - times[0])


def long_sessions(driver):
    sessions = {messages: long_session(driver.world, messages) for messages in (2000, 5000)}
    driver.hand_over()

    def shown(text, *arguments):
        driver.start(*arguments)
        driver.shows(text)
        return time.perf_counter() - driver.terminal.started

    timers = {
        "empty session on screen, ms": lambda: shown("scripted"),
        "5,000 messages on screen, ms": lambda: shown("answer 2499", "--resume", sessions[5000]),
    }
    figures = in_turn(timers, 7)
    warm_up(driver, "--resume", sessions[2000])
    return figures | {"streaming key p95 after 2,000 messages, ms": keys_while_streaming(driver)}


def large_tree(driver):
    world, large = driver.world, driver.world.folder

    def start_in(folder):
        world.folder = folder
        return driver.start()

    grow_tree(world, 100_000)
    world.folder = small = world.root / "small"
    grow_tree(world, 100)
    driver.hand_over()
    figures = in_turn(
        {"start in 100 files, ms": lambda: start_in(small), "start in 100,000 files, ms": lambda: start_in(large)}, 15
    )
    driver.ready()
    figures["fuzzy open, first list, ms"] = round(
        1000 * driver.timed(lambda: driver.terminal.press("ctrl+o"), "view_0.py")
    )
    driver.settle()
    times = []
    for key in "mod7testroute4217":
        # Until the list has been redrawn: the last output before a quiet spell.
        began, since = time.perf_counter(), len(driver.terminal.raw)
        driver.terminal.type(key)
        last = began
        with driver.terminal.arrived:
            while driver.terminal.arrived.wait(0.3):
                last = time.perf_counter()
        assert len(driver.terminal.raw) > since
        times.append(last - began)
    return figures | {"fuzzy open, slowest key, ms": round(1000 * max(times))}


def files(driver):
    world = driver.world
    for size, number in itertools.product((10_000, 10_000_000), range(4)):
        world.write(f"size{size}_{number}.py", f"first{size}x{number} = 1\n{filled(SOURCE, size)}")
    world.write("watched.txt", "watching\n")
    driver.hand_over()
    driver.ready()
    opens = {
        size: [open_file(driver, f"size{size}_{n}", f"first{size}x{n}") for n in range(4)][1:]
        for size in (10_000, 10_000_000)
    }
    open_file(driver, "watched", "watching")
    saves = []
    for number in range(20):
        time.sleep(random.uniform(0.2, 0.4))
        saves.append(
            driver.timed(lambda number=number: world.write("watched.txt", f"save{number}x\n"), f"save{number}x")
        )
    return {
        "open 10 KB, ms": round(1000 * median(opens[10_000])),
        "open 10 MB, ms": round(1000 * median(opens[10_000_000])),
        "outside save shown, ms": round(1000 * median(saves)),
    }


def flood(driver):
    driver.hand_over()
    warm_up(driver, "--mode", "all")
    answering(
        driver,
        lambda n: Reply("Floodover") if n else Reply(calls=[call("bash", command="yes | head -c 1G", timeout=300)]),
    )
    before, since, seen = driver.megabytes(), len(driver.terminal.raw), []
    driver.say("flood")
    while not driver.shows("Floodover", since, 0.05, required=False):
        seen.append(driver.megabytes())
    return {"memory growth while 1 GB prints, MB": round(max(seen) - before, 1)}


def command_line(driver):
    def run(*argv):
        began = time.perf_counter()
        subprocess.run(
            [driver.installed / "harness-tui/bin" / argv[0], *argv[1:]], stdout=subprocess.DEVNULL, check=True
        )
        return time.perf_counter() - began

    lines = {
        "python -c pass": ("python", "-c", "pass"),
        "--help": ("harness-tui", "--help"),
        "--version": ("harness-tui", "--version"),
    }
    return in_turn({f"{name}, ms": lambda argv=argv: run(*argv) for name, argv in lines.items()}, 30)


def remote(driver):
    world = driver.world
    for number in range(6):
        world.write(f"far{number}.txt", f"remote{number}x\n" * 200)
    sshd = Sshd(world.root / "sshd", round_trip=0.05)
    world.env |= {"PATH": f"{sshd.path}:{world.env['PATH']}", "SANDBOX": f"ssh://root@box{world.folder}"}
    driver.hand_over()
    os.chown(sshd.folder / "host", 0, NOBODY)
    try:
        driver.ready()
        keys = p95(driver)
        opens = [open_file(driver, f"far{number}", f"remote{number}x") for number in range(6)]
        saves = [driver.timed(lambda n=n: world.write("far5.txt", f"save{n}x\n"), f"save{n}x") for n in range(5)]
    finally:
        driver.stop()
        sshd.close()
    return {
        "remote open, round trips": round(median(opens) / 0.05, 2),
        "remote idle key p95, ms": keys,
        "remote save shown, worst, ms": round(1000 * max(saves)),
    }


OWN = ("harness-tui",)
MEASURES = {
    start: CAN_CHAT,
    first_request: tuple(ONE_SHOT),
    unpacking: tuple(AUTO),
    idle: None,
    streaming: (*CAN_CHAT, "floor"),
    long_answer: CAN_CHAT,
    far_machine: OWN,
    tool_calls: tuple(READ_CALLS),
    **dict.fromkeys((long_sessions, large_tree, files, flood, command_line, preview, tracking, database, remote), OWN),
    **dict.fromkeys((small_command, real_projects, review, long_paste, warm_preview, task_start, many_tasks), OWN),
}
ONLINE = (real_projects,)  # It installs from the package registries.
