"""Translates Claude Code's settings.json into this program's settings, and says what has no counterpart."""

import json
import posixpath
import re
from typing import Any, NamedTuple

from harness_tui.config import Table, rule_advice
from harness_tui.errors import UsageError
from harness_tui.policy.shell.words import literal_pattern
from harness_tui.protocol.data import EDITS, RULE_KINDS
from harness_tui.text import without_braces

_MODES = {"plan": "read-only", "acceptEdits": "edit"}
_READERS = ("Read", "Grep", "Glob", "LS", "NotebookRead")
_WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_NEVER_ASK = ("TodoWrite", "TodoRead", "Task", "Agent", "Skill", "SlashCommand", "BashOutput", "KillShell")
_ADVICE = {"hooks": "write them as [[hooks]]", "model": "choose one with /model", "env": "export them before you start"}


class TranslatedSettings(NamedTuple):
    table: Table
    left: list[str]
    disabled_servers: list[str]


class _NoCounterpartError(Exception):
    """The argument is the reason."""


def translate(data: bytes, home: str, base: str) -> TranslatedSettings:
    """`home` is what a path with one leading slash starts from, if not from the project. `base` is as in `Rule`."""
    try:
        given = json.loads(data) if data.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not valid JSON ({error})") from error
    if not isinstance(given, dict) or not isinstance(permissions := given.pop("permissions", {}), dict):
        raise UsageError("it and its permissions must be JSON objects")
    found = TranslatedSettings({}, [], list(map(str, _listed(given.pop("disabledMcpjsonServers", [])))))
    for effect in ("deny", "ask", "allow"):
        for rule in map(str, _listed(permissions.pop(effect, []))):
            try:
                if rule == "WebSearch" and effect != "allow":
                    found.table["web_search"] = False
                elif patterns := _rules(effect, rule, home, base):
                    rules = found.table.setdefault("rules", {}).setdefault(effect, [])
                    rules += [pattern for pattern in patterns if pattern not in rules]
            except _NoCounterpartError as error:
                found.left.append(f"{effect} {rule}: {error}")
    if (mode := str(permissions.pop("defaultMode", "default"))) in _MODES:
        found.table["mode"] = _MODES[mode]
    elif mode != "default":
        found.left.append(f"defaultMode {mode}: choose a mode with --mode")
    if permissions.pop("additionalDirectories", None):
        found.left.append("permissions.additionalDirectories: add them with --add-dir")
    found.left.extend(f"permissions.{key}" for key, value in permissions.items() if value)
    for key in (key for key, value in given.items() if key != "$schema" and value not in ({}, [])):
        found.left.append(f"{key}: {_ADVICE[key]}" if key in _ADVICE else key)
    return found


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _rules(effect: str, rule: str, home: str, base: str) -> list[str]:
    """The patterns for one of Claude Code's rules. Empty if the rule allows something that needs no approval here."""
    parts = re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", rule.strip(), re.DOTALL)
    tool, detail = (parts[1], (parts[2] or "").strip()) if parts else ("", "")
    if tool == "Bash":
        return [_command(effect, detail or "*")]
    if tool in _READERS and effect == "allow":
        outside = without_braces(detail) if detail.startswith(("//", "~", "..")) else ()
        return [f"read:{glob.removeprefix('/')}" for glob in outside]
    if tool in _WRITERS and not detail.strip("*"):
        return [EDITS]
    if tool in (*_READERS, *_WRITERS):
        kind = "file" if tool in _READERS else "edit"
        return [f"{kind}:{path}" for glob in without_braces(detail or "*") for path in _paths(effect, glob, home, base)]
    if tool == "WebFetch" and (host := re.fullmatch(r"(?:domain:([^/\s]+))?", detail)):
        return [f"fetch:{host[1] or '*'}"]
    if tool.startswith("mcp__") and detail in ("", "*"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        # Claude Code writes a dot or a space in a server's name as an underscore.
        return [f"mcp:{server.replace('_', '[_. ]')}.{name or '*'}"]
    if tool in _NEVER_ASK and effect == "allow":
        return []
    raise _NoCounterpartError("set web_search instead" if tool == "WebSearch" else "there is no such rule here")


def _command(effect: str, command: str) -> str:
    pattern = re.sub(r"\s*:\*$", " *", command)
    if effect == "allow" and "*" not in pattern and (rule_advice(pattern) or re.search(r"[|;&<>$`]", pattern)):
        return f"exact:{pattern}"
    if pattern.startswith(tuple(f"{kind}:" for kind in RULE_KINDS)):
        raise _NoCounterpartError("it would be taken for a rule of another kind")
    if effect != "allow":
        # `npm run db:*` must cover `db:reset`, while `sh:*` must not cover `shellcheck`.
        return command if " " in command.removesuffix(":*").strip() else pattern
    if pattern == "*":
        return pattern
    pattern = re.sub(r"(?<=\w)\*$", " *", pattern)
    if "*" in pattern.removesuffix(" *") or re.search(r"[|;&<>]", pattern) or rule_advice(pattern):
        raise _NoCounterpartError("an allow rule names one command, with a * only as its last word")
    return pattern


def _paths(effect: str, path: str, home: str, base: str) -> list[str]:
    """Claude Code reads paths as in a .gitignore, except that two slashes start from the machine's root."""
    if path.startswith("!"):
        raise _NoCounterpartError("a rule cannot make an exception to another")
    if effect == "allow" and path.startswith(("//", "~")):
        raise _NoCounterpartError("a change outside the workspace asks, unless you add its folder with --add-dir")
    path = re.sub(r"(?<![^/])\[(\[?[.\w]+\]?)\](?![^/])", lambda folder: literal_pattern(folder[0]), path)  # app/[id]
    if path.startswith("/"):
        return [path[1:] if path.startswith("//") else posixpath.join(home, path[1:])]
    name = path.removeprefix("./")
    if name.startswith(("~", "**/")) or (effect == "allow" and not path.startswith("*")):
        return [name]
    if "/" not in path.removesuffix("/**").rstrip("/"):
        return [f"**/{name}"]
    # The path starts where Claude Code is started, which may be the project's folder or this package.
    return [name, posixpath.normpath(literal_pattern(base) + name)] if base else [name]
