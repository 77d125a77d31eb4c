"""The `ssh://` sandbox: a folder on another machine, through the person's own ssh."""

import os
import shlex
import subprocess

from harness_tui.errors import SandboxError
from harness_tui.sandbox.remote.connected import ConnectedSandbox
from harness_tui.ssh import SshAddress


class SshSandbox(ConnectedSandbox):
    type = "ssh"

    def __init__(self, spec: str) -> None:
        super().__init__()
        self.address = spec
        self._far = SshAddress(spec)
        self.working_directory = self._far.path

    def log_in(self) -> None:
        """Connects on the person's terminal, where ssh can ask about a host key, a password or a passphrase."""
        quiet = subprocess.DEVNULL
        if os.isatty(0) and subprocess.call([*self._far.ssh("-T"), "exit"], stdin=quiet, stdout=quiet):
            raise SandboxError(self.unreachable("see ssh's message above"))

    def spawn(self, argv: list[str], terminal: bool = False) -> list[str]:
        ssh = self._far.ssh("-t") if terminal else self._far.ssh("-T", "-o", "BatchMode=yes")
        return [*ssh, f"cd; {shlex.join(argv)}"]  # The profile may have left the home folder.

    def unreachable(self, said: str) -> str:
        return f"{self._far.unreachable(said)}; if it asks for a password, attach again from a terminal."
