"""Drops the lines of hidden files from a search's output, where the files could not be masked."""

import os
import re
from collections.abc import Mapping

from harness_tui.process import Sink

_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")
_REDUNDANT = re.compile(rb"(?:^|(?<=/))(?:\./+)+|(?<=/)/+")
_AFTER_NAME = re.compile(rb"[:-]")
_LONGEST_NAME = 8192


def _plain(name: bytes) -> bytes:
    return _REDUNDANT.sub(b"", _COLOUR.sub(b"", name))


class SearchFilter:
    def __init__(self, hidden: Mapping[str, str], sink: Sink) -> None:
        """`hidden` has each file as the search names it, with its path."""
        self.dropped: set[str] = set()
        self._hidden = {_plain(os.fsencode(name)): path for name, path in hidden.items()}
        self._longest = max(map(len, self._hidden), default=0)
        self._sink = sink
        self._start = b""  # Of a line that is not judged yet.
        self._passes: bool | None = None  # The verdict on the current line, once it is judged.

    def take(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        passed = [self._piece(line + b"\n", ends_line=True) for line in lines]
        self._sink(b"".join([*passed, self._piece(rest, ends_line=False)]))

    def close(self) -> None:
        self._sink(self._piece(b"", ends_line=True))

    def _piece(self, data: bytes, ends_line: bool) -> bytes:
        if self._passes is None:
            data, self._start = self._start + data, b""
            if not ends_line and len(data) < _LONGEST_NAME:
                self._start = data
                return b""
            self._passes = not self._is_hidden(_plain(data[:_LONGEST_NAME])[: self._longest + 1])
        passes, self._passes = self._passes, None if ends_line else self._passes
        return data if passes else b""

    def _is_hidden(self, start: bytes) -> bool:
        for end in _AFTER_NAME.finditer(start):
            if path := self._hidden.get(start[: end.start()]):
                self.dropped.add(path)
                return True
        return False
