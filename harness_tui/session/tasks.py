"""Turns the text after /task into the launch and the first message of a task, or of several attempts."""

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.model import context, selection
from harness_tui.protocol import attempts, events, task_options
from harness_tui.protocol.data import COPIES, MODES, NewTask
from harness_tui.providers import HOW_TO_CONNECT
from harness_tui.session.session import Session
from harness_tui.tasks import new_task
from harness_tui.text import bounded, title_of

USAGE = "/task [--model NAME] [--mode MODE] [--sandbox SPEC] [--until 'COMMAND'] [--attempts N] PROMPT"
_CONVERSATION = (
    "You are a task, started from the conversation below between the person and another agent, which works in the "
    "original folder. It is only background: do what the next message asks."
)
_MAX_CALL = 300  # In characters. The task can read the files for itself.


def plan(session: Session, text: str) -> list[NewTask]:
    """The task takes this session's model, mode, rules and kind of sandbox, unless its options name others."""
    journal, choice, (options, text) = session.journal, session.journal.choice, task_options.split(text)
    for name in options:
        if name not in ("model", "mode", "sandbox", "until", "attempts"):
            raise HarnessError(f"A task has no option --{name}. Write: {USAGE}")
    if not text.strip() or text.startswith("--"):
        raise HarnessError(f"Say what the task is to do, after its options: {USAGE}")
    if not (model := options.get("model", choice.model)):
        raise HarnessError(HOW_TO_CONNECT)
    asked = options.get("mode", choice.mode)
    if not (mode := next((mode for mode in MODES if mode == asked), None)):
        raise HarnessError(f"There is no mode {asked}. The modes are {', '.join(MODES)}.")
    own = journal.summary.sandbox
    if not (sandbox := options.get("sandbox", new_task.sandbox_beside(own) or own)).startswith(COPIES):
        raise HarnessError(
            f"A task needs a copy of this machine's folder, which {sandbox} is not. "
            "Give --sandbox worktree, memory, container:IMAGE or k8s:IMAGE."
        )
    chosen = replace(choice, model=model, mode=mode)
    launch = new_task.launch(session.workspace.project.launch, journal, chosen, sandbox, title_of(text))
    launch = replace(launch, goal=options.get("until", journal.goal.unmet if "attempts" in options else ""))
    launches = attempts.launches(launch, options["attempts"]) if "attempts" in options else [launch]
    so_far = _conversation(journal, session.model.window)
    return [NewTask(replace(one, base_url=selection.server_for(one.model, choice)), text, so_far) for one in launches]


def _conversation(journal: Journal, window: int) -> str:
    """What was said, with only the start of each call and none of its result."""
    said = []
    for item in context.items(
        [event for event in journal.conversation.chat if not isinstance(event, events.Notice)], window
    ):
        if isinstance(item, events.UserMessage):
            said.append(context.as_text(item))
        elif isinstance(item, events.AssistantMessage):
            said += [f"Agent: {item.text}"] if item.text.strip() else []
            said += (f"Call: {call.name} {call.text[:_MAX_CALL]}" for call in item.calls)
    return "\n\n".join([_CONVERSATION, bounded("\n\n".join(said), context.result_room(window) // 2)]) if said else ""
