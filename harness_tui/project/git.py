"""Asks git about the workspace without letting the repository's settings run anything."""

import os
import re
import shlex
from collections.abc import Sequence

from harness_tui.git.discovery import SAFE_GIT
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import count

_NAMES_PROGRAM = re.compile(
    r"^(?:local|worktree)\s+(core\.fsmonitor(?! (?:true|false)$)|diff\.external|diff\..*\.(?:command|textconv)"
    r"|filter\.(?!lfs\.\w+ git-lfs [\w %-]*$).*\.(?:clean|smudge|process)|gpg\.(?:.*\.)?program"
    r"|remote\..*\.uploadpack|core\.sshcommand)\s",
    re.MULTILINE,
)


async def program_setting(sandbox: BaseSandbox, folder: str) -> str:
    """A setting of the repository that would make a reading git command run a program."""
    command = f"git -C {shlex.quote(folder)} config --show-scope --get-regexp '^(core|diff|filter|gpg|remote)\\.'"
    _, output = await sandbox.capture(command)
    return next(iter(programs_in(output.decode(errors="replace"))), "")


def programs_in(settings: str) -> list[str]:
    """Takes what `git config --show-scope --get-regexp` prints."""
    return _NAMES_PROGRAM.findall(settings)


async def signs(sandbox: BaseSandbox, setting: str) -> bool:
    _, output = await sandbox.capture(f"git config --type=bool {setting}")
    return output.strip() == b"true"


async def head(sandbox: BaseSandbox) -> str:
    """Changes with a commit or a switch of branch."""
    found = await sandbox.stat(".git")
    stamps = [await sandbox.stat(f".git/{name}") for name in ("HEAD", "logs/HEAD")] if found else []
    return " ".join(stat.stamp for stat in stamps if stat)


async def recoverable(sandbox: BaseSandbox, paths: Sequence[str]) -> set[str]:
    """Which of these files git could bring back as they are."""
    if not paths:
        return set()
    tops = shlex.join(sorted({f":(literal){path.split('/')[0]}" for path in paths})[:1000])
    # Comparing contents may run a filter, so it is left out where the repository has one.
    edited = "true" if await program_setting(sandbox, ".") else f"git ls-files --modified -z -- {tops}"
    code, output = await sandbox.capture(f"git ls-files -z -- {tops} && printf '\\0//\\0' && {edited}", SAFE_GIT)
    tracked, _, changed = os.fsdecode(output).partition("\0//\0")
    return set(tracked.split("\0")) - set(changed.split("\0")) if code == 0 else set()


def staged(index: bytes) -> list[bytes] | bytes:
    """The modes, ids and names in an index file, without the file times that git refreshes as it reads."""
    if index[:8] != b"DIRC\0\0\0\2":
        return index
    entries, position = [], 12
    for _ in range(min(int.from_bytes(index[8:12]), len(index) // 62)):
        end = index.find(b"\0", position + 62)
        entries.append(index[position + 24 : position + 28] + index[position + 40 : end])
        position += (end - position + 8) // 8 * 8
    return entries


async def describe(sandbox: BaseSandbox) -> str:
    """The branch, and whether there is uncommitted work."""
    # `status` may run a filter, so only the branch is asked for where the repository has one.
    is_safe = not await program_setting(sandbox, ".")
    command = "git status --short --branch -- ." if is_safe else "git branch --show-current"
    code, output = await sandbox.capture(f"{command} 2>/dev/null", SAFE_GIT)
    if code != 0:
        return "no repository"
    branch, *changes = output.decode(errors="replace").splitlines() or [""]
    state = f", {count(len(changes), 'uncommitted change')}" if changes else ", clean"
    if conflicts := sum(change[:2] in ("UU", "AA", "DD", "AU", "UA", "DU", "UD") for change in changes):
        state += f", {conflicts} in conflict"
    branch = re.sub(r"^No commits yet on (.*)", r"\1 with no commits", branch.removeprefix("## ")[:200])
    place = "detached HEAD" if branch in ("", "HEAD (no branch)") else f"branch {branch}"
    return f"{place}{state if is_safe else ''}"
