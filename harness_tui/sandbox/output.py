"""Collects a command's output in flat memory."""

from harness_tui.text import clean_output

MAX_RESULT = 30_000


class Output:
    """Keeps the head and the tail."""

    def __init__(self, limit: int = MAX_RESULT) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[max(room, len(chunk) - self._half) :]
        del self._tail[: -self._half]

    def text(self) -> str:
        if self.size == len(self._head) + len(self._tail):
            return _clean(self._head + self._tail)
        # Cut at line ends where there are any, so that no half line misleads and no half secret escapes blanking.
        head = self._head.rpartition(b"\n")[0] or self._head
        tail = self._tail.partition(b"\n")[2] or self._tail
        cut = self.size - len(head) - len(tail)
        return f"{_clean(head)}\n[… {cut:,} bytes of output cut …]\n{_clean(tail)}"

    def last_lines(self, most: int = 8) -> str:
        return "\n".join(_clean((self._head[-2000:] + self._tail)[-2000:]).rstrip().split("\n")[-most:])


def _clean(data: bytearray) -> str:
    return clean_output(data.decode(errors="replace"))
