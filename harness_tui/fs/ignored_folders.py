"""Recognises ignored folders that a build or an install made."""

import os
from collections.abc import Callable

_BUILT = {"build", "coverage", "dist", "target", ".cache", ".gradle", ".next", ".nuxt", ".svelte-kit", ".tox", ".turbo"}
_INSTALLED = {"node_modules", ".venv"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
LIBRARY_MARKS = {*_ENVIRONMENT_MARKS, "CACHEDIR.TAG"}  # Of an environment or a build cache.
_PACKAGE_RECORDS = {".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"}  # In node_modules.
MARKS = LIBRARY_MARKS | _PACKAGE_RECORDS


def is_marked(folder: str, has_entry: Callable[[str], bool]) -> bool:
    """Whether a folder bears a tool's own mark. Undo goes by this, since a name such as `build` proves nothing."""
    name = os.path.basename(folder)
    return name == "__pycache__" or any(map(has_entry, MARKS if name == "node_modules" else LIBRARY_MARKS))


def is_environment(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{mark}") for mark in _ENVIRONMENT_MARKS)


def is_installed(folder: str) -> bool:
    return os.path.basename(folder) in _INSTALLED or is_environment(folder)


def is_regenerated(folder: str) -> bool:
    """Whether a folder looks like a build's, so that a task does not land it."""
    name = os.path.basename(folder)
    is_named = name in _BUILT or name in _INSTALLED or name.endswith(".egg-info")
    return is_named or any(os.path.lexists(f"{folder}/{mark}") for mark in (*LIBRARY_MARKS, "CMakeCache.txt"))
