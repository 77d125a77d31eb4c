"""Keeps the tunnel connected over the person's ssh, and says why when it is not."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from harness_tui.background import wait_at_most
from harness_tui.confinement.network.relay import Stream
from harness_tui.errors import HarnessError
from harness_tui.paths import config_folder, hashed
from harness_tui.protocol import requests, tunnel, wire
from harness_tui.remote.install.bootstrap_connection import BootstrapConnection, LoginError
from harness_tui.remote.install.bundle import Bundle
from harness_tui.remote.tunnel import Tunnel
from harness_tui.ssh import SshAddress

T = TypeVar("T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4
_FAR_LOG = "~/.local/state/harness-tui/tunnel-errors.log"
_PAUSE_AFTER_REFUSAL = 300  # A server bans an address that keeps failing to log in.


class Dialer:
    def __init__(self, address: SshAddress, carried: Tunnel) -> None:
        self.address = address
        self.tunnel = carried
        self.trouble = "connecting"  # For the status line. Empty while the tunnel is up.
        self.listeners: list[Callable[[], None]] = []  # Called when that changes.
        self.has_been_up = False
        self._id = os.urandom(6).hex()
        self._names: dict[str, str] = {}  # Of the bundle, which must not change if this installation is upgraded.
        self._wanted = asyncio.Event()
        self._waiting: list[asyncio.Future[None]] = []

    @property
    def refusal(self) -> str:
        return f"{self.address.host} is out of reach. Try again once the connection is back."

    async def reach(self) -> None:
        """Raises if an attempt that begins after this call fails."""
        if self.trouble:
            self._waiting.append(outcome := asyncio.Future[None]())
            self._wanted.set()
            await outcome

    async def run(self, is_needed: Callable[[], bool]) -> None:
        pause = _FIRST_PAUSE
        await self._wanted.wait()
        while True:
            self._wanted.clear()
            waiting = list(self._waiting)
            try:
                await self._carry()
                pause = _FIRST_PAUSE
                self._set_trouble("connection lost, reconnecting…")
            except (HarnessError, OSError) as error:
                self._settle(waiting, error)
                pause = min(2 * pause, _LONGEST_PAUSE)
                if isinstance(error, LoginError):
                    pause = _PAUSE_AFTER_REFUSAL
                if isinstance(error, tunnel.NeedsTerminalError):
                    self._set_trouble("connection lost; to log in, quit and start again with -c")
            with contextlib.suppress(TimeoutError):
                await wait_at_most(self._wanted.wait(), pause)
            while not (is_needed() or self._wanted.is_set()):
                await asyncio.sleep(_FIRST_PAUSE)

    def _settle(self, waiting: list["asyncio.Future[None]"], error: Exception | None) -> None:
        for outcome in waiting:
            if not outcome.done():
                outcome.set_exception(error) if error else outcome.set_result(None)
        self._waiting = [outcome for outcome in self._waiting if not outcome.done()]

    def _set_trouble(self, trouble: str) -> None:
        self.trouble = trouble
        if not trouble:
            self.has_been_up = True
            self._settle(self._waiting, None)
        for listener in list(self.listeners):
            listener()

    async def _carry(self) -> None:
        with contextlib.closing(BootstrapConnection(self.address, may_ask=False)) as connection:
            await asyncio.to_thread(self._attach, connection)
            await self.tunnel.carry(
                await asyncio.open_unix_connection(sock=connection.socket), lambda: self._set_trouble("")
            )
        if self.trouble:
            raise HarnessError(
                f"The connection to {self.address.host} ended at once. If that happens again, see {_FAR_LOG} there."
            )

    def _attach(self, connection: BootstrapConnection) -> None:
        far = connection.platform()
        name = self._names[far.executable] = self._names.get(far.executable) or Bundle(far).name
        if name not in far.installed:
            del self._names[far.executable]
            raise tunnel.NeedsTerminalError(f"harness-tui is not installed on {self.address.host}.")
        computer = hashed(f"{os.uname().nodename} {config_folder()}")
        connection.order(
            name=name, run=["-I", "-m", "harness_tui.remote.far", "attach", self._id, computer, far.folder]
        )
        connection.answer()

    @contextlib.asynccontextmanager
    async def while_up(self) -> AsyncIterator[None]:
        """Ends the block with an error if the tunnel is down, or goes down, so that nobody waits for it in vain."""

        def check() -> None:
            if self.trouble and not deadline.expired():
                deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                self.listeners.append(check)
                try:
                    if self.trouble:
                        raise TimeoutError
                    yield
                finally:
                    self.listeners.remove(check)
        except TimeoutError:
            raise HarnessError(self.refusal) from None

    async def open(self, request: requests.Request[T], limit: int = wire.MAX_LINE) -> tuple[T, Stream]:
        """Returns the far side's reply, and the stream for whatever follows it."""
        reader, writer = self.tunnel.open(limit)
        try:
            writer.write(wire.encode(request))
            return tunnel.reply_in(await reader.readline(), request), (reader, writer)
        except BaseException:
            writer.close()
            raise

    async def ask(self, request: requests.Request[T]) -> T:
        reply, (_, writer) = await self.open(request)
        writer.close()
        return reply
