"""Turns what the person typed into a message: expands their own slash commands, and attaches what `@` names."""

import base64
import contextlib
import re

from harness_tui.agent import reading
from harness_tui.errors import HarnessError
from harness_tui.policy.paths import is_secret
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Attachment
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import MAX_FILE
from harness_tui.session.session import Session
from harness_tui.workspace import library
from harness_tui.workspace.workspace import file_rules

MAX_IMAGE = 5_000_000
MAX_MENTIONS = 30
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|([^\s:]{1,300}))(?::(\d{1,9})(?:-(\d{1,9}))?)?')
_IMAGES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


async def list_commands(backend: Backend) -> list[tuple[str, str]]:
    return [(name, found.description) for name, found in (await library.load(backend, "commands"))[0].items()]


async def compose(session: Session, text: str) -> events.Said:
    prompt = text
    slash = requests.SLASH.fullmatch(text.strip())
    if slash and (command := (await library.load(session.workspace.backend, "commands"))[0].get(slash[1])):
        prompt = library.expand(command.body, slash[2] or "")
    await session.workspace.secrets.learn()
    attachments = []
    for quoted, bare, first, last in list(dict.fromkeys(_MENTION.findall(prompt)))[:MAX_MENTIONS]:
        # `@name` is also how people write decorators and handles, so one that names no file is left as text.
        for name in dict.fromkeys((quoted or bare, quoted or bare.rstrip(".,;!?)"))):
            with contextlib.suppress(OSError):
                attachments += await _attach(session, name, int(first or 0), int(last or first or 0))
                break
    prompt = session.workspace.secrets.blank(prompt)
    return events.Said(text, tuple(attachments), prompt if prompt != text else "")


async def _attach(session: Session, name: str, first: int, last: int) -> list[Attachment]:
    ((real, relative),) = await session.workspace.backend.locate([name])
    try:
        data, size = await session.workspace.backend.read(real, MAX_FILE)
        if (
            rule := (
                await file_rules(session.workspace.backend, session.workspace.project.rules(session.journal.rules))
            ).covering(relative or real)
        ) and rule.effect == "deny":
            raise HarnessError(rule.reason())
        media_type = next((kind for start, kind in _IMAGES.items() if data.startswith(start)), "")
        if media_type and (media_type != "image/webp" or data[8:12] == b"WEBP"):
            if size > MAX_IMAGE:
                raise HarnessError(f"it is over {MAX_IMAGE // 1_000_000} MB")
            return [Attachment(name, base64.b64encode(data).decode(), media_type)]
        if relative is None or is_secret(relative):
            raise HarnessError("it is outside the workspace, or may hold secrets")
        page = reading.page(name, data, size, first, max(last - first + 1, 1) if first else 2000)
    except HarnessError as error:
        session.journal.live.warn(f"@{name} was not attached: {error}")
        return []
    return [Attachment(f"{name}:{first}-{last}" if first else name, session.workspace.secrets.blank(page))]
