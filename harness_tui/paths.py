"""Where the program keeps its own files, and how it writes them privately."""

import functools
import os
import stat
import sys
from pathlib import Path

from harness_tui.errors import HarnessError

_STATE = "XDG_STATE_HOME", ".local/state"
# Set for a session whose screen is on another machine: the folder with copies of the person's own files.
OWN_FILES = "HARNESS_OWN_FILES"
USUAL_CONFIG = "~/.config/harness-tui"
_MOVING_THEM = "HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"


def _xdg(variable: str, fallback: str) -> Path:
    value = os.environ.get(variable, "")
    return (Path(value) if os.path.isabs(value) else Path.home() / fallback) / "harness-tui"


def from_home(path: str | Path) -> str:
    text, home = str(path), f"{Path.home()}/"
    return f"~/{text.removeprefix(home)}" if text.startswith(home) else text


def config_folder() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def module_command(name: str) -> list[str]:
    """Runs one of this program's modules. -P keeps a file of the workspace from shadowing it.

    On the far side, -I also keeps out the variables that the person has set for their own Python.
    """
    return [sys.executable, "-I" if sys.flags.isolated else "-P", "-m", name]


def is_address(folder: str) -> bool:
    return folder.startswith("ssh://")


def is_far_side() -> bool:
    """Whether this process serves a person who is at another machine."""
    return OWN_FILES in os.environ


def own_config() -> str:
    """The folder of the person's settings, as a name for `own_path`."""
    return USUAL_CONFIG if is_far_side() else from_home(config_folder())


def copy_name(name: str) -> str:
    """Where the copy of one of the person's own files lies in `OWN_FILES`."""
    return f"home{name[1:]}" if name.startswith("~") else f"root/{name.lstrip('/')}"


def own_path(name: str) -> Path:
    """Where to read one of the person's own files. Its name starts with ~ or /."""
    return Path(os.environ[OWN_FILES], copy_name(name)) if is_far_side() else Path(os.path.expanduser(name))


def state_folder(*parts: str) -> Path:
    """A folder in the user's state, made private on first use."""
    folder = _xdg(*_STATE)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for part in parts:
            folder /= part
            folder.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise HarnessError(
            f"Cannot create {folder}: {error.strerror}. Set XDG_STATE_HOME to a folder that you can write to."
        ) from error
    return folder


def hashed(name: str) -> str:
    import hashlib

    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def cache_folder() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def holds_private(folder: str) -> bool:
    """Whether a folder is, or holds, the home folder or one of this program's own."""
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for path in _private(*map(os.environ.get, _MOVING_THEM)))


def is_own(path: str) -> bool:
    """Whether a real path lies among this program's settings, state or caches."""
    return any(f"{path}/".startswith(f"{folder}/") for folder in _private(*map(os.environ.get, _MOVING_THEM))[2:])


@functools.cache
def _private(*_variables: str | None) -> list[str]:
    """Cached by the variables that decide them, since each confined command asks many times."""
    return [os.path.realpath(path) for path in (Path.home(), "/tmp", config_folder(), _xdg(*_STATE), cache_folder())]


def workspace_cache(workspace: str) -> Path:
    return cache_folder() / hashed(workspace)


def workspace_state(workspace: str, create: bool = True) -> Path:
    """The folder for what is remembered about one workspace."""
    name = hashed(workspace)
    return state_folder("workspaces", name) if create else _xdg(*_STATE) / "workspaces" / name


def socket_folder() -> Path:
    """The path must be short, local and survive a logout, which rules out the home folder and XDG_RUNTIME_DIR."""
    folder = Path(f"/tmp/harness-tui-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise HarnessError(f"{folder} is not a private folder of yours. Remove it and start again.")
    return folder


def sync(path: str | Path) -> None:
    """Waits until a file's bytes, or a folder's names, would survive a power cut."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_private(path: Path, data: bytes, durable: bool = False) -> None:
    """Replaces a file atomically with one that only its owner can read."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)
