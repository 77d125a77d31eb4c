"""Turns what the person typed into a message: expands their own slash commands, and attaches what `@` names."""

import base64
import re

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.policy.judge import judge_attachment
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Attachment
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import MAX_FILE
from harness_tui.workspace import library
from harness_tui.workspace.excerpt import excerpt
from harness_tui.workspace.workspace import Workspace, file_rules

MAX_IMAGE = 5_000_000
MAX_MENTIONS = 30
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|([^\s:]{1,300}))(?::(\d{1,9})(?:-(\d{1,9}))?)?')
_IMAGES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


async def list_commands(backend: Backend) -> list[tuple[str, str]]:
    return [(name, found.description) for name, found in (await library.load(backend, "commands"))[0].items()]


async def compose(workspace: Workspace, journal: Journal, text: str) -> events.Said:
    prompt = text
    slash = requests.SLASH.fullmatch(text.strip())
    if slash and (command := (await library.load(workspace.backend, "commands"))[0].get(slash[1])):
        prompt = library.expand(command.body, slash[2] or "")
    await workspace.secrets.learn()
    attachments = []
    for quoted, bare, first, last in list(dict.fromkeys(_MENTION.findall(prompt)))[:MAX_MENTIONS]:
        # `@name` is also how people write decorators and handles, so one that names no file is left as text.
        for name in dict.fromkeys((quoted or bare, quoted or bare.rstrip(".,;!?)"))):
            try:
                attachments.append(await _attach(workspace, journal, name, int(first or 0), int(last or first or 0)))
            except OSError:
                continue
            except HarnessError as error:
                journal.live.warn(f"@{name} was not attached: {error}")
            break
    prompt = workspace.secrets.blank(prompt)
    return events.Said(text, tuple(attachments), prompt if prompt != text else "")


async def _attach(workspace: Workspace, journal: Journal, name: str, first: int, last: int) -> Attachment:
    (place,) = await workspace.backend.locate([name])
    data, size = await workspace.backend.read(place.real, MAX_FILE)
    media_type = next((kind for start, kind in _IMAGES.items() if data.startswith(start)), "")
    is_image = bool(media_type) and (media_type != "image/webp" or data[8:12] == b"WEBP")
    verdict = judge_attachment(
        place, is_image, await file_rules(workspace.backend, workspace.project.rules(journal.rules))
    )
    if verdict.decision == "refuse":
        raise HarnessError(verdict.reason)
    if is_image and size > MAX_IMAGE:
        raise HarnessError(f"it is over {MAX_IMAGE // 1_000_000} MB")
    if is_image:
        return Attachment(name, base64.b64encode(data).decode(), media_type)
    page = excerpt(name, data, size, first, max(last - first + 1, 1) if first else 2000)
    return Attachment(f"{name}:{first}-{last}" if first else name, workspace.secrets.blank(page))
