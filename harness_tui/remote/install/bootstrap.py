"""Runs on the far machine before anything is installed, so it uses only the standard library.

It reports the platform and what is installed, and reads one order: to unpack an archive, or to run an installation.
"""

import contextlib
import fcntl
import gzip
import json
import os
import platform
import shutil
import signal
import sys
import sysconfig
import tarfile
import tempfile
import venv
from pathlib import Path

MARK = "harness-tui says: "  # A login shell may print anything before it.
_STALL_SECONDS = 120
_STATE = os.environ.get("XDG_STATE_HOME", "")
_HOME = Path(_STATE if os.path.isabs(_STATE) else os.path.expanduser("~/.local/state"), "harness-tui", "programs")


def _say(**facts: object) -> None:
    print(f"\n{MARK}{json.dumps(facts)}", flush=True)


def _lock(folder: Path, kind: int) -> None:
    fcntl.flock(fd := os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600), kind)
    os.set_inheritable(fd, True)


def _remove_unused(but: str) -> None:
    for folder in _HOME.iterdir():
        with contextlib.suppress(OSError):
            if folder.name != but:
                _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder.rename(_HOME / f"{folder.name}.old"))


def _unpack(name: str, part: str) -> None:
    """The files get their name only once all of them are there. As a virtual environment, they need no variable."""
    draft = Path(tempfile.mkdtemp(".partial", dir=_HOME))
    try:
        _lock(draft, fcntl.LOCK_SH)
        files = target = draft / "files"
        place = _HOME / name if part == "session" else _HOME / name / part
        if part == "session":
            venv.create(files, symlinks=True)
            target = Path(sysconfig.get_path("purelib", "venv", {"base": str(files)}))
            (target / "mcp.pth").write_text(f"{os.path.relpath(files / 'mcp', target)}\n")
        with gzip.GzipFile(fileobj=sys.stdin.buffer) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            archive.extraction_filter = lambda member, _: member
            for member in archive:
                signal.alarm(_STALL_SECONDS)
                archive.extract(member, target)
            stream.read()  # Raises if the archive was cut.
        signal.alarm(0)
        os.sync()
        if not place.exists():
            files.rename(place)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def main(path: str) -> None:
    for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("The connection stalled."))
    path = os.path.join(os.path.expanduser("~"), path)  # The profile may have changed the working folder.
    _HOME.parent.mkdir(0o700, parents=True, exist_ok=True)
    _HOME.mkdir(0o700, exist_ok=True)
    _say(
        python=sys.version_info[:2],
        abi_flags=sys.abiflags,
        executable=os.path.realpath(sys.executable),
        system=sys.platform,
        machine=platform.machine(),
        release=platform.mac_ver()[0] or platform.libc_ver()[1],
        is_musl=sys.platform == "linux" and platform.libc_ver()[0] != "glibc",
        installed=[str(found.relative_to(_HOME)) for pattern in ("*", "*/mcp") for found in _HOME.glob(pattern)],
        folder=os.path.realpath(path) if os.path.isdir(path) else "",
    )
    if not (line := sys.stdin.buffer.readline()):
        return
    order = json.loads(line)
    if "run" in order:
        _lock(_HOME / order["name"], fcntl.LOCK_SH)
        _remove_unused(order["name"])
        _say()
        os.execv(python := _HOME / order["name"] / "bin/python", [python, *order["run"]])
    _unpack(order["name"], order["part"])
    _say()


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except (OSError, EOFError, tarfile.TarError) as error:
        sys.exit(f"{error}")
