"""Decides whether a call runs, asks or is refused."""

from collections.abc import Sequence
from typing import Literal

from harness_tui.policy import paths
from harness_tui.policy import rules as rulebook
from harness_tui.policy.commands import judge_command
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import Caller, Harmless, Intent, KeepLayer, LayerChange, RunCommand, UseFile, UseService
from harness_tui.policy.paths import Place
from harness_tui.policy.verdict import Verdict
from harness_tui.policy.words import literal_pattern
from harness_tui.protocol.data import Mode, Rule
from harness_tui.text import count

MASS_DELETION = 25
_RUN = Verdict("run", "the mode allows it")


def judge(intent: Intent, caller: Caller, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    if caller == "person":
        return _RUN.runs("it is the person's own doing", "untracked")
    if caller == "check" and isinstance(intent, RunCommand):
        return _judge_check(intent, rules)
    if caller == "subagent":
        verdict = judge(intent, "model", "read-only", rules)
        return Verdict("refuse", verdict.reason) if verdict.decision == "ask" else verdict
    match intent:
        case Harmless():
            return _RUN
        case UseFile():
            return _judge_file(intent, mode, rules)
        case UseService():
            return _RUN if intent.approved else judge_service(intent.kind, intent.name, mode, rules)
        case RunCommand() if not intent.line.text.strip() or "\0" in intent.line.text:
            return Verdict("refuse", "the command is empty or holds a NUL character")
        case RunCommand():
            return judge_command(intent, mode, rules)
        case KeepLayer():
            return _judge_layer(intent)


def _judge_check(intent: RunCommand, rules: Sequence[Rule]) -> Verdict:
    """It only reports, so its changes are dropped where they can be. It never asks."""
    if denied := rulebook.restricting(rules, "deny", intent.line.text, intent.line.script.commands):
        return Verdict("refuse", denied.reason())
    return _RUN.runs("the settings name it", "dropped layer" if intent.confines else "tracked")


def _judge_file(intent: UseFile, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    relative, path, writes = intent.place.relative, intent.place.path, intent.writes
    concern = paths.concern(intent.place, writes)
    if relative and writes and not concern and paths.in_git_folder(relative):
        concern = f"{relative} is git's own state, which undo does not restore"
    if rule := intent.file_rules.covering(path):
        return _RUN.restricted(rule, path, mode)
    if concern and mode != "all":
        return _RUN.escalated(concern, mode)
    if writes and mode == "read-only":
        return Verdict("refuse", "the mode is read-only")
    if writes and mode == "ask" and not rulebook.find(rules, "allow", "file", path):
        return Verdict("ask", "it changes a file", rules=(f"file:{literal_pattern(path)}",))
    return _RUN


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


def judge_preview(changed: Sequence[str], file_rules: FileRules) -> Verdict:
    """What a layer shows can still get a command refused."""
    rule, path = file_rules.strictest(changed) or (None, "")
    if rule and rule.effect == "deny":
        return Verdict("refuse", f"it would change {path}, which the deny rule `{rule.pattern}` covers")
    return _RUN


def _judge_layer(intent: KeepLayer) -> Verdict:
    verdict = judge_preview([change.path for change in intent.changes], intent.file_rules)
    if verdict.decision == "refuse":
        return verdict
    for change in intent.changes:
        if reason := _needs_asking(change, intent.file_rules):
            return Verdict("ask", reason)
    deleted = sum(change.deletes_file for change in intent.changes)
    return Verdict("ask", f"it deletes {count(deleted, 'file')}") if deleted >= MASS_DELETION else _RUN


def _needs_asking(change: LayerChange, file_rules: FileRules) -> str:
    path = change.path
    if rule := file_rules.covering(path):
        return rule.reason(path)
    if change.new_and_ignored and not paths.in_git_folder(path) and not paths.runs_later(path):
        return ""
    if concern := paths.concern(Place(path, path, path), True):
        return concern
    if paths.in_git_folder(path):
        return "it changes git's refs, index or stash, which undo cannot take back"
    return ""


def judge_attachment(place: Place, is_image: bool, file_rules: FileRules) -> Verdict:
    """For a file that the person names with `@`."""
    if (rule := file_rules.covering(place.path)) and rule.effect == "deny":
        return Verdict("refuse", rule.reason())
    if not is_image and (place.relative is None or paths.is_secret(place.relative)):
        return Verdict("refuse", "it is outside the workspace, or may hold secrets")
    return _RUN
