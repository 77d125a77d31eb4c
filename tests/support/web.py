"""A web server of the test's own on loopback, and names that lead to it without a name server."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness_tui.confinement.network import proxy
from harness_tui.policy import hosts


class Site:
    def __init__(self, address="127.0.0.1"):
        self.pages = {"/": b"hello"}
        self.asked = []
        self.headers = []
        self._server = ThreadingHTTPServer((address, 0), _Handler)
        self._server.site = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        site = self.server.site
        site.asked.append(self.path)
        site.headers.append(self.headers)
        page = site.pages.get(self.path)
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/json")
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page or b"")


@pytest.fixture
def site():
    made = Site()
    yield made
    made.close()


@pytest.fixture
def names(monkeypatch):
    """The proxy's resolver. It holds the address of each name, and lists those looked up under ""."""
    known = {"": []}

    async def resolve(host, port):
        known[""].append(host)
        if host not in known:
            raise OSError("no such name")
        return [known[host]]

    monkeypatch.setattr(proxy, "resolve", resolve)
    return known


@pytest.fixture
def internet(monkeypatch, names):
    """A site that passes for a public one, under the names a.test and b.test."""
    made, address = Site("127.0.0.2"), "127.0.0.2"
    names |= {"a.test": address, "b.test": address}
    monkeypatch.setattr(proxy, "is_private", lambda host: host != address and hosts.is_private(host))
    yield made
    made.close()
