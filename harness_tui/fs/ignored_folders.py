"""Recognises ignored folders that a build or an install made, by their name or by a file in them."""

import os

# A build routinely deletes what is in these folders.
OUTPUT = {"build", "coverage", "dist", "target", ".cache", ".gradle", ".next", ".nuxt", ".svelte-kit", ".tox", ".turbo"}
_INSTALLED = {"node_modules", ".venv"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
LIBRARY_MARKS = {*_ENVIRONMENT_MARKS, "CACHEDIR.TAG"}  # Of an environment or a build cache.
MARKS = {*LIBRARY_MARKS, "CMakeCache.txt"}


def is_environment(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{mark}") for mark in _ENVIRONMENT_MARKS)


def is_installed(folder: str) -> bool:
    return os.path.basename(folder) in _INSTALLED or is_environment(folder)


def is_regenerated(folder: str) -> bool:
    name = os.path.basename(folder)
    is_named = name in OUTPUT or name in _INSTALLED or name.endswith(".egg-info")
    return is_named or any(os.path.lexists(f"{folder}/{mark}") for mark in MARKS)
