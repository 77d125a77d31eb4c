"""Says how to get bubblewrap on the system at hand, with the least change to that system."""

import os
import shutil
import sys
from pathlib import Path

_INSTALLERS = {
    "apt": "sudo apt install",
    "dnf": "sudo dnf install",
    "zypper": "sudo zypper install",
    "pacman": "sudo pacman -S",
    "apk": "sudo apk add",
}
NEWER = "conda install -c conda-forge bubblewrap"
_APPARMOR = (
    "let bubblewrap alone make namespaces: sudo apt install bubblewrap apparmor-profiles"
    " && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_CONTAINER = "start this container with seccomp and AppArmor profiles that allow user namespaces, as podman's own do"
_TURNED_OFF = "user namespaces are turned off here, and only this machine's administrator can say whether they must be"


def installer() -> str:
    known = (command for program, command in _INSTALLERS.items() if shutil.which(program))
    return "brew install" if sys.platform == "darwin" else next(known, _INSTALLERS["apt"])


def for_bubblewrap(root: Path = Path("/")) -> str:
    def setting(name: str) -> str:
        path = root / "proc/sys" / name
        return path.read_text().strip() if os.access(path, os.R_OK) else ""

    is_installed = shutil.which("bwrap")
    install = f"{installer()} bubblewrap, or without sudo: {NEWER}"
    if any((root / mark).exists() for mark in (".dockerenv", "run/.containerenv")):
        return _CONTAINER if is_installed else f"{installer()} bubblewrap, and {_CONTAINER}"
    if setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR
    if "0" in (setting("user/max_user_namespaces"), setting("kernel/unprivileged_userns_clone")):
        return _TURNED_OFF
    return "see why `bwrap --unshare-all --ro-bind / / true` fails" if is_installed else install
