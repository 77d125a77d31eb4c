"""Tells the folders that a tool can build again: with that tool's mark, ignored, and without a tracked file."""

import os
from collections.abc import Callable

from harness_tui.fs.ignored_folders import is_marked
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import parents


class BuildFolders:
    """A cache for one command on this machine. The methods block, and any thread may call them."""

    def __init__(self, sandbox: BaseSandbox) -> None:
        self._sandbox = sandbox
        self._is_built: dict[str, bool] = dict.fromkeys(sandbox.shared_folders(), True)
        self._around = {"": ""}  # For each folder, the answer for its files.

    def around(self, path: str, is_folder: bool = False) -> str:
        """The outermost build folder that a path lies in or is. Empty if there is none."""
        if path.startswith("/") or path == ".":
            return ""
        folder = path if is_folder else path.rpartition("/")[0]
        if (found := (known := self._around).get(folder)) is None:
            found = known[folder] = next(filter(self._is_build_folder, [*parents(folder), folder]), "")
        return found

    def look_again(self, is_new: Callable[[str], bool]) -> None:
        """For when a mark has been written. A folder that the command found without one may hold other files."""
        self._is_built = {
            folder: built for folder, built in dict(self._is_built).items() if built or not is_new(folder)
        }
        self._around = {"": ""}

    def _is_build_folder(self, folder: str) -> bool:
        if (known := self._is_built.get(folder)) is None:
            full = self._sandbox.absolute(folder)
            has_mark = is_marked(folder, lambda name: os.path.lexists(f"{full}/{name}"))
            known = self._is_built[folder] = (
                has_mark and bool(self._sandbox.relative(full)) and self._sandbox.ignores_all_in(folder)
            )
        return known
