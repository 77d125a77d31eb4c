"""Names and packs what a session needs on the far machine."""

import gzip
import hashlib
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from harness_tui.remote.install.wheels import FarPlatform, Libraries

# What a session imports. The screen and the models' libraries stay here.
SESSION = (
    *("beautifulsoup4", "chardet", "httpx2", "json5", "markdownify", "msgspec", "pathspec", "pillow", "pydantic-core"),
    *("pypdf", "pyyaml", "rapidfuzz", "regex", "tomlkit", "watchfiles", "zstandard", "tree-sitter"),
    *(f"tree-sitter-{language}" for language in ("bash", "javascript", "python", "typescript")),
)
MCP = ("fastmcp-slim[client]", "mcp", "mcp-types", "python-dotenv")  # Sent only for a project that lists servers.
_PACKAGE = Path(__file__).parents[2]


class Bundle:
    def __init__(self, far: FarPlatform) -> None:
        session = Libraries(SESSION, far)
        self.parts = {"session": session, "mcp": Libraries(MCP, far, session)}
        self._sources = {str(path.relative_to(_PACKAGE.parent)): path for path in sorted(_PACKAGE.rglob("*.py"))}
        versions = [part.versions for part in self.parts.values()]
        digest = hashlib.sha256(ascii((versions, far.executable, far.abi, far.platforms()[:1])).encode())
        for name, path in self._sources.items():
            digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
        self.name = digest.hexdigest()[:16]

    def pack(self, part: str, output: IO[bytes], show: Callable[[float], None]) -> None:
        """`show` gets the share that has been written."""
        files = dict(self.parts[part].files()) | (self._sources if part == "session" else {})
        done, total = 0, sum(path.stat().st_size for path in files.values())
        # Every Python has gzip, and some lack xz.
        with gzip.GzipFile("", "wb", 6, output) as packed, tarfile.open(fileobj=packed, mode="w|") as archive:
            for name, path in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mtime = path.stat().st_size, int(path.stat().st_mtime)
                with path.open("rb") as file:
                    archive.addfile(member, file)
                show((done := done + member.size) / total)
        output.flush()
