"""Turns the text after /task into the launch and the first message of a task."""

import re

from harness_tui.errors import HarnessError
from harness_tui.protocol.data import MODES, Launch, NewTask
from harness_tui.providers import HOW_TO_CONNECT, is_hosted
from harness_tui.session.session import Session
from harness_tui.text import title_of

USAGE = "/task [--model NAME] [--mode MODE] [--sandbox SPEC] PROMPT"
_OPTION = re.compile(r"--([a-z-]+)(?:=|\s+)(\S+)\s*")
_COPIES = ("worktree", "memory", "container:", "k8s:")


def plan(session: Session, text: str) -> NewTask:
    """The task takes this session's model, mode, rules and kind of sandbox, unless its options name others."""
    own, choice, options = session.workspace.project.launch, session.journal.choice, dict[str, str]()
    while found := _OPTION.match(text):
        if found[1] not in ("model", "mode", "sandbox"):
            raise HarnessError(f"A task has no option --{found[1]}. Write: {USAGE}")
        options[found[1]], text = found[2], text[found.end() :]
    if not text.strip():
        raise HarnessError(f"Say what the task is to do: {USAGE}")
    if not (model := options.get("model", choice.model)):
        raise HarnessError(HOW_TO_CONNECT)
    asked = options.get("mode", choice.mode)
    if not (mode := next((mode for mode in MODES if mode == asked), None)):
        raise HarnessError(f"There is no mode {asked}. The modes are {', '.join(MODES)}.")
    current = session.journal.summary.sandbox
    is_like_this = current.startswith(("container:", "k8s:", "ssh:"))
    if not (sandbox := options.get("sandbox", current if is_like_this else "worktree")).startswith(_COPIES):
        raise HarnessError(
            f"A task needs a copy of this machine's folder, which {sandbox} is not. "
            "Give --sandbox worktree, memory, container:IMAGE or k8s:IMAGE."
        )
    base_url = "" if model != choice.model and is_hosted(model) else choice.base_url
    launch = Launch(own.folder, sandbox, model, base_url, mode, own.demo, "task", title_of(text), session.journal.rules)
    return NewTask(launch, text)
