"""Tells a job that serves from one that is meant to end, and finds the ports of an unconfined one."""

import contextlib
import re

from harness_tui.errors import HarnessError
from harness_tui.policy.shell import tables, test_runners
from harness_tui.policy.shell.parser import Command, parse
from harness_tui.policy.shell.read_only import judge_words
from harness_tui.sandbox.base import BaseSandbox

MARK = "HARNESS_JOB"  # The variable by which a job's processes are found.
_LASTING = re.compile(r"\b(?:dev|start|serve|server|preview|watch\w*|storybook|up)\b|\s-w\b")
_NO_SERVERS = {"git", "sed", "echo", "printf", "sleep", "cd", "read", "exit", "export", "wait"}
_NO_SERVERS |= tables.EFFECTS.keys() - {"sudo"}
_SOCKETS = """for e in $(grep -ls {mark} /proc/[0-9]*/environ); do p=${{e%/environ}}; ls -l $p/fd; done 2>/dev/null
[ -z "$p" ] || grep -h ' 0A ' $p/net/tcp $p/net/tcp6 2>/dev/null"""


def is_lasting(line: str) -> bool:
    return bool(_LASTING.search(line))


def _only_checks(command: Command) -> bool:
    words = " ".join(word.text for word in command.words)
    return test_runners.is_known_runner(command) and not is_lasting(words)


def runs_checks(line: str) -> bool:
    """Whether the line tests or builds, and then ends."""
    return any(map(_only_checks, parse(line).commands)) and not may_listen(line)


def _may_listen(command: Command) -> bool:
    if not judge_words(command.words).objection or _only_checks(command):
        return False
    return command.words[0].text not in _NO_SERVERS


def may_listen(line: str) -> bool:
    return any(map(_may_listen, parse(line).commands))


async def ports_of(sandbox: BaseSandbox, name: str) -> tuple[int, ...]:
    """The TCP ports at which the job of that name listens. Empty where the sandbox has no /proc."""
    with contextlib.suppress(HarnessError, OSError):
        _, output = await sandbox.capture(_SOCKETS.format(mark=f"{MARK}={name}"))
        own = set(re.findall(rb"socket:\[(\d+)\]", output))
        listening = re.findall(rb":([0-9A-F]{4}) \S+ 0A (?:\S+ +){5}(\d+)", output)
        return tuple(sorted({int(port, 16) for port, inode in listening if inode in own}))
    return ()
