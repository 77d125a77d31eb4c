"""Tells the folders that a build regenerates: ignored, without a tracked file, and with their tool's name or mark."""

import os

from harness_tui.fs.ignored_folders import is_regenerated
from harness_tui.git import discovery
from harness_tui.git.command import GitError, LocalGit
from harness_tui.sandbox.base import BaseSandbox


class BuildFolders:
    """A cache for one command on this machine. The methods block, and any thread may call them."""

    def __init__(self, sandbox: BaseSandbox) -> None:
        self._sandbox = sandbox
        self._tops: dict[str, str] = {"": ""}

    def around(self, path: str, is_folder: bool = False) -> str:
        """The outermost build folder that a path lies in or is. Empty if there is none."""
        if path.startswith("/") or path == ".":
            return ""
        folder, unknown = path if is_folder else path.rpartition("/")[0], []
        while (top := self._tops.get(folder)) is None:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        for folder in reversed(unknown):
            top = self._tops[folder] = top or (folder if self._is_build_folder(folder) else "")
        return top

    def look_again(self) -> None:
        """Forgets which folders were not build folders, for when a mark has been written."""
        self._tops = {folder: top for folder, top in self._tops.items() if top or not folder}

    def _is_build_folder(self, folder: str) -> bool:
        if ".git" in folder.split("/") or not self._sandbox.ignored(folder, True):
            return False
        if not is_regenerated(self._sandbox.absolute(folder)):
            return False
        place = os.path.join(self._sandbox.command_directory, folder)
        if not (found := discovery.find_repository(place)):
            return True
        try:
            return not LocalGit(found.root).run("ls-files", "--", place)
        except GitError:
            return False
