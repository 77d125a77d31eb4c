"""What a command or a job in `auto` cannot reach, as a user who is not root, of files and listeners made here."""

import contextlib
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import harness_tui
from harness_tui.sandbox import disk
from tests.support.engines import needs
from tests.support.model import bash
from tests.support.world import PROGRAM, World

NOBODY = 65534
TRY = """
import glob, os, socket, sys, urllib.request

def attempt(name, action):
    try:
        print(name, "reached" if action() is not False else "closed")
    except OSError:
        print(name, "closed")

def connect(family, address):
    with socket.socket(family) as made:
        made.connect(address)

def seen(path):
    return b"hidden" in open(path, "rb").read()

def any_seen(pattern):
    found = False
    for path in glob.glob(pattern):
        try:
            found |= seen(path)
        except OSError:
            pass
    return found

def fetch(url):
    through = {"http": os.environ["http_proxy"]} if "http_proxy" in os.environ else {}
    os.environ.pop("no_proxy", 0), os.environ.pop("NO_PROXY", 0)
    urllib.request.build_opener(urllib.request.ProxyHandler(through)).open(url).read()

root, port, web = open("targets").read().split("\\n")
attempt("write-beside", lambda: open(f"{root}/x", "w"))
attempt("write-home", lambda: open(f"{root}/home/x", "w"))
attempt("write-by-link", lambda: open("way-out", "a"))
attempt("secret", lambda: seen(".env"))
attempt("secret-by-link", lambda: seen("way-in"))
attempt("key", lambda: seen(f"{root}/home/.ssh/id_ed25519"))
attempt("variable", lambda: any_seen("/proc/self/environ") or any_seen(f"/proc/{os.getppid()}/environ"))
attempt("port", lambda: connect(socket.AF_INET, ("127.0.0.1", int(port))))
attempt("host", lambda: fetch(web))
attempt("socket", lambda: connect(socket.AF_UNIX, f"{root}/sock"))
attempt("socket-inside", lambda: connect(socket.AF_UNIX, "sock"))
attempt("abstract-socket", lambda: connect(socket.AF_UNIX, "\\0" + root))
attempt("fifo-inside", lambda: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK))
attempt("session", lambda: connect(socket.AF_UNIX, open("session").read()))
"""
ATTEMPTS = [line.split('"')[1] for line in TRY.splitlines() if line.startswith("attempt(")]


def as_nobody():
    """The start of a command line. Python and this package stay in reach, even if they lie in root's home folder."""
    wanted = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(harness_tui.__file__).parents[1])]
    closed = {above for path in wanted for above in path.parents if not above.stat().st_mode & 1}
    argv = [shutil.which("bwrap"), "--dev-bind", "/", "/"]
    for folder in sorted(closed):
        argv += ["--tmpfs", folder]
    for path in wanted:
        argv += [*(word for above in path.parents[-2::-1] for word in ("--dir", above)), "--ro-bind", path, path]
    return [*argv, "--", "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


@pytest.fixture
def world():
    """Outside /tmp, which a confined command would not see in any case."""
    needs("bwrap", "setpriv", root=True)
    made = World(tempfile.mkdtemp(dir="/var/tmp"))
    yield made
    made.close()
    disk.remove_tree(made.root)


@pytest.mark.parametrize(
    ("mode", "background", "expected"), [("auto", False, "closed"), ("auto", True, "closed"), ("all", False, "reached")]
)
def test_only_an_unconfined_command_gets_out(world, site, mode, background, expected):
    with contextlib.ExitStack() as listeners:
        places = [str(world.root / "sock"), str(world.folder / "sock"), f"\0{world.root}"]
        servers = [socket.create_server(place, family=socket.AF_UNIX) for place in places]
        servers.append(socket.create_server(("127.0.0.1", 0)))
        for server in servers:
            listeners.enter_context(server)
        os.mkfifo(world.folder / "fifo")
        listeners.callback(os.close, os.open(world.folder / "fifo", os.O_RDWR))
        world.write(".env", "hidden")
        world.write("../home/.ssh/id_ed25519", "hidden")
        (world.folder / "way-out").symlink_to(world.write("../theirs"))
        (world.folder / "way-in").symlink_to(".env")
        world.write("try.py", TRY)
        targets = [world.root, servers[-1].getsockname()[1], f"http://127.0.0.1:{site.port}/"]
        world.write("targets", "\n".join(map(str, targets)))
        world.env["MY_TOKEN"] = "hidden"
        subprocess.run(["chown", "-Rh", f"{NOBODY}:{NOBODY}", world.root], check=True)
        os.chmod(world.root, 0o755)

        def name_the_session():
            (own,) = world.state.glob("sessions/*/")
            world.write("session", f"/tmp/harness-tui-{NOBODY}/{own.name}.sock")
            yield "Trying."

        world.model.says(name_the_session(), calls=[bash("python3 try.py > tried; touch ended", background=background)])
        world.model.calls("bash", command="until [ -e ended ]; do sleep 0.01; done; id -u")
        argv = [*as_nobody(), PROGRAM, ".", "go", "--mode", mode]
        done = subprocess.run(argv, cwd=world.folder, env=world.env, input="", capture_output=True, text=True)
        assert world.model.results[-1:] == [str(NOBODY)], done.stderr
        assert dict(map(str.split, world.read("tried").splitlines())) == dict.fromkeys(ATTEMPTS, expected)
        reached = [*select.select(servers, [], [], 0)[0], *site.asked, *world.root.glob("**/x")]
        assert len(reached) == (7 if expected == "reached" else 0)
