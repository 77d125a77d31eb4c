"""Logs in and installs on the person's terminal, with a progress bar."""

import contextlib
import os
import socket
import sys
from collections.abc import Callable

from harness_tui.errors import HarnessError
from harness_tui.remote.install.bundle import Bundle
from harness_tui.remote.install.contact import Contact, instead
from harness_tui.remote.install.wheels import FarPlatform, Libraries
from harness_tui.ssh import SshAddress
from harness_tui.text import count

_BAR = 30


def install(address: SshAddress, part: str, confirm: Callable[[str], bool]) -> None:
    """Sends that part of the bundle, unless it is there. ssh stays logged in for a little while afterwards."""
    with contextlib.closing(Contact(address, may_ask=os.isatty(0))) as contact:
        bundle = Bundle(far := contact.platform())
        if os.path.join(bundle.name, part).rstrip("/") in far.installed:
            return
        if bundle.parts[part].needs_download:
            _download(bundle.parts[part], far, address, confirm)
        what = f"Sending {'the MCP libraries' if part else 'harness-tui'} to {address.host}"
        print(what, end="" if os.isatty(2) else "\n", file=sys.stderr, flush=True)
        try:
            contact.order(name=bundle.name, part=part)
            with contact.explained():
                with contact.socket.makefile("wb") as output:
                    bundle.pack(part, output, lambda share: _show(what, share))
                contact.socket.shutdown(socket.SHUT_WR)
            contact.answer()
        finally:
            print(end="\n" * os.isatty(2), file=sys.stderr)


def _download(libraries: Libraries, far: FarPlatform, address: SshAddress, confirm: Callable[[str], bool]) -> None:
    need = f"{address.host} has {far}, and needs other builds of {count(len(libraries.missing), 'package')}."
    if not os.isatty(0):
        raise HarnessError(f"{need} Start harness-tui once in a terminal, where it can ask to download them.")
    if not confirm(f"{need} Download them to this machine with pip?"):
        raise HarnessError(f"Nothing was installed. {instead(address)}")
    print("Downloading…", file=sys.stderr)
    try:
        libraries.download()
    except HarnessError as error:
        raise HarnessError(f"{error}. {instead(address)}") from error


def _show(what: str, share: float) -> None:
    if os.isatty(2):
        filled = round(share * _BAR)
        print(f"\r{what} {'█' * filled}{'░' * (_BAR - filled)} {share:4.0%}", end="", file=sys.stderr, flush=True)
