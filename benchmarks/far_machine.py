"""A session on another machine, at a round trip of 100 ms, beside the same on this one."""

import subprocess
import time
from statistics import median

from benchmarks.driver import UNPRIVILEGED
from benchmarks.previews import EDIT, call_until
from benchmarks.steps import grow_tree, in_turn, open_file, p95, warm_up
from tests.support.far_machine import ADDRESS, FarMachine

ROUND_TRIP = 0.1


def _in_a_session(driver):
    warm_up(driver)
    keys = p95(driver)
    driver.terminal.press("ctrl+u")
    previews = [call_until(driver, "1 changed", EDIT) for _ in range(8)][1:]
    opens = [open_file(driver, f"far{number}", f"remote{number}x") for number in range(6)]
    return keys, median(previews), median(opens)


def far_machine(driver):
    world, program = driver.world, driver.argv[0]
    far = FarMachine(world.root / "far", ROUND_TRIP)
    for place in (world, far):
        grow_tree(place, 100)
        place.write("edit.txt", "old\n")
        for number in range(6):
            place.write(f"far{number}.txt", f"remote{number}x\n" * 200)
    world.env["PATH"] = f"{far.path}:{world.env['PATH']}"
    driver.hand_over()
    far.shell("chown -R 0 /home/sshd", as_root=True)

    def start(folder, is_cold=False):
        """Until the tree lists its files. Unless it is cold, only the screen and its session have ended before."""
        if is_cold:
            driver.stop()
        elif driver.terminal:
            driver.terminal.press("ctrl+q")
            driver.terminal.exit_status()
            driver.settle()
        driver.argv = [program, folder]
        driver.start(stops=False)
        driver.shows("package9")
        return time.perf_counter() - driver.terminal.started

    def log_in():
        began = time.perf_counter()
        subprocess.run([*UNPRIVILEGED, far.ssh, "far", "true"], capture_output=True, check=True)
        return time.perf_counter() - began

    try:
        figures = {
            "first start there, s": round(start(ADDRESS), 1),
            "first transfer, MB": round(far.relay.sent / 1e6, 1),
        }
        starts = {"start here, ms": lambda: start("."), "second start there, ms": lambda: start(ADDRESS)}
        figures |= in_turn(starts, 7) | in_turn({"start there with a new login, ms": lambda: start(ADDRESS, True)}, 3)
        figures |= in_turn({"a bare `ssh far true`, ms": log_in}, 3)
        for place, folder in (("here", "."), ("there", ADDRESS)):
            driver.argv = [program, folder]
            keys, preview, opening = _in_a_session(driver)
            figures[f"idle key p95 {place}, ms"] = keys
            figures |= {
                f"preview {place}, ms": round(1000 * preview),
                f"open a file {place}, ms": round(1000 * opening),
            }
        newest = {package: far.pids(package)[-1] for package in ("session", "remote.far")}
        for package, pid in newest.items():
            resident = far.shell(f"grep ^Rss: /proc/{pid}/smaps_rollup", as_root=True).split()[1]
            figures[f"resident memory of {package} there, MB"] = round(int(resident) / 1024, 1)
        return figures
    finally:
        driver.stop()
        far.close()
