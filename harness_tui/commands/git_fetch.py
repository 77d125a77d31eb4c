"""Runs the `git fetch` of a confined command outside, where the person's credentials are. The rest stays confined."""

import asyncio
import contextlib
import os
import shlex
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from harness_tui.approval.command_paths import Resolver, inspect_command
from harness_tui.background import in_background
from harness_tui.command_output import Output
from harness_tui.commands.job import Job
from harness_tui.commands.rollback import unjudged_protected_files
from harness_tui.confinement.scratch import temporary_folder
from harness_tui.git.environment import SAFE
from harness_tui.policy.profile import READING_UNCONFINED
from harness_tui.workspace.workspace import Workspace

# `git pull` finds its own `git fetch` by GIT_EXEC_PATH, so git itself still decides how to merge.
_GIT = """\
#!/bin/sh
here=${{0%/git}}; unset GIT_EXEC_PATH; PATH=${{PATH#"$here:"}}; PATH=${{PATH#"$here:"}}
case $1 in
pull) export GIT_EXEC_PATH=$here;;
fetch) exec bash -c 'printf "%s\\0" $# "$(pwd -P)" "$@" >&{fd}; IFS= read -r -d "" -u {fd} said; read -r -u {fd} status
  printf %s "$said" >&2; exit "${{status:-1}}"' git "$@";;
esac
exec git "$@"
"""
_REFUSED = "harness-tui: This fetch needs approval, since {}. Call again with unconfined=true.\n"


@contextlib.asynccontextmanager
async def fetching_outside(workspace: Workspace, job: Job) -> AsyncIterator[tuple[str, int]]:
    """Yields a folder with the `git` that the command is to find first, and the descriptor which that needs."""
    near, far = socket.socketpair()
    with near, far, temporary_folder(workspace.sandbox.confinement().folder("masks")) as folder:
        Path(folder, "git").write_text(_GIT.format(fd=far.fileno()))
        os.chmod(f"{folder}/git", 0o700)
        async with in_background(_serve(workspace, job, near)):
            yield folder, far.fileno()


async def _serve(workspace: Workspace, job: Job, link: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=link)

    async def word() -> str:
        return os.fsdecode((await reader.readuntil(b"\0"))[:-1])

    with contextlib.closing(writer), contextlib.suppress(ValueError, EOFError, asyncio.LimitOverrunError):
        while count := int(await word()):
            folder, words = await word(), [await word() for _ in range(count)]
            with job.pauses.frozen():  # So that nothing changes between the verdict and the fetch.
                said, status = await _fetch(workspace, job, folder, [one for one in words if one != "--update-head-ok"])
            writer.write(f"{said.replace(chr(0), '')}\0{status}\n".encode(errors="replace"))


async def _fetch(workspace: Workspace, job: Job, folder: str, words: list[str]) -> tuple[str, int]:
    """Any program of the command could be asking, so the fetch is judged as a command of its own."""
    sandbox, output = workspace.sandbox, Output()
    line = f"cd {shlex.quote(folder)} && {shlex.join(['git', *words])}"
    verdict = workspace.judge(await inspect_command(Resolver(sandbox), line, await workspace.file_rules()))
    if words[0] != "fetch" or verdict.decision != "run" or verdict.profile != READING_UNCONFINED:
        return _REFUSED.format(verdict.reason), 1
    if concerns := await asyncio.to_thread(unjudged_protected_files, job, workspace):
        return _REFUSED.format(concerns[0]), 1
    status = await sandbox.run(f"{SAFE}; {line}", output.add)
    return output.text(), status or 0
