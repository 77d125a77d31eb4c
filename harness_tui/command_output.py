"""Collects a command's output in bounded memory."""

import re

from harness_tui.text import clean_output

MAX_RESULT = 30_000
MAX_SAVED = 10 << 20


class Output:
    """Holds the head and the tail of the output, and drops the middle."""

    def __init__(self, limit: int = MAX_RESULT) -> None:
        self._limit = limit
        self._half = max(limit, MAX_SAVED) // 2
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
        return self._ends(self._limit // 2)

    def whole(self) -> str:
        """All the output that is still held."""
        return self._ends(self._half)

    def since(self, size: int) -> "Output":
        """The output after the first `size` bytes, or the whole output if that point has been dropped."""
        if not size or self.size - size > self._half:
            return self
        rest = Output(self._limit)
        if self.size > size:
            rest.add(bytes(self._last(self.size - size)))
        return rest

    def _ends(self, half: int) -> str:
        if self.size <= 2 * half:
            return _clean(self._head + self._tail)
        head, tail = self._head[:half], self._last(half)
        # Cut at line ends where there are any, so that no half line misleads and no half secret escapes blanking.
        head = head.rpartition(b"\n")[0] or head
        tail = tail.partition(b"\n")[2] or tail
        cut = self.size - len(head) - len(tail)
        return f"{_clean(head)}\n[… {cut:,} bytes of output cut …]\n{_clean(tail)}"

    def _last(self, size: int) -> bytearray:
        return (self._head[-size:] + self._tail[-size:])[-size:]

    @property
    def ends_in_prompt(self) -> bool:
        """Whether the last line is left open as a question is, as in `(Pdb) ` or `Go on? [y/N]`."""
        return bool(re.search(r"[>:?)\]$#] ?\Z", _clean(self._last(200))))

    def last_lines(self, most: int = 8) -> str:
        return "\n".join(_clean(self._last(2000)).rstrip().split("\n")[-most:])


def _clean(data: bytearray) -> str:
    return clean_output(data.decode(errors="replace"))
