"""Reaches the machine that an `ssh://` address names, and runs subcommands there."""

import contextlib
import glob
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

from harness_tui.host.remote_host import RemoteHost, address_of
from harness_tui.paths import is_address, state_folder
from harness_tui.protocol import tunnel
from harness_tui.ssh import SshAddress
from harness_tui.text import visible

T = TypeVar("T")
LendTerminal = Callable[[], contextlib.AbstractContextManager[None]]


def address_for(folder: str, id_prefix: str) -> str:
    """The address of the other machine's workspace that is meant, or "" for one on this machine."""
    if is_address(folder):
        return folder
    address = address_of(id_prefix) if id_prefix else ""
    return "" if not address or any(state_folder("sessions").glob(f"{glob.escape(id_prefix)}*")) else address


def after_installing(address: str, work: Callable[[], T], lend_terminal: LendTerminal) -> T:
    """Takes the terminal only if a login or an installation turns out to be needed."""
    try:
        return work()
    except tunnel.NeedsTerminalError as error:
        part = "mcp" if isinstance(error, tunnel.NeedsMcpError) else "session"
    import asyncio

    from harness_tui.clients.terminal import confirm
    from harness_tui.remote.install.installer import install

    with lend_terminal():
        install(SshAddress(address), part, lambda question: asyncio.run(confirm(question)))
    return work()


def reach(address: str, lend_terminal: LendTerminal = contextlib.nullcontext) -> RemoteHost:
    after_installing(address, (host := RemoteHost(address)).reach, lend_terminal)
    return host


def run_subcommand(host: RemoteHost, words: tuple[str, ...], may_ask: bool) -> int:
    """A subcommand that may ask gets the terminal. Any other's output is free of what a login prints."""
    if may_ask and os.isatty(0):
        command = shlex.join(host.ask(tunnel.DescribeSubcommand(words)))
        return subprocess.call(host.address.running(f"exec {command}", "-t", "-q"))
    status, output, errors = host.ask(tunnel.RunSubcommand(words))
    print(visible(host.address.in_hints(errors)), end="", file=sys.stderr)
    print(visible(output), end="")
    return status
