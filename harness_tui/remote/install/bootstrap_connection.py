"""One ssh connection to the far machine, on which `bootstrap` runs and waits for its order."""

import contextlib
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from harness_tui.errors import HarnessError, UsageError
from harness_tui.protocol.tunnel import NeedsTerminalError
from harness_tui.remote.install import bootstrap
from harness_tui.remote.install.wheels import FarPlatform
from harness_tui.ssh import SshAddress
from harness_tui.text import clean_output

_NO_PYTHON = "none"
_MAX_BANNER = 1 << 20
_PATIENCE_SECONDS = 60
_WANTS_LOGIN = re.compile("Permission denied|Host key verification failed|Too many authentication failures")
_FROM_SSH = re.compile(r"ssh|connect|denied|verification|authentication|closed|timeout|pipe|bad ", re.IGNORECASE)
_FITS = "import sys, asyncio, ctypes, sqlite3, venv, zlib; sys.exit(sys.version_info < (3, 11))"
# The same version as here comes first, since it needs no download. Only a login has the PATH of pyenv or conda.
_START = """start() {{
  for python in python{own} python3 python3.14 python3.13 python3.12 python3.11 python; do
    "$python" -I -c {fits} </dev/null >/dev/null 2>&1 && exec "$python" -I -c {source} {path}
  done
}}
start
login=$(echo ' printenv PATH' | "$SHELL" -ilc 'echo; printenv PATH' 2>/dev/null | grep /bin | tail -n 1)
PATH=$PATH:$HOME/.local/bin; PATH=${{login:+$login:}}$PATH
start
echo; echo {no_python}"""


class LoginError(NeedsTerminalError):
    """ssh would have had to ask something."""


def shell_only_advice(address: SshAddress) -> str:
    return f"To work there with only a shell, run: harness-tui --sandbox {shlex.quote(address.text)}"


class BootstrapConnection:
    """Each method blocks."""

    def __init__(self, address: SshAddress, may_ask: bool) -> None:
        """With `may_ask`, ssh can ask about a host key, a password or a passphrase on the terminal."""
        self._address = address
        words = {"fits": _FITS, "source": Path(bootstrap.__file__).read_text(), "path": address.path}
        words |= {"own": "{}.{}".format(*sys.version_info), "no_python": bootstrap.MARK + _NO_PYTHON}
        script = _START.format_map({name: shlex.quote(word) for name, word in words.items()})
        argv = address.running(script, "-T", *(() if may_ask else ("-o", "BatchMode=yes")))
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(None if may_ask else _PATIENCE_SECONDS)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it.
        with theirs:
            self._ssh = subprocess.Popen(argv, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._errors)

    def platform(self) -> FarPlatform:
        if (said := self.answer()) == _NO_PYTHON:
            raise HarnessError(
                f"{self._address.host} has no Python 3.11 or later on its PATH. {shell_only_advice(self._address)}"
            )
        try:
            far = msgspec.convert(json.loads(said), FarPlatform)
        except ValueError as error:
            raise HarnessError(
                f"Cannot use {self._address.host} ({error}). {shell_only_advice(self._address)}"
            ) from error
        if not far.folder:
            raise UsageError(f"{self._address.path} is not a folder on {self._address.host}. /~/path starts from home.")
        return far

    def order(self, **fields: object) -> None:
        with self.explained():
            self.socket.sendall(json.dumps(fields).encode() + b"\n")

    def answer(self) -> str:
        """Reads byte by byte, since the tunnel's own bytes may follow."""
        left = _MAX_BANNER
        with self.explained(), self.socket.makefile("rb", buffering=0) as lines:
            while left and (line := lines.readline(left)):
                if (text := line.decode(errors="replace")).startswith(bootstrap.MARK):
                    return text.removeprefix(bootstrap.MARK).strip()
                left -= len(line)
        raise self._failure()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionError, TimeoutError) as error:
            raise self._failure() from error

    def _failure(self) -> HarnessError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(1)
        said = clean_output(os.pread(self._errors.fileno(), _MAX_BANNER, 0).decode(errors="replace")).strip()
        cause = said.rpartition("\n")[2][:300]
        if self._ssh.returncode not in (None, 0, 255):
            return HarnessError(f"Cannot start on {self._address.host} ({cause}). {shell_only_advice(self._address)}")
        cause = cause if _FROM_SSH.search(cause) else "the connection ended"  # Or else it is a login's banner.
        return (LoginError if _WANTS_LOGIN.search(said) else HarnessError)(f"{self._address.unreachable(cause)}.")

    def close(self) -> None:
        self.socket.close()
        self._ssh.kill()
        self._ssh.wait()
        self._errors.close()
