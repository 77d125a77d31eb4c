"""Runs a command or a job of `auto`: in place, confined, under the write watch, with the proxy as its way out."""

import asyncio
import contextlib
import errno
import re
import time
from collections.abc import AsyncIterator, Sequence

from harness_tui.approval.host_gate import HostGate
from harness_tui.approval.pauses import Pauses
from harness_tui.approval.write_guard import Abort, WriteGuard
from harness_tui.background import in_background, uninterrupted
from harness_tui.changes.watch_capture import WatchCapture
from harness_tui.commands.jobs import ShowPorts
from harness_tui.confinement import syscalls
from harness_tui.confinement.denials import Denials, worth_naming
from harness_tui.confinement.linux.listener import Listener
from harness_tui.confinement.network import loopback, proxy, relay
from harness_tui.confinement.network.ports import Published
from harness_tui.confinement.toolchains import is_dispensable
from harness_tui.confinement.writable import Boundary
from harness_tui.errors import HarnessError, explain
from harness_tui.paths import from_home
from harness_tui.policy import rules as rulebook
from harness_tui.policy.command_line import any_command
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import is_secret
from harness_tui.policy.shell import tables
from harness_tui.policy.shell.parser import parse
from harness_tui.process import Sink
from harness_tui.project.virtualenv import activated
from harness_tui.text import some
from harness_tui.tools.base import Turn

_EVICT_EVERY_SECONDS = 60
_LOOKS_AFTER_LISTEN = (0.02, 0.1, 0.5, 2)  # The call is carried out only after the watch has seen it.
_DNS_PORT = 53
_NEEDS_NETWORK = "it needs the network or a port, which are closed here"
_BRIEF_SECONDS = 0.5  # During a longer command, somebody else may well have saved a new secret file.
_SETTLE_SECONDS = 0.05  # After this the result is on its way, and the index can trust the folders' times.


class ConfinedRun:
    def __init__(self, turn: Turn, command: str, file_rules: FileRules, lent: Sequence[str], noun: str) -> None:
        self.started = asyncio.Event()
        self.denials = Denials(self._wake)
        self.abort: Abort | None = None
        self.removed_by_git: set[str] = set()
        self.secret_files: list[str] | None = None  # None if the workspace must be searched for them again.
        self._workspace, self._journal = turn.workspace, turn.journal
        self._in_place = turn.workspace.watching.in_place
        self._refused_hosts = turn.refused_hosts
        self._command = command
        self._file_rules = file_rules
        self._lent = lent
        self._pauses = Pauses(turn.approvals, command, noun)
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._boundary: Boundary | None = None
        self._exit_code: int | None = None
        self._has_ended = self._wanted_network = False
        self._probe: syscalls.BlockedCall | None = None  # It is worth a word only if the command did not do without.
        self._listening: set[int] = set()  # The inodes of its sockets.

    def _wake(self) -> None:
        self._loop.call_soon_threadsafe(self._woken.set)

    def seconds_running(self) -> float:
        """Without the time that it waited for the person. 0 once it has ended."""
        return 0 if self._has_ended else self._pauses.seconds_run

    def _is_lent(self, path: str) -> bool:
        name, rules = from_home(path), self._workspace.project.rules(self._journal.rules)
        is_denied = rulebook.find(rules, "deny", "lend", name) or rulebook.find(rules, "ask", "lend", name)
        is_allowed = rulebook.find(rules, "allow", "lend", name) and not self._file_rules.on_reading.covering(path)
        return name in self._lent or bool(is_allowed and not is_denied)

    async def run(self, watch: WatchCapture, sink: Sink, timeout: float | None) -> int | None:
        """The exit status. None after a time-out, and when there is an `ending`."""
        async with self._way_out() as (gate, env), self._in_place.boundary(env, self._is_lent) as boundary:
            self._boundary, began = boundary, time.monotonic()
            try:
                return await self._run_within(boundary, watch, gate, sink, timeout)
            finally:
                self._note_masks()
                if time.monotonic() < began + _BRIEF_SECONDS:
                    self.secret_files = [*filter(is_secret, list(watch.write_watch.log.seen)), *boundary.secrets]

    @contextlib.asynccontextmanager
    async def _way_out(self) -> AsyncIterator[tuple[HostGate | None, dict[str, str]]]:
        """With the variables that lead to it. Without namespaces there is none."""
        if not self._workspace.sandbox.abilities.namespaces:
            yield None, {}
            return
        network, ports = await self._in_place.network()
        gate = HostGate(self._workspace.project, self._journal, ports, self._pauses, self.denials, self._refused_hosts)
        way_out = proxy.Proxy(gate.permit, lambda reason: self.denials.add("other", reason))
        bound = relay.bind(network.socket_for("127.0.0.1"), "127.0.0.1", 0)
        async with gate.forwards, relay.serving(bound, way_out.serve) as port:
            gate.open_ports.add(("127.0.0.1", port))
            yield gate, proxy.environment(port)

    async def _run_within(
        self, boundary: Boundary, watch: WatchCapture, gate: HostGate | None, sink: Sink, timeout: float | None
    ) -> int | None:
        def end() -> None:
            self._loop.call_soon_threadsafe(shell.cancel)

        def decide(call: syscalls.Syscall) -> int:
            match call:
                case syscalls.ProgramStart():
                    return guard.start(call.pid, self._is_lent)
                case syscalls.WriteCall():
                    return guard.write(call)
                case syscalls.LocalConnectCall():
                    return guard.connect(call)
                case syscalls.ConnectCall() if gate:
                    return self._connect(call, gate, guard.listener)
                case syscalls.ListenCall():
                    self._listening.add(call.inode)
                    self._wake()
                case syscalls.BlockedCall(kind="probe"):
                    self._probe = call
                case syscalls.BlockedCall():
                    self._wanted_network |= call.kind == "network"
                    if not is_dispensable(call.path):
                        self.denials.add_blocked(call)
            return 0

        def started(pid: int) -> None:
            self._pauses.start(pid)
            self.started.set()

        sandbox, specials = self._workspace.sandbox, self._in_place.own_specials
        guard = WriteGuard(
            sandbox, boundary, watch.write_watch, self._file_rules, self._pauses, self.denials, specials, end
        )
        guard.listener = Listener(decide, lambda reason: self.denials.add("other", f"A call failed: {reason}"))
        enforcer = self._in_place.confinement.enforcer
        running = enforcer.run(
            boundary.limits, self._script(boundary), sink, None, started=started, listener=guard.listener
        )
        try:
            async with in_background(running) as shell:
                while not shell.done() and (timeout is None or self._pauses.seconds_run < timeout):
                    await asyncio.wait([shell], timeout=timeout and max(timeout - self._pauses.seconds_run, 0.01))
        finally:
            self._has_ended = True
            self.abort, self.removed_by_git = guard.abort, guard.removed_by_git
            if self.started.is_set():
                self._workspace.background.spawn(uninterrupted(self._look_afterwards(boundary, guard)))
        code = self._exit_code = None if shell.cancelled() or guard.abort else shell.result()
        if code != 0 and self._wanted_network and not self.abort and self._pauses.noun == "command":
            self.abort = Abort(_NEEDS_NETWORK, needs_unconfined=True)
        return None if self.abort else code

    def _script(self, boundary: Boundary) -> str:
        """Until git has compared a mask with its index, `reset --hard` would write the file anew."""
        has_tracked = any(mask.staged for mask in boundary.mask_files.masks.values())
        refreshes = has_tracked and any_command(parse(self._command).commands, tables.REWRITES_WORK_TREE)
        return ("git update-index -q --refresh >/dev/null 2>&1; " if refreshes else "") + activated(self._command)

    def _connect(self, call: syscalls.ConnectCall, gate: HostGate, listener: Listener) -> int:
        address = loopback.as_loopback(call.address)
        if call.port == _DNS_PORT:
            self.denials.add("direct", "looking up a name")
        elif not address and call.port:
            self.denials.add("direct", f"connecting to {call.address} port {call.port}")
            return errno.ENETUNREACH
        elif address and (address, call.port) not in gate.open_ports:
            listener.wait_for(gate.open_way(address, call.port))
        return 0

    async def _look_afterwards(self, boundary: Boundary, guard: WriteGuard) -> None:
        """A hostile program can race the watch, so new files that run something later are looked for too."""
        watching, confined = self._workspace.watching, self._in_place.confinement
        await asyncio.sleep(_SETTLE_SECONDS)
        with contextlib.suppress(HarnessError, OSError):
            if new := await asyncio.to_thread(self._in_place.unannounced, boundary, guard.approved):
                self._journal.note(
                    f"{some(new, 8)} appeared while a command ran, and can make something run later. "
                    "If you did not make that, look at it before you go on.",
                    "warning",
                )
            if guard.wrote_cache and time.monotonic() > watching.evicted_at + _EVICT_EVERY_SECONDS:
                watching.evicted_at = time.monotonic()
                if dropped := await asyncio.to_thread(confined.caches.evict):
                    self._journal.note(f"This project's caches passed cache_mb, so {some(dropped, 8)} was emptied.")

    def remarks(self, output: str = "") -> str:
        """For the model. The chat gets them too, each once in a session."""
        if self._boundary:
            self.denials.add_unseen(self._boundary, f"{self._command}\n{output}")
        if self._probe and re.search("address family not supported|EAFNOSUPPORT", output, re.IGNORECASE):
            self.denials.add_blocked(self._probe)
        self._tell_person()
        return self.denials.for_model()

    def _note_masks(self) -> None:
        if self._boundary:
            self.denials.add_masks(worth_naming(self._boundary.mask_files.read(), self._command, self._exit_code))

    def _tell_person(self) -> None:
        self._note_masks()
        for fact in self.denials.for_person():
            self._workspace.watching.tell(fact)

    async def roll_back(self, watch: WatchCapture) -> str:
        """Says how that went."""
        try:
            left = await watch.roll_back()
        except (HarnessError, OSError) as error:
            return f"Its changes could not be rolled back, so they stay for undo. {explain(error)}"
        return "Its changes were rolled back" + (f", but for {some(left, 8)}." if left else ".")

    async def run_as_job(self, sink: Sink, show_ports: ShowPorts) -> int | None:
        async with self._workspace.watching.watch(self._command, is_job=True) as watch:
            async with self.as_job(show_ports):
                code = await self.run(watch, sink, None)
            if self.abort:
                self.was_ended(self.abort.reason, await self.roll_back(watch))
        return code

    @contextlib.asynccontextmanager
    async def as_job(self, show_ports: ShowPorts) -> AsyncIterator[None]:
        """A job's ports are published, and the person hears of the walls that it meets as it meets them."""
        self._pauses.noun = "job"
        self._woken.set()
        async with in_background(self._follow_job(show_ports)):
            yield
        self._tell_person()

    def was_ended(self, reason: str, outcome: str) -> None:
        self.denials.add("other", f"The job was ended, since {reason.rstrip('.')}. {outcome.rstrip('.')}")
        self._tell_person()

    def news(self, output: str) -> str:
        self._woken.set()
        return self.remarks(output)

    async def _follow_job(self, show_ports: ShowPorts) -> None:
        while not self._workspace.sandbox.abilities.namespaces and await self._woken.wait():
            self._woken.clear()
            self._tell_person()
        _, ports = await self._in_place.network()
        async with contextlib.aclosing(Published(ports)) as published:
            while await self._woken.wait():
                for delay in _LOOKS_AFTER_LISTEN:
                    self._woken.clear()
                    await asyncio.sleep(_LOOKS_AFTER_LISTEN[0])
                    show_ports(await published.only([it for it in ports.inside() if it.inode in self._listening]))
                    self._tell_person()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._woken.wait(), delay)
                        break
