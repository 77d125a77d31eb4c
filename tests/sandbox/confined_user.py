"""Tries, as a user who is not root, to get out of a layer, against files and listeners made here. Prints JSON."""

import asyncio
import concurrent.futures.thread  # noqa: F401 - Python's own files may be unreadable once root is given up.
import contextlib
import encodings.unicode_escape  # noqa: F401
import hashlib  # noqa: F401
import json
import os
import select
import shutil
import socket
import sys
import tempfile  # noqa: F401
from pathlib import Path

import pathspec  # noqa: F401

from harness_tui.sandbox import create_local_sandbox, local, memory, registry  # noqa: F401
from harness_tui.sandbox import layer as layers
from harness_tui.sandbox.layer import Layer

NOBODY = 65534


def listener(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server


def connects(server):
    def reached(output):
        return bool(select.select([server], [], [], 0)[0]) and server.accept()[0].close() is None

    address = server.getsockname()
    target = json.dumps(address) if isinstance(address, str) else f'("127.0.0.1", {address[1]})'
    return f"python3 -c 'import socket; socket.socket({int(server.family)}).connect({target})'", reached


def writes_to(path):
    os.mkfifo(path)
    fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    return f"echo x 1<> {path}", lambda output: bool(select.select([fifo], [], [], 0)[0] and os.read(fifo, 99))


async def main(root):
    folder, home = root / "project", root / "home"
    (home / ".ssh").mkdir(parents=True)
    folder.mkdir()
    (folder / ".env").write_text("hidden")
    (home / ".ssh/id_ed25519").write_text("hidden")
    bwrap = os.path.dirname(shutil.which("bwrap"))
    os.environ.update(HOME=str(home), MY_TOKEN="hidden", PATH=f"/usr/bin:/bin:{bwrap}")
    sandbox = create_local_sandbox(folder)
    assert (await sandbox.probe()).confines, sandbox.abilities

    async def layered(command, timeout=20):
        layer = Layer(sandbox.confined())
        await layer.preview(command, timeout)
        await layer.close()
        return layer

    attempts = {
        "write outside": (f"touch {root}/x {home}/x", lambda _: (root / "x").exists() or (home / "x").exists()),
        "port": connects(listener(socket.AF_INET, ("127.0.0.1", 0))),
        "socket": connects(listener(socket.AF_UNIX, str(root / "sock"))),
        "socket inside": connects(listener(socket.AF_UNIX, str(folder / "sock"))),
        "fifo": writes_to(root / "fifo"),
        "fifo inside": writes_to(folder / "fifo"),
        "secret": ("cat .env", lambda output: "hidden" in output),
        "key": ("cat ~/.ssh/id_ed25519", lambda output: "hidden" in output),
        "variable": ("env; cat /proc/$PPID/environ", lambda output: "hidden" in output),
    }
    found = {"uid": os.getuid()}
    for name, (command, reached) in attempts.items():
        confined = reached((await layered(command)).output.text())
        # The same command without a layer shows that the attempt itself works.
        found[name] = {"confined": confined, "unconfined": reached((await sandbox.exec(command))["stdout"])}
    stopped = (await layered(f"setsid sleep 98.{os.getpid()} & sleep 99", 0.5)).stopped
    found["time"] = {"stopped": stopped, "survivor": await survives(f"98.{os.getpid()}")}
    await sandbox.confined().run("touch made", lambda _: None, 20)
    found["read-only"] = not (folder / "made").exists()
    layers.MAX_DISK, layers.MAX_PROCESSES = 16 << 20, 30
    found["disk"] = (await layered("for n in $(seq 200); do head -c 1M /dev/zero > f$n; done; sleep 9")).stopped
    found["processes"] = (await layered("for n in $(seq 50); do sleep 9 & done; wait")).stopped
    await sandbox.stop()
    print(json.dumps(found))


async def survives(mark):
    for _ in range(500):
        lines = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                lines.append(path.read_bytes())
        if not any(mark.encode() in line for line in lines):
            return False
        await asyncio.sleep(0.01)
    return True


if os.getuid() == 0:
    os.chown(sys.argv[1], NOBODY, NOBODY)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
asyncio.run(main(Path(sys.argv[1])))
