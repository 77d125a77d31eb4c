"""Gives the far side the variables of a login. A command of ssh lacks what the profile sets, such as most of PATH."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from harness_tui.paths import OWN_FILES, socket_folder, state_folder

_AGENT = "SSH_AUTH_SOCK"
_SECONDS = 8
_OF_THAT_SHELL = ("PWD", "OLDPWD", "SHLVL", "_")
_CHOSEN_ON_NEAR_SIDE = ("HARNESS_MODEL", "HARNESS_BASE_URL", "HARNESS_SANDBOX", "SANDBOX")


def _agent_link(tunnel_id: str) -> Path:
    return socket_folder() / f"agent-{tunnel_id}"


def renew_agent(tunnel_id: str) -> None:
    """A forwarded ssh agent has a new path with each connection, so sessions reach it through a link."""
    if _AGENT in os.environ:
        _agent_link(tunnel_id).unlink(missing_ok=True)
        _agent_link(tunnel_id).symlink_to(os.environ[_AGENT])


def take_environment(computer: str, tunnel_id: str = "") -> None:
    if tunnel_id and _AGENT in os.environ:
        os.environ[_AGENT] = str(_agent_link(tunnel_id))
    os.environ.update({name: value for name, value in _of_a_login().items() if name not in _OF_THAT_SHELL})
    for name in _CHOSEN_ON_NEAR_SIDE:
        os.environ.pop(name, None)
    os.environ[OWN_FILES] = str(state_folder("own-files", computer))


def _of_a_login() -> dict[str, str]:
    """A profile may end by starting another shell, which then reads the command from its input.

    One that starts tmux does that only in an interactive shell, so the second try is not one.
    """
    with tempfile.NamedTemporaryFile(dir=socket_folder()) as file:
        command, quiet = f"env -0 >> {file.name}", subprocess.DEVNULL
        for flags in ("-ilc", "-lc"):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                argv, typed = [os.environ.get("SHELL", "sh"), flags, command], f" {command}\n".encode()
                subprocess.run(argv, input=typed, stdout=quiet, stderr=quiet, start_new_session=True, timeout=_SECONDS)
            if found := os.fsdecode(file.read()):
                break
        return dict(entry.split("=", 1) for entry in found.split("\0") if entry.find("=") > 0)
