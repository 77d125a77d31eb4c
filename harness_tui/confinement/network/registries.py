"""Learns which hosts a package manager needs: from its own settings, and from what its registry says."""

import contextlib
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from harness_tui.policy.hosts import Destination


class PackageManager(NamedTuple):
    name: str
    programs: str  # Matched against a process's command line.
    variables: str
    files: tuple[str, ...]  # Paths from the workspace, unless they start with `~` or `/`.
    usual_index: str = ""  # The usual path of the registry's index.
    pointer: str = ""  # A page of the index that names the host of the downloads.


MANAGERS = (
    PackageManager(
        "Python",
        r"(pip[\d.]*|pipx|uvx?|poetry|pdm)",
        r"(PIP|UV)_(EXTRA_|DEFAULT_)?INDEX(_URL)?",
        ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf", "~/.config/uv/uv.toml", "uv.toml"),
        "/simple",
        "pip/",
    ),
    PackageManager(
        "Node",
        r"(npm|npx|pnpm|yarn|bun|corepack)(-cli)?(\.c?js)?",
        r"(NPM_CONFIG|YARN(_NPM)?)_REGISTRY(_SERVER)?",
        ("~/.npmrc", ".npmrc", "~/.yarnrc", ".yarnrc", "~/.yarnrc.yml", ".yarnrc.yml"),
    ),
    PackageManager(
        "Rust",
        "cargo",
        r"CARGO_REGISTRIES_\w+_INDEX",
        ("~/.cargo/config.toml", ".cargo/config.toml"),
        "",
        "config.json",
    ),
    PackageManager("Go", "go", "GOPROXY", ("~/.config/go/env",)),
)
HOME_SETTINGS = tuple(name[2:] for manager in MANAGERS for name in manager.files if name.startswith("~/"))
_URL = re.compile(r"https?://[^\s\"',|<>\\]+")
_NAMES_REGISTRY = re.compile(r"^[^#;=\n]*(?:index|registry|url|GOPROXY)[\w-]*[\s=:]+.*(?:\n[ \t]+http.*)*", re.I | re.M)
_PAGE_SECONDS = 10


def running_manager(pids: Iterable[int]) -> PackageManager | None:
    """The package manager among these processes. Looking at processes also finds one behind a task runner."""
    for pid in pids:
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").split()[:3]
            for manager in MANAGERS:
                if any(re.fullmatch(manager.programs, os.path.basename(word)) for word in words):
                    return manager
    return None


def configured(manager: PackageManager, workspace: str, env: Mapping[str, str]) -> dict[Destination, str]:
    """Each registry in the manager's settings, with the address of its index."""
    texts = [value for name, value in env.items() if re.fullmatch(manager.variables, name, re.IGNORECASE)]
    for name in manager.files:
        path = Path(workspace, os.path.expanduser(name))
        with contextlib.suppress(OSError):
            texts += _NAMES_REGISTRY.findall(path.read_text(errors="replace")) if path.is_file() else ()
    return _destinations("\n".join(texts))


def download_hosts(manager: PackageManager, registry: Destination, index: str) -> set[Destination]:
    """Asks an allowed registry which hosts serve its downloads. Blocks."""
    import http.client  # These are slow to load, and most sessions never get here.
    import urllib.request

    index = index or f"https://{registry}{manager.usual_index}"
    request = urllib.request.Request(f"{index.rstrip('/')}/{manager.pointer}", headers={"Accept": "text/html, */*"})
    opener = urllib.request.OpenerDirector()  # Follows no redirect, which could lead to any host.
    for handler in (urllib.request.ProxyHandler(), urllib.request.HTTPHandler(), urllib.request.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        with opener.open(request, timeout=_PAGE_SECONDS) as reply:
            page = reply.read(1 << 20).decode(errors="replace")
    except (OSError, ValueError, http.client.HTTPException):
        return set()
    return set(_destinations(" ".join(re.findall(r'(?:href=|"dl":\s*)"([^"]*)"', page))))


def _destinations(text: str) -> dict[Destination, str]:
    found = {}
    for url in map(urllib.parse.urlsplit, _URL.findall(text.replace("[", " ").replace("]", " "))):
        with contextlib.suppress(ValueError):
            if url.hostname:
                host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
                index = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
                found[Destination(host, url.port or (443 if url.scheme == "https" else 80))] = index
    return found
