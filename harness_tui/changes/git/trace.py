"""Tells whether an unconfined command itself moved a ref, from git's trace of the processes that the command ran."""

import asyncio
import contextlib
import json
import math
import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE
from harness_tui.sandbox.base import BaseSandbox

_ONLY_READ = {
    *("blame", "cat-file", "check-ignore", "config", "describe", "diff", "diff-files", "diff-index", "for-each-ref"),
    *("grep", "log", "ls-files", "ls-tree", "rev-list", "rev-parse", "shortlog", "show", "status", "version"),
}
_LEAVE_INDEX = {"branch", "fetch", "gc", "maintenance", "push", "reflog", "remote", "symbolic-ref", "tag", "update-ref"}
_COARSE_SECONDS = 0.02  # A file's time lags behind the clock.


class GitRun(NamedTuple):
    """A git process that may have written."""

    subcommand: str
    start: float
    end: float


def traced(script: str, path: str) -> str:
    """Only its owner may read the trace, since it holds each git command's arguments."""
    file = shlex.quote(path)
    return f"(umask 077; : > {file}) 2>/dev/null && export GIT_TRACE2_EVENT={file}; {script}"


async def runs(sandbox: BaseSandbox, path: str) -> list[GitRun]:
    """Without a whole trace, as in the person's terminal, git is taken to have run all the time."""
    with contextlib.suppress(OSError, SandboxError):
        trace, size = await sandbox.read(path, MAX_FILE)
        if size <= MAX_FILE:
            return await asyncio.to_thread(_parse, trace)
    return [GitRun("", -math.inf, math.inf)]


def explain_changes(found: Sequence[GitRun], refs_written: Iterable[float], staged: bool) -> bool:
    """The index's own time tells nothing, since any `git status` may write it."""
    if not any(not (staged and run.subcommand in _LEAVE_INDEX) for run in found):
        return False
    lags = ((time, _COARSE_SECONDS if time % 1 else 2) for time in refs_written)
    return all(any(run.start - lag <= time <= run.end for run in found) for time, lag in lags)


def _parse(trace: bytes) -> list[GitRun]:
    found: dict[str, GitRun] = {}
    for line in trace.splitlines():
        with contextlib.suppress(ValueError, KeyError):
            if line.startswith((b'{"event":"cmd_name"', b'{"event":"atexit"')):
                event = json.loads(line)
                process, time = event["sid"], datetime.fromisoformat(event["time"]).timestamp()
                if event["event"] == "atexit":
                    found[process] = found[process]._replace(end=time)
                elif event["hierarchy"].endswith("stash/log"):  # This is `git stash list`.
                    del found[process.rpartition("/")[0]]
                elif event["name"] not in _ONLY_READ:
                    found[process] = GitRun(event["name"], time, math.inf)
    return list(found.values())
