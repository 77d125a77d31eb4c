"""Reads an `ssh://` address, and builds the command lines of the person's own ssh for it."""

import base64
import os
import re
import shlex
import zlib
from urllib.parse import unquote, urlsplit

from harness_tui.errors import UsageError
from harness_tui.paths import socket_folder
from harness_tui.providers import KEY_VARIABLES

_HINT = re.compile(r"`harness-tui (?:kept|undo|doctor|sessions)(?=`| --)")


class SshAddress:
    def __init__(self, text: str) -> None:
        wrong = UsageError(
            f"{text} is not of the form ssh://[user@]host[:port]/path. /~/path starts from the home folder."
        )
        try:
            url = urlsplit(text, allow_fragments=False)
            port = url.port
        except ValueError:
            raise wrong from None
        if not url.hostname or not url.path or url.password or url.netloc.startswith("-"):
            raise wrong
        # `hostname` is in lower case, and the names in ssh's config are not.
        host = url.netloc.rpartition("@")[2].removesuffix(f":{port}").strip("[]")
        self.host = f"{unquote(url.username)}@{host}" if url.username else host
        self._port = ["-p", str(port)] if port else []
        path = unquote(url.path)
        self.path = f".{path[2:]}" if f"{path}/".startswith("/~/") else path
        self.text = text if path == "/" else text.rstrip("/")

    def ssh(self, *options: str) -> list[str]:
        """The command line, up to the command for the far side."""
        from harness_tui.process import require  # That loads asyncio, which the first screen does not wait for.

        # All channels share one connection, so a password is asked once, before the screen opens.
        # %C stands for the real host name, which two aliases may share while their proxies lead to different machines.
        alias = zlib.crc32(os.fsencode(self.host))
        shared = ["ControlMaster=auto", f"ControlPath={socket_folder()}/ssh-{alias:08x}-%C", "ControlPersist=20"]
        steady = ["ServerAliveInterval=5", "ServerAliveCountMax=3", "ConnectTimeout=15", "RemoteCommand=none"]
        given = [word for option in (*shared, *steady) for word in ("-o", option)]
        return [require("ssh", "an ssh:// address"), *given, *self._port, *options, "--", self.host]

    def running(self, script: str, *options: str) -> list[str]:
        """The command line that runs a script of sh there. It is encoded, since fish and csh quote in other ways."""
        encoded = base64.b64encode(os.fsencode(script)).decode()
        # The person's SendEnv may name more than they think.
        keys = [word for name in sorted(KEY_VARIABLES.intersection(os.environ)) for word in ("-u", name)]
        return ["env", *keys, *self.ssh(*options), f"exec sh -c 'eval \"$(echo {encoded} | base64 -d)\"'"]

    def in_hints(self, text: str) -> str:
        """Adds this address to the commands that a message from there suggests."""
        return _HINT.sub(lambda hint: f"{hint[0]} {shlex.quote(self.text)}", text)

    def unreachable(self, said: str) -> str:
        return f"Cannot reach {self.host} ({said.rstrip('.')}). Check that `ssh {self.host}` works"
