"""Asks git for the ignore rules that come from outside a folder, with one script for every sandbox."""

import contextlib
import os
import shlex
from typing import NamedTuple

from harness_tui.git.command import GitError, LocalGit
from harness_tui.git.discovery import find_repository

# Folders that are ignored everywhere, unless git tracks a file in them.
ALWAYS = {".git", "node_modules", "__pycache__", ".venv"}
MAX_RULES = 1_000_000  # Bytes of one file.


class GitRules(NamedTuple):
    """The rules for a folder that is a repository's root, or lies below a root."""

    prefix: str = ""  # From the root to the folder, with a final slash.
    excludes: bytes = b""  # The person's global excludes, and then the repository's `info/exclude`.
    above: tuple[bytes, ...] = ()  # The .gitignore of each parent folder, from the root down.
    tracked: frozenset[str] = frozenset()  # The folder's files that are tracked though a rule matches them.
    sources: tuple[str, ...] = ()  # The absolute paths of the files that all this depends on.


def script(with_tracked: bool = True) -> str:
    """Prints nothing outside a repository. Listing what is tracked is the slow part."""
    names = shlex.join(f"--exclude={name}" for name in sorted(ALWAYS))
    tracked = f"git ls-files -z --cached --ignored --exclude-standard {names}" if with_tracked else ""
    return f"""(unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
root=$(git rev-parse --show-toplevel) && [ -n "$root" ] || exit 0
here=$(pwd -P) rest=$(git rev-parse --show-prefix)
show() {{ printf '%s\\0' "$1"; [ -f "$1" ] && head -c {MAX_RULES} "$1" | tr -d '\\000'; printf '\\0'; }}
within() {{ p=$(git rev-parse --git-path "$1"); case $p in /*) printf %s "$p";; *) printf %s "$here/$p";; esac; }}
global=$(git config --path core.excludesFile) || global=${{XDG_CONFIG_HOME:-$HOME/.config}}/git/ignore
case $global in /*) ;; *) global=$root/$global;; esac
printf '%s\\0' "$rest" "$(within index)" "$(within config)" "$HOME/.gitconfig"
show "$global"; show "$(within info/exclude)"
while [ -n "$rest" ]; do show "$root/.gitignore"; root=$root/${{rest%%/*}} rest=${{rest#*/}}; done
{tracked}); :"""


def parse(output: bytes) -> GitRules | None:
    if not output:
        return None
    prefix, *fields = output.split(b"\0")[:-1]
    end = 3 + 2 * (2 + prefix.count(b"/"))
    sources, shown, tracked = fields[:3], fields[3:end], fields[end:]
    return GitRules(
        os.fsdecode(prefix),
        b"\n".join(shown[1:4:2]),
        tuple(shown[5::2]),
        frozenset(map(os.fsdecode, tracked)),
        tuple(map(os.fsdecode, (*sources, *shown[::2]))),
    )


class _Answer(NamedTuple):
    rules: GitRules | None
    stamps: dict[str, object]
    tracked_as_of: int | None


class RulesCache:
    """Caches each folder's rules until a file that they depend on changes. The methods block."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._known: dict[str, _Answer] = {}
        self.forgotten = 0

    def of(self, folder: str, with_tracked: bool) -> GitRules | None:
        """Without `with_tracked`, any earlier answer will do."""
        full, known = os.path.normpath(os.path.join(self._root, folder)), self._known.get(folder)
        if known and not with_tracked:
            return known.rules
        stamps = _stamps(full, known.rules if known else None)
        if known and known.stamps == stamps and known.tracked_as_of == self.forgotten:
            return known.rules
        rules = None
        with contextlib.suppress(GitError):
            if find_repository(full):
                rules = parse(LocalGit(full).script(script(with_tracked), compares_files=False))
        # Prefer the stamps from before git ran, so that a change made meanwhile is seen next time.
        stamps = {path: stamps.get(path, stamp) for path, stamp in _stamps(full, rules).items()}
        self._known[folder] = _Answer(rules, stamps, self.forgotten if with_tracked else None)
        return rules

    def forget_tracked(self) -> None:
        """Which tracked files a rule matches changes with any ignore file."""
        self.forgotten += 1


def _stamps(folder: str, rules: GitRules | None) -> dict[str, object]:
    found: dict[str, object] = {}
    for path in rules.sources if rules else (f"{folder}/.git",):
        try:
            stat = os.stat(path)
            found[path] = stat.st_ino, stat.st_size, stat.st_ctime_ns
        except OSError:
            found[path] = None
    return found
