"""Runs a subcommand, after finishing any transaction that a crash cut short in its folder, or has it run there."""

import asyncio
import importlib
import os
from argparse import Namespace

from harness_tui.cli import remote, sessions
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


def run(arguments: Namespace, words: list[str]) -> int:
    name, folder = arguments.subcommand, getattr(arguments, "folder", None) or ""
    if not (address := remote.address_for(folder, getattr(arguments, "id", ""))):
        return asyncio.run(_run_here(arguments))
    host = remote.reach(address)
    if name == "sessions":  # Listed here, so that this machine learns where each id belongs.
        return asyncio.run(sessions.run(host, arguments))
    may_ask = name in ("undo", "apply", "trust") or bool(getattr(arguments, "restore", ""))
    return remote.run_subcommand(host, tuple("." if word == address else word for word in words), may_ask)


async def _run_here(arguments: Namespace) -> int:
    name, folder = arguments.subcommand, getattr(arguments, "folder", None) or os.getcwd()
    if name in ("undo", "kept", "apply") or any((workspace_state(folder, create=False) / "pending").glob("*")):
        await _recover(folder)
    status: int = await importlib.import_module(f"harness_tui.cli.{name}").run(Host(), arguments)
    return status
