"""Turns a `--sandbox` value into a back end."""

import os
import tempfile
from pathlib import Path

from harness_tui.errors import UsageError
from harness_tui.sandbox import disk
from harness_tui.sandbox.base import Backend, Options


def create(spec: str, folder: str, options: Options) -> Backend:
    """Does no I/O beyond finding the back end: `start` does the rest."""
    if spec == "local":
        from harness_tui.sandbox.local import LocalSandbox

        return LocalSandbox(folder, options)
    if spec == "memory":
        from harness_tui.sandbox.memory import MemorySandbox

        return MemorySandbox(folder, options)
    raise UsageError(f"Unknown sandbox {spec!r}. Use local or memory.")


def create_standalone(spec: str, folder: str) -> Backend:
    from harness_tui.sandbox.memory import MemorySandbox

    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder.")
    name = os.urandom(6).hex()
    home = Path(os.path.realpath(tempfile.gettempdir()), f"harness-tui-copy-{name}")
    backend = create(spec, folder, Options(home, name, standalone=True))
    if isinstance(backend, MemorySandbox):
        try:
            backend.copy()
        except BaseException:
            disk.remove_tree(home)
            raise
    return backend
