"""Passes one client's requests to its session on the far side, and the session's events back.

What the person chooses is noted on its way out. What could act on this machine is rewritten on its way in.
"""

import asyncio
import contextlib
from typing import Any

from msgspec.structs import replace

from harness_tui.background import Background, in_background
from harness_tui.confinement.network.relay import Stream
from harness_tui.errors import HarnessError, explain
from harness_tui.protocol import events, requests, task_options, wire
from harness_tui.protocol.tunnel import FarSession, OpenSession
from harness_tui.remote.near.accounts import NearAccounts
from harness_tui.remote.near.approvals import ShownApprovals
from harness_tui.remote.near.dialer import Dialer
from harness_tui.remote.near.outbox import Outbox
from harness_tui.remote.near.redaction import public_url
from harness_tui.remote.near.state import NearState

_FOR_THE_MODEL = (
    requests.Send
    | requests.SideQuestion
    | requests.PlanTask
    | requests.Compact
    | requests.SendComments
    | requests.AskReviewer
    | requests.DraftMessage
    | requests.DraftLanding
    | requests.HandOver
    | requests.PlanPullRequest
)
# The person may want a key in a command or a file there. In any other request, it is blanked.
_SENT_AS_TYPED = requests.RunUserCommand | requests.CheckIn | requests.Resolve


class SessionFilter:
    def __init__(
        self, state: NearState, dialer: Dialer, asked: OpenSession, found: FarSession, client: Stream, session: Stream
    ) -> None:
        self._state, self._dialer, self._client, self._session = state, dialer, client, session
        self._login = found.login
        self._starts_task = asked.launch.role == "task"  # The far side has written the message.
        self._accounts = NearAccounts(state, self._switch)
        self._approvals = ShownApprovals(state.permissions, dialer.address, found.launcher)
        self._outbox = Outbox(dialer, session[1], self._tell, asked.id)
        self._answering = Background()
        self._status = events.Status()
        self._ports: dict[int, int] = {}

    async def run(self) -> None:
        self._dialer.listeners.append(self._connection_changed)
        try:
            async with in_background(self._pass_events(self._session[0])):
                while (line := await self._client[0].readline()).endswith(b"\n"):
                    message = wire.parse(line)
                    await self._take(message["id"], wire.to_request(message["request"]))
        finally:
            self._dialer.listeners.remove(self._connection_changed)
            self._session[1].close()
            self._accounts.close()
            self._state.forwards.forward(self, ())
            await self._answering.cancel_all()

    def _tell(self, message: object) -> None:
        if not self._client[1].is_closing():
            self._client[1].write(wire.encode(message))

    async def _take(self, number: int, request: requests.Request[Any]) -> None:
        try:
            if self._accounts.takes(request):
                self._answering.spawn(self._answer_here(number, request))
                return
            line = wire.encode({"id": number, "request": await self._for_far_side(request)})
        except (HarnessError, OSError) as error:
            self._tell({"id": number, "error": explain(error)})
            return
        is_command = isinstance(request, requests.Answer) and request.choice == "edit"
        as_typed = is_command or isinstance(request, _SENT_AS_TYPED)
        await self._outbox.send(number, request, line if as_typed else self._state.redactor.blank(line))

    async def _answer_here(self, number: int, request: requests.Request[Any]) -> None:
        try:
            self._tell({"id": number, "reply": await self._accounts.answer(request, self._status.base_url)})
        except (HarnessError, OSError) as error:
            self._tell({"id": number, "error": explain(error)})

    async def _switch(self, request: requests.Switch) -> None:
        """The client has no request of this number, and sees the new model in the status."""
        await self._update_copies()
        await self._take(-1, request)

    async def _update_copies(self) -> None:
        """A failure does not hold up a message. The session then has the files of the last time."""
        with contextlib.suppress(HarnessError):
            async with self._dialer.while_up():
                await self._state.copies.update()

    async def _for_far_side(self, request: requests.Request[Any]) -> requests.Request[Any]:
        state, server = self._state, self._status.base_url
        if isinstance(request, _FOR_THE_MODEL) and not self._starts_task:
            state.budget.renew()
        match request:
            case requests.Hello():
                return replace(request, environment=self._login)
            case requests.Send():
                await self._update_copies()
                for model in state.copies.subagent_models:
                    state.choose_by_name(model, server)
            case requests.Switch(base_url=str(url)) if url:
                return replace(request, base_url=public_url(url))
            case requests.Switch(model=str(model)):
                state.choose_by_name(model, server)
            case requests.PlanTask() if models := task_options.split(request.text)[0].get("model"):
                state.choose_by_name(models, server)
            case requests.Answer():
                return self._approvals.for_session(request)
            case requests.RemoveRule():
                state.permissions.remove(request.rule)
        return request

    async def _pass_events(self, session: asyncio.StreamReader) -> None:
        with contextlib.closing(self._client[1]), contextlib.suppress(OSError, ValueError, wire.WireError):
            while (line := await session.readline()).endswith(b"\n"):
                message = wire.parse(line)
                if "type" in message:
                    self._tell(self._for_client(wire.to_event(message)))
                elif self._outbox.takes_reply(message.get("id")):
                    self._tell(message)
                await self._client[1].drain()

    def _for_client(self, event: events.Event) -> events.Event:
        match event:
            case events.Status():
                self._status = self._with_ports_here(event)
                return self._status_here()
            case events.Notice() | events.Toast():
                return replace(event, text=self._dialer.address.in_hints(event.text))
            case events.ApprovalChanged():
                return events.ApprovalChanged(self._approvals.for_client(event.approval))
        return event

    def _with_ports_here(self, status: events.Status) -> events.Status:
        here = self._state.forwards.forward(self, (port for job in status.jobs for _, port in job.ports))
        for port in here.keys() - self._ports.keys():
            self._tell(events.Toast(f"Port {port} of {self._dialer.address.host} is at 127.0.0.1:{here[port]} here."))
        self._ports = here
        jobs = (
            replace(job, ports=tuple((inside, here[port]) for inside, port in job.ports if port in here))
            for job in status.jobs
        )
        return replace(status, jobs=tuple(jobs))

    def _status_here(self) -> events.Status:
        return replace(self._status, host=self._dialer.address.host, link=self._dialer.trouble or self._status.link)

    def _connection_changed(self) -> None:
        self._tell(self._status_here())
        self._outbox.follow_connection()
