"""Judges a command: first by its line, and then by where its paths lead. The strictest part wins."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from harness_tui.policy import paths
from harness_tui.policy import rules as rulebook
from harness_tui.policy.command_line import CommandLine, Objection, any_command
from harness_tui.policy.intents import UNCHECKED, ReadRule, RunCommand
from harness_tui.policy.profile import AUTO, CHECK, READ_ONLY, READING_UNCONFINED, UNCONFINED
from harness_tui.policy.shell import online_reads, tables, test_runners
from harness_tui.policy.shell.online_reads import only_reads_online
from harness_tui.policy.shell.read_only import runs_code
from harness_tui.policy.verdict import IN_READ_ONLY, Verdict
from harness_tui.protocol.data import ONLINE_READ, Mode, Rule


def judge_command(intent: RunCommand, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    can_serve = (mode == "auto" or _must_confine(intent, mode)) and intent.confines and not intent.offline
    if intent.background and not (can_serve or intent.escapes):
        intent = intent._replace(escapes="it runs in the background")
    verdict = _by_line(intent, mode, rules)
    on_files, found = intent.file_rules, intent.paths
    for covered in (on_files.on_reading.strictest(found.reached), on_files.strictest(found.changed)):
        if covered and verdict.decision != "refuse":
            verdict = verdict.restricted(*covered, mode)
    if verdict.decision != "refuse" and (path := _exposed(intent, mode)):
        verdict = _with_concern(verdict, f"it could show {path}, which is hidden from the agent", mode)
    if verdict.decision == "refuse":
        return verdict
    if mode == "auto" and intent.sealed and verdict.decision == "run":
        return verdict
    concern = _concern(intent, verdict, mode)
    if concern and mode == "all" and verdict.decision == "run":
        verdict = replace(verdict, profile=UNCONFINED)
    elif concern:
        verdict = _with_concern(verdict, concern, mode, *_to_lift(intent, verdict, mode))
    if verdict.decision == "ask" and intent.edited:
        return verdict.runs("the person wrote it")
    if verdict.decision == "ask":
        return replace(verdict, unseen=concern or intent.line.needs(tables.BEYOND_A_PREVIEW))
    if intent.escapes or intent.edited:
        return replace(verdict, profile=UNCONFINED)
    if intent.background:
        return replace(verdict, profile=AUTO if verdict.profile in (READ_ONLY, AUTO) else UNCONFINED)
    if verdict.profile == READ_ONLY and not intent.confines:
        return replace(verdict, profile=READING_UNCONFINED)
    return verdict


def judge_at_start(intent: RunCommand, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    """Like a preview, it runs unasked. What `read-only` would refuse for another reason is refused in any mode."""
    if not (intent.confines and intent.may_try):
        cause = "previews are turned off" if intent.confines else "this sandbox cannot confine commands"
        return Verdict("refuse", f"`at` needs a throw-away view, and {cause}. `git show` can print an old file")
    verdict = judge_command(intent._replace(at_start=mode != "read-only"), "read-only", rules)
    if verdict.decision == "run":
        return replace(verdict, profile=CHECK)
    if mode == "read-only" or not verdict.reason.startswith(IN_READ_ONLY):
        return verdict
    return Verdict("refuse", f"`at` runs a command only confined, and {verdict.reason.removeprefix(IN_READ_ONLY)}")


def _only_tests(line: CommandLine) -> bool:
    commands = [objection.command for objection in _unlifted(line, ())]
    return all(command and test_runners.is_known_runner(command) for command in commands)


def _must_confine(intent: RunCommand, mode: Mode) -> bool:
    return intent.has_unseen_code and mode in ("ask", "edit")


def _with_concern(verdict: Verdict, concern: str, mode: Mode, *rules: str) -> Verdict:
    """A verdict that already asks keeps its reason too, and needs its own rules as well."""
    if verdict.decision != "ask":
        return verdict.escalated(concern, mode, *rules)
    return verdict.escalated(
        f"{verdict.reason}; {concern}", mode, *((*verdict.rules, *rules) if rules and verdict.rules else ())
    )


def _to_lift(intent: RunCommand, verdict: Verdict, mode: Mode) -> list[str]:
    """The `read:` rules that would leave the command without a concern."""
    found = intent.paths
    offers = {place: rule.offered for place, rule in found.read_rules.items() if rule.offered}
    lifted = found._replace(read_rules={**found.read_rules, **dict.fromkeys(offers, ReadRule(allows=True))})
    return [] if _concern(intent._replace(paths=lifted), verdict, mode) else list(offers.values())


def _exposed(intent: RunCommand, mode: Mode) -> str:
    """A hidden file that the command could print. In `all`, only a file under a deny rule counts."""
    found, rules = intent.exposure.paths, intent.file_rules.hiding
    denied = [path for path in found if rules and (path == UNCHECKED or rules.covering(path))]
    return next(iter(denied if denied or mode == "all" else found), "")


def _by_line(intent: RunCommand, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    line, script, escapes = intent.line, intent.line.script, intent.escapes
    if denied := rulebook.restricting(rules, "deny", line.text, script.commands):
        return Verdict("refuse", denied.reason())
    allowing = () if mode == "read-only" else rules
    objections = _unlifted(line, allowing)
    objectors = [objection.command for objection in objections if objection.command]
    asking = Verdict(
        "ask",
        "; ".join(list(dict.fromkeys(objection.reason for objection in objections))[:4]),
        rulebook.propose(line.text, objectors if len(objectors) == len(objections) else []),
        runs_code=any(runs_code(command.name) or test_runners.runs_project(command) for command in objectors),
        needs_terminal=bool(any_command(objectors, tables.NEEDS_TERMINAL)),
    )
    only_reads = not line.objections
    exact = any(rule.effect == "allow" and rule.pattern == rulebook.EXACT + line.text for rule in allowing)
    allowed = exact or not (objections or only_reads)
    if asked := rulebook.restricting(rules, "ask", line.text, script.commands):
        return asking.escalated(asked.reason(), mode)
    if not script.is_whole and any(rule.effect != "allow" for rule in rules):
        return asking.escalated(f"{asking.reason}, so the rules cannot be checked", mode)
    if mode == "all":
        return asking.runs("the mode is all", READ_ONLY if only_reads else UNCONFINED)
    if mode == "auto" and intent.sealed:
        return asking.runs("the sandbox is a copy with no network, and nothing reaches your folder until /apply")
    if escapes and mode == "read-only":
        return asking.escalated(escapes, mode)
    if escapes and not allowed:
        return replace(asking, reason="; ".join(filter(None, (escapes, asking.reason))))
    if only_reads:
        return asking.runs("it only reads", READ_ONLY)
    # The line does not show which files it reads, so no ask rule on files could be held against it.
    if line.is_info_only and intent.confines and not (allowed or intent.file_rules.asks_on_reading or mode == "auto"):
        return asking.runs("it is meant to only read, and is confined to that", READ_ONLY)
    if mode == "read-only":
        may_try = intent.confines and intent.may_try and not intent.file_rules.asks_on_reading
        if may_try and (intent.at_start or _only_tests(line)):
            return asking.runs("it runs in a view that is thrown away", CHECK)
        return asking.escalated(asking.reason, mode)
    if allowed:
        # What reads from a service needs the person's credentials, so it is not confined.
        only_online = all(o.command and only_reads_online(o.command) for o in line.objections)
        if only_online or not _must_confine(intent, mode):
            return asking.runs("an allow rule covers it", READING_UNCONFINED if only_online else UNCONFINED)
        if (
            need := escapes
            or _beyond_confinement(intent, rules)
            or ("" if intent.confines else "it cannot be confined here")
        ):
            return asking.escalated(
                f"a rule allows it only confined, since a task edits its code unasked; {need}", mode
            )
        return asking.runs("an allow rule covers it, and it runs confined", AUTO)
    # With the rule, a pull is a fetch that runs unconfined, and a merge that does not.
    pulls = len(objectors) == len(objections) and online_reads.is_pull(objectors, script.commands) and intent.confines
    if pulls and not _beyond_confinement(intent, [Rule("allow", ONLINE_READ)]):
        if rulebook.fetches_unasked(rules):
            return asking.runs("an allow rule covers its fetch, and the rest runs confined", AUTO)
        asking = replace(asking, rules=(ONLINE_READ,))
    if mode != "auto" or not intent.confines:
        return asking
    if need := _beyond_confinement(intent, rules):
        return replace(asking, reason=need)
    return asking.runs("it runs confined, and undo can take it back", AUTO)


def _unlifted(line: CommandLine, rules: Sequence[Rule]) -> list[Objection]:
    """A rule that trusts the project's code also covers activating the project's environment for it."""
    left = [o for o in line.objections if not (o.command and rulebook.allows(rules, o.command))]
    if any(o.command and test_runners.runs_project(o.command) for o in line.objections):
        return [o for o in left if not (o.command and test_runners.only_activates(o.command))]
    return left


def _beyond_confinement(intent: RunCommand, rules: Sequence[Rule]) -> str:
    fetches_outside = rulebook.fetches_unasked(rules) and not intent.background
    if need := intent.line.needs(tables.BEYOND_CONFINEMENT, but=online_reads.fetches if fetches_outside else None):
        return need
    if command := intent.paths.changes_environment:
        return f"{command} changes an environment outside the workspace, where undo does not reach"
    if intent.offline and (need := intent.line.needs(tables.BEYOND_OFFLINE_CONFINEMENT)):
        return need
    if need := intent.paths.pull_need:
        return need
    if intent.paths.signs:
        return "git's settings have it signed, which needs your keys"
    if path := intent.paths.masked_change:
        return f"{path} is hidden from the agent, and confined, git would not see its uncommitted changes"
    return ""


def _concern(intent: RunCommand, verdict: Verdict, mode: Mode) -> str:
    """What the command does that confinement would hide or block."""
    found = intent.paths
    is_confined = mode == "auto" and intent.confines and not intent.escapes and verdict.profile in (READ_ONLY, AUTO)
    concerns = [
        paths.concern(place, writes, place.path in found.plain)
        for places, writes in ((found.reads, False), (found.writes, True))
        for place in places
        if not (is_confined and place in found.within_limits)
        if writes or not found.read_rules.get(place, ReadRule()).allows
    ]
    if verdict.profile == READ_ONLY or intent.line.git_folders:
        concerns.append(_hidden_effect(intent))
    return "; ".join([concern for concern in dict.fromkeys(concerns) if concern][:3])


def _hidden_effect(intent: RunCommand) -> str:
    if any(word.pattern for word in intent.line.reads):
        literal = {word.text for word in intent.line.reads}
        for place in intent.paths.reads:
            if place.named not in literal and posixpath.basename(place.named).startswith("-"):
                return f"the file name {place.named} could be taken for a flag"
    if setting := intent.paths.git_program:
        return f"git would run the program in the repository's setting {setting}"
    if link := intent.paths.stray_link:
        return f"it follows links, and {link} leads outside the workspace or to a hidden file"
    return intent.paths.fetch_concern
