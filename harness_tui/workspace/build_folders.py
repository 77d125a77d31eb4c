"""Tells the folders that a build regenerates: ignored, without a tracked file, and with their tool's name or mark."""

import os
import posixpath

from harness_tui.confinement import repository
from harness_tui.sandbox.base import Backend

# Of these, a build deletes what is in them as a matter of course.
OUTPUT = {"build", "coverage", "dist", "target", ".cache", ".gradle", ".next", ".nuxt", ".svelte-kit", ".tox", ".turbo"}
_INSTALLED = {"node_modules", ".venv"}
MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"}


class BuildFolders:
    """For one command on this machine, from any thread. It blocks."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._tops: dict[str, str] = {"": ""}

    def around(self, path: str, is_folder: bool = False) -> str:
        """The outermost one that a path lies in or is. Empty if there is none."""
        if path.startswith("/") or path == ".":
            return ""
        folder, unknown = path if is_folder else path.rpartition("/")[0], []
        while (top := self._tops.get(folder)) is None:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        for folder in reversed(unknown):
            top = self._tops[folder] = top or (folder if self._is_one(folder) else "")
        return top

    def look_again(self) -> None:
        """After a mark has been written."""
        self._tops = {folder: top for folder, top in self._tops.items() if top or not folder}

    def _is_one(self, folder: str) -> bool:
        name, full = posixpath.basename(folder), self._backend.absolute(folder)
        if ".git" in folder.split("/") or not self._backend.ignored(folder, True):
            return False
        is_named = name in OUTPUT or name in _INSTALLED or name.endswith(".egg-info")
        if not is_named and not any(os.path.lexists(f"{full}/{mark}") for mark in MARKS):
            return False
        place = os.path.join(self._backend.command_directory, folder)
        if not (found := repository.around(place)):
            return True
        try:
            return not repository.git(found.root, "ls-files", "--", place)
        except repository.GitError:
            return False
