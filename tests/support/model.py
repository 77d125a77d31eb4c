"""The script of a model, and a real HTTP server that streams its replies as each provider does."""

import contextlib
import json
import ssl
import subprocess
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support import protocols, provider_rules


@dataclass
class Reply:
    text: object = ""  # A string, or an iterable of strings and of events to wait for.
    calls: list = field(default_factory=list)
    thinking: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False  # The stream ends before its last event.
    too_long: bool = False  # It ends at the output limit.
    finish_reason: str = ""  # One that only some OpenAI-style servers have.
    tokens: int = 0
    cached: int = 0  # Those of the tokens that came from the cache.
    call_id: str = ""
    refusal: bool = False
    same_index: bool = False  # Some servers number every call 0.
    error: dict | None = None  # With a status, it is the body. Without, it comes inside the stream.
    held: threading.Event | None = None  # Nothing is sent before it is set.
    held_in_call: threading.Event | None = None  # The end of each call's arguments waits for it.
    search: str = ""  # What the provider's own search looks for.


def call(tool, /, **arguments):
    return tool, json.dumps(arguments)


def edit(path, old="old", new="new"):
    return call("edit", path=path, old_string=old, new_string=new)


def bash(command, **options):
    return call("bash", command=command, **options)


def ends_with_reminder(request):
    messages = request.get("messages") or request.get("input") or request.get("contents")
    return 'without repeating yourself."' in json.dumps(messages[-1])


class Model:
    def __init__(self):
        self.script = deque()
        self.requests = []
        self.headers = []
        self.refused = []
        self.strict = True
        self.hears_reminders = False  # If not, a reminder to check its work gets an empty reply, outside the script.
        self.window = 0  # As Ollama does, it counts no more tokens than this, and says nothing.
        self.pages = {"/v1/models": {"data": [{"id": "scripted"}, {"id": "other"}]}}
        self.forms = {}  # By path, a function from a posted form to a status and a body.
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

    def pose_as(self, folder, *hosts):
        """Returns the variables that make this server, as an HTTPS proxy, answer for those hosts itself."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        names = ["-subj", f"/CN={hosts[0]}", "-addext", f"subjectAltName=DNS:{',DNS:'.join(hosts)}"]
        make = [
            "openssl",
            "req",
            "-x509",
            "-nodes",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-keyout",
            key,
            "-out",
            certificate,
        ]
        subprocess.run([*make, *names], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        return {"HTTPS_PROXY": self.origin, "SSL_CERT_FILE": str(certificate)}

    def reply_to(self, request):
        if not self.hears_reminders and ends_with_reminder(request):
            return Reply()
        self.requests.append(request)
        reply = self.script.popleft() if self.script else self.otherwise(request)
        if reply.held:
            reply.held.wait(120)
        return reply

    def says(self, text, **options):
        self.script.append(Reply(text, **options))

    def calls(self, tool, **arguments):
        self.script.append(Reply(calls=[call(tool, **arguments)]))

    def calls_all(self, *calls):
        self.script.append(Reply(calls=list(calls)))

    @property
    def results(self):
        """The tool results in the latest request."""
        return protocols.results_in(self.requests[-1])

    @property
    def whole_results(self):
        return protocols.whole_results_in(self.requests[-1])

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

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.request = self.server.model.tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        page = self.server.model.pages.get(urlsplit(self.path).path)
        self._json(200 if page else 404, page or {})

    def do_POST(self):
        model, body = self.server.model, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in model.forms:
            return self._json(*model.forms[self.path](dict(parse_qsl(body.decode()))))
        request = json.loads(body)
        stream = protocols.stream_for(self.path)
        model.headers.append(self.headers)
        is_chat = stream is protocols.chat_completions
        if model.strict and (problem := provider_rules.objection(stream.__name__, request)):
            model.requests.append(request)
            model.refused.append(problem)
            return self._json(400, {"type": "error", "error": {"type": "invalid_request_error", "message": problem}})
        reply = model.reply_to(request)
        if model.window:
            reply = replace(reply, tokens=min(len(body) // 4, model.window))
        if reply.status != 200:
            return self._json(reply.status, {"error": reply.error or {"message": reply.text}}, reply.headers)
        if is_chat and not request.get("stream"):
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "".join(protocols.pieces(reply))},
            }
            return self._json(
                200, {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
            )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with contextlib.suppress(OSError):
            for event in stream(reply, request):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data := event.encode()), data))
            self.wfile.write(b"0\r\n\r\n")
        return None
