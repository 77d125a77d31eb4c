"""What the chat says around the conversation: its welcome, and the rows above the message box."""

from collections.abc import Callable

from harness_tui.protocol.data import Approval
from harness_tui.protocol.events import Status
from harness_tui.providers import DEMO_MODEL, HOW_TO_CONNECT
from harness_tui.text import count, size, title_of
from harness_tui.ui.actions import ANSWER, DIFF, Action
from harness_tui.ui.render.cells import Line

_TODO = {"pending": ("○ ", "muted"), "doing": ("● ", "primary"), "done": ("✓ ", "success")}
_MAX_TODOS = 5
SHELL_COMMAND: Line = [("Shell command: ", "alarm"), ("Enter runs it", "warning")]


def welcome(status: Status) -> list[tuple[str, str]]:
    if not status.model:
        return [("\nPress Enter to connect a model.\n", "heading"), (HOW_TO_CONNECT, "muted")]
    if status.model == DEMO_MODEL:
        scripted = "Only the model is scripted. Its tools, the approvals and the diffs are real, on a sample project."
        return [("\nType “Add a --name flag” and press Enter.\n", "heading"), (scripted, "muted")]
    tips = "@ attaches a file\n! runs your own command\n/ lists commands\n? shows every key"
    return [("\nSay what to do, and press Enter.\n", "heading"), (tips, "muted")]


def banner(status: Status, approval: Approval | None, has_plan: bool, key: Callable[[Action], str]) -> list[Line]:
    rows: list[Line] = [[("Goal: ", "accent"), (title_of(status.goal), "muted")]] if status.goal else []
    if open_items := [index for index, todo in enumerate(status.todos) if todo.status != "done"]:
        first = max(min(open_items[0] - 1, len(status.todos) - _MAX_TODOS), 0)
        rows.append([(f"To do · {len(status.todos) - len(open_items)} of {len(status.todos)} done", "muted")])
        rows += [
            [_TODO[todo.status], (todo.text, "muted" if todo.status == "done" else "text")]
            for todo in status.todos[first : first + _MAX_TODOS]
        ]
    rows += [[("queued (↑ takes back) ", "accent"), (title_of(text), "muted")] for text in status.queued[-3:]]
    if approval:
        rows.append([(f"? {key(ANSWER)} to answer: ", "alarm"), (approval.title, "warning")])
    elif has_plan and not status.busy:
        rows.append([(f"{key(ANSWER)} starts this plan", "heading")])
    elif retry := status.retry:
        rows.append([(f"retry {retry.number} of {retry.of} in {retry.seconds} s…", "warning")])
    elif status.silent:
        rows.append([(f"no word from the model for {status.silent} s…", "warning")])
    elif draft := status.draft:
        rows += [[("  │ ", "muted"), (line, "muted")] for line in draft.tail.split("\n") if draft.tail]
        rows.append([(f"{size(draft.size)} of ", "comment"), (f"{draft.tool} {draft.subject}…", "comment")])
    elif status.busy or status.activity:
        # Always one row during a turn, so that the chat above it does not jump.
        rows.append([(f"{status.activity or 'working'}…", "comment")])
    elif status.awaited:
        rows.append([(f"waiting for {status.awaited}, to go on by itself…", "comment")])
    elif waiting := _for_review(status):
        rows.append([(f"{key(DIFF)} ", "heading"), (f"to review: {waiting}", "muted")])
    return rows


def waiting_message(text: str) -> Line:
    return [("sent once connected ", "warning"), (title_of(text), "muted")]


def _for_review(status: Status) -> str:
    numbers = {"changed file": status.unreviewed, "finding": status.findings, "unsent comment": status.comments}
    return ", ".join(count(number, noun) for noun, number in numbers.items() if number)
