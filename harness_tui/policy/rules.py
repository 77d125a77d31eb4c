"""Matches allow, ask and deny rules, and proposes narrow ones."""

import fnmatch
import itertools
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from harness_tui.policy import paths
from harness_tui.policy.file_rules import as_in_gitignore
from harness_tui.policy.shell import tables, test_runners
from harness_tui.policy.shell.flags import Flags, split
from harness_tui.policy.shell.online_reads import fetches, only_reads_online
from harness_tui.policy.shell.parser import Command, parse
from harness_tui.policy.shell.read_only import MAX_WRAPPERS, unwrap
from harness_tui.policy.shell.words import Word, literal_pattern
from harness_tui.protocol.data import ONLINE_READ, RULE_KINDS, Effect, Rule

EXACT = "exact:"
_OTHER_KINDS = tuple(f"{kind}:" for kind in RULE_KINDS)
_QUOTED_DOCUMENT = re.compile(r"\"\$\(cat <<'\w+'\n.*\)\"", re.DOTALL)
_ON_PATHS = ("file", "edit", "lend")
_PARTS = {"fetch": ":*", "mcp": ".*"}  # A host's ports and a server's tools.


def matches_words(pattern: str, words: list[str]) -> bool:
    """Compares word by word. A last `*` stands for any further words."""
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
    """The first rule such as `fetch:*.org` that covers a host, an MCP tool or a file."""
    tails = ("", _PARTS.get(kind, "")) if effect != "allow" else ("",)
    for rule in rules:
        if rule.effect == effect and rule.pattern.startswith(f"{kind}:"):
            pattern, full = rule.pattern.partition(":")[2], name
            patterns = [(pattern.lower() if kind == "fetch" else pattern) + tail for tail in tails]
            if kind in _ON_PATHS:
                patterns.append(pattern.replace("**/", ""))
                full = name if name.startswith(("/", "~")) else rule.base + name
            if rule.is_gitignore and kind in _ON_PATHS:
                if as_in_gitignore(pattern).match(f"/{full.lstrip('/')}"):
                    return rule
            elif any(fnmatch.fnmatchcase(full, pattern) for pattern in patterns):
                return rule
    return None


def nested(command: Command, depth: int = 0) -> Iterator[list[Word]]:
    """A command and every command inside it, such as the `rm` in `sudo rm` and in `sh -c 'rm …'`."""
    if not (words := command.words) or depth > MAX_WRAPPERS:
        return
    yield words
    name, texts = posixpath.basename(command.name), [word.text for word in words[1:]]
    inner = [Command(unwrap(words) or [], document=command.document)]
    if name == "eval":
        inner += parse(" ".join(texts)).commands
    elif name in tables.SHELLS:
        found = split(words[1:], Flags("o:O:", "rcfile: init-file:"), stop_at_operand=True)
        script = found.operands[0].text if found.operands and found.has("-c") else command.document
        inner += parse(script).commands if script else []
    elif name == "git":
        operands = split(words[1:], tables.GIT_OWN_FLAGS, stop_at_operand=True).operands
        yield [words[0], *operands]
    elif name == "find":
        rest = iter(words)
        for word in rest:
            if word.text in ("-exec", "-execdir", "-ok", "-okdir"):
                inner.append(Command(list(itertools.takewhile(lambda w: w.text not in (";", "+"), rest))))
    for other in inner:
        yield from nested(other, depth + 1)


def spellings(command: Command) -> Iterator[list[str]]:
    """Each nested command as written, and with `/bin/rm` as `rm`."""
    for words in nested(command):
        yield [word.text for word in words]
        yield [posixpath.basename(words[0].text), *(word.text for word in words[1:])]


def restricting(rules: Iterable[Rule], effect: Effect, line: str, commands: list[Command]) -> Rule | None:
    chosen = [rule for rule in rules if rule.effect == effect]
    forms = [form for command in commands if chosen for form in spellings(command)]
    forms += [form for command in commands if chosen for form in test_runners.forms(command)]
    for rule in chosen:
        if rule.pattern == EXACT + line or any(matches_words(rule.pattern, form) for form in forms):
            return rule
        if rule.pattern == ONLINE_READ and any(only_reads_online(one) or fetches(one) for one in commands):
            return rule
        spans_commands = any(sign in rule.pattern for sign in "|;&<>")
        if _matches_text(rule.pattern, [line] if spans_commands else map(" ".join, forms)):
            return rule
    return None


def _matches_text(pattern: str, texts: Iterable[str]) -> bool:
    """A `*` stands for any text, and so does the `:*` that other agents' rules end in. Too wide for an allow rule."""
    if pattern.startswith(_OTHER_KINDS):
        return False
    glob = "*".join(map(literal_pattern, re.sub(r":\*$", "*", pattern).split("*")))
    return any(fnmatch.fnmatchcase(text, glob) for text in texts)


def allows(rules: Iterable[Rule], command: Command) -> bool:
    if _needs_exact_rule(command):
        return False
    patterns = [rule.pattern for rule in rules if rule.effect == "allow"]
    if ONLINE_READ in patterns and only_reads_online(command):
        return True
    return any(matches_words(pattern, form) for form in test_runners.forms(command) for pattern in patterns)


def fetches_unasked(rules: Iterable[Rule]) -> bool:
    return any(rule.effect == "allow" and rule.pattern == ONLINE_READ for rule in rules)


def propose(line: str, commands: list[Command]) -> tuple[str, ...]:
    """A rule for each command if all are test runners, online reads and the like; else one for this exact line."""
    patterns = [_rule_for(command) for command in commands]
    return tuple(dict.fromkeys(patterns)) if patterns and all(patterns) else (EXACT + line,)


def _rule_for(command: Command) -> str:
    if only_reads_online(command):
        return ONLINE_READ
    if _needs_exact_rule(command):
        return ""
    if found := test_runners.rule_for(command):
        words, is_open = found
        return shlex.join(words) + (" *" if is_open else "")
    words, settings = [word.text for word in command.words], command.assignments
    if settings and (rule := _rule_for(Command(command.words, document=command.document))).endswith(" *"):
        # A variable may change what the program does, so the rule includes the assignments.
        length = len(words) - len(test_runners.forms(Command(command.words))[-1]) + len(shlex.split(rule)) - 1
        return f"{shlex.join(settings + words[:length])} *"
    start = next((start for start in (words[:1], words[:2]) if " ".join(start) in tables.WIDE_RULES), None)
    return f"{shlex.join(start)} *" if start else ""


def _needs_exact_rule(command: Command) -> bool:
    """Whether only an `exact:` rule can allow the command."""
    words, texts = command.words, [word.text for word in command.words]
    if texts[:2] == ["git", "add"] and any(map(paths.is_secret, texts[2:])):
        return True
    # The `cat` that hands a commit its message is judged as a command of its own, and git takes any text there.
    is_commit = texts[:2] == ["git", "commit"]
    return any(
        word.unknown
        and not (is_commit and re.fullmatch(r"-a?m", before.text) and _QUOTED_DOCUMENT.fullmatch(word.text))
        for before, word in itertools.pairwise([Word(""), *words])
    )
