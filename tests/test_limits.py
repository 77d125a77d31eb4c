import json
import subprocess

import pytest

from tests.support.model import call
from tests.support.world import PROGRAM

pytestmark = pytest.mark.usefixtures("program")

HUGE = {
    "long": "x" * 20_000_000,
    "deep": "(" * 100_000 + "ls" + ")" * 100_000,
    "chained": "ls && " * 20_000 + "ls",
    "brackets": "cat " + "[" * 100_000 + "]*",
    "sed": "sed '/" + "[^a]" * 200 + "/w x' a",
    "braces": "rm " + "{a,b}" * 100,
}


def capped(world, *arguments, stdin):
    """Going over either cap kills the program, which fails the test."""
    argv = ["prlimit", "--cpu=30", f"--data={1 << 30}", PROGRAM, *arguments]
    return subprocess.run(argv, cwd=world.folder, env=world.env, input=stdin, capture_output=True, text=True)


@pytest.mark.parametrize("name", HUGE)
def test_a_command_built_to_be_costly_gets_its_verdict_under_caps(world, name):
    done = capped(world, "check", "--json", stdin=json.dumps({"command": HUGE[name]}))
    assert json.loads(done.stdout)["verdict"] == "ask"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8", "POSIX"])
def test_no_character_crashes_the_parser(world, locale):
    """What lies beyond the scanner's table depends on the locale."""
    world.env["LC_ALL"] = locale
    commands = [f"echo {{{chr(code)}" for code in range(0x10000, 0x110000, 0x1000)]
    done = capped(world, "check", "--json", stdin="\n".join(json.dumps({"command": c}) for c in commands))
    assert (done.returncode, done.stdout.count("verdict")) == (0, len(commands))


def test_a_message_past_the_limit_is_refused_under_caps(world):
    done = capped(world, ".", "-", stdin="x" * 100_000_000)
    assert (done.returncode, "4,000,000 characters" in done.stderr) == (2, True)


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_it_connects_to_nothing_but_the_model(world, protocol, http_model):
    if protocol == "anthropic":
        world.use_provider("anthropic")
    seen = world.root / "connections"
    world.write(
        "../hooks/sitecustomize.py",
        "import sys\n"
        "def hook(event, arguments):\n"
        "    place = {'socket.connect': arguments[-1:], 'socket.getaddrinfo': [arguments]}.get(event)\n"
        "    if place and isinstance(place[0], tuple):\n"
        f"        print(place[0][1], file=open({str(seen)!r}, 'a'), flush=True)\n"
        "sys.addaudithook(hook)\n",
    )
    world.env["PYTHONPATH"] = str(world.root / "hooks")
    world.one_shot(call("glob", pattern="*"))
    assert set(seen.read_text().split()) == {world.model.origin.rpartition(":")[2]}


def test_edits_far_apart_in_the_longest_file_get_their_diff_under_caps(world):
    world.write("data", "end0\n" + "".join(f"{n * n % 10}\n" for n in range(500_000)) + "end0\n")
    world.model.calls_all(
        *(call("edit", path="data", old_string=f"end{n}", new_string=f"end{n + 1}", replace_all=True) for n in range(4))
    )
    assert capped(world, ".", "go", "--mode", "edit", stdin="").returncode == 0
    assert ["2 lines added, 2 removed" in result for result in world.model.results] == [True] * 4
