"""What follows from the person's answer to a verdict."""

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.policy.verdict import Verdict
from harness_tui.project.project import Project
from harness_tui.protocol import events
from harness_tui.protocol.data import Rule
from harness_tui.protocol.requests import Answer


class RefusedError(HarnessError):
    """The call did not run, for this reason."""


def refusal(answer: Answer, verdict: Verdict) -> str:
    """Empty if it lets the work go on."""
    if answer.choice == "no":
        return f"the person denied it, and says: {answer.text}" if answer.text else "the person denied it"
    if answer.choice == "nobody":
        return f"it needs approval ({verdict.reason}), and nobody is at a terminal to give it"
    return ""


def remember(answer: Answer, rules: tuple[str, ...], project: Project, journal: Journal) -> None:
    rules = answer.rules or rules
    if answer.choice == "project":
        project.allow(rules)
    elif answer.choice == "session":
        journal.record(events.RulesSet((*journal.rules, *(Rule("allow", rule) for rule in rules))))
