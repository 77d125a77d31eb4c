"""Learns which hosts a package manager needs: from its own settings, and from what its registry says."""

import contextlib
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness_tui.confinement.tool_settings import ToolSettings
from harness_tui.fs.disk import small_file
from harness_tui.policy.hosts import Destination
from harness_tui.policy.package_managers import MANAGERS, PackageManager

_URL = re.compile(r"https?://[^\s\"',|<>\\]+")
_NAMES_REGISTRY = re.compile(r"^[^#;=\n]*(?:index|registry|url|GOPROXY)[\w-]*[\s=:]+.*(?:\n[ \t]+http.*)*", re.I | re.M)
_PAGE_SECONDS = 10


def running_manager(pids: Iterable[int]) -> PackageManager | None:
    """The package manager among these processes. Looking at processes also finds one behind a task runner."""
    for pid in pids:
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").split()
            words = [*words[:3], *(word for word in words if word.startswith("org."))]  # Java's main class comes late.
            for manager in MANAGERS.values():
                if any(re.fullmatch(manager.programs, os.path.basename(word)) for word in words):
                    return manager
    return None


def configured(
    manager: PackageManager, wanted: Destination, workspace: str, env: Mapping[str, str]
) -> dict[Destination, str]:
    """Each registry that the manager may need along with `wanted`, with the address of its index."""
    texts = [value for name, value in env.items() if re.fullmatch(manager.registry_variables, name, re.IGNORECASE)]
    texts += (f"https://{host}" for host in manager.hosts if wanted.host in manager.hosts)
    for path in ToolSettings(env, workspace).files_of(manager, with_project=True):
        texts += _NAMES_REGISTRY.findall(os.fsdecode(small_file(path) or b""))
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
