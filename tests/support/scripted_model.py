"""The scripted model as a session in this process gets it: with no HTTP, and none of the providers' libraries."""

import asyncio
import contextlib
import itertools
import json
import threading

from harness_tui.errors import ToolError
from harness_tui.model.base import DEFAULT_WINDOW, ReplyListener, json_arguments
from harness_tui.protocol.data import Part, Usage
from harness_tui.protocol.events import AssistantMessage, UserMessage
from harness_tui.text import encodable
from tests.support import protocols, provider_rules
from tests.support.model import Reply

_ids = itertools.count(1)


class ScriptedModel:
    def __init__(self, script, name, window):
        self._script = script
        self.name = name
        self.window = window or DEFAULT_WINDOW

    async def reply(self, request, listener=None):
        listener = listener or ReplyListener()
        sent = as_chat(self.name, request)
        assert not (objection := provider_rules.unpaired_calls(sent)), objection
        reply, text = await _in_daemon(self._script.reply_to, sent), ""
        plain = Reply(reply.text, reply.calls, reply.thinking, too_long=reply.too_long, held=reply.held)
        assert reply == plain, "Only a provider can send this reply. Ask for the http_model fixture."
        if reply.thinking:
            listener.text(reply.thinking, thinking=True)
        pieces = protocols.pieces(reply)
        while (piece := await _in_daemon(next, pieces, None)) is not None:
            text += piece
            listener.text(piece, thinking=False)
        parts = [Part(kind, words) for kind, words in (("thinking", reply.thinking), ("text", text)) if words]
        parts += [Part("call", arguments, tool, f"scripted_{next(_ids)}") for tool, arguments in reply.calls]
        return AssistantMessage(
            tuple(parts), Usage(), model=self.name, cut_by="the output limit" if reply.too_long else ""
        )


async def _in_daemon(function, *arguments):
    """A script may wait for an event that never comes, and the end of a session would wait for an ordinary thread."""
    loop, done = asyncio.get_running_loop(), asyncio.Queue()

    def work():
        try:
            outcome = function(*arguments), None
        except BaseException as error:
            outcome = None, error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(done.put_nowait, outcome)

    threading.Thread(target=work, daemon=True).start()
    value, error = await done.get()
    if error:
        raise error
    return value


def as_chat(name, request):
    """In the shape that an OpenAI-style server gets, so that a test reads a request in one way however it came."""
    messages = [{"role": "system", "content": request.instructions}]
    for item in request.items:
        if isinstance(item, AssistantMessage):
            calls = [{"id": call.call_id, "function": _function(call)} for call in item.calls]
            messages.append({"role": "assistant", "content": item.text, "tool_calls": calls})
        elif isinstance(item, UserMessage):
            messages.append({"role": "user", "content": encodable(item.text), **_images(item.attachments)})
        else:
            result = {"role": "tool", "tool_call_id": item.call_id, "content": encodable(item.output)}
            messages.append(result | _images(item.images))
    tools = [
        {"function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters}}
        for tool in request.tools
    ]
    return {"model": name, "messages": messages} | ({"tools": tools} if tools else {})


def _function(call):
    arguments = {}
    with contextlib.suppress(ToolError):
        arguments = json_arguments(call.text)
    return {"name": call.name, "arguments": json.dumps(arguments)}


def _images(attachments):
    urls = [f"data:{image.media_type};base64,{image.content}" for image in attachments]
    return {"image_url": urls} if urls else {}
