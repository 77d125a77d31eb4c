"""Finds a project's Python environment, which commands use without being asked to."""

from harness_tui.sandbox.base import Backend

NAMES = (".venv", "venv")


async def find(backend: Backend) -> str:
    found = await backend.stats([f"{name}/pyvenv.cfg" for name in NAMES])
    return next((name for name in NAMES if f"{name}/pyvenv.cfg" in found), "")
