"""The session's own /tmp, and each command's temporary folders."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness_tui.fs import disk
from harness_tui.policy.paths import inside

PLACE = "/tmp"
_NAMED = re.compile(r"(?<![\w./-])/tmp/[^\s'\"`;|&<>()]+")


class Scratch:
    def __init__(self, folder: Path, mounted: Sequence[str]) -> None:
        """A path of `mounted` that lies in the machine's /tmp still shows there, with the folders above it."""
        self.folder = os.path.realpath(folder)
        self._taken = tops(mounted)

    def real(self, named: str) -> str:
        """Where the session's /tmp holds a path. Empty for a path that is not in there."""
        relative = inside(PLACE, named) if named.startswith(PLACE) else None
        if relative is None or any(inside(top, named) for top in self._taken):
            return ""
        return os.path.normpath(os.path.join(self.folder, relative))

    def is_meant_by(self, named: str, replaces: bool = False) -> bool:
        """Whether a path means the session's /tmp. It does, unless only the machine's /tmp has such a file."""
        real = self.real(named)
        return bool(real) and (replaces or os.path.lexists(real) or not os.path.lexists(named))

    def as_named(self, text: str) -> str:
        return text if PLACE in self._taken else text.replace(f"{self.folder}/", f"{PLACE}/")

    def named_in(self, command: str) -> dict[str, str]:
        """The files in the session's /tmp that a command names, each with its real path."""
        return {name: real for name in _NAMED.findall(command) if (real := self.real(name)) and os.path.lexists(real)}


@contextlib.contextmanager
def temporary_folder(within: Path) -> Iterator[str]:
    """Unlike TemporaryDirectory, this removes whatever a command may leave: locked folders, and any depth."""
    folder = tempfile.mkdtemp(dir=within)
    try:
        yield folder
    finally:
        disk.remove_tree(folder)


def tops(places: Sequence[str]) -> set[str]:
    """The direct entries of /tmp that hold these paths."""
    return {"/".join(place.split("/")[:3]) for place in places if place == PLACE or place.startswith(f"{PLACE}/")}
