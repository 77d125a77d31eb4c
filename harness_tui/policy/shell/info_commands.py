"""Knows the commands that are meant to only read, though a parse cannot prove that. They run unasked if confined."""

import re
from collections.abc import Collection

from harness_tui.policy.shell import tables, test_runners
from harness_tui.policy.shell.parser import Command
from harness_tui.policy.shell.read_only import ReadCheck, judge_assignments, judge_words, unwrap
from harness_tui.policy.shell.words import Word

_TOOLCHAIN = (
    r"python|pip[\d.]*|uv|poetry|pytest|ruff|mypy|black|node|npm|npx|pnpm|yarn|bun|deno|tsc|eslint|cargo|rustc|ruby|gem"
    r"|bundle|java|javac|mvn|gcc|g\+\+|cc|clang|make|cmake|git|bash|perl|php|dotnet|jq|rg|sqlite3|psql"
)
_QUERY = re.compile(
    rf"(?:{_TOOLCHAIN}) --version|(?:node|npm|pnpm|yarn|bun|ruby|php|tsc) -v|(?:python|pip[\d.]*|cargo) -V"
    r"|git config(?: --get| --global)* user\.(?:name|email)|git clean -[dxX]*n[dxX]*(?: -[dxX])*"
    r"|java -version|go version|go env(?: [A-Z]+)*"
    r"|(?:uv )?pip[\d.]* (?:list|freeze|show|check)(?: (?:\w[\w.-]*|-[efv]|--files|--format[= ]\w+|--local))*"
    r"|p?npm (?:ls|list)(?: (?:[@\w][\w./@-]*|--depth[= ]\d+|--json|--all|--parseable|--omit=\w+))*"
)
_MAY_INSTALL = {"run", "npx", "exec"}  # As `uv run` does, before it starts anything.
_SUBSTITUTED = re.compile(r'"?\$\(.*\)"?', re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_PLACEHOLDER = Word("_")


def _is_from_the_line(word: Word, variables: Collection[str]) -> bool:
    """Any other variable may lead outside the workspace, where a confined command would find nothing."""
    names = {plain or braced for plain, braced in _VARIABLE.findall(word.text)}
    return names <= set(variables) and bool(names or _SUBSTITUTED.fullmatch(word.text))


def judge_info_command(command: Command, variables: Collection[str]) -> ReadCheck | None:
    """What the command reads, or None if it may do more. `variables` are set by the line's own loops."""
    if _QUERY.fullmatch(test_runners.plain(command)):
        return None if _MAY_INSTALL & {word.text for word in command.words} else ReadCheck()
    if command.name == "read":
        return ReadCheck() if all(re.fullmatch(r"-r|[a-z_]+", word.text) for word in command.words[1:]) else None
    words = command.words
    if command.name == "xargs" and (inner := unwrap(words)):
        reads_a_list = any(word.text.startswith(("-a", "--arg")) for word in words[: -len(inner)])
        words = words if reads_a_list else [*inner, _PLACEHOLDER]
    if judge_assignments(command.assignments) or any(word.unknown for word in words[:1]):
        return None
    known = [_PLACEHOLDER if word.unknown and _is_from_the_line(word, variables) else word for word in words]
    reading = judge_words(known)
    reading.files = [word for word in reading.files if word != _PLACEHOLDER and word.text not in tables.DEVICES]
    return None if reading.objection else reading
