"""What the model is told again after a summary, which may have left it out."""

from harness_tui.text import one_line, some
from harness_tui.tools.base import Turn

_MAX_FILES = 100
_VERBS = {"A": "added", "M": "modified", "D": "deleted"}


def describe(turn: Turn) -> str:
    todos = [f"- [{todo.status}] {todo.text}" for todo in turn.journal.conversation.todos]
    changed = [f"{one_line(path)} ({_VERBS[mark]})" for path, mark in sorted(turn.journal.ledger.marks.items())]
    sections = {
        "Your to-do list": "\n".join(todos),
        "Jobs that are running": "\n".join(turn.runner.jobs.running),
        "Files changed in this session": some(changed, _MAX_FILES),
    }
    return turn.workspace.secrets.blank("\n\n".join(f"[{title}]\n{text}" for title, text in sections.items() if text))
