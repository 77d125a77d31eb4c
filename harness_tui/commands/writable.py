"""Runs a command that may write the workspace and nothing else, with the proxy as its only way out."""

import asyncio
import contextlib
import errno
import os
import re
import shlex
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

from harness_tui.approval.host_gate import HostAnswers, HostGate
from harness_tui.approval.write_guard import Abort, WriteGuard
from harness_tui.background import in_background, uninterrupted, wait_at_most
from harness_tui.changes.capture import Capture
from harness_tui.changes.git import trace
from harness_tui.changes.snapshot_capture import SnapshotCapture
from harness_tui.changes.watch.write_watch import WriteWatch
from harness_tui.changes.watch_capture import WatchCapture
from harness_tui.commands.git_fetch import fetching_outside
from harness_tui.commands.job import Job
from harness_tui.confinement import processes
from harness_tui.confinement.denials import worth_naming
from harness_tui.confinement.enforcer import ConfinedCommand, Monitor
from harness_tui.confinement.network import loopback, proxy, relay
from harness_tui.confinement.network.ports import Ports, PublishedPorts
from harness_tui.confinement.syscalls import (
    BlockedCall,
    ConnectCall,
    ListenCall,
    LocalConnectCall,
    ProgramStart,
    Syscall,
    WriteCall,
)
from harness_tui.confinement.toolchains import is_dispensable
from harness_tui.confinement.writable import Boundary, WritableConfinement
from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.paths import from_home
from harness_tui.policy import rules as rulebook
from harness_tui.policy.command_line import any_command
from harness_tui.policy.paths import is_secret
from harness_tui.policy.shell import online_reads, tables
from harness_tui.policy.shell.parser import parse
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

_EVICT_EVERY_SECONDS = 60
_LOOKS_AFTER_LISTEN = (0.02, 0.1, 0.5, 2)  # The call is carried out only after the monitor has seen it.
_DNS_PORT = 53
_NEEDS_NETWORK = "it needs the network or a port, which are closed here"
_GIT_TRACE, _GIT_THAT_FETCHES = "/.harness-tui-trace", "/.harness-tui-git"
_PAUSED = (
    "It stood still for {:.0f} s while the person was asked about a host. If it timed out, run it again: their answer "
    "holds for this turn."
)
_INTERRUPTED = re.compile(r"[Ii]nterrupted system call|\bEINTR\b")
_EINTR_NOTE = (
    "A signal made a call fail with EINTR while the write watch held it. That is not the program's fault, and the "
    "next run of this command does without the watch"
)
_LAST_CALL = "trap ': >/dev/null' EXIT; "  # Only the number of a later call shows that one was missed.
_BRIEF_SECONDS = 0.5  # During a longer command, somebody else may well have saved a new secret file.
_SETTLE_SECONDS = 0.05  # After this the result is on its way, and the index can trust the folders' times.


class WritableRun:
    def __init__(
        self, job: Job, workspace: Workspace, journal: Journal, shared: WritableConfinement, tell: Callable[[], None]
    ) -> None:
        """`tell` shows the person the job's new denials."""
        self._job, self._workspace, self._journal, self._shared, self._tell = job, workspace, journal, shared, tell
        self._is_watched = job.profile.capture == "watch"
        self._monitor: Monitor | None = None
        self._wanted_network = False
        self._probe: BlockedCall | None = None  # Reported only if the command's output shows that it mattered.
        self._listening: set[int] = set()  # The inodes of the command's sockets.

    def _is_lent(self, path: str) -> bool:
        name, rules, command = from_home(path), self._workspace.rules(), self._job.command
        is_denied = rulebook.find(rules, "deny", "lend", name) or rulebook.find(rules, "ask", "lend", name)
        is_allowed = rulebook.find(rules, "allow", "lend", name) and not command.file_rules.on_reading.covering(path)
        return name in command.lent or bool(is_allowed and not is_denied)

    async def run(self, script: str, capture: Capture | None, answers: HostAnswers) -> int | None:
        job, watch = self._job, capture.write_watch if isinstance(capture, WatchCapture) else None
        async with contextlib.AsyncExitStack() as stack:
            gate, env = await stack.enter_async_context(self._way_out(answers))
            boundary = await stack.enter_async_context(self._shared.boundary(env, self._is_lent, self._is_watched))
            job.explain, job.mask_objects = partial(self._explain, boundary), boundary.mask_files.object_names
            job.new_protected = partial(self._shared.new_protected_files, boundary, (), False) if not watch else list
            limits, fds, began = boundary.limits, [], time.monotonic()
            if isinstance(capture, SnapshotCapture):
                os.close(os.open(capture.git_trace, os.O_CREAT | os.O_EXCL, 0o600))
                limits = limits._replace(writable={**limits.writable, _GIT_TRACE: capture.git_trace})
                script = trace.traced(script, _GIT_TRACE)
            if any(map(online_reads.fetches, parse(job.command.text).commands)):
                folder, fd = await stack.enter_async_context(fetching_outside(self._workspace, job))
                place = _GIT_THAT_FETCHES if self._workspace.sandbox.abilities.namespaces else folder
                limits, fds = limits._replace(given={**limits.given, place: folder}), [fd]
                script = f"PATH={shlex.quote(place)}:$PATH; {script}"
            try:
                code = job.exit_code = await self._run_within(
                    boundary._replace(limits=limits), script, fds, watch, gate
                )
            finally:
                if job.exit_code and gate and gate.waited >= 1:
                    job.notes.append(_PAUSED.format(gate.waited))
                job.explain("")  # While the masks still exist.
                job.denials.add_dropped(boundary)
                if watch and time.monotonic() < began + _BRIEF_SECONDS:
                    job.secret_files = [*filter(is_secret, list(watch.log.seen)), *boundary.secrets]
        if code != 0 and self._wanted_network and not (job.abort or job.in_background):
            job.abort = Abort(_NEEDS_NETWORK, needs_unconfined=True)
        return None if job.abort else code

    @contextlib.asynccontextmanager
    async def _way_out(self, answers: HostAnswers) -> AsyncIterator[tuple[HostGate | None, dict[str, str]]]:
        """Serves the proxy, and yields its gate and variables. Without namespaces there is no proxy."""
        if not self._workspace.sandbox.abilities.namespaces:
            async with in_background(self._follow_in_background(None)):
                yield None, {}
            return
        job, (network, ports) = self._job, await self._shared.network()
        gate = HostGate(self._workspace.project, self._journal, ports, job.pauses, job.denials, answers)
        way_out = proxy.Proxy(gate.permit, partial(job.denials.add, "other"))
        bound = relay.bind(network.socket_for("127.0.0.1"), "127.0.0.1", 0)
        async with gate.forwards, relay.serving(bound, way_out.serve) as port:
            gate.open_ports.add(("127.0.0.1", port))
            if not self._is_watched:
                job.stirred.set()
                await gate.forward_all_services()
            async with in_background(self._follow_in_background(ports)):
                yield gate, proxy.environment(port, self._shared.confinement.environment())

    async def _run_within(
        self, boundary: Boundary, script: str, fds: list[int], watch: WriteWatch | None, gate: HostGate | None
    ) -> int | None:
        job, timeout, loop = self._job, self._job.command.timeout, asyncio.get_running_loop()

        def decide(call: Syscall) -> int:
            match call:
                case ProgramStart():
                    return guard.start(call.pid, self._is_lent)
                case WriteCall():
                    return guard.write(call)
                case LocalConnectCall():
                    return guard.connect(call)
                case ConnectCall() if gate:
                    return self._connect(call, gate, monitor)
                case ListenCall():
                    self._listening.add(call.inode)
                    loop.call_soon_threadsafe(job.stirred.set)
                case BlockedCall(kind="probe"):
                    self._probe = call
                case BlockedCall():
                    self._wanted_network |= call.kind == "network"
                    if not is_dispensable(call.path):
                        job.denials.add_blocked(call)
            return 0

        def started(pid: int) -> None:
            job.pauses.start(pid)
            job.started.set()

        def end() -> None:
            loop.call_soon_threadsafe(shell.cancel)

        monitor = Monitor(decide, lambda reason: job.denials.add("other", f"A call failed: {reason}"))
        monitor.sees_writes = self._is_watched  # It still judges each git command that starts.
        self._monitor = None if self._shared.confinement.support.no_watch else monitor
        sandbox, rules, specials = self._workspace.sandbox, job.command.file_rules, self._shared.own_specials
        guard = WriteGuard(sandbox, boundary, watch, rules, job.pauses, job.denials, specials, monitor, end)

        async def run() -> int | None:
            with job.input.handed_over() if job.input else contextlib.nullcontext(("", list[int]())) as (start, own):
                whole = start + _LAST_CALL + self._refresh(boundary) + script
                invocation = ConfinedCommand(whole, job.take_output, None, [*fds, *own], started, self._monitor)
                return await self._shared.confinement.enforcer.run(boundary.limits, invocation)

        try:
            async with in_background(run()) as shell:
                while not shell.done() and (timeout is None or job.pauses.seconds_run < timeout):
                    await asyncio.wait([shell], timeout=timeout and max(timeout - job.pauses.seconds_run, 0.01))
        finally:
            job.has_exited, job.abort, job.removed_by_git = True, guard.abort, guard.removed_by_git
            if job.started.is_set():
                self._workspace.background.spawn(uninterrupted(self._look_afterwards(boundary, guard)))
        return None if shell.cancelled() or guard.abort else shell.result()

    def _refresh(self, boundary: Boundary) -> str:
        """Until git has compared a mask with its index, `reset --hard` would write the file anew."""
        has_tracked = any(mask.staged for mask in boundary.mask_files.masks.values())
        refreshes = has_tracked and any_command(parse(self._job.command.text).commands, tables.REWRITES_WORK_TREE)
        return "git update-index -q --refresh >/dev/null 2>&1; " if refreshes else ""

    def _connect(self, call: ConnectCall, gate: HostGate, monitor: Monitor) -> int:
        address = loopback.as_loopback(call.address)
        if call.port == _DNS_PORT:
            self._job.denials.add("direct", "looking up a name")
        elif not address and call.port:
            self._job.denials.add("direct", f"connecting to {call.address} port {call.port}")
            return errno.ENETUNREACH
        elif address and (address, call.port) not in gate.open_ports:
            monitor.wait_for(gate.open_way(address, call.port))
        return 0

    async def _look_afterwards(self, boundary: Boundary, guard: WriteGuard) -> None:
        """A hostile program can race the monitor, so new protected files are looked for too."""
        shared = self._shared
        await asyncio.wait([self._job.task])  # The search would slow the recording of the changes.
        await asyncio.sleep(_SETTLE_SECONDS)
        with contextlib.suppress(HarnessError, OSError):
            look = partial(shared.new_protected_files, boundary, guard.approved, True)
            if self._is_watched and (new := await asyncio.to_thread(look)):
                self._journal.note(
                    f"{some(new, 8)} appeared while a command ran, and can make code run later. "
                    "If you did not make that, look at it before you go on.",
                    "warning",
                )
            may_have_grown = guard.wrote_cache or not self._is_watched
            if may_have_grown and time.monotonic() > shared.evicted_at + _EVICT_EVERY_SECONDS:
                shared.evicted_at = time.monotonic()
                if dropped := await asyncio.to_thread(shared.confinement.caches.evict):
                    self._journal.note(
                        f"This project's caches outgrew the setting cache_mb, so {some(dropped, 8)} was emptied."
                    )

    def _explain(self, boundary: Boundary, output: str) -> None:
        job, text = self._job, self._job.command.text
        job.denials.add_masks(worth_naming(boundary.mask_files.read(), text, job.exit_code))
        job.denials.add_unseen(boundary, f"{text}\n{output}")
        job.denials.add_failure(boundary, text, output, job.exit_code)
        if not self._is_watched:
            job.denials.add_unwatched(output)
        elif self._has_failed_with_eintr(output):
            self._shared.failed_with_eintr.add(text)
            job.denials.add("other", _EINTR_NOTE)
        if self._probe and re.search("address family not supported|EAFNOSUPPORT", output, re.IGNORECASE):
            job.denials.add_blocked(self._probe)

    def _has_failed_with_eintr(self, output: str) -> bool:
        """Landlock cannot do without the listener."""
        has_missed_call = (
            self._monitor and self._monitor.has_missed_call and self._workspace.sandbox.abilities.namespaces
        )
        return bool(has_missed_call and not self._job.abort and _INTERRUPTED.search(output))

    async def _follow_in_background(self, ports: Ports | None) -> None:
        """A job in the background has its ports published, and the person hears of its denials as they come."""
        job = self._job
        async with contextlib.aclosing(PublishedPorts(ports)) if ports else contextlib.nullcontext() as published:
            while await job.stirred.wait():
                job.stirred.clear()
                for delay in _LOOKS_AFTER_LISTEN if job.in_background else ():
                    await asyncio.sleep(_LOOKS_AFTER_LISTEN[0])
                    if ports and published:
                        if not self._is_watched:
                            self._listening = processes.sockets(job.pauses.processes())
                        job.ports = await published.only([it for it in ports.inside() if it.inode in self._listening])
                        job.listens_at = tuple(inside for inside, _ in job.ports) or job.listens_at
                        job.on_ports()
                    self._tell()
                    with contextlib.suppress(TimeoutError):
                        await wait_at_most(job.stirred.wait(), delay)
                        break
                if job.in_background and not self._is_watched:  # Nothing will say that it has begun to listen.
                    job.stirred.set()
