"""Connects to the model's process for this installation and environment, and starts it if there is none."""

import hashlib
import os
import re
import socket
from pathlib import Path

import msgspec

from harness_tui.host import spawn
from harness_tui.paths import state_folder
from harness_tui.providers import PROVIDER_NAMES

# What the providers' libraries, HTTP, Python or this program read. The rest differs from terminal to terminal.
RELEVANT_VARIABLE = re.compile(
    r"(?!github_(?!copilot|token))"  # Those of GitHub Actions differ from step to step.
    rf"({PROVIDER_NAMES}|aws|cloud_ml|cloudsdk|co|copilot|gce|gemini|hf|pydantic|ssl|ld)_\w+"
    r"|\w+_(api_key|base_url|proxy|ca_bundle)|python\w+|home|xdg_\w+_home",
    re.IGNORECASE,
)
_OWN_FILES = ("*.py", "model*/*.py", "protocol/*.py", "store/*.py")  # Those that the process runs.


def error_log() -> Path:
    return state_folder() / "model-errors.log"


def identity(*more_files: str) -> str:
    """An upgrade changes the libraries' versions or this program's files, and so leads to a new process."""
    libraries, package = Path(msgspec.__file__).parents[1], Path(__file__).parents[1]
    parts = (
        sorted(name for name in os.listdir(libraries) if name.endswith(".dist-info")),
        sorted((path, path.stat().st_mtime_ns) for files in (*_OWN_FILES, *more_files) for path in package.glob(files)),
        sorted(variable for variable in os.environ.items() if RELEVANT_VARIABLE.fullmatch(variable[0])),
        os.path.basename(os.path.realpath("/proc/self/ns/net")),  # In a container, localhost is another machine.
    )
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def connect_or_start(idle_minutes: float) -> socket.socket:
    """A process that this call starts ends once it has had no session for `idle_minutes`."""
    arguments = [spawn.LISTENER, str(idle_minutes * 60)]
    return spawn.connect_to_shared("model_process", f"model-{identity()}", error_log(), arguments)
