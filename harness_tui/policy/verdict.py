"""What the policy answers."""

from dataclasses import dataclass, replace
from typing import Literal

from harness_tui.protocol.data import Mode, Rule

How = Literal[
    "tracked",  # Unconfined, between two backups.
    "untracked",  # Unconfined, and left alone by undo.
    "reading",  # The same, with git kept from running programs.
    "online",  # As "reading", even where it could be confined, since it needs the person's credentials.
    "read-only",  # Confined.
    "watched",  # In place, confined, and under the write watch.
    "dropped layer",
]


@dataclass(frozen=True)
class Verdict:
    decision: Literal["run", "ask", "refuse"]
    reason: str
    rules: tuple[str, ...] = ()  # What "always" would store.
    how: How = "tracked"  # This and the rest are for commands.
    unseen: str = ""  # What a preview could not show.
    runs_code: bool = False
    needs_terminal: bool = False

    @property
    def runs_unconfined(self) -> bool:
        return self.decision == "run" and self.how in ("tracked", "reading", "online")

    def runs(self, reason: str, how: How = "tracked") -> "Verdict":
        return replace(self, decision="run", reason=reason, how=how)

    def escalated(self, concern: str, mode: Mode) -> "Verdict":
        """Ask, or in read-only refuse, for a reason that no "always" rule can lift."""
        if mode == "read-only":
            return Verdict("refuse", f"the mode is read-only, and {concern}")
        return replace(self, decision="ask", reason=concern, how="tracked", rules=())

    def restricted(self, rule: Rule, path: str, mode: Mode) -> "Verdict":
        """For a call that reaches a path under a deny or ask rule."""
        reason = rule.reason(path)
        return Verdict("refuse", reason) if rule.effect == "deny" else self.escalated(reason, mode)
