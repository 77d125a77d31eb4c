"""Where the agent's files and shell live. The names in `__all__` are public."""

import os

from harness_tui.sandbox.base import ExecResult, Sandbox

__all__ = ["ExecResult", "Sandbox", "create_local_sandbox", "create_memory_sandbox", "create_sandbox"]


def _create(spec: str, path: str | os.PathLike[str]) -> Sandbox:
    from harness_tui.sandbox.registry import create_standalone

    return create_standalone(spec, os.fspath(path))


def create_sandbox(path: str | os.PathLike[str]) -> Sandbox:
    """The sandbox that the SANDBOX variable names, or a local one."""
    return _create(os.environ.get("SANDBOX") or "local", path)


def create_local_sandbox(path: str | os.PathLike[str]) -> Sandbox:
    """A sandbox on the real folder."""
    return _create("local", path)


def create_memory_sandbox(path: str | os.PathLike[str]) -> Sandbox:
    """A sandbox on a temporary copy of the folder, which `stop()` removes."""
    return _create("memory", path)
