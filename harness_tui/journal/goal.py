"""What the log says about the goal: the command that must pass before the agent may stop."""

from harness_tui.protocol import events


class Goal:
    def __init__(self) -> None:
        self.command = ""  # It stays once it has passed, for the proof.
        self.passed = False  # In its latest run.
        self.applies = False  # It does until the first new message after it has passed.

    def follow(self, event: events.Recorded) -> None:
        match event:
            case events.GoalSet():
                self.command, self.passed, self.applies = event.command, False, bool(event.command)
            case events.GoalRan():
                self.passed = event.passed
            case events.UserMessage(mid_turn=False) if self.passed:
                self.applies = False

    @property
    def unmet(self) -> str:
        return "" if self.passed else self.command
