"""Gives a task a repository of its own, as a copy of the person's. The functions block.

The history is hard-linked into a folder beside the task's tree, which the task's repository names as an alternate. So
the person's `git gc` cannot take an object away, and no command that sweeps over the task's files reaches one.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from harness_tui.errors import SandboxError
from harness_tui.fs import disk
from harness_tui.git import index_file
from harness_tui.git.command import LocalGit
from harness_tui.git.discovery import GitFolders
from harness_tui.process import opened

_HISTORY = ("objects", "lfs/objects")  # Git LFS looks for its own beside an alternate.
# Other work trees, logs, locks, and an operation under way. A submodule's repository is copied where its files are.
_LEFT_OUT = re.compile(
    r"objects|lfs|worktrees|modules|logs|rebase-\w+|sequencer|refs/bisect|(?!HEAD$)[A-Z_]+|commondir|gitdir|locked"
    r"|.*\.lock|gc\.\w+|fsmonitor.*|harness-.*"
)
_PASSES = 20
_OF_ONE_WORK_TREE = re.compile(r"HEAD|index|sharedindex\..*|config\.worktree|info/sparse-checkout")
_MAKE_OWN = """for file in config config.worktree; do
  [ -f "$GIT_DIR/$file" ] && grep -qiE '^\\s*(worktree\\s*=|bare\\s*=\\s*true)' "$GIT_DIR/$file" || continue
  (cd / && env -u GIT_DIR git config -f "$GIT_DIR/$file" --unset-all core.worktree)
  (cd / && env -u GIT_DIR git config -f "$GIT_DIR/$file" core.bare false)
done
set -e; git update-ref -d refs/stash
[ -z "$2" ] || git update-ref --no-deref "$1" "$2"
[ "$1" = HEAD ] || git symbolic-ref HEAD "$1"
[ -z "$2" ] || git -c core.splitIndex=false read-tree --reset "$2\""""


def copy(source: GitFolders, target: str, history: str) -> None:
    """`target` is the new `.git`. The refs go first, so that no commit made meanwhile leaves one without objects."""
    _copy_state(source.common, target, skipping=_OF_ONE_WORK_TREE if source.own != source.common else None)
    if source.own != source.common:
        _copy_state(source.own, target, skipping=re.compile("reftable"))
    for name in _HISTORY:
        if not any(link_missing(f"{source.common}/{name}", f"{history}/{name}") for _ in range(_PASSES)):
            raise SandboxError(f"Files keep vanishing from {source.common}/{name}. Let `git gc` end, and try again.")
    for name in ("refs", "objects/pack", "objects/info"):
        os.makedirs(f"{target}/{name}", exist_ok=True)
    Path(target, "objects/info/alternates").write_bytes(os.fsencode(f"{history}/objects\n"))


def _copy_state(source: str, target: str, skipping: re.Pattern[str] | None) -> None:
    os.makedirs(target, exist_ok=True)
    # Loose refs go before `packed-refs`, into which git may be moving them.
    for top in sorted(os.listdir(source), reverse=True):
        # A link would let the task write the person's own refs or settings. Hooks are often links into the work tree.
        keeps_links = top == "hooks"
        is_folder = os.path.isdir(f"{source}/{top}") and not (keeps_links and os.path.islink(f"{source}/{top}"))
        for name in () if _LEFT_OUT.fullmatch(top) else (top, *(disk.walk(source, top) if is_folder else ())):
            if _LEFT_OUT.fullmatch(name) or (skipping and any(map(skipping.fullmatch, (top, name)))):
                continue
            with contextlib.suppress(FileNotFoundError):
                found = disk.lstat(f"{source}/{name}" if keeps_links else os.path.realpath(f"{source}/{name}"))
                if found and found.kind == "folder":
                    os.makedirs(f"{target}/{name}", exist_ok=True)
                elif found and found.kind != "other":
                    disk.erase(f"{target}/{name}")
                    shutil.copy2(f"{source}/{name}", f"{target}/{name}", follow_symlinks=not keeps_links)


def link_missing(source: str, target: str) -> bool:
    """Links each object that `target` lacks, or copies it to another disk. False if git removed one meanwhile.

    Loose objects go first, by their names, since git packs them before it removes them.
    """
    if not os.path.isdir(source):
        return True
    os.makedirs(target, exist_ok=True)
    is_whole = True
    try:
        with opened(source, os.O_RDONLY) as old, opened(target, os.O_RDONLY) as new:
            for name, is_folder in sorted((entry.name, entry.is_dir()) for entry in os.scandir(old)):
                if is_folder:
                    is_whole &= link_missing(f"{source}/{name}", f"{target}/{name}")
                elif not name.startswith(("tmp_", ".tmp")) and not _is_linked(name, old, new):
                    shutil.copy2(f"{source}/{name}", partial := f"{target}/tmp_{os.urandom(4).hex()}")
                    os.rename(partial, f"{target}/{name}")
    except FileNotFoundError:
        return False
    return is_whole


def _is_linked(name: str, source: int, target: int) -> bool:
    try:
        os.link(name, name, src_dir_fd=source, dst_dir_fd=target)
    except OSError as error:
        return error.errno == errno.EEXIST
    return True


def make_own(git_folder: str, tree: str, head: str, commit: str) -> None:
    """Puts `head`, a ref or HEAD itself, at the commit, with nothing staged or stashed."""
    git = LocalGit(tree, env={"GIT_DIR": git_folder})
    git.script(_MAKE_OWN, head, commit, compares_files=False)


def mark_unchanged(tree: str, folder: str, commit: str, stats: Mapping[str, bytes]) -> None:
    """Fits the index in that folder to the copied files. Otherwise each `git status` would read all of them again."""
    index, prefix = Path(tree, folder, ".git/index"), os.path.join(folder, "")
    own = {os.fsencode(path.removeprefix(prefix)): stat for path, stat in stats.items() if path.startswith(prefix)}
    if commit:
        index.write_bytes(index_file.with_stats(index.read_bytes(), len(commit) // 2, own))


def add_conditional_settings(original: str, tree: str) -> None:
    """Includes the files of settings that apply to the person's folder by its path, and so would miss the task's.

    They apply only at the tree's own path. Where commands see it at the original's, git finds them by itself.
    """
    theirs = _settings_files(original)
    own = _settings_files(tree) if len(theirs) > 1 else theirs  # It takes a second file to include one.
    if missing := [path for path in theirs if path not in own]:
        is_found_in_place = os.path.isdir(f"{original}/.git")
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", tree)
        section = f"[includeIf {_quoted(f'gitdir:{pattern}/')}]" if is_found_in_place else "[include]"
        lines = "".join(f"{section}\n\tpath = {_quoted(path)}\n" for path in missing)
        config = Path(tree, ".git/config")
        config.write_bytes(os.fsencode(lines) + config.read_bytes())  # The repository's own settings still win.


def _settings_files(folder: str) -> list[str]:
    """The files outside the repository that its settings come from."""
    fields = LocalGit(folder).run("config", "--list", "--show-scope", "--show-origin", "-z").split("\0")
    pairs = zip(fields[::3], fields[1::3], strict=False)
    return list(dict.fromkeys(file.removeprefix("file:") for scope, file in pairs if scope in ("system", "global")))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))
