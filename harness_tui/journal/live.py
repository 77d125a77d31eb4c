"""Shows clients the work in progress, none of which goes into the log."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from harness_tui.progress import Meter
from harness_tui.protocol import events
from harness_tui.protocol.data import Progress

_PROGRESS_SECONDS = 0.25


class Live:
    def __init__(self, broadcast: Callable[[events.Event], None]) -> None:
        self.broadcast = broadcast
        self.status = events.Status()
        self._streamed: list[events.Streamed] = []
        self._meters: list[Meter] = []
        self._outputs: dict[str, events.CallOutput] = {}

    def update(self, **fields: object) -> None:
        status = replace(self.status, **fields)
        if status != self.status:
            self.status = status
            self.broadcast(status)

    def doing(self, activity: events.Activity | None) -> None:
        self.update(activity=activity)

    @contextlib.contextmanager
    def progress(self) -> Iterator[Meter]:
        """Shows the meter if the block takes long enough to notice."""
        meter, loop = Meter(), asyncio.get_running_loop()

        timer: asyncio.TimerHandle

        def show() -> None:
            nonlocal timer
            self._show_progress()
            timer = loop.call_later(_PROGRESS_SECONDS, show)

        timer = loop.call_later(2 * _PROGRESS_SECONDS, show)
        self._meters.append(meter)
        try:
            yield meter
        finally:
            timer.cancel()
            self._meters.remove(meter)
            if self.status.progress:
                self._show_progress()

    def _show_progress(self) -> None:
        """Shows the busiest meter, since a meter that counts nothing is waiting for another."""
        meter = max((meter for meter in self._meters if meter.what), key=lambda m: m.done + m.total, default=None)
        self.update(progress=Progress(meter.what, meter.done, meter.total) if meter else None)

    def warn(self, text: str) -> None:
        self.broadcast(events.Toast(text, "warning"))

    def stream(self, text: str, thinking: bool) -> None:
        if text:
            self._streamed.append(events.Streamed(text, thinking))
            self.broadcast(self._streamed[-1])

    def streamed(self, thinking: bool) -> str:
        return "".join(piece.text for piece in self._streamed if piece.thinking == thinking)

    def end_stream(self, void: bool = False) -> None:
        if void and self._streamed:
            self.broadcast(events.StreamDropped())
        self._streamed.clear()

    def show_output(self, call_id: str, tail: str) -> None:
        self._outputs[call_id] = events.CallOutput(call_id, tail)
        self.broadcast(self._outputs[call_id])

    def end_output(self, call_id: str) -> None:
        self._outputs.pop(call_id, None)

    def so_far(self) -> list[events.Event]:
        """The events that bring a newly attached client up to date."""
        streamed = (events.Streamed(self.streamed(thinking), thinking) for thinking in (True, False))
        return [*(piece for piece in streamed if piece.text), *self._outputs.values(), self.status]
