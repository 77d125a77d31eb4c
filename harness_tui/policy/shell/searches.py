"""Finds where a command line reads whole folders, and whether each line that it prints names its file."""

from typing import NamedTuple

from harness_tui.policy.shell import tables
from harness_tui.policy.shell.flags import Arguments, split
from harness_tui.policy.shell.parser import Command
from harness_tui.policy.shell.read_only import unwrap
from harness_tui.policy.shell.words import Word

_GREPS = ("grep", "egrep", "fgrep")
_RECURSIVE = ("-r", "-R", "--recursive", "--dereference-recursive")
_ONLY_NAMES = ("-l", "-L", "-q", "--files", "--files-with-matches", "--files-without-match", "--quiet")
_DROPS_NAMES = ("-h", "-z", "-Z", "-T", "--no-filename", "--null", "--null-data")
_RG_DROPS_NAMES = ("-I", "-p", "-0", "--no-filename", "--heading", "--json", "--null")
_CHOOSES_LINES = {*(f"-{letter}" for letter in "ABCEFPSacefimsvwx"), "--invert-match", "--ignore-case", "--regexp"}
_ENDS_ITS_LINES = {"cd", "find", "git", "ls", "pwd", "true", "wc", ":"}


class FolderSearch(NamedTuple):
    folder: str  # Where the shell is, from the workspace.
    start: Word  # The path that is searched, as written.


class Searches(NamedTuple):
    found: list[FolderSearch]
    # Each line of a file reaches the end of the command line whole, and starts with that file's name.
    are_labelled: bool


def searches(commands: list[Command]) -> Searches:
    found, are_labelled = list[FolderSearch](), True
    for command in commands:
        words = command.words
        while inner := unwrap(words):
            words = inner
        starts, keeps_labels = _judge(words[0].text if words else ":", words[1:], follows_search=bool(found))
        found += (FolderSearch(folder, start) for folder in sorted(filter(None, command.folders)) for start in starts)
        are_labelled &= keeps_labels
    return Searches(found, are_labelled)


def _judge(name: str, words: list[Word], follows_search: bool) -> tuple[list[Word], bool]:
    texts = [word.text for word in words]
    if name == "find" and "-exec" in texts:
        return _find(words, texts)
    if name not in tables.READERS:
        return [], name in _ENDS_ITS_LINES or (name == "echo" and not any(text[:1] == "-" for text in texts[:1]))
    given = split(words, tables.READERS[name].flags)
    if name in (*_GREPS, "rg"):
        return _grep(name, given, follows_search)
    if name == "diff":
        return [] if given.has("-q", "--brief") else given.operands, False
    passes_lines = name in ("head", "tail", "uniq", "sort") and not given.operands
    return [], name in _ENDS_ITS_LINES or (passes_lines and not given.has("-c", "-z", "--bytes", "--count"))


def _grep(name: str, given: Arguments, follows_search: bool) -> tuple[list[Word], bool]:
    files = given.operands if given.has("-e", "-f", "--regexp", "--file") else given.operands[1:]
    if given.has(*(flag for flag in _ONLY_NAMES if (name, flag) != ("rg", "-L"))):
        return [], True
    starts = (files or [Word(".")]) if name == "rg" or given.has(*_RECURSIVE) else []
    may_read_pipe = follows_search and (not files or any(word.text in tables.DEVICES for word in files))
    if may_read_pipe and not _CHOOSES_LINES.issuperset(flag for flag, _ in given.flags):
        return starts, False
    return starts, not (starts and given.has(*(_RG_DROPS_NAMES if name == "rg" else _DROPS_NAMES)))


def _find(words: list[Word], texts: list[str]) -> tuple[list[Word], bool]:
    inner = words[texts.index("-exec") + 1 :]
    given = split(inner[1:], tables.READERS["grep"].flags)
    if "grep" not in texts or (texts.count("-exec") == 1 and given.has(*_ONLY_NAMES)):
        return [], True
    tests = next(index for index, text in enumerate(texts) if text.startswith(("-", "(", "!")))
    is_labelled = texts.count("-exec") == 1 and given.has("-H", "--with-filename") and not given.has(*_DROPS_NAMES)
    return words[:tests] or [Word(".")], is_labelled
