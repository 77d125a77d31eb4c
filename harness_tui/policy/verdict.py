"""The policy's answer about a call: run, ask or refuse."""

from dataclasses import dataclass, replace
from typing import Literal

from harness_tui.policy.profile import READING_UNCONFINED, UNCONFINED, Profile
from harness_tui.protocol.data import Mode, Rule

IN_READ_ONLY = "the mode is read-only, and "


@dataclass(frozen=True)
class Verdict:
    decision: Literal["run", "ask", "refuse"]
    reason: str
    rules: tuple[str, ...] = ()  # What "always" would store.
    profile: Profile = UNCONFINED  # This and the rest are for commands.
    unseen: str = ""  # What a preview could not show.
    runs_code: bool = False
    needs_terminal: bool = False

    @property
    def runs_unconfined(self) -> bool:
        return self.decision == "run" and self.profile in (UNCONFINED, READING_UNCONFINED)

    def runs(self, reason: str, profile: Profile = UNCONFINED) -> "Verdict":
        return replace(self, decision="run", reason=reason, profile=profile)

    def escalated(self, concern: str, mode: Mode, *rules: str) -> "Verdict":
        """Ask, or in read-only refuse, for a reason that no "always" rule can lift, but for these together."""
        if mode == "read-only":
            return Verdict("refuse", IN_READ_ONLY + concern)
        return replace(
            self,
            decision="ask",
            reason=concern,
            profile=UNCONFINED,
            rules=tuple(dict.fromkeys(rules)) if all(rules) else (),
        )

    def restricted(self, rule: Rule, path: str, mode: Mode) -> "Verdict":
        """The verdict for a call that reaches a path under a deny or ask rule."""
        reason = rule.reason(path)
        return Verdict("refuse", reason) if rule.effect == "deny" else self.escalated(reason, mode)
