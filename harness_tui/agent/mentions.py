"""Turns typed text into a message, with custom slash commands expanded and `@` files attached."""

import asyncio
import re

from harness_tui.agent.wording import INIT
from harness_tui.errors import HarnessError
from harness_tui.files import MAX_FILE, digest
from harness_tui.formats import excerpt
from harness_tui.journal.journal import Journal
from harness_tui.policy import credentials
from harness_tui.policy.judge import judge_attachment
from harness_tui.policy.verdict import Verdict
from harness_tui.project.instructions import documents
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Attachment
from harness_tui.workspace.workspace import Workspace

MAX_MENTIONS = 30
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|([^\s:]{1,300}))(?::(\d{1,9})(?:-(\d{1,9}))?)?')


async def list_commands(workspace: Workspace) -> list[tuple[str, str]]:
    return [(name, found.description) for name, found in sorted((await workspace.library()).commands.items())]


async def compose(workspace: Workspace, journal: Journal, text: str, may_be_command: bool) -> events.UserMessage:
    prompt = text
    slash = requests.SLASH.fullmatch(text.strip()) if may_be_command else None
    if slash and (command := (await workspace.library()).commands.get(slash[1])):
        prompt = documents.expand(command.body, slash[2] or "")
    elif slash and slash[1] == "init":
        prompt = documents.expand(INIT, slash[2] or "")
    await workspace.secrets.learn()
    attachments = []
    for quoted, bare, first, last in list(dict.fromkeys(_MENTION.findall(prompt)))[:MAX_MENTIONS]:
        # `@name` is also how people write decorators and handles, so a mention that names no file is left as text.
        for name in dict.fromkeys((quoted or bare, quoted or bare.rstrip(".,;!?)"))):
            try:
                attachments.append(await _attach(workspace, name, int(first or 0), int(last or first or 0)))
            except OSError:
                continue
            except HarnessError as error:
                journal.live.warn(f"@{name} was not attached: {error}")
            break
    prompt = workspace.secrets.blank(prompt)
    return events.UserMessage(text, tuple(attachments), prompt if prompt != text else "")


async def _attach(workspace: Workspace, name: str, first: int, last: int) -> Attachment:
    (place,) = await workspace.sandbox.locate([name])
    data, size = await workspace.sandbox.read(place.real, MAX_FILE)
    rules = await workspace.file_rules()
    is_plain = credentials.is_plain(place.path, data)
    # Only an image may come from outside the workspace, and a file must be opened to tell whether it is an image.
    _permit(judge_attachment(place, not excerpt.is_plain(data), rules, is_plain))
    limit = max(last - first + 1, 1) if first else 2000
    text, image, next_line = await asyncio.to_thread(excerpt.show, name, data, size, first, limit)
    _permit(judge_attachment(place, bool(image), rules, is_plain))
    saw = None if first or next_line else (place.path, digest(data))
    return image or Attachment(f"{name}:{first}-{last}" if first else name, workspace.secrets.blank(text), saw=saw)


def _permit(verdict: Verdict) -> None:
    if verdict.decision == "refuse":
        raise HarnessError(verdict.reason)
