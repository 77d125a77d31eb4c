"""Lists and commits the files of a work tree on this machine. The functions block."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable

from harness_tui.git import environment
from harness_tui.git.command import GitError, LocalGit
from harness_tui.git.status import with_filter
from harness_tui.policy.paths import is_secret


def uncommitted_paths(root: str) -> tuple[list[str], set[str]]:
    """The paths that differ from a fresh checkout, and the ignored paths among them."""
    options = ("--porcelain", "-z", "--no-renames", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
    rows = LocalGit(root).paths("status", *options)
    paths = [row[3:] for row in rows]
    if os.path.exists(f"{root}/.gitmodules"):
        paths += (row.partition("\t")[2] for row in LocalGit(root).paths("ls-files", "-sz") if row.startswith("160000"))
    return sorted(set(paths)), {row[3:] for row in rows if row.startswith("!!")}


def tracked(folder: str) -> list[str]:
    return LocalGit(folder).paths("ls-files", "-z")


def _untracked(folder: str) -> list[str]:
    return LocalGit(folder).paths("ls-files", "-z", "--others", "--exclude-standard")


def is_repository(folder: str, path: str) -> bool:
    return os.path.isdir(f"{folder}/{path}/.git")


def nested_repositories(folder: str) -> list[str]:
    return [f"{path}/.git" for path in _untracked(folder) if is_repository(folder, path)]


def skipped_by_git(root: str) -> list[str]:
    """The files whose edits the person has told git to pass over."""
    rows = (row for row in LocalGit(root).paths("ls-files", "-vz") if row[0] == "S" or row[0].islower())
    return [row[2:] for row in rows if os.path.lexists(f"{root}/{row[2:]}")]


def skip_in_git(tree: str, paths: Collection[str]) -> None:
    if known := paths and set(paths).intersection(tracked(tree)):
        LocalGit(tree).run("update-index", "--skip-worktree", "-z", "--stdin", stdin="\0".join(known))


def differing(folder: str, commit: str) -> list[str]:
    """The paths that differ from the commit, starting from `folder`. The person's index is not written."""
    with tempfile.TemporaryDirectory() as scratch:
        own, index = f"{scratch}/index", os.path.join(folder, LocalGit(folder).line("rev-parse", "--git-path", "index"))
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(index, own)
        options = ("--name-only", "-z", "--relative", "--no-renames", "--ignore-submodules=all")
        changed = LocalGit(folder, env={"GIT_INDEX_FILE": own}).paths("diff", *options, commit, "--", ".")
    return [*changed, *_untracked(folder)]


def commit_all(tree: str, message: str) -> None:
    """Filters run, as for `git add`. No hook does, and no new secret file or repository goes in."""
    new = [path for path in _untracked(tree) if not (is_secret(path) or is_repository(tree, path))]
    git = LocalGit(tree, runs="filters")
    git.run("add", "--update")
    if new:
        git.run("add", "--pathspec-from-file=-", "--pathspec-file-nul", stdin="\0".join(new))
    if git.line("diff-index", "--cached", "--name-only", "HEAD"):
        who: tuple[str, ...] = ()
        try:
            git.run("var", "GIT_COMMITTER_IDENT")
        except GitError:
            who = ("-c", "user.name=harness-tui", "-c", "user.email=harness-tui@localhost")
        git.run(*who, "commit", "-q", "--no-gpg-sign", "-m", message)


def filtered(folder: str, paths: Iterable[str]) -> set[str]:
    """The paths that git passes through a filter."""
    return with_filter(LocalGit(folder).run("check-attr", "-z", "--stdin", "filter", stdin="\0".join(paths)))


def has_own_filter(folder: str) -> bool:
    """Whether the repository's settings name a filter, which is turned off unless the person asks for a commit."""
    return b"filter." in LocalGit(folder).script(environment.LIST_PROGRAMS, compares_files=False)
