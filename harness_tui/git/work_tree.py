"""Lists the files and the branches of a work tree on this machine. The functions block."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from typing import Literal

from harness_tui.git.command import LocalGit
from harness_tui.git.status import with_filter

FileState = Literal["committed", "changed", "untracked", "ignored"]
_STATES: dict[str, FileState] = {"??": "untracked", "!!": "ignored"}


def states(root: str) -> dict[str, FileState]:
    """The paths that differ from a fresh checkout. A folder stands for all that is in it."""
    options = ("--porcelain", "-z", "--no-renames", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
    return {row[3:]: _STATES.get(row[:2], "changed") for row in LocalGit(root).paths("status", *options)}


def head_of(root: str) -> tuple[str, str]:
    """The ref that is checked out, or HEAD if that is detached, and its commit if it has one."""
    script = "git symbolic-ref -q HEAD || echo HEAD; git rev-parse -q --verify HEAD || echo"
    ref, commit, _ = os.fsdecode(LocalGit(root).script(script, compares_files=False)).split("\n")
    return ref, commit


def branches(root: str) -> dict[str, str]:
    """Each branch's commit, and HEAD's."""
    rows = (row.partition(" ") for row in LocalGit(root).run("show-ref", "--head", "--heads").split("\n")[:-1])
    return {ref.removeprefix("refs/heads/"): commit for commit, _, ref in rows}


def tracked(folder: str) -> list[str]:
    return LocalGit(folder).paths("ls-files", "-z")


def _untracked(folder: str) -> list[str]:
    return LocalGit(folder).paths("ls-files", "-z", "--others", "--exclude-standard")


def overlooked(root: str) -> dict[str, str]:
    """The files that the person has told git to pass over, each with the option of `update-index` that does so."""
    rows = (row for row in LocalGit(root).paths("ls-files", "-vz") if row[0] == "S" or row[0].islower())
    flags = {row[2:]: "--skip-worktree" if row[0] in "Ss" else "--assume-unchanged" for row in rows}
    return {path: flag for path, flag in flags.items() if os.path.lexists(f"{root}/{path}")}


def nested_repositories(folder: str) -> list[str]:
    return [path for path in _untracked(folder) if os.path.isdir(f"{folder}/{path}/.git")]


def differing(folder: str, commit: str) -> list[str]:
    """The paths that differ from the commit, starting from `folder`. The person's index is not written."""
    with tempfile.TemporaryDirectory() as scratch:
        own, index = f"{scratch}/index", os.path.join(folder, LocalGit(folder).line("rev-parse", "--git-path", "index"))
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(index, own)
        options = ("--name-only", "-z", "--relative", "--no-renames", "--ignore-submodules=all")
        changed = LocalGit(folder, env={"GIT_INDEX_FILE": own}).paths("diff", *options, commit, "--", ".")
    return [*changed, *_untracked(folder)]


def filtered(folder: str, paths: Iterable[str]) -> set[str]:
    """The paths that git passes through a filter."""
    return with_filter(LocalGit(folder).run("check-attr", "-z", "--stdin", "filter", stdin="\0".join(paths)))
