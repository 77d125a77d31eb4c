"""Tells whether an unconfined command itself moved a ref, from git's trace of the processes that the command ran."""

import contextlib
import json
import math
import shlex
from collections.abc import Iterable
from datetime import datetime

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE
from harness_tui.sandbox.base import BaseSandbox

_ONLY_READ = {
    *("blame", "cat-file", "check-ignore", "config", "describe", "diff", "diff-files", "diff-index", "for-each-ref"),
    *("grep", "log", "ls-files", "ls-tree", "rev-list", "rev-parse", "shortlog", "show", "status", "version"),
}
_COARSE_SECONDS = 0.02  # A file's time lags behind the clock.


def traced(script: str, path: str) -> str:
    """Only its owner may read the trace, since it holds each git command's arguments."""
    file = shlex.quote(path)
    return f"(umask 077; : > {file}) 2>/dev/null && export GIT_TRACE2_EVENT={file}; {script}"


async def ran_git(sandbox: BaseSandbox, path: str, written: Iterable[float]) -> bool:
    """Whether a git that writes was running at each of these times. Without a whole trace, that is assumed."""
    try:
        data, size = await sandbox.read(path, MAX_FILE)
    except (OSError, SandboxError):
        return True
    spans = _spans(data)
    return size > MAX_FILE or (bool(spans) and all(_is_within(time, spans) for time in written))


def _is_within(time: float, spans: list[tuple[float, float]]) -> bool:
    lag = _COARSE_SECONDS if time % 1 else 2
    return any(start - lag <= time <= end for start, end in spans)


def _spans(trace: bytes) -> list[tuple[float, float]]:
    started, ended = {}, {}
    for line in trace.splitlines():
        with contextlib.suppress(ValueError, KeyError):
            if line.startswith((b'{"event":"cmd_name"', b'{"event":"atexit"')):
                event = json.loads(line)
                time = datetime.fromisoformat(event["time"]).timestamp()
                if event["event"] == "atexit":
                    ended[event["sid"]] = time
                elif event["name"] not in _ONLY_READ:
                    started[event["sid"]] = time
    return [(time, ended.get(process, math.inf)) for process, time in started.items()]
