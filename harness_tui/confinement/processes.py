"""What the processes of a confined command are running. Each answer is empty if the process has gone."""

import contextlib
import os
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


def folder_and_variables(pid: int) -> tuple[str, bytes]:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/cwd"), Path(f"/proc/{pid}/environ").read_bytes()
    return "", b""
