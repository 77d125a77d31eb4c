"""A real session in the test's own process, reached through its socket. It runs only while the test waits on it."""

import asyncio
import contextlib
import io
import os
import socket
import subprocess
import threading
import time
from unittest import mock

from harness_tui import fast_import
from harness_tui.clients.oneshot import OneShot
from harness_tui.clock import Clock
from harness_tui.host import model_socket
from harness_tui.host.connection import Connection
from harness_tui.host.host import Host
from harness_tui.host.spawn import SessionSocket
from harness_tui.model import selection
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Launch
from harness_tui.providers import DEMO_MODEL
from harness_tui.session.server import SessionServer
from harness_tui.store import catalog, locks
from tests.support.scripted_model import ScriptedModel
from tests.support.terminal import PATIENCE


class Session:
    def __init__(self, world, mode=None, sandbox="", resume="", clock=None, **flags):
        self._world = world
        self._exits = contextlib.ExitStack()
        self._exits.enter_context(mock.patch.dict(os.environ, world.env, clear=True))
        self._exits.enter_context(mock.patch.object(model_socket, "connect_or_start", self._serve_models))
        if not world.uses_http:
            self._exits.enter_context(mock.patch.object(selection, "load", self._load_scripted))
        self._errors = self._exits.enter_context((world.root / "errors.log").open("a"))
        self._runner = self._exits.enter_context(asyncio.Runner())
        self._answered = set()
        self.id = resume or catalog.new_id()
        self.events = []  # All that a client has been told.
        self.launch = Launch(str(world.folder), sandbox, mode=mode, **flags)
        self.run(self._start(self.launch, clock or Clock()))
        self.until(lambda: self.status.started)

    def _serve_models(self, idle_minutes):
        """The model's process is a thread here, so that its libraries load once for all tests."""
        fast_import.load("harness_tui.model_process.server")
        from harness_tui.model_process.server import ModelServer

        near, far = socket.socketpair()
        threading.Thread(target=asyncio.run, args=(ModelServer().serve(far),), daemon=True).start()
        return near

    async def _load_scripted(self, connection, name, base_url, effort, settings, key="", load=selection.load):
        if name == DEMO_MODEL:
            return await load(connection, name, base_url, effort, settings)
        assert base_url == self._world.model.url, "This model is a provider's. Ask for the http_model fixture."
        return ScriptedModel(self._world.model, name, settings.context_window)

    async def _start(self, launch, clock):
        lock, path = locks.acquire(catalog.lock_of(self.id)), catalog.socket_of(self.id)
        path.unlink(missing_ok=True)
        listener = socket.create_server(str(path), family=socket.AF_UNIX)
        near, far = socket.socketpair()
        self._serving = asyncio.create_task(SessionServer(self.id, lock, listener, clock).run(launch, far))
        self._connection = Connection(SessionSocket(self.id, launch, near, started=True), self.events.append)

    @property
    def is_open(self):
        return not self._errors.closed

    def run(self, work):
        with contextlib.redirect_stderr(self._errors):
            return self._runner.run(work)

    def spawn(self, work):
        return self._runner.get_loop().create_task(work)

    def until(self, condition, describe=None, timeout=PATIENCE):
        async def wait():
            deadline, began = asyncio.get_running_loop().time() + timeout, time.thread_time()
            while not (value := condition()):
                assert not self._serving.done(), f"the session has ended: {self.events[-1:]}"
                assert asyncio.get_running_loop().time() < deadline, describe() if describe else self.events[-8:]
                # A costly condition, such as a whole screen, must leave the processor to the program.
                await asyncio.sleep(min(0.005 + 8 * (time.thread_time() - began), 0.1))
                began = time.thread_time()
            return value

        return self.run(wait())

    def call(self, request):
        return self.run(self._connection.call(request))

    def begin_call(self, request):
        """Returns a task for the reply. Requests go out in the order of these calls."""
        return self.spawn(self._connection.call(request))

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def latest(self, kind):
        return next((event for event in reversed(self.events) if isinstance(event, kind)), None)

    @property
    def status(self):
        return self.latest(events.Status) or events.Status()

    @property
    def notes(self):
        return [event.text for event in self.seen(events.Notice | events.Toast)]

    def _unanswered(self):
        approval = self.latest(events.ApprovalChanged).approval
        return approval if approval and approval.id not in self._answered else None

    def approval(self):
        return self.until(self._unanswered)

    def preview(self):
        """The preview of the open approval, once it has filled in."""
        self.until(lambda: (approval := self._unanswered()) and approval.preview.state != "running")
        return self._unanswered().preview

    def answer(self, choice, text="", **more):
        self._answered.add((approval := self.approval()).id)
        return self.call(requests.Answer(approval.id, choice, text, **more))

    def send(self, text="go"):
        self.call(requests.Send(text))

    def finish(self, choice="nobody"):
        """Waits for the turn to end, answering each approval alike, and returns how it ended."""
        # A turn may be long, so only the test's own time limit bounds it.
        while self.until(lambda: self._unanswered() or not self.status.busy, timeout=float("inf")) is not True:
            if choice == "yes" and self.approval().preview:
                self.preview()
            self.answer(choice)
        return self.latest(events.TurnEnded).outcome

    def turn(self, text="go"):
        self.send(text)
        return self.finish()

    def results(self, *calls):
        """Has the model make these calls, and returns what it was told."""
        self._world.model.calls_all(*calls)
        assert self.turn() == "done", self.notes
        return self._world.model.results[-len(calls) :]

    def one_shot(self, prompt, as_json=False):
        """What `harness-tui . PROMPT` would print and exit with."""
        out, err = io.StringIO(), io.StringIO()
        client = OneShot(Host(), Host().open(self.id, self.launch), as_json, fresh=False)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = self._runner.run(client.run(prompt))
        assert "Traceback" not in err.getvalue(), err.getvalue()
        return subprocess.CompletedProcess(prompt, code, out.getvalue(), err.getvalue())

    def plan(self, action, **options):
        return self.call(requests.PlanRestore(action, **options))

    def restore(self, action, **options):
        return self.call(requests.Restore(self.plan(action, **options).token))

    def previewed(self, command):
        """Has the model ask for a command, and returns its preview."""
        self._world.model.calls("bash", command=command)
        self.send()
        return self.preview()

    def keep(self):
        """Presses `k`, and returns what the model was told."""
        assert self.answer("keep")
        self.finish()
        return self._world.model.results[-1]

    def detach(self):
        self._connection.detach()

    def attach(self):
        async def connect():
            self._connection = Connection(Host().open(self.id, self.launch), self.events.append)

        self.run(connect())

    def leave(self):
        """Waits until the session has ended by itself."""
        self.detach()
        self.run(asyncio.wait([self._serving], timeout=PATIENCE))

    def close(self, discard=True):
        async def end():
            await self._connection.quit(discard)
            await self._serving

        if self.is_open:
            with self._exits:
                self.run(end())
