"""The `ssh://` sandbox: a folder on another machine, through the person's own ssh."""

import os
import shlex
import subprocess
import zlib
from urllib.parse import unquote, urlsplit

from harness_tui.errors import SandboxError, UsageError
from harness_tui.paths import socket_folder
from harness_tui.process import require
from harness_tui.sandbox.remote.connected import ConnectedSandbox


class SshSandbox(ConnectedSandbox):
    type = "ssh"

    def __init__(self, spec: str) -> None:
        super().__init__()
        self.address = spec
        wrong = UsageError(
            f"{spec} is not of the form ssh://[user@]host[:port]/path. /~/path starts from the home folder."
        )
        try:
            url = urlsplit(spec, allow_fragments=False)
            port = url.port
        except ValueError:
            raise wrong from None
        if not url.hostname or not url.path or url.password or url.netloc.startswith("-"):
            raise wrong
        # `hostname` is in lower case, and the names in ssh's config are not.
        host = url.netloc.rpartition("@")[2].removesuffix(f":{port}").strip("[]")
        self._host = f"{unquote(url.username)}@{host}" if url.username else host
        self._port = ["-p", str(port)] if port else []
        path = unquote(url.path)
        self.working_directory = f".{path[2:]}" if f"{path}/".startswith("/~/") else path

    def _ssh(self, *options: str) -> list[str]:
        # All channels share one connection, so a password is asked once, before the screen opens.
        # %C stands for the real host name, which two aliases may share while their proxies lead to different machines.
        alias = zlib.crc32(os.fsencode(self._host))
        shared = ["ControlMaster=auto", f"ControlPath={socket_folder()}/ssh-{alias:08x}-%C", "ControlPersist=20"]
        steady = ["ServerAliveInterval=5", "ServerAliveCountMax=3", "ConnectTimeout=15", "RemoteCommand=none"]
        given = [word for option in (*shared, *steady) for word in ("-o", option)]
        return [require("ssh", "an ssh:// sandbox"), *given, *self._port, *options, "--", self._host]

    def log_in(self) -> None:
        """Connects on the person's terminal, where ssh can ask about a host key, a password or a passphrase."""
        quiet = subprocess.DEVNULL
        if os.isatty(0) and subprocess.call([*self._ssh("-T"), "exit"], stdin=quiet, stdout=quiet):
            raise SandboxError(self.unreachable("see ssh's message above"))

    def spawn(self, argv: list[str], terminal: bool = False) -> list[str]:
        return [*(self._ssh("-t") if terminal else self._ssh("-T", "-o", "BatchMode=yes")), shlex.join(argv)]

    def unreachable(self, said: str) -> str:
        return (
            f"Cannot reach {self._host} ({said.rstrip('.')}). Check that `ssh {self._host}` works; "
            "if it asks for a password, attach again from a terminal."
        )
