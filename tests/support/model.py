"""A scripted model behind a real HTTP server that streams as OpenAI and Anthropic do."""

import contextlib
import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


@dataclass
class Reply:
    text: object = ""  # A string, or an iterable of strings and of events to wait for.
    calls: list = field(default_factory=list)
    thinking: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    tokens: int = 0
    call_id: str = ""


def call(tool, **arguments):
    return tool, json.dumps(arguments)


def objection(messages):
    """What a strict server would refuse in an OpenAI-style history."""
    if sum(message["role"] in ("system", "developer") for message in messages) > 1:
        return "only one system message is allowed"
    waiting, used = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result without a call"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            return "a call without a result"
        if message["role"] == "assistant" and not (message.get("content") or message.get("tool_calls")):
            return "an empty assistant message"
        for made in message.get("tool_calls") or ():
            json.loads(made["function"]["arguments"])
            if made["id"] in used:
                return "a call id is used twice"
            used.add(made["id"])
            waiting.append(made["id"])
    return "a call without a result" if waiting else ""


class Model:
    def __init__(self):
        self.script = deque()
        self.requests = []
        self.headers = []
        self.refused = []
        self.strict = True
        self.otherwise = lambda request: Reply("Done.")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._server.handle_error = lambda *_: None
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def says(self, text, **options):
        self.script.append(Reply(text, **options))

    def calls(self, tool, **arguments):
        self.script.append(Reply(calls=[call(tool, **arguments)]))

    def calls_all(self, *calls):
        self.script.append(Reply(calls=list(calls)))

    @property
    def results(self):
        """The tool results in the latest request."""
        found = []
        for message in self.requests[-1]["messages"]:
            if message["role"] == "tool":
                found.append(message["content"])
            elif isinstance(message.get("content"), list):
                blocks = [block["content"] for block in message["content"] if block["type"] == "tool_result"]
                found += [b if isinstance(b, str) else "".join(part["text"] for part in b) for b in blocks]
        return found

    @property
    def heard(self):
        """All of the latest request, as text."""
        return json.dumps(self.requests[-1], ensure_ascii=False) if self.requests else ""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _json(self, status, value, headers=()):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, content in {"Content-Type": "application/json", "Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(content))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self._json(200, {"object": "list", "data": [{"id": name, "object": "model"} for name in ("scripted", "other")]})

    def do_POST(self):
        model = self.server.model
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        anthropic = "/messages" in self.path
        model.headers.append(self.headers)
        model.requests.append(request)
        if model.strict and not anthropic and (problem := objection(request.get("messages", []))):
            model.refused.append(problem)
            return self._json(400, {"error": {"message": problem}})
        reply = model.script.popleft() if model.script else model.otherwise(request)
        if reply.status != 200:
            return self._json(reply.status, {"error": {"message": reply.text}}, reply.headers)
        if not request.get("stream"):
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "".join(_pieces(reply))},
            }
            return self._json(
                200, {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
            )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with contextlib.suppress(OSError):
            for event in (_anthropic if anthropic else _openai)(reply, request.get("model")):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data := event.encode()), data))
            self.wfile.write(b"0\r\n\r\n")
        return None


def _pieces(reply):
    for piece in [reply.text] if isinstance(reply.text, str) else reply.text:
        if isinstance(piece, threading.Event):
            piece.wait(120)
        else:
            yield piece


def _openai(reply, name):
    def chunk(delta, finish=None, **more):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        body = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": name, "choices": choices}
        return f"data: {json.dumps(body | more)}\n\n"

    yield chunk({"role": "assistant"})
    if reply.thinking:
        yield chunk({"reasoning_content": reply.thinking})
    yield from (chunk({"content": piece}) for piece in _pieces(reply))
    for index, (tool, arguments) in enumerate(reply.calls):
        first = {"index": index, "id": reply.call_id or f"call_{next(_ids)}", "type": "function"}
        yield chunk({"tool_calls": [first | {"function": {"name": tool, "arguments": arguments[:5]}}]})
        yield chunk({"tool_calls": [{"index": index, "function": {"arguments": arguments[5:]}}]})
    if not reply.cut:
        usage = {"prompt_tokens": reply.tokens, "completion_tokens": 0, "total_tokens": reply.tokens}
        yield chunk({}, "tool_calls" if reply.calls else "stop", usage=usage)
        yield "data: [DONE]\n\n"


def _anthropic(reply, name):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    usage = {"input_tokens": reply.tokens, "output_tokens": 1}
    yield event(
        "message_start",
        message={"id": "m", "type": "message", "role": "assistant", "model": name, "content": [], "usage": usage},
    )
    blocks = []
    if reply.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": reply.thinking},
            {"type": "signature_delta", "signature": "signed"},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, ({"type": "text_delta", "text": text} for text in _pieces(reply))))
    for tool, arguments in reply.calls:
        start = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": tool, "input": {}}
        blocks.append((start, [{"type": "input_json_delta", "partial_json": arguments}]))
    for index, (start, deltas) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=start)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    if not reply.cut:
        yield event(
            "message_delta",
            delta={"stop_reason": "tool_use" if reply.calls else "end_turn"},
            usage={"output_tokens": 1},
        )
        yield event("message_stop")
