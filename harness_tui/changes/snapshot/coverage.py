"""Says what a snapshot cannot cover, before a command runs and when it is undone."""

import os
import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import size, some

_MAX_SEARCHED = 50


class Uncovered(NamedTuple):
    sizes: dict[str, int] = {}  # Of the files that have no backup.
    unlisted: Sequence[str] = ()
    room: int = 0  # For files that a command is expected to change.

    def unless_expected(self, paths: Collection[str]) -> "Uncovered":
        """What stays uncovered once the files that a command is expected to change have their backup."""
        sizes, room = dict(self.sizes), self.room
        for path in sorted(sizes.keys() & paths, key=self.sizes.__getitem__):
            if (room := room - sizes[path]) >= 0:
                del sizes[path]
        return self._replace(sizes=sizes)

    def largest_first(self) -> list[str]:
        return sorted(self.sizes, key=lambda path: (-self.sizes[path], path))

    def warnings(self) -> list[str]:
        said = []
        if self.sizes:
            named = some([f"{path} ({size(self.sizes[path])})" for path in self.largest_first()])
            total = f", {size(sum(self.sizes.values()))} in all" if len(self.sizes) > 3 else ""
            said.append(f"Undo has no backup of {named}{total}, so it may not be able to take back a change there.")
        if self.unlisted:
            folders = some([f"{folder or '.'}/" for folder in self.unlisted])
            said.append(f"Undo does not cover {folders}, which cannot be read or is beyond the limit on files.")
        return said


async def changed_since(sandbox: BaseSandbox, folders: Sequence[str], time: float) -> list[str]:
    """Those of the folders in which anything has changed, or may have. This reads whole trees, so only undo asks."""
    if not folders:
        return []
    searched, newer = folders[:_MAX_SEARCHED], f"-newerct @{time:.3f} -print -quit 2>/dev/null"
    script = f"""find . -maxdepth 0 {newer} >/dev/null || exit
for f in {shlex.join(searched)}; do case $f in /*) d=$f;; *) d=./$f;; esac
[ -z "$(find "$d" {newer})" ] || printf '%s\\0' "$f"; done"""
    code, output = await sandbox.capture(script)
    return [*os.fsdecode(output).split("\0")[:-1], *folders[_MAX_SEARCHED:]] if code == 0 else list(folders)
