"""Says which paths are ignored: as git does, and by .ignore files too."""

import codecs
import fnmatch
import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from harness_tui.git.ignore_rules import ALWAYS, GitRules
from harness_tui.text import parents, split_lines, without_braces

FILES = (".gitignore", ".ignore")
Check = Callable[[str, str, bool], bool | None]  # (path, name, is_folder) -> whether it is ignored, or None.


def git_files(folder: str) -> tuple[str, ...]:
    """The workspace's own `info/exclude` holds even where git is not installed."""
    return (".gitignore",) if folder else (".git/info/exclude", ".gitignore")


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """Matches paths as a line of .gitignore would, with `{a,b}` lists as well."""
    from pathspec import PathSpec

    spec = PathSpec.from_lines("gitignore", without_braces(pattern))
    return lambda path: spec.match_file(path.replace("\n", " "))


@lru_cache(maxsize=1024)
def _compile(data: bytes) -> Check:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    rules, names = [], []
    for line in split_lines(os.fsdecode(data).replace(codecs.BOM_UTF8.decode(), "")):
        # pathspec lets a last part of bare stars match the start of a path, and git wants a whole name there.
        whole = re.sub(r"(^!?|/)(\*+)(/? *)$", lambda last: f"{last[1]}{'**/' * (last[2] != '*')}?*{last[3]}", line)
        try:
            pattern = GitIgnoreSpecPattern(whole)
        except (ValueError, re.error):
            continue  # git skips a broken line too.
        if pattern.regex:
            rules.append((pattern.regex.fullmatch, bool(pattern.include)))
            last = line.rstrip().removeprefix("!").rstrip("/").rpartition("/")[2]
            names.append(fnmatch.translate("*" if "\\" in last or "[" in last else last))
    # Most names end like no pattern does, and one regular expression says so a hundred times faster.
    could_match = re.compile("|".join(names) or "(?!)").match

    def check(path: str, name: str, is_folder: bool) -> bool | None:
        if not could_match(name):
            return None
        path = f"{path}/" if is_folder else path
        return next((ignores for matches, ignores in reversed(rules) if matches(path)), None)

    return check


class _RepositoryRules(NamedTuple):
    rules: GitRules
    outer: list[tuple[str, Check]]  # The ignore files above, nearest first, each with the path down to here.
    is_ignored: bool  # By the rules above it.


def _repository(rules: GitRules) -> _RepositoryRules:
    parts = rules.prefix.split("/")
    outer = [("/".join(parts[depth:]), _compile(data)) for depth, data in enumerate(rules.above)][::-1]
    outer.append((rules.prefix, _compile(rules.excludes)))

    def is_ignored(depth: int) -> bool:
        below = "/".join(parts[depth + 1 :])
        ways = ((way.removesuffix(below).rstrip("/"), check) for way, check in outer if len(way) > len(below))
        verdicts = (check(path, parts[depth], True) for path, check in ways)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    if not any(map(is_ignored, range(len(rules.above)))):
        return _RepositoryRules(rules, outer, False)
    # A folder that git knows nothing of, such as a project in a home that is a repository, stands alone.
    return _RepositoryRules(rules, outer, True) if rules.tracked else _RepositoryRules(rules, [], False)


class Ignore:
    def __init__(self) -> None:
        self._git: dict[str, Check] = {}
        self._own: dict[str, Check] = {}  # Of .ignore files, which hide even what git tracks.
        self._repositories: dict[str, _RepositoryRules] = {}
        self.tracked: set[str] = set()  # Tracked files that match an ignore rule, and their folders.
        self._folders: dict[str, bool] = {}  # Whether each is ignored, or lies in an ignored folder.
        self.generation = 0  # Counts the changes of the rules.

    def learn(self, folder: str, for_git: bytes, own: bytes) -> bool:
        """Takes the contents of a folder's ignore files. Returns whether the rules changed."""
        old = self._git.get(folder), self._own.get(folder)
        for checks, data in ((self._git, for_git), (self._own, own)):
            if data.strip():
                checks[folder] = _compile(data)
            else:
                checks.pop(folder, None)
        if changed := old != (self._git.get(folder), self._own.get(folder)):
            self._folders, self.generation = {}, self.generation + 1
        return changed

    def learn_repository(self, folder: str, rules: GitRules | None) -> bool:
        """Takes git's rules for the workspace, or for a repository in it. Returns whether they changed."""
        known = self._repositories.get(folder)
        if rules == (known.rules if known else None):
            return False
        others = {root: found for root, found in self._repositories.items() if root != folder}
        self._repositories = others | ({folder: _repository(rules)} if rules else {})
        files = {os.path.join(root, path) for root, found in self._repositories.items() for path in found.rules.tracked}
        self.tracked, self._folders = files.union(*map(parents, files)), {}
        self.generation += 1
        return True

    @property
    def repositories(self) -> list[str]:
        return list(self._repositories)

    def entry(self, path: str, is_folder: bool) -> bool:
        """Whether a path is ignored, given that its folder is not."""
        if path == ".git" or path.endswith("/.git"):
            return True
        if self._own and (verdict := self._by_own_files(path, is_folder)) is not None:
            return verdict
        return path not in self.tracked and self._by_git(path, is_folder)

    def is_all_ignored(self, folder: str) -> bool:
        """Whether git ignores whatever is in a folder, and tracks none of it. A folder's own `*` counts."""
        if folder in self.tracked or ".git" in folder.split("/"):
            return False
        any_file = f"{folder}/\0"
        return self._by_git(any_file, False) or any(self._by_git(path, True) for path in parents(any_file))

    def _by_own_files(self, path: str, is_folder: bool) -> bool | None:
        name = path.rpartition("/")[2]
        for folder in (*reversed(parents(path)), ""):
            check = self._own.get(folder)
            if check and (verdict := check(path.removeprefix(f"{folder}/"), name, is_folder)) is not None:
                return verdict
        return None

    def _by_git(self, path: str, is_folder: bool) -> bool:
        folder, _, name = path.rpartition("/")
        if repository := self._repositories.get(folder):
            if repository.is_ignored:
                return True
        elif folder in self.tracked and self._by_git(folder, True):
            return True  # The folder is ignored, and is listed only for a tracked file in it.
        while True:
            check, below = self._git.get(folder), path.removeprefix(f"{folder}/")
            if check and (verdict := check(below, name, is_folder)) is not None:
                return verdict
            if folder in self._repositories or not folder:
                break
            folder = folder.rpartition("/")[0]
        for way, check in repository.outer if (repository := self._repositories.get(folder)) else ():
            if (verdict := check(way + below, name, is_folder)) is not None:
                return verdict
        return name in ALWAYS

    def path(self, path: str, is_folder: bool) -> bool:
        known, folder, unknown = self._folders, path.rpartition("/")[0], []
        while folder and folder not in known:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        within = known.get(folder, False)
        for folder in reversed(unknown):
            within = known[folder] = within or self.entry(folder, True)
        return within or self.entry(path, is_folder)
