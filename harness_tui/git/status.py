"""Reads single facts, such as the branch, from the repository of a sandbox's workspace."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence

from harness_tui.git import environment
from harness_tui.git.command import CommandRunner, GitTimeoutError, SandboxGit
from harness_tui.text import count

_CONFLICTS = ("UU", "AA", "DD", "AU", "UA", "DU", "UD")


async def program_setting(shell: CommandRunner, folder: str) -> str:
    """A setting of the repository that would make a reading git command run a program."""
    names = await SandboxGit(folder, shell).ask_script(environment.LIST_PROGRAMS, compares_files=False)
    return names.partition("\n")[0]


async def fetch_concern(shell: CommandRunner, folder: str, remote: str) -> str:
    """Why a fetch here could reach other files: git takes an unknown remote for a path, and writes through links."""
    unknown = (
        f"git config {shlex.quote(f'remote.{remote}.url')} >/dev/null || echo {shlex.quote(f'{remote} is no remote')}"
    )
    links = 'find "$own/" -name hooks -prune -o -path "*/objects/??/*" -prune -o -type l -exec echo {} is a link ";"'
    script = f"own=$(git rev-parse --git-common-dir) || exit 0; {unknown if remote else ':'}; {links}"
    return (await SandboxGit(folder, shell).ask_script(script, compares_files=False)).partition("\n")[0]


async def way_to_top(shell: CommandRunner, folder: str) -> str:
    return await SandboxGit(folder, shell).ask("rev-parse", "--show-cdup")


async def uses_lfs(shell: CommandRunner, folder: str) -> bool:
    script = "git ls-files ':(top,attr:filter=lfs)' | head -1"
    return bool(await SandboxGit(folder, shell).ask_script(script, compares_files=False))


async def signs(shell: CommandRunner, setting: str) -> bool:
    return await SandboxGit(".", shell).ask("config", "--type=bool", setting) == "true"


async def current_branch(shell: CommandRunner) -> tuple[str, str]:
    """The folder that holds HEAD, and the branch or else the commit. Both are empty outside a repository."""
    script = "git rev-parse --absolute-git-dir && { git symbolic-ref -q --short HEAD || git rev-parse --short HEAD; }"
    folder, _, name = (await SandboxGit(".", shell).ask_script(script, compares_files=False)).partition("\n")
    return folder, name


async def recoverable(shell: CommandRunner, paths: Sequence[str]) -> set[str]:
    """Which of these files git could bring back as they are."""
    tops = sorted({f":(literal){path.split('/')[0]}" for path in paths if not path.startswith("../")})[:1000]
    with contextlib.suppress(GitTimeoutError):
        listed = await SandboxGit(".", shell).ask("ls-files", "-ztcm", "--", *tops) if tops else ""
        rows = listed.split("\0")
        return {row[2:] for row in rows} - {row[2:] for row in rows if row.startswith("C")}
    return set()


async def staged(shell: CommandRunner) -> set[str]:
    with contextlib.suppress(GitTimeoutError):
        listed = await SandboxGit(".", shell).ask("diff-index", "--cached", "--relative", "--name-only", "-z", "HEAD")
        return set(listed.split("\0"))
    return set()


async def describe(shell: CommandRunner) -> str:
    """The branch, and whether there is uncommitted work."""
    if not (said := await SandboxGit(".", shell).ask("status", "--short", "--branch", "--", ".")):
        return "no repository"
    branch, *changes = os.fsencode(said).decode(errors="replace").splitlines()
    state = f", {count(len(changes), 'uncommitted change')}" if changes else ", clean"
    if conflicts := sum(change.startswith(_CONFLICTS) for change in changes):
        state += f", {conflicts} in conflict"
    branch = re.sub(r"^No commits yet on (.*)", r"\1 with no commits", branch.removeprefix("## ")[:200])
    return ("detached HEAD" if branch == "HEAD (no branch)" else f"branch {branch}") + state


def with_filter(answer: str) -> set[str]:
    """The paths that have a filter, from what `git check-attr -z filter` prints."""
    fields = answer.split("\0")
    return {path for path, name in zip(fields[::3], fields[2::3], strict=False) if name != "unspecified"}
