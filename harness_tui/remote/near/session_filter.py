"""Passes one client's requests to its session on the far side, and the session's events back.

What the person chooses is noted on its way out. What could act on this machine is rewritten on its way in.
"""

import asyncio
import contextlib
import re
import shlex
from typing import Any

from msgspec.structs import replace

from harness_tui.background import Background, in_background
from harness_tui.confinement.network.relay import Stream
from harness_tui.errors import HarnessError, explain
from harness_tui.protocol import events, requests, wire
from harness_tui.protocol.data import Approval
from harness_tui.protocol.tunnel import FarSession
from harness_tui.remote.near.accounts import NearAccounts
from harness_tui.remote.near.dialler import Dialler
from harness_tui.remote.near.forwards import PortForwards
from harness_tui.remote.near.keys import public_url
from harness_tui.remote.near.own_files import OwnCopies
from harness_tui.remote.near.person import Person

_MODEL_OPTION = re.compile(r"""--model(?:=|\s+)['"]?([^\s'"]+)""")
_LEAVING = requests.Interrupt | requests.Leave | requests.Quit
_USING_THE_MODEL = (
    requests.Send
    | requests.SideQuestion
    | requests.Compact
    | requests.SendComments
    | requests.AskReviewer
    | requests.DraftMessage
    | requests.DraftLanding
    | requests.HandOver
    | requests.PlanPullRequest
)


class SessionFilter:
    def __init__(
        self, person: Person, dialler: Dialler, copies: OwnCopies, forwards: PortForwards, found: FarSession
    ) -> None:
        self._person, self._dialler, self._copies, self._forwards = person, dialler, copies, forwards
        self._found = found
        self._accounts = NearAccounts(person, self._switch)
        self._answering = Background()
        self._status = events.Status()
        self._shown: Approval | None = None
        self._leaving: dict[int, requests.Request[Any]] = {}  # By id, those that have no reply yet.
        self._ports: dict[int, int] = {}

    async def run(self, client: Stream, session: Stream) -> None:
        self._client, self._session = client[1], session[1]
        self._dialler.listeners.append(self._connection_changed)
        try:
            async with in_background(self._pass_events(session[0])):
                while (line := await client[0].readline()).endswith(b"\n"):
                    message = wire.parse(line)
                    await self._take(message["id"], wire.to_request(message["request"]))
        finally:
            self._dialler.listeners.remove(self._connection_changed)
            self._session.close()
            self._accounts.close()
            self._forwards.only(self, ())
            await self._answering.cancel_all()

    def _tell(self, message: object) -> None:
        if not self._client.is_closing():
            self._client.write(wire.encode(message))

    async def _take(self, number: int, request: requests.Request[Any]) -> None:
        try:
            if self._accounts.takes(request):
                self._answering.spawn(self._answer_here(number, request))
                return
            line = wire.encode({"id": number, "request": await self._for_far_side(request)})
        except (HarnessError, OSError) as error:
            self._tell({"id": number, "error": explain(error)})
            return
        self._session.write(self._person.keys.blank(line) if isinstance(request, requests.Send) else line)
        if isinstance(request, _LEAVING):
            self._leaving[number] = request
            self._let_leave()

    async def _answer_here(self, number: int, request: requests.Request[Any]) -> None:
        try:
            self._tell({"id": number, "reply": await self._accounts.answer(request, self._status.base_url)})
        except (HarnessError, OSError) as error:
            self._tell({"id": number, "error": explain(error)})

    async def _switch(self, request: requests.Switch) -> None:
        await self._update_copies()
        await self._take(-1, request)

    async def _update_copies(self) -> None:
        """A failure does not hold up a message. The session then has the files of the last time."""
        with contextlib.suppress(HarnessError):
            async with self._dialler.while_up():
                await self._copies.update()

    async def _for_far_side(self, request: requests.Request[Any]) -> requests.Request[Any]:
        person, server = self._person, self._status.base_url
        if isinstance(request, _USING_THE_MODEL):
            person.permissions.renew_budget()
        match request:
            case requests.Hello():
                return replace(request, environment=self._found.login)
            case requests.Send():
                await self._update_copies()
                for model in self._copies.subagent_models:
                    person.choose_beside(model, server)
            case requests.Switch(base_url=str(url)) if url:
                return replace(request, base_url=public_url(url))
            case requests.Switch(model=str(model)):
                person.choose_beside(model, server)
            case requests.PlanTask():
                for models in _MODEL_OPTION.findall(request.text):
                    person.choose_beside(models, server)
            case requests.Answer() if self._shown and self._shown.id == request.approval_id:
                person.permissions.note_answer(self._shown, request)
            case requests.RemoveRule():
                person.permissions.remove(request.rule)
        return request

    async def _pass_events(self, session: asyncio.StreamReader) -> None:
        with contextlib.closing(self._client), contextlib.suppress(OSError, ValueError, wire.WireError):
            while (line := await session.readline()).endswith(b"\n"):
                message = wire.parse(line)
                if "type" in message:
                    self._tell(self._for_client(wire.to_event(message)))
                elif isinstance(number := message.get("id"), int):
                    self._leaving.pop(number, None)
                    self._client.write(line)
                await self._client.drain()

    def _for_client(self, event: events.Event) -> events.Event:
        if isinstance(event, events.Status):
            self._status = self._with_ports_here(event)
            return self._status_here()
        if not isinstance(event, events.ApprovalChanged):
            return event
        approval, shown = event.approval, self._shown
        if approval and shown and approval.id == shown.id and "access" in (approval.kind, shown.kind):
            approval = shown  # It must not change under the person's finger.
        self._shown = approval
        if approval and approval.kind == "terminal":
            script = f"exec {shlex.join([*self._found.launcher, *approval.argv])}"
            approval = replace(approval, argv=tuple(self._dialler.address.running(script, "-t", "-q")))
        return events.ApprovalChanged(approval)

    def _with_ports_here(self, status: events.Status) -> events.Status:
        known, ports = self._ports, self._forwards.only(self, (port for job in status.jobs for _, port in job.ports))
        self._ports = ports
        for port in ports.keys() - known.keys():
            self._tell(events.Toast(f"Port {port} of {self._dialler.address.host} is at 127.0.0.1:{ports[port]} here."))
        jobs = (replace(job, ports=tuple((own, ports[p]) for own, p in job.ports if p in ports)) for job in status.jobs)
        return replace(status, jobs=tuple(jobs))

    def _status_here(self) -> events.Status:
        return replace(self._status, host=self._dialler.address.host, link=self._dialler.trouble or self._status.link)

    def _connection_changed(self) -> None:
        self._tell(self._status_here())
        self._let_leave()

    def _let_leave(self) -> None:
        """Nobody has to wait for the connection in order to quit. The session gets these requests once it is back."""
        while self._dialler.trouble and self._leaving:
            request = self._leaving.pop(number := next(iter(self._leaving)))
            self._tell({"id": number, "reply": False if isinstance(request, requests.Leave) else None})
            if isinstance(request, requests.Quit):
                self._tell(events.Closed())
