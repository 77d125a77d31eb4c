"""Steps that the tests of tasks share."""

import itertools
import json

from harness_tui.protocol import requests
from tests.support import protocols
from tests.support.model import Reply

LINES = "".join(f"line {number}\n" for number in range(1, 10))
GOAL = "python3 -B -m unittest -q"
TEST = """import unittest
from calc import add


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)
"""


def task(world, mode="auto", sandbox="worktree", **more):
    return world.session(mode, sandbox=sandbox, role="task", title="Fix the parser", **more)


def finish(session, keeps_branch=False):
    said = session.call(requests.DropCopy(keeps_branch)).branch
    session.close()
    return said


def land(session, how="uncommitted"):
    plan = session.call(requests.PlanLanding())
    ticked = tuple(row.path for row in plan.files if row.ticked)
    outcome = session.call(requests.Land(plan.token, ticked, how=how, message="All in one"))
    session.close()
    return outcome


def leftovers(world):
    """Of work trees, in the repository and in the state folder."""
    trees, branches = world.shell("git worktree list").splitlines()[1:], world.shell("git branch --list 'task*'")
    return [*trees, *branches.split(), *world.state.glob("sessions/*/sandbox"), *world.folder.glob(".git/worktrees")]


def script_each(world, scripts):
    """By the start of its first message, the calls of each conversation. Returns what each has been told so far."""
    told = dict.fromkeys(scripts, ())

    def reply(request):
        opening = itertools.takewhile(lambda message: message["role"] != "assistant", request["messages"])
        said = json.dumps(list(opening)[1:])
        name = max((name for name in scripts if name in said), key=said.rindex)  # A task hears its parent's first.
        told[name] = results = protocols.results_in(request)
        step = scripts[name][len(results)] if len(results) < len(scripts[name]) else None
        step = step(request) if callable(step) else step
        return Reply(calls=[step]) if step else Reply(f"Finished {name}.")

    world.model.otherwise = reply
    return told


def broken_project(world):
    """A repository in which `GOAL` fails until `a - b` in calc.py is `a + b`."""
    world.write(".gitignore", "__pycache__\n")
    world.write("calc.py", "def add(a, b):\n    return a - b\n")
    world.write("test_calc.py", TEST)
    world.commit()
