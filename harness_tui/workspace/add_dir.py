"""Checks a folder that the person adds to a session."""

import os
from collections.abc import Iterable

from harness_tui.errors import UsageError
from harness_tui.git import discovery
from harness_tui.paths import from_home, holds_private
from harness_tui.policy.paths import inside, is_secret

SANDBOXES = ("local", "memory", "worktree")


def with_folders(added: tuple[str, ...], named: Iterable[str], workspace: str, sandbox: str) -> tuple[str, ...]:
    for name in named:
        added = _with_folder(added, name, workspace, sandbox)
    return added


def _with_folder(added: tuple[str, ...], named: str, workspace: str, sandbox: str) -> tuple[str, ...]:
    """`named` may start from the workspace. A folder takes the place of those that lie in it."""
    folder = os.path.realpath(os.path.join(workspace, os.path.expanduser(named)))
    shown = from_home(folder)
    if sandbox not in SANDBOXES:
        raise UsageError(f"A folder of this machine cannot be added to a session in {sandbox}. Use --sandbox local.")
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        raise UsageError(f"{shown} cannot be added, since it is no folder that you can read.")
    if inside(workspace, folder) or any(inside(other, folder) for other in added):
        return added
    if inside(folder, workspace):
        raise UsageError(f"{shown} holds the workspace. Start there, or add the folders in it that you need.")
    if (repository := discovery.find_repository(workspace)) and inside(folder, repository.common or "/"):
        raise UsageError(f"{shown} holds this work tree's repository. To let the agent read it, write a read: rule.")
    if folder.startswith(("/dev/", "/proc/", "/sys/")):
        raise UsageError(f"{shown} cannot be added, since undo does not reach there.")
    if holds_private(folder) or is_secret(f"{folder}/file"):
        raise UsageError(f"{shown} holds your keys or this program's own files. Add only the folder that you need.")
    return (*(other for other in added if not inside(folder, other)), folder)
