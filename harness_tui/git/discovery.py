"""Finds the git repository around a folder on this machine, and runs git there with nothing that it could start."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness_tui.errors import HarnessError

_SAFE_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": "/dev/null",
    "diff.ignoreSubmodules": "dirty",
    "status.submoduleSummary": "false",
    "safe.bareRepository": "explicit",
}


class GitError(HarnessError):
    pass


class GitFolders(NamedTuple):
    root: str
    own: str  # The folder with this work tree's HEAD and index. Empty if `.git` leads nowhere.
    common: str  # The one with its objects and refs. It differs in a linked work tree.


def with_settings(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that add these to any settings that `env` gives git already."""
    given = env.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdigit() else 0
    found = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, setting in enumerate(settings.items(), first):
        found[f"GIT_CONFIG_KEY_{number}"], found[f"GIT_CONFIG_VALUE_{number}"] = setting
    return found


SAFE_GIT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"} | with_settings({}, _SAFE_SETTINGS)


def around(folder: str) -> GitFolders | None:
    root = next((above for above in (Path(folder), *Path(folder).parents) if os.path.exists(above / ".git")), None)
    if not root:
        return None
    own = root / ".git"
    if os.path.isfile(own):
        own = root / own.read_text(errors="replace").removeprefix("gitdir:").strip()
    common = common_folder(str(own))
    if not os.path.isdir(f"{common}/objects"):
        return GitFolders(str(root), "", "")
    return GitFolders(str(root), os.path.realpath(own), common)


def common_folder(own: str) -> str:
    pointer = Path(own, "commondir")
    return os.path.realpath(Path(own, pointer.read_text(errors="replace").strip()) if os.path.isfile(pointer) else own)


def git(folder: str, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """It blocks."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    full = inherited | SAFE_GIT | {"GIT_LITERAL_PATHSPECS": "1"} | dict(env or {})
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=full, input=given, capture_output=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git {arguments[0]} could not run: {error}") from error
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()[:400]}")
    return done.stdout
