"""The session's socket: greets clients, routes their requests, and decides when the process ends."""

import asyncio
import contextlib
import os
import socket
import struct
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from harness_tui.background import wait_at_most
from harness_tui.clock import Clock
from harness_tui.errors import HarnessError, UsageError, explain
from harness_tui.fs import disk
from harness_tui.protocol import events, requests, wire
from harness_tui.protocol.data import CopyOutcome, Launch
from harness_tui.session import cleanup, routes
from harness_tui.session.client import Client
from harness_tui.session.session import Session
from harness_tui.store import catalog

_GREETING_SECONDS = 20
_TASK_IDLE_SECONDS = 30


def _is_owner(writer: asyncio.StreamWriter) -> bool:
    """The folder's permissions are the only check where the system does not name the peer."""
    if sys.platform != "linux":
        return True
    credentials = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("3i", credentials)[1] == os.getuid())


def _take_variables(client: Client, names: Iterable[str]) -> None:
    for name in client.login.keys() & names:
        os.environ.pop(name, None)
        os.environ.update({name: client.login[name]} if client.login[name] else {})


class SessionServer:
    def __init__(self, session_id: str, lock: int, listener: socket.socket, clock: Clock) -> None:
        self._clock = clock
        self._id = session_id
        self._lock = lock
        self._listener = listener
        self._clients: set[Client] = set()  # Only clients that have said hello.
        self._session: Session | None = None
        self._closed: events.Closed | None = None
        self._discard = False
        self._sending: set[asyncio.Task[None]] = set()  # Messages that wait for the sandbox to start.
        self._met_client = asyncio.Event()
        self._has_person = asyncio.Event()
        self._changed = asyncio.Event()

    async def run(self, launch: Launch, first: socket.socket) -> None:
        catalog.sign_lock(self._lock)
        try:
            self._session = Session(self._id, launch, self._broadcast, self._clock)
            self._session.background.spawn(self._start(self._session))
            self._session.background.spawn(self._load_model(self._session))
        except (HarnessError, OSError) as error:
            self.close(error)
        server = await asyncio.start_unix_server(self._serve, sock=self._listener, limit=wire.MAX_LINE)
        streams = await asyncio.open_unix_connection(sock=first, limit=wire.MAX_LINE)
        self._first = asyncio.create_task(self._serve(*streams))
        with contextlib.suppress(TimeoutError):
            await wait_at_most(self._met_client.wait(), _GREETING_SECONDS)
        await self._until_done()
        server.close()
        catalog.socket_of(self._id).unlink(missing_ok=True)
        closed = self._closed or events.Closed()
        try:
            if self._session:
                await self._session.end(self._discard)
            elif not catalog.log_of(self._id).exists():
                disk.remove_tree(catalog.folder_of(self._id))
        except (HarnessError, OSError) as error:
            closed = closed if closed.error else events.Closed(explain(error))
        os.close(self._lock)
        self._broadcast(closed)
        # Clients hang up first. A request written to a closed socket would fail before they had read why it closed.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._clients:
                    self._changed.clear()
                    await self._changed.wait()

    async def _start(self, session: Session) -> None:
        try:
            await session.start()
        except Exception as error:
            traceback.print_exc()
            self.close(error)
            return
        await self._met_client.wait()
        workspace = session.workspace
        await cleanup.sweep(workspace.project.launch.folder, workspace.undo_store.cap, session.journal.live)

    async def _load_model(self, session: Session) -> None:
        """A session that is opened only for an undo or a landing needs no model."""
        await self._has_person.wait()
        if session.journal.choice.model:
            session.model.load()

    def close(self, error: Exception | None = None) -> None:
        self._closed = self._closed or events.Closed(explain(error) if error else "", isinstance(error, UsageError))
        self._changed.set()

    def _has_work(self, session: Session) -> bool:
        status = session.journal.live.status
        return status.busy or bool(self._sending) or bool(status.running_jobs or status.subagents)

    async def _until_done(self) -> None:
        while not self._closed and (session := self._session):
            self._changed.clear()
            needed = self._clients or self._has_work(session)
            patience = session.workspace.project.settings.idle_minutes * 60 if session.journal.summary.messages else 1
            patience = min(patience, _TASK_IDLE_SECONDS) if session.workspace.is_task else patience
            try:
                await wait_at_most(self._changed.wait(), None if needed else patience)
            except TimeoutError:
                self.close()

    def _broadcast(self, event: events.Event) -> None:
        line = wire.encode(event) if self._clients else b""
        for client in self._clients:
            client.write(line)
        if not self._clients and isinstance(event, events.Status):
            self._changed.set()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Client(writer)
        try:
            while _is_owner(writer) and (line := await reader.readline()):
                number = None
                try:
                    message = wire.parse(line)
                    number = message.get("id") if isinstance(message.get("id"), int) else None
                    self._dispatch(client, number, wire.to_request(message.get("request")))
                except HarnessError as error:
                    client.write(wire.encode({"id": number, "error": str(error)}))
        except (OSError, ValueError):
            pass  # The client went away, or sent a line that is too long.
        finally:
            self._clients.discard(client)
            client.close()
            self._met_client.set()
            self._changed.set()

    def _dispatch(self, client: Client, number: int | None, request: requests.Request[Any]) -> None:
        session, reply = self._session, None
        if isinstance(request, requests.WatchFolders | requests.Send):
            self._has_person.set()
        if isinstance(request, requests.Answer | requests.Send | requests.Switch):
            _take_variables(client, [requests.TUNNEL])  # Only that machine knows what the person has chosen.
        if isinstance(request, requests.Hello):
            self._greet(client, request)
        elif client not in self._clients:
            raise HarnessError("Send Hello first.")
        elif session is None or self._closed:
            return  # The client is about to hear why.
        elif isinstance(request, requests.Quit):
            self._discard = request.discard
            self.close()
        elif isinstance(request, requests.Leave):
            reply = len(self._clients) == 1 and not self._has_work(session)
            if reply:
                self.close()
        else:
            answering = session.background.spawn(self._answer(session, client, number, request))
            if isinstance(request, requests.Send):
                self._sending.add(answering)
                answering.add_done_callback(self._sent)
            return
        client.write(wire.encode({"id": number, "reply": reply}))

    def _sent(self, answering: "asyncio.Task[None]") -> None:
        self._sending.discard(answering)
        self._changed.set()

    def _greet(self, client: Client, hello: requests.Hello) -> None:
        if hello.protocol != wire.PROTOCOL:
            raise HarnessError(
                f"This session was started by another version of harness-tui. End it with `kill {os.getpid()}`, "
                f"which keeps its work, and then run `harness-tui --resume {self._id}`."
            )
        client.login = hello.environment
        _take_variables(client, requests.LOGIN_VARIABLES)
        self._clients.add(client)
        self._met_client.set()
        self._changed.set()
        if (session := self._session) and not self._closed:
            client.write(b"".join(map(wire.encode, session.greeting())))

    async def _answer(
        self, session: Session, client: Client, number: int | None, request: requests.Request[Any]
    ) -> None:
        try:
            message = {"id": number, "reply": await routes.answer(session, client, request)}
        except Exception as error:
            if not isinstance(error, HarnessError | OSError):
                traceback.print_exc()
            message = {"id": number, "error": explain(error)}
        client.write(wire.encode(message))
        if isinstance(reply := message.get("reply"), CopyOutcome) and reply.ends_session:
            self._discard = True
            self.close()
