"""Packs what may leave this machine: no secret, nothing ignored, and git's history without its settings."""

import contextlib
import io
import os
import re
import tarfile
from typing import IO

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE, Node, Stat
from harness_tui.fs import disk
from harness_tui.fs.disk import small_file
from harness_tui.policy.credentials import is_plain
from harness_tui.policy.paths import is_secret
from harness_tui.sandbox.origin import Origin

MAX_BYTES = 2 << 30
MAX_HISTORY = 500 << 20
_GIT_PARTS = re.compile(r"(HEAD|index|packed-refs|shallow|sharedindex\.\w+|(objects|refs|reftable)(/.*)?)$")
_GIT_FORMAT = re.compile(
    r"^\s*(repositoryformatversion|objectformat|refstorage)\s*=\s*(\w+)\s*$", re.MULTILINE | re.IGNORECASE
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n|\\r)+[\w+/:, -]{20}")


def _add(tar: tarfile.TarFile, root: str, path: str) -> None:
    info = tar.gettarinfo(os.path.join(root, path), path)
    info.uid = info.gid = 0
    info.uname = info.gname = ""
    info.mtime = int(info.mtime)
    with open(os.path.join(root, path), "rb") if info.isreg() else contextlib.nullcontext() as file:
        tar.addfile(info, file)


def _holds_secret(root: str, path: str) -> bool:
    return is_secret(path) and not is_plain(path, small_file(os.path.join(root, path)))


def may_leave(root: str, path: str, node: Node | None) -> bool:
    return not _holds_secret(root, path) and not (node and _PRIVATE_KEY.search(node.data or b""))


def pack(origin: Origin, stats: dict[str, Stat], out: IO[bytes]) -> None:
    """Writes the archive to `out`, and makes the origin's record say exactly what was packed."""
    sandbox, root = origin.sandbox, origin.sandbox.working_directory
    chosen = {
        path: stat
        for path, stat in sorted(stats.items())
        if stat.kind != "other" and not sandbox.ignored(path, stat.kind == "folder")
    }
    if sum(stat.size for stat in chosen.values()) > MAX_BYTES:
        raise SandboxError(
            f"{root} holds over {MAX_BYTES >> 30} GB that is not ignored. Ignore the large files, or use ssh://."
        )
    origin.record.clear()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, stat in chosen.items():
            with contextlib.suppress(PermissionError, FileNotFoundError):
                node = disk.node(os.path.join(root, path), MAX_FILE)
                if node and may_leave(root, path, node):
                    _add(tar, root, path)
                    origin.remember(path, node, stat)
        _pack_history(tar, root)


def _pack_history(tar: tarfile.TarFile, root: str) -> None:
    git = os.path.join(root, ".git")
    parts = [path for path in disk.walk(git) if _GIT_PARTS.match(path)]
    if "HEAD" not in parts or sum(os.lstat(os.path.join(git, path)).st_size for path in parts) > MAX_HISTORY:
        return
    for path in parts:
        with contextlib.suppress(FileNotFoundError):
            _add(tar, root, f".git/{path}")
    text = ""
    with contextlib.suppress(OSError):
        text = disk.read(os.path.join(git, "config"), 1 << 20)[0].decode(errors="replace")
    lines = [
        f"[{'core' if name.lower().startswith('repo') else 'extensions'}]\n{name} = {value}\n"
        for name, value in _GIT_FORMAT.findall(text)
    ]
    info = tarfile.TarInfo(".git/config")
    info.size = len(data := "".join(lines).encode())
    tar.addfile(info, io.BytesIO(data))
