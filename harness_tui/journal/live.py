"""What clients are shown of work in progress. The log does not keep it."""

from collections.abc import Callable

from msgspec.structs import replace

from harness_tui.protocol import events


class Live:
    def __init__(self, broadcast: Callable[[events.Event], None]) -> None:
        self.broadcast = broadcast
        self.status = events.Status()
        self._streamed: list[events.Streamed] = []
        self._outputs: dict[str, events.CallOutput] = {}

    def update(self, **fields: object) -> None:
        status = replace(self.status, **fields)
        if status != self.status:
            self.status = status
            self.broadcast(status)

    def doing(self, activity: events.Activity | None) -> None:
        self.update(activity=activity)

    def warn(self, text: str) -> None:
        self.broadcast(events.Told(text, "warning"))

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
        """For a client that has just attached."""
        streamed = (events.Streamed(self.streamed(thinking), thinking) for thinking in (True, False))
        return [*(piece for piece in streamed if piece.text), *self._outputs.values(), self.status]
