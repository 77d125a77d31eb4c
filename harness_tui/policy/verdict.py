"""Combines the parse, the mode and the rules into a verdict. The strictest part wins."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness_tui.policy import rules as rulebook
from harness_tui.policy import tables
from harness_tui.policy.predict import Write, located, predict
from harness_tui.policy.readers import judge_assignments, judge_words
from harness_tui.policy.shell import Command, join, parse
from harness_tui.policy.words import Word, literal_pattern
from harness_tui.protocol.data import Mode, Rule

Decision = Literal["run", "ask", "refuse"]


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: str
    how: Literal["reading", "layer", "plain"] = "plain"
    rules: tuple[str, ...] = ()  # What "always" would store.
    reads: tuple[Word, ...] = ()  # For the sandbox to resolve, like the next four.
    mentions: tuple[Word, ...] = ()  # Words that may be paths, of programs that are not known to only read.
    writes: tuple[Write, ...] = ()
    git_folders: tuple[str, ...] = ()
    follows_links: bool = False
    runs_code: bool = False
    needs_terminal: bool = False


def _any_command(commands: list[Command], pattern: str) -> str:
    for command in commands:
        for form in rulebook.spellings(command):
            if found := re.match(pattern, " ".join(form[:12])):
                return found[0].strip()
    return ""


def _mentions(command: Command) -> Iterator[Word]:
    for words in rulebook.nested(command):
        for word in words:
            if len(word.text) < 1024 and "\n" not in word.text:
                yield Word(word.text.partition("=")[2]) if word.text.startswith("--") else word


def needs_more_than_a_layer(line: str) -> str:
    for pattern, need in ((tables.NEEDS_NETWORK, "the network"), (tables.NEEDS_PRIVILEGE, "access to the host")):
        if program := _any_command(parse(line).commands, pattern):
            return f"{program} needs {need}"
    return ""


def judge_command(
    line: str, mode: Mode, rules: Sequence[Rule] = (), *, confines: bool = False, escapes: str = ""
) -> Verdict:
    """`escapes` names why the call cannot run in a layer, such as "it runs in the background"."""
    script = parse(line)
    if denied := rulebook.restricting(rules, "deny", line, script.commands):
        return Verdict("refuse", denied.reason())
    objections, reads, git_folders, follows = list(script.doubts), list[Word](), list[str](), False
    objectors, mentions = list[Command](), list[Word]()
    ruled, coverable = False, not script.doubts
    for command in script.commands:
        reading = judge_words(command.words)
        if objection := reading.objection or judge_assignments(command.assignments):
            if mode != "read-only" and rulebook.allows(rules, command):
                ruled = True
            else:
                objections.append(objection)
                objectors.append(command)
        files = [word for word in reading.files + command.inputs if word.text not in tables.DEVICES]
        extra = [
            f"it writes to {w.text}" for w, _ in command.outputs if w.text not in tables.DEVICES - {"-", "/dev/stdin"}
        ]
        extra += [f"the value of {word.text} is not known until it runs" for word in files if word.unknown]
        if None in command.folders:
            extra.append("the folder that it runs in is not known until it runs")
        objections += extra
        coverable &= not extra
        folders = sorted(folder for folder in command.folders if folder is not None)
        reads += [located(word, folder) for word in files if not word.unknown for folder in folders]
        mentions += [located(word, folder) for word in _mentions(command) for folder in folders] if objection else []
        reads += [Word(folder) for folder in folders if folder != "."]
        git_folders += [join(folder, reading.git_folder) for folder in folders if reading.git_folder]
        follows |= reading.follows_links
    facts = Verdict(
        "ask",
        "; ".join(list(dict.fromkeys(objections))[:4]),
        rules=rulebook.propose(line, objectors if coverable else []),
        reads=tuple(dict.fromkeys(reads)),
        mentions=tuple(dict.fromkeys(mentions)),
        writes=tuple(predict(script)),
        git_folders=tuple(dict.fromkeys(git_folders)),
        follows_links=follows,
        runs_code=any(re.fullmatch(tables.RUNS_CODE, c.name) or c.name in tables.SHELLS for c in objectors),
        needs_terminal=bool(_any_command(objectors, tables.NEEDS_TERMINAL)),
    )
    if asked := rulebook.restricting(rules, "ask", line, script.commands):
        return escalate(facts, asked.reason(), mode)
    if not script.is_whole and any(rule.effect != "allow" for rule in rules):
        return escalate(facts, f"{facts.reason}, so the rules cannot be checked", mode)
    if mode == "all":
        quiet = not objections and not ruled
        return replace(facts, decision="run", reason="the mode is all", how="reading" if quiet else "plain")
    exact = any(rule.effect == "allow" and rule.pattern == rulebook.EXACT + line for rule in rules)
    if escapes and (objections or not ruled) and not exact and mode != "read-only":
        return replace(facts, reason="; ".join(filter(None, (escapes, facts.reason))))
    if escapes and mode == "read-only":
        return escalate(facts, escapes, mode)
    if not objections and not ruled:
        return replace(facts, decision="run", reason="it only reads", how="reading")
    if mode == "read-only":
        return replace(facts, decision="refuse", reason=f"the mode is read-only, and {facts.reason}")
    if not objections or exact:
        return replace(facts, decision="run", reason="an allow rule covers it")
    if mode != "auto" or not confines:
        return facts
    if need := needs_more_than_a_layer(line):
        return replace(facts, reason=need)
    return replace(facts, decision="run", reason="it runs confined, and undo can take it back", how="layer")


def escalate(verdict: Verdict, concern: str, mode: Mode) -> Verdict:
    """Ask, or in read-only refuse, for a reason that no "always" rule can lift."""
    if mode == "read-only":
        return replace(verdict, decision="refuse", reason=f"the mode is read-only, and {concern}")
    return replace(verdict, decision="ask", reason=concern, how="plain", rules=())


def restrict(verdict: Verdict, rule: Rule, path: str, mode: Mode) -> Verdict:
    """For a call that reaches a path under a deny or ask rule."""
    reason = rule.reason(path)
    return Verdict("refuse", reason) if rule.effect == "deny" else escalate(verdict, reason, mode)


def judge_file(path: str, concern: str, writes: bool, mode: Mode, rules: Sequence[Rule], guard: Rule | None) -> Verdict:
    if guard:
        return restrict(Verdict("ask", ""), guard, path, mode)
    if concern and mode != "all":
        return escalate(Verdict("ask", ""), concern, mode)
    if writes and mode == "read-only":
        return Verdict("refuse", "the mode is read-only")
    if writes and mode == "ask" and not rulebook.find(rules, "allow", "file", path):
        return Verdict("ask", "it changes a file", rules=(f"file:{literal_pattern(path)}",))
    return Verdict("run", "the mode allows it")


def judge_service(kind: Literal["fetch", "mcp"], name: str, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    """For a host to fetch from, or an MCP tool. Neither can be confined or undone."""
    if denied := rulebook.find(rules, "deny", kind, name):
        return Verdict("refuse", denied.reason(name))
    if mode == "read-only" and kind == "mcp":
        return Verdict("refuse", "the mode is read-only, and an MCP tool may change things")
    if asked := rulebook.find(rules, "ask", kind, name):
        return Verdict("ask", asked.reason(name))
    if mode == "all" or rulebook.find(rules, "allow", kind, name):
        return Verdict("run", "a rule or the mode allows it")
    reason = f"it sends a request to {name}" if kind == "fetch" else "an MCP tool acts where undo does not reach"
    return Verdict("ask", reason, rules=(f"{kind}:{name}",))
