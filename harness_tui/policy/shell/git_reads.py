"""Tells from a git command's words which stored contents it prints or copies."""

import re
from typing import NamedTuple

from harness_tui.policy.shell import tables
from harness_tui.policy.shell.flags import split
from harness_tui.policy.shell.read_only import judge_words
from harness_tui.policy.shell.words import Word

_ALWAYS_PRINT = {"show", "diff", "grep", "format-patch", "range-diff"}
_PRINT_IF_ASKED = {"log", "whatchanged", "reflog", "stash", "diff-tree", "diff-index", "diff-files"}
_COPY = {"archive", "bundle", "fast-export", "checkout-index", "unpack-file"}
_PATCH = re.compile(r"-[a-zA-Z]*[puUcLW].*|--(patch|unified|cc|binary|word-diff|color-words|function-context|check).*")
_SUMMARY = re.compile(r"-s|--(stat|shortstat|numstat|summary|name-only|name-status|raw|no-patch|quiet)(=.*)?")
_AS_TEXT = re.compile(r"--text|-[a-zA-Z]{0,3}a[a-zA-Z]{0,3}")
_OBJECT = re.compile(r"[^-\n][^\n]*:[^\n]+|:[^\n(!^/][^\n]*|[0-9a-f]{4,64}(\^\{\w*\})?")


class GitRead(NamedTuple):
    folder: str = "."  # Where git starts, from where the command runs.
    objects: tuple[str, ...] = ()  # Words that may name a stored file, as `REV:PATH` or by its hash.
    files: tuple[str, ...] = ()  # Git prints these files whatever their attributes say.
    prints_diffs: bool = False  # Or matching lines. Git's attributes exclude a file from both.
    ignores_attributes: bool = False
    listing: tuple[str, ...] = ()  # Git arguments that list the files in those diffs, if known to be harmless.
    reaches_all: bool = False  # The command's words do not show which files it reads.


def git_read(words: list[Word]) -> GitRead | None:
    """None for a git command that shows no contents."""
    own = split(words[1:], tables.GIT_OWN_FLAGS, stop_at_operand=True)
    name, *rest = [word.text for word in own.operands] or [""]
    end = rest.index("--") if "--" in rest else len(rest)
    flags = [word for word in rest[:end] if word.startswith("-")]
    operands = [word for word in rest[:end] if not word.startswith("-")]
    found = GitRead("/".join(word.text for word in own.values("-C")) or ".")
    if _copies(name, flags, operands):
        return found._replace(reaches_all=True)
    if name in ("blame", "annotate"):
        found = found._replace(files=tuple(word for word in rest if not word.startswith("-")))
    elif _prints_diffs(name, flags, operands):
        traced = (word.rpartition(":")[2] for word in rest if ":" in word and any(f[:2] == "-L" for f in flags))
        settings = [word.text.lower() for word in own.values("-c", "--config-env")]
        as_text = any(map(_AS_TEXT.fullmatch, flags)) or any("attributesfile" in setting for setting in settings)
        # A binary patch holds the whole file. Hooks make one of the work tree, where git finds a mask unchanged.
        as_text |= name == "format-patch" or ("--binary" in flags and name in ("log", "show", "stash"))
        as_text |= "--binary" in flags and name in ("diff", "diff-tree") and bool(operands)
        listing = () if judge_words([Word("git"), *words[1:]]).objection else _listing(name, rest, end)
        found = found._replace(files=tuple(traced), prints_diffs=True, ignores_attributes=as_text, listing=listing)
    elif name != "show" and (name != "cat-file" or {"-t", "-s", "-e", "--batch-check"}.intersection(flags)):
        return None
    objects = tuple(filter(_OBJECT.fullmatch, operands))
    is_unknown = name not in _PRINT_IF_ASKED and any(word.unknown for word in words)
    return found._replace(objects=objects, reaches_all=is_unknown or "--batch" in [flag[:7] for flag in flags])


def _copies(name: str, flags: list[str], operands: list[str]) -> bool:
    if name == "clone":
        return not any(re.match(r"(?!file:)\w+://|[\w.-]+@", word) for word in operands)
    return name in _COPY or [name, *operands[:1]] == ["worktree", "add"]


def _prints_diffs(name: str, flags: list[str], operands: list[str]) -> bool:
    if name == "status":
        return any(re.fullmatch(r"--verbose|-\w*v\w*", flag) for flag in flags)
    if name == "stash" and operands[:1] not in (["show"], ["list"]):
        return False
    if name in _ALWAYS_PRINT and (name == "grep" or not any(map(_SUMMARY.fullmatch, flags))):
        return True
    return name in _ALWAYS_PRINT | _PRINT_IF_ASKED and any(map(_PATCH.fullmatch, flags))


def _listing(name: str, rest: list[str], end: int) -> tuple[str, ...]:
    if name == "grep":
        return "grep", "-lz", "--full-name", *(word for word in rest if word != "-q")
    if name == "status":
        return "diff", "HEAD", "--name-only", "-z"
    names = ["--name-only", "-z", "--no-renames", "--no-relative", *(["--format="] if name in ("log", "show") else [])]
    options = next((index for index, word in enumerate(rest[:end]) if not word.startswith("-")), end)
    at = options + 1 if name == "stash" else 0
    others = [word for word in rest[at:] if not re.match(r"--(format|pretty|oneline|graph|relative)", word)]
    return name, *rest[:at], *names, *others
