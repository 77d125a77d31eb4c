"""The base of the sandboxes that reach their shell through a program such as ssh, podman or kubectl."""

import asyncio
import shlex
from abc import abstractmethod

from harness_tui.errors import SandboxError
from harness_tui.process import Sink
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.sandbox.remote import scripts
from harness_tui.sandbox.remote.channel import Channel
from harness_tui.sandbox.remote.shell import Lane, ShellSandbox


class ConnectedSandbox(ShellSandbox):
    sees_disconnect = True

    def __init__(self) -> None:
        super().__init__()
        self._shared: dict[Lane, Channel] = {}
        self._idle: list[Channel] = []
        self._opening = {"quick": asyncio.Lock(), "bulk": asyncio.Lock()}

    @abstractmethod
    def spawn(self, argv: list[str], terminal: bool = False) -> list[str]:
        """The local command that starts this program on the far side."""

    @abstractmethod
    def unreachable(self, said: str) -> str:
        """What to tell the person when no shell could be started."""

    async def _open(self) -> Channel:
        try:
            channel = await Channel.open(self.spawn(["sh"]))
        except SandboxError as error:
            self.report("disconnected, trying again")
            raise SandboxError(self.unreachable(str(error))) from None
        self.report("")
        return channel

    async def _take(self, lane: Lane) -> Channel:
        if lane == "command":
            while self._idle:
                if (channel := self._idle.pop()).is_open:
                    return channel
                await channel.close()
            return await self._open()
        async with self._opening[lane]:
            if lane in self._shared and not self._shared[lane].is_open:
                await self._shared.pop(lane).close()
            if lane not in self._shared:
                self._shared[lane] = await self._open()
            return self._shared[lane]

    async def execute(self, script: str, sink: Sink, lane: Lane) -> int:
        channel = await self._take(lane)
        try:
            status = await channel.run(script, sink)
        except BaseException as error:
            if isinstance(error, ResultUnknownError):
                self.report("disconnected, trying again")
            if lane == "command":
                await channel.close()
            raise
        if lane == "command":
            self._idle.append(channel)
        self.report("")
        return status

    async def detach(self) -> None:
        channels = [*self._shared.values(), *self._idle]
        self._shared, self._idle = {}, []
        await asyncio.gather(*(channel.close() for channel in channels))

    def terminal_command(self, command: str) -> list[str]:
        shell = scripts.without_profile(self._shell)
        script = f"cd {shlex.quote(self.working_directory)} && exec {shell} -c {shlex.quote(command)}"
        return self.spawn(["sh", "-c", script], terminal=True)
