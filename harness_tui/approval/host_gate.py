"""Decides which hosts and ports one confined command reaches, asking the person about each that is new."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from harness_tui.approval.approvals import refusal_in, remember_rules
from harness_tui.approval.pauses import Pauses
from harness_tui.confinement.denials import Denials
from harness_tui.confinement.network import registries
from harness_tui.confinement.network.loopback import Listening
from harness_tui.confinement.network.ports import Ports
from harness_tui.journal.journal import Journal
from harness_tui.policy.hosts import THIS_MACHINE, Destination, is_private, judge_host
from harness_tui.policy.package_managers import PackageManager
from harness_tui.policy.verdict import Verdict
from harness_tui.project.project import Project
from harness_tui.protocol.requests import Answer
from harness_tui.text import some


class HostAnswers:
    """The answers of one turn. A yes to a private service, such as a database, holds only for the same command."""

    def __init__(self) -> None:
        self._refusals: dict[tuple[str, int, str], str] = {}

    def add(self, hosts: Iterable[Destination], command: str, refusal: str) -> None:
        for host, port, _ in hosts:
            self._refusals[host, port, command if is_private(host) and not refusal else ""] = refusal

    def get(self, wanted: Destination, command: str) -> str | None:
        """The refusal, or "" for a yes. None if the person has not been asked."""
        host, port, _ = wanted
        return self._refusals.get((host, port, ""), self._refusals.get((host, port, command)))


@dataclass
class HostGate:
    _project: Project
    _journal: Journal
    _ports: Ports
    _pauses: Pauses
    _denials: Denials
    _answers: HostAnswers

    def __post_init__(self) -> None:
        self.forwards = contextlib.AsyncExitStack()  # Closed when the command ends.
        self.open_ports: set[tuple[str, int]] = set()  # Connections to these need no further check.
        self.waited = 0.0  # The seconds for which the command stood still.
        self._registries: list[tuple[PackageManager, Destination, str, Answer]] = []  # Allowed, and not yet looked at.
        self._one_at_a_time = asyncio.Lock()

    def _judge(self, wanted: Destination) -> Verdict:
        return judge_host(wanted, self._journal.choice.mode, self._project.rules(self._journal.rules))

    async def permit(self, wanted: Destination) -> bool:
        if wanted.host == "localhost":
            wanted = wanted._replace(host=THIS_MACHINE)
        verdict = self._judge(wanted)
        refusal = verdict.reason if verdict.decision == "refuse" else ""
        if verdict.decision == "ask":
            async with self._one_at_a_time:
                refusal = await self._answer_for(wanted)
        if refusal:
            self._denials.add("other", f"Blocked: connecting to {wanted}, since {refusal.rstrip('.')}")
        return not refusal

    def _answer_to(self, wanted: Destination) -> str | None:
        return self._answers.get(wanted, self._pauses.command)

    async def _answer_for(self, wanted: Destination) -> str:
        if self._answer_to(wanted) is None and self._judge(wanted).rules:
            await self._follow_registries()
        if (refusal := self._answer_to(wanted)) is not None:
            return refusal
        verdict = self._judge(wanted)  # The person may have saved a rule meanwhile.
        if verdict.decision == "ask":
            return await self._ask(wanted._replace(name=""), verdict)
        return verdict.reason if verdict.decision == "refuse" else ""

    async def _ask(self, wanted: Destination, verdict: Verdict) -> str:
        """A package manager's other registries are offered with it, unless a rule has something to say of them."""
        manager = registries.running_manager(self._pauses.processes()) if verdict.rules else None
        indexes = registries.configured(manager, wanted, self._project.launch.folder, os.environ) if manager else {}
        others = [other for other in indexes if other != wanted and self._judge(other).rules]
        offered = [wanted, *(other for other in others if self._answer_to(other) is None)]
        if offered[1:]:
            verdict = replace(verdict, rules=tuple(host.rule for host in offered))
            verdict = replace(verdict, reason=f"{verdict.reason}. The other hosts are registries in its settings")
        if manager and manager.pointer:
            verdict = replace(verdict, reason=f"{verdict.reason}. A registry's own download host is allowed with it")
        if not is_private(wanted.host):
            verdict = replace(verdict, reason=f"{verdict.reason}. Your answer holds for this turn")
        title = f"Let this {self._pauses.noun} reach {some(list(map(str, offered)), 6)}?"
        began = time.monotonic()
        with self._pauses.frozen():
            answer = await self._pauses.ask(title, verdict)
        self.waited += time.monotonic() - began
        remember_rules(answer, verdict.rules, self._project, self._journal)
        refusal = refusal_in(answer, verdict)
        self._answers.add(offered, self._pauses.command, refusal)
        if not refusal and manager and manager.pointer:
            self._registries += [(manager, host, indexes.get(host, ""), answer) for host in offered]
        return refusal

    async def _follow_registries(self) -> None:
        while self._registries:
            manager, registry, index, answer = self._registries.pop()
            named = await asyncio.to_thread(registries.download_hosts, manager, registry, index)
            # An index that names many hosts, as a mirror of links does, vouches for none of them.
            if len(new := [host for host in named if self._answer_to(host) is None and self._judge(host).rules]) == 1:
                self._answers.add(new, self._pauses.command, "")
                remember_rules(answer, (new[0].rule,), self._project, self._journal)
                self._journal.note(f"Allowed {new[0]}, where {registry} keeps its downloads.")

    async def open_way(self, address: str, port: int) -> None:
        """Before a connection to a loopback address, which means the person's machine if nothing listens inside."""
        if any(found.port == port for found in self._ports.inside()):
            self.open_ports.add((address, port))
        elif (service := self._ports.outside(port)) and await self.permit(Destination(THIS_MACHINE, port)):
            await self._borrow(service, address)

    async def forward_all_services(self) -> None:
        """Without the write watch no connection is seen beforehand, so each service is asked about once it is used."""
        for service in self._ports.services():
            await self._borrow(service, service.address)

    async def _borrow(self, service: Listening, address: str) -> None:
        with contextlib.suppress(OSError):  # Something inside has taken the port meanwhile, or there is no IPv6.
            await self.forwards.enter_async_context(self._ports.lent(service, address, self.permit))
            self.open_ports.add((address, service.port))
