"""Logs in and installs on the person's terminal, with a progress bar."""

import contextlib
import os
import socket
import sys
from collections.abc import Callable

from harness_tui.errors import HarnessError
from harness_tui.remote.install.bootstrap_connection import BootstrapConnection, shell_only_advice
from harness_tui.remote.install.bundle import Bundle
from harness_tui.remote.install.wheels import FarPlatform, Libraries
from harness_tui.ssh import SshAddress
from harness_tui.text import count

_BAR = 30


def install(address: SshAddress, part: str, confirm: Callable[[str], bool]) -> None:
    """Sends that part of the bundle, unless it is there. ssh stays logged in for a little while afterwards."""
    with contextlib.closing(BootstrapConnection(address, may_ask=os.isatty(0))) as connection:
        bundle = Bundle(far := connection.platform())
        if (bundle.name if part == "session" else f"{bundle.name}/{part}") in far.installed:
            return
        if bundle.parts[part].needs_download:
            _download(bundle.parts[part], far, address, confirm)
        what = f"Sending {'harness-tui' if part == 'session' else 'the MCP libraries'} to {address.host}"
        print(what, end="" if os.isatty(2) else "\n", file=sys.stderr, flush=True)
        try:
            connection.order(name=bundle.name, part=part)
            with connection.explained():
                with connection.socket.makefile("wb") as output:
                    bundle.pack(part, output, lambda share: _show(what, share))
                connection.socket.shutdown(socket.SHUT_WR)
            connection.answer()
        finally:
            print(end="\n" * os.isatty(2), file=sys.stderr)


def _download(libraries: Libraries, far: FarPlatform, address: SshAddress, confirm: Callable[[str], bool]) -> None:
    need = f"{address.host} has {far}, and needs other builds of {count(len(libraries.missing), 'package')}."
    if not os.isatty(0):
        raise HarnessError(f"{need} Start harness-tui once in a terminal, where it can ask to download them.")
    if not confirm(f"{need} Download them to this machine with pip?"):
        raise HarnessError(f"Nothing was installed. {shell_only_advice(address)}")
    print("Downloading…", file=sys.stderr)
    try:
        libraries.download()
    except HarnessError as error:
        raise HarnessError(f"{error}. {shell_only_advice(address)}") from error


def _show(what: str, share: float) -> None:
    if os.isatty(2):
        filled = round(share * _BAR)
        print(f"\r{what} {'█' * filled}{'░' * (_BAR - filled)} {share:4.0%}", end="", file=sys.stderr, flush=True)
