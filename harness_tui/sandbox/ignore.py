"""Applies .gitignore and .ignore files."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

from harness_tui.encoding import decode
from harness_tui.text import split_lines

FILES = (".gitignore", ".ignore")
ROOT_FILES = (".git/info/exclude", *FILES)
ALWAYS = {".git", "node_modules", "__pycache__", ".venv"}
Check = Callable[[str, str, bool], bool | None]


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """Matches paths as a line of .gitignore would, with `{a,b}` lists as well."""
    from pathspec import PathSpec

    patterns = [pattern]
    while len(patterns) < 200 and any(re.search(r"\{[^{}]*\}", p) for p in patterns):
        first = patterns.pop(0)
        if braces := re.search(r"\{([^{}]*)\}", first):
            patterns += [first[: braces.start()] + part + first[braces.end() :] for part in braces[1].split(",")]
        else:
            patterns.append(first)
    spec = PathSpec.from_lines("gitignore", patterns)
    return lambda path: spec.match_file(path.replace("\n", " "))


@lru_cache(maxsize=1024)
def _compile(data: bytes) -> Check:
    from pathspec import GitIgnoreSpec

    lines, names = [], []
    for line in split_lines(decode(data) or ""):
        try:
            usable = line.strip() and not line.startswith("#") and GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            continue  # git skips a broken line too.
        if usable:
            lines.append(line)
            last = line.rstrip().removeprefix("!").rstrip("/").rpartition("/")[2]
            names.append(fnmatch.translate("*" if "\\" in last or "[" in last else last))
    # Most names end like no pattern does, and one regular expression says so a hundred times faster.
    could_match, spec = re.compile("|".join(names) or "(?!)").match, GitIgnoreSpec.from_lines(lines)

    def check(path: str, name: str, is_folder: bool) -> bool | None:
        return spec.check_file(f"{path}/" if is_folder else path).include if could_match(name) else None

    return check


class Ignore:
    def __init__(self) -> None:
        self._checks: dict[str, Check] = {}
        self._folders: dict[str, bool] = {}  # Whether each is ignored, itself or by one above it.

    def learn(self, folder: str, data: bytes) -> bool:
        """Take the joined ignore files of a folder. Returns whether they changed."""
        old = self._checks.get(folder)
        if data.strip():
            self._checks[folder] = _compile(data)
        else:
            self._checks.pop(folder, None)
        if changed := old is not self._checks.get(folder):
            self._folders = {}
        return changed

    def entry(self, path: str, is_folder: bool) -> bool:
        """For a path whose folder is not itself ignored."""
        folder, _, name = path.rpartition("/")
        while self._checks:
            if check := self._checks.get(folder):
                verdict = check(path.removeprefix(f"{folder}/"), name, is_folder)
                if verdict is not None:
                    return verdict
            if not folder:
                break
            folder = folder.rpartition("/")[0]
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
