"""Matches paths against the deny and ask rules on files."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from harness_tui.policy.paths import inside
from harness_tui.policy.shell.words import literal_pattern
from harness_tui.protocol.data import Rule

_FIXED_START = re.compile(r"^[^*?[]*(?:/|$)")


class Anchor(NamedTuple):
    rule: Rule
    root: str  # The workspace, or the original of a copy.
    start: str  # Where the rule's `fixed_start` really is, seen from `root`.


def restricts_files(rule: Rule) -> bool:
    return rule.effect != "allow" and rule.pattern.startswith(("file:", "read:", "edit:"))


def lets_read(rule: Rule) -> bool:
    return rule.effect == "allow" and rule.pattern.startswith("read:")


def fixed_start(rule: Rule) -> str:
    """The part of the rule's pattern before the first wildcard, as a path from the workspace."""
    found = _FIXED_START.match(rule.pattern.partition(":")[2])
    start = (found and found[0]) or "."
    return start if start.startswith(("/", "~")) else "../" * rule.base.count("/") + start


def as_in_gitignore(pattern: str, flags: re.RegexFlag = re.NOFLAG) -> re.Pattern[str]:
    """For absolute paths. Only `**` crosses folders, and a folder stands for all that is in it."""
    parts = (
        "(?:/[^/]*)*"
        if part == "**"
        else "/" + "[^/]*".join(fnmatch.translate(piece)[:-2] for piece in part.split("*"))
        for part in pattern.strip("/").split("/")
    )
    return re.compile(rf"{''.join(parts)}(?:/|\Z)", flags)


def _regex(pattern: str, rule: Rule, ignore_case: bool) -> re.Pattern[str]:
    """A folder stands for all that is in it, and `**/` may stand for no folder."""
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    if rule.is_gitignore:
        return as_in_gitignore(pattern, flags)
    forms = (form.rstrip("/") + tail for form in (pattern, pattern.replace("**/", "")) for tail in ("", "/*"))
    return re.compile("|".join(map(fnmatch.translate, forms)), flags)


class FileRules:
    """A path starts from the workspace, or is absolute if it lies outside."""

    def __init__(
        self, anchors: Iterable[Anchor] = (), ignore_case: bool = False, readable: Sequence[Anchor] = ()
    ) -> None:
        """`readable` are the rules that let paths outside the workspace be read."""
        self._readable = readable
        self._all = []
        self._ignore_case = ignore_case
        for anchor in sorted(anchors, key=lambda anchor: anchor.rule.effect != "deny"):
            pattern = anchor.rule.pattern.partition(":")[2]
            anchored = posixpath.join(literal_pattern(anchor.start), _FIXED_START.sub("", pattern))
            self._all.append(
                (anchor, _regex(anchored, anchor.rule, ignore_case), _regex(pattern, anchor.rule, ignore_case))
            )

    def __bool__(self) -> bool:
        return bool(self._all)

    @cached_property
    def readable(self) -> "FileRules":
        return FileRules(self._readable, self._ignore_case)

    @cached_property
    def on_reading(self) -> "FileRules":
        """The rules that apply to reading, and not only to changes."""
        anchors = (anchor for anchor, _, _ in self._all if not anchor.rule.pattern.startswith("edit:"))
        return FileRules(anchors, self._ignore_case)

    @cached_property
    def hiding(self) -> "FileRules":
        """The rules that hide a file. Their files and the secret files are the hidden paths."""
        anchors = (anchor for anchor, _, _ in self.on_reading._all if anchor.rule.effect == "deny")
        return FileRules(anchors, self._ignore_case)

    @property
    def asks_on_reading(self) -> bool:
        return len(self.on_reading._all) > len(self.hiding._all)

    def globs(self) -> list[tuple[str, str, str]]:
        """For each rule: its workspace, the path at which it starts, and the pattern from there."""
        return [
            (root, start, _FIXED_START.sub("", rule.pattern.partition(":")[2]))
            for (rule, root, start), _, _ in self._all
        ]

    def covers_all_in(self, folder: str) -> bool:
        return bool(self.covering(f"{folder}/\0\0/\0\0") and self.covering(f"{folder}/\0"))  # No name has a NUL.

    def starts_in(self, folder: str) -> list[str]:
        return [below for anchor, _, _ in self._all if (below := inside(folder, anchor.start))]

    def covering(self, path: str) -> Rule | None:
        for anchor, anchored, as_written in self._all:
            full = anchor.root if path in (".", "./") else posixpath.join(anchor.root, path)
            if path.startswith("../"):
                full = posixpath.normpath(full) + "/" * path.endswith("/")
            if anchored.match(full) or (path.startswith("/") and as_written.match(path)):
                return anchor.rule
        return None

    def approved_with(self, folder: str, files: list[str]) -> list[str]:
        """The files that an approval to search `folder` covers, which excludes those under another rule."""
        rules = self.on_reading
        approved = None, rules.covering(folder)
        return [file for file in files if rules.covering(file) in approved] if rules else files

    def strictest(self, paths: Sequence[str]) -> tuple[Rule, str] | None:
        covered = ((rule, path) for path in paths if (rule := self.covering(path)))
        return min(covered, key=lambda found: found[0].effect != "deny", default=None)
