"""Matches allow, ask and deny rules, and proposes narrow ones."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from harness_tui.policy import tables
from harness_tui.policy.reading import MAX_WRAPPERS, unwrap
from harness_tui.policy.shell import Command, parse
from harness_tui.policy.words import Word
from harness_tui.protocol.data import Effect, Rule

EXACT = "exact:"
_OTHER_KINDS = ("file:", "fetch:", "mcp:", EXACT)


def matches_words(pattern: str, words: list[str]) -> bool:
    """Word by word; a last `*` stands for any further words."""
    if pattern.startswith(_OTHER_KINDS):
        return False
    try:
        wanted = shlex.split(pattern)
    except ValueError:
        return False
    if pattern == "*" or pattern.endswith(" *"):
        return words[: len(wanted) - 1] == wanted[:-1]
    return words == wanted


def find(rules: Iterable[Rule], effect: Effect, kind: str, name: str) -> Rule | None:
    """The first rule such as `file:src/*` that covers a file, a host or an MCP tool."""
    return next(
        (
            rule
            for rule in rules
            if rule.effect == effect
            and rule.pattern.startswith(f"{kind}:")
            and fnmatch.fnmatchcase(name, rule.pattern.partition(":")[2])
        ),
        None,
    )


def spellings(words: list[Word], depth: int = 0) -> Iterator[list[str]]:
    """A command and every command inside it, so that `sudo /bin/rm` and `sh -c 'rm …'` both count as `rm`."""
    if not words or depth > MAX_WRAPPERS:
        return
    texts = [word.text for word in words]
    name = posixpath.basename(texts[0])
    yield texts
    yield [name, *texts[1:]]
    yield from spellings(unwrap(words) or [], depth + 1)
    nested = " ".join(texts[1:]) if name == "eval" else ""
    for index, text in enumerate(texts[1:-1], 2):
        if name in tables.SHELLS and re.fullmatch(r"-\w*c", text):
            nested = texts[index]
        elif name == "find" and text in ("-exec", "-execdir", "-ok"):
            yield [posixpath.basename(texts[index]), *texts[index + 1 :]]
        elif name == "git" and text in ("-C", "-c") and index == 2:
            yield from spellings([words[0], *words[3:]], depth + 1)
    for command in parse(nested).commands if nested else ():
        yield from spellings(command.words, depth + 1)


def restricting(rules: Iterable[Rule], effect: Effect, line: str, commands: list[Command]) -> Rule | None:
    chosen = [rule for rule in rules if rule.effect == effect]
    forms = [form for command in commands if chosen for form in spellings(command.words)]
    forms += [_as_written(command) for command in commands]
    for rule in chosen:
        if rule.pattern == EXACT + line or any(matches_words(rule.pattern, form) for form in forms):
            return rule
    return None


def _as_written(command: Command) -> list[str]:
    return command.assignments + [word.text for word in command.words]


def allows(rules: Iterable[Rule], command: Command) -> bool:
    if any(word.unknown for word in command.words):
        return False
    return any(rule.effect == "allow" and matches_words(rule.pattern, _as_written(command)) for rule in rules)


def propose(line: str, commands: list[Command]) -> tuple[str, ...]:
    """A rule for each command if all are test runners and the like; else one for this exact line."""
    patterns = []
    for command in commands:
        words = [word.text for word in command.words]
        start = 2 if re.fullmatch(r"python[\d.]* -m", " ".join(words[:2])) else 0
        keep = tables.WIDE_RULES.get(" ".join(words[start : start + 2])) or tables.WIDE_RULES.get(
            "".join(words[start : start + 1])
        )
        if not keep or any(word.unknown for word in command.words):
            return (EXACT + line,)
        patterns.append(f"{shlex.join(command.assignments + words[: start + keep])} *")
    return tuple(dict.fromkeys(patterns)) or (EXACT + line,)
