"""Runs a subcommand, after finishing any transaction that a crash cut short in its folder."""

import importlib
import os
from argparse import Namespace

from harness_tui.clients.terminal import progress
from harness_tui.host.host import Host
from harness_tui.paths import state_folder, workspace_state


async def _recover(folder: str) -> None:
    """Starts no session, so it works on a disk that the transaction has filled."""
    from harness_tui.changes.recovery import finish_transactions
    from harness_tui.changes.undo_store import UndoStore
    from harness_tui.confinement.options import SandboxOptions
    from harness_tui.sandbox import registry

    sandbox = registry.create("local", folder, SandboxOptions(state_folder(), "recovery"))
    for note in await finish_transactions(UndoStore(sandbox, folder, "", 0)):
        progress(note)


async def run(arguments: Namespace) -> int:
    name, folder = arguments.subcommand, getattr(arguments, "folder", None) or os.getcwd()
    if name in ("undo", "kept", "apply") or any((workspace_state(folder, create=False) / "pending").glob("*")):
        await _recover(folder)
    status: int = await importlib.import_module(f"harness_tui.cli.{name}").run(Host(), arguments)
    return status
