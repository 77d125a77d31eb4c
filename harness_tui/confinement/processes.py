"""What the processes of a confined command are running. Each answer is empty if the process has gone."""

import contextlib
import glob
import os
from collections.abc import Iterable
from pathlib import Path

from harness_tui import process


def arguments(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
    return []


def command_line(pid: int) -> str:
    program, *rest = arguments(pid) or [""]
    return " ".join([os.path.basename(program), *rest, ""])


def parents_command_line(pid: int) -> str:
    with contextlib.suppress(OSError):
        return command_line(int(process.field(pid, "PPid")))
    return ""


def sockets(pids: Iterable[int]) -> set[int]:
    """The inodes of the sockets that these processes have open."""
    found = set()
    for path in (path for pid in pids for path in glob.glob(f"/proc/{pid}/fd/*")):
        with contextlib.suppress(OSError, ValueError):
            found.add(int(os.readlink(path).removeprefix("socket:[").removesuffix("]")))
    return found


def folder_and_variables(pid: int) -> tuple[str, bytes]:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/cwd"), Path(f"/proc/{pid}/environ").read_bytes()
    return "", b""
