"""Runs each measure on each installed program, in namespaces of its own, and prints a table. Needs root."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.driver import NOBODY, Driver
from benchmarks.measures import MEASURES, ONLINE
from benchmarks.programs import PROGRAMS
from tests.support.world import World

BY_NAME = {measure.__name__: measure for measure in MEASURES}


def measure_inside(installed, program, name):
    if BY_NAME[name] not in ONLINE:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    root = tempfile.mkdtemp(prefix="benchmark-")
    driver = Driver(program, World(root), installed)
    try:
        print(json.dumps(BY_NAME[name](driver)))
    finally:
        driver.stop()
        shutil.rmtree(root)
        shutil.rmtree(f"/tmp/harness-tui-{NOBODY}", ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installed", type=Path, help="a folder that anyone can read, with an environment per program")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--measures", nargs="+", choices=BY_NAME, default=list(BY_NAME))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        return measure_inside(arguments.installed, *arguments.programs, *arguments.measures)
    table = {}
    for name in arguments.measures:
        for program in (p for p in arguments.programs if p in (MEASURES[BY_NAME[name]] or PROGRAMS)):
            network = [] if BY_NAME[name] in ONLINE else ["--net"]
            isolated = [
                "unshare",
                *network,
                "--pid",
                "--mount-proc",
                "--kill-child",
                sys.executable,
                "-m",
                "benchmarks",
            ]
            chosen = [arguments.installed, "--inside", "--programs", program, "--measures", name]
            done = subprocess.run([*isolated, *chosen], capture_output=True, text=True)
            figures = {name: "not measured"} if done.returncode else json.loads(done.stdout)
            print(program, figures, done.stderr[-9000:] if done.returncode else "", file=sys.stderr, flush=True)
            for row, value in figures.items():
                table.setdefault(row, {})[program] = value
    print(f"| Measure | {' | '.join(arguments.programs)} |\n|---|{'---|' * len(arguments.programs)}")
    for row, values in table.items():
        print(f"| {row} | {' | '.join(str(values.get(program, '')) for program in arguments.programs)} |")
    return None


main()
