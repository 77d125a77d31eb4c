"""Keeps a shell open on the far side, so that an operation costs one round trip."""

import asyncio
import contextlib
import os
import tempfile
from collections import deque
from collections.abc import Sequence

from harness_tui.background import wait_at_most
from harness_tui.errors import SandboxError
from harness_tui.process import Sink
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.text import clean_output

CONNECT_SECONDS = 30
_STATUS_DIGITS = 3


class Framer:
    """Cuts a stream into replies, each of which ends with a marker and an exit status."""

    def __init__(self, marker: bytes) -> None:
        self._marker = marker
        self._pending = b""

    def feed(self, chunk: bytes) -> list[bytes | int]:
        """Output as bytes, and the status that ends each reply."""
        found: list[bytes | int] = []
        data, marker = self._pending + chunk, self._marker
        while (start := data.find(marker)) >= 0 and len(data) >= (end := start + len(marker) + _STATUS_DIGITS):
            digits = data[end - _STATUS_DIGITS : end]
            found += [data[:start], int(digits) if digits.isdigit() else 255]
            data = data[end:]
        if start < 0:
            # Only an ending that may grow into the marker is held back, so output still shows as it comes.
            lengths = range(min(len(marker), len(data)), 0, -1)
            start = len(data) - next((length for length in lengths if data.endswith(marker[:length])), 0)
        self._pending = data[start:]
        return [piece for piece in (*found, data[:start]) if piece != b""]


class Channel:
    """Scripts are sent without waiting for earlier ones, and are answered in order."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._marker = f"@end{os.urandom(12).hex()}"
        self._waiting: deque[tuple[Sink, asyncio.Future[int]]] = deque()
        self._reading = asyncio.create_task(self._read())
        self._writing = asyncio.create_task(self._until_input_closes())

    @classmethod
    async def open(cls, argv: Sequence[str]) -> "Channel":
        # A file, since a connection that ssh keeps in the background would hold a pipe open.
        with tempfile.TemporaryFile() as errors:
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True
            )
            channel = cls(process)
            try:
                # This also skips whatever a login prints.
                await wait_at_most(channel.run(":", lambda banner: None), CONNECT_SECONDS)
            except BaseException as error:
                await channel.close()
                if not isinstance(error, ResultUnknownError | TimeoutError):
                    raise
                errors.seek(0)
                said = " ".join(clean_output(errors.read(4000).decode(errors="replace")).split())
                raise SandboxError(said[-400:] or "no answer") from None
        return channel

    @property
    def is_open(self) -> bool:
        return not self._reading.done()

    async def _read(self) -> None:
        assert self._process.stdout
        framer = Framer(self._marker.encode())
        try:
            while chunk := await self._process.stdout.read(1 << 16):
                for piece in framer.feed(chunk):
                    if not self._waiting:
                        continue  # From a daemon that an earlier command left running.
                    sink, done = self._waiting[0] if isinstance(piece, bytes) else self._waiting.popleft()
                    if not done.done():
                        sink(piece) if isinstance(piece, bytes) else done.set_result(piece)
        finally:
            for _, done in self._waiting:
                if not done.done():
                    done.set_exception(ResultUnknownError("The connection to the sandbox broke."))

    async def _until_input_closes(self) -> None:
        """Before Python 3.11.3, a broken pipe that nobody has waited for is logged with a traceback."""
        assert self._process.stdin
        with contextlib.suppress(OSError):
            await self._process.stdin.wait_closed()

    async def run(self, script: str, sink: Sink) -> int:
        assert self._process.stdin
        if not self.is_open:
            raise ResultUnknownError("The connection to the sandbox broke.")
        done: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append((sink, done))
        # The shell reads to the closing bracket before it runs anything, so half a script does nothing.
        # A script that waits on descriptor 4, with nothing else being sent, learns when the channel closes.
        self._process.stdin.write(os.fsencode(f"(\n{script}\n) 4<&0 </dev/null 2>&1; printf '{self._marker}%03d' $?\n"))
        return await done

    async def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(TimeoutError):
            await wait_at_most(self._process.wait(), 0 if self._waiting else 2)
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        self._reading.cancel()
        with contextlib.suppress(TimeoutError):
            await wait_at_most(self._process.wait(), 2)
