"""What the snapshots around an unconfined command cost, in time and in room."""

import shutil
import sqlite3
import subprocess
import time
from statistics import median

from benchmarks.steps import answering, commit_all, git_status, grow_tree, in_turn, warm_up
from tests.support.model import Reply, call

STAMPING = "echo $EPOCHREALTIME > stamp"
INSERT = (
    """python -c 'import sqlite3; d = sqlite3.connect("dev.db"); d.execute("insert into t values (1)"); d.commit()'"""
)


def commands(driver, command, number):
    """The model answers each result at once. Returns when each request came."""
    times = answering(driver, lambda n: Reply(calls=[call("bash", command=command)]) if n < number else Reply("Ranit"))
    driver.timed(lambda: driver.say("run"), "Ranit", timeout=900)
    driver.settle()
    return times


def tracking(driver):
    world, figures = driver.world, {}

    def afresh():
        driver.stop()
        shutil.rmtree(world.state, ignore_errors=True)
        # As on a machine where the project is being worked on, its files are in memory.
        subprocess.run("find package* -type f -exec cat {} + >/dev/null", shell=True, cwd=world.folder, check=True)

    def until_it_starts():
        began = time.time()
        commands(driver, STAMPING, 1)
        return float(world.read("stamp")) - began

    def first_message():
        afresh()
        driver.ready("--mode", "all")
        return until_it_starts()

    def without_head_start():
        """No backup is made in `read-only`, and the model is ready, so nothing runs beside the first backup."""
        afresh()
        warm_up(driver, "--mode", "read-only")
        driver.say("/mode all")
        driver.settle()
        return until_it_starts()

    def later_command():
        times = commands(driver, STAMPING, 3)
        return (times[3] - times[0]) / 3

    for files in (20_000, 200_000):
        world.folder = world.root / f"tree{files}"
        grow_tree(world, files)
        driver.hand_over()
        commit_all(world)
        first = in_turn({"git": lambda: git_status(world), "first": first_message, "worst": without_head_start}, 3)
        later = in_turn({"git": lambda: git_status(world), "later": later_command}, 7)
        figures |= {
            f"git status in {files:,} files, ms": round(later["git"]),
            f"a command, from its call to its result, in {files:,} files, ms": round(later["later"]),
            f"from the first message to its command in {files:,} files, ms": round(first["first"]),
            f"the same with no head start for the backup in {files:,} files, ms": round(first["worst"]),
            f"git status in turn with that in {files:,} files, ms": round(first["git"]),
        }
    return figures


def database(driver):
    """Each insert has a turn of its own, so that no version lies in the middle of a turn."""
    world = driver.world
    with sqlite3.connect(world.folder / "dev.db") as db:
        db.execute("create table t (data)")
        db.executemany("insert into t values (randomblob(1000))", [()] * 410_000)
    db.close()
    driver.hand_over()
    warm_up(driver, "--mode", "all")
    commands(driver, "touch first", 1)
    first, seconds = world.stored(), []
    for _ in range(100):
        times = commands(driver, INSERT, 1)
        seconds.append(times[1] - times[0])
    with sqlite3.connect(f"file:{world.folder}/dev.db?mode=ro", uri=True) as db:
        assert db.execute("select count(*) from t").fetchone() == (410_100,)
    return {
        "the database, MB": (world.folder / "dev.db").stat().st_size >> 20,
        "its first backup, MB": first >> 20,
        "added to the store by 100 inserts, MB": round((world.stored() - first) / (1 << 20), 1),
        "an insert, from its call to its result, ms": round(1000 * median(seconds)),
    }
