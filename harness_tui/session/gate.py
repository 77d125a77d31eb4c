"""What every tool call shares: its result, and the gate between a verdict and the person."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.policy.verdict import Verdict
from harness_tui.protocol import events
from harness_tui.protocol.data import CallStatus, Question, Rule
from harness_tui.protocol.requests import Answer
from harness_tui.sandbox.output import Output
from harness_tui.session.session import Session


class RefusedError(HarnessError):
    """The call did not run, for this reason."""


class Result(NamedTuple):
    output: str
    summary: str = ""
    status: CallStatus = "ok"
    saw: tuple[str, str] | None = None


@dataclass
class Call:
    session: Session
    id: str
    delegated: bool = False  # Made by a subagent, which only reads and never asks.
    allowed: bool = False
    output: Output | None = None

    def begin(self, tracked: bool = False) -> None:
        """Record that the call may have an effect, before it has one."""
        if not self.delegated:
            self.session.journal.record(events.CallAllowed(self.id, tracked))
        self.allowed = True

    def accept(self, question: Question, answer: Answer) -> None:
        """Raises unless the answer lets the call go on."""
        session = self.session
        if answer.choice == "no":
            raise RefusedError(
                f"the person denied it, and says: {answer.text}" if answer.text else "the person denied it"
            )
        if answer.choice == "nobody":
            raise RefusedError(f"it needs approval ({question.reason}), and nobody is at a terminal to give it")
        if answer.choice == "project":
            session.workspace.project.allow(question.rules)
        elif answer.choice == "session":
            session.journal.record(
                events.RulesSet((*session.journal.rules, *(Rule("allow", rule) for rule in question.rules)))
            )

    def refuse_unless_askable(self, verdict: Verdict) -> None:
        if verdict.decision == "refuse" or (verdict.decision == "ask" and self.delegated):
            raise RefusedError(verdict.reason)

    async def permit(self, verdict: Verdict, question: Question) -> None:
        self.refuse_unless_askable(verdict)
        if verdict.decision == "ask":
            question = replace(question, reason=verdict.reason, rules=verdict.rules)
            self.accept(question, await self.session.questions.ask(question))
