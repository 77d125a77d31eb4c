"""Writes a session's log as Markdown."""

import re
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.journal.conversation import Conversation
from harness_tui.paths import state_folder
from harness_tui.protocol import events
from harness_tui.store import catalog, log
from harness_tui.text import one_line, visible


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def markdown(session_id: str) -> str:
    blocks = [f"# {one_line(catalog.summary(session_id).title) or session_id}"]
    conversation = Conversation()
    for recorded in log.read(catalog.log_of(session_id))[0]:
        conversation.follow(recorded)
    for event in conversation.chat:
        match event:
            case events.UserMessage():
                blocks.append(f"## You\n\n{event.text}")
            case events.AssistantMessage() if event.text.strip():
                blocks.append(f"## Agent\n\n{event.text}")
            case events.CallBegan():
                blocks.append(f"**{event.tool}**\n\n{fenced(event.subject)}")
            case events.CallEnded():
                blocks.append(f"Result ({event.status}):\n\n{fenced(event.output)}")
            case events.Notice() if event.level != "quiet":
                blocks.append("> " + event.text.replace("\n", "\n> "))
    return visible("\n\n".join(blocks)) + "\n"


def save(session_id: str, folder: str, name: str) -> str:
    path = Path(folder, Path(name).expanduser()) if name else state_folder("exports") / f"{session_id}.md"
    try:
        with path.open("x" if name else "w", encoding="utf-8") as file:
            file.write(markdown(session_id))
    except FileExistsError:
        raise HarnessError(f"{path} exists already. Give /export another name.") from None
    return str(path)
