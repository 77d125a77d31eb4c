"""Maps paths between the workspace and its copy, where the copy cannot be mounted at the workspace's path."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Mapping

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE
from harness_tui.fs import disk
from harness_tui.git.environment import with_settings
from harness_tui.policy.paths import inside
from harness_tui.process import Sink
from harness_tui.text import parents

# Otherwise git would read every file again, since each has another inode than its index says.
_GIT_SETTINGS = {"core.checkStat": "minimal", "core.trustctime": "false"}


class Relocation:
    """The copy's path is the original's with a prefix, so its name and the folders above it are the same."""

    def __init__(self, original: str, prefix: str) -> None:
        self.original, self.prefix, self.copy = original, prefix, prefix + original
        self._mention = re.compile(rf"(?<![\w./~-]){re.escape(original)}(?![\w.-])")
        self._mark = os.fsencode(prefix)
        self.editable: list[str] = []  # The folders that Python is told to look for in the copy first.

    def to_copy(self, text: str) -> str:
        return self._mention.sub(lambda _: self.copy, text)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        mapped = {name: self.to_copy(value) for name, value in env.items()}
        self.editable = list(self._editable_installs(env))
        if in_copy := list(map(self.to_copy, self.editable)):
            mapped["PYTHONPATH"] = ":".join(filter(None, (mapped.get("PYTHONPATH"), *in_copy)))
        return with_settings(mapped, _GIT_SETTINGS)

    def _editable_installs(self, env: Mapping[str, str]) -> Iterator[str]:
        """The project's own folders that its Python environment imports from."""
        for name in filter(None, (".venv", "venv", env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX"))):
            environment = os.path.join(self.original, name)
            for path in sorted(glob.glob(f"{glob.escape(environment)}/lib/python*/site-packages/*.pth")):
                for line in os.fsdecode(disk.small_file(path) or b"").splitlines():
                    if line.startswith("/") and inside(self.original, line) and not inside(environment, line):
                        yield line

    def link_beside(self, path: str) -> None:
        """Makes a path outside the workspace lead from the folders above the copy to where it really is."""
        top = next((f"/{above}" for above in parents(f"{path[1:]}/") if not inside(f"/{above}", self.original)), "")
        # Git would take the folders above the copy for its work tree, and all else in that for deleted.
        if top and not inside(self.original, path) and not top.endswith("/.git") and os.path.lexists(top):
            with contextlib.suppress(FileExistsError):
                os.symlink(top, self.prefix + top)

    @contextlib.contextmanager
    def output_to(self, sink: Sink) -> Iterator[Sink]:
        waiting = b""

        def take(chunk: bytes) -> None:
            """Holds back an ending that could be the start of the prefix, until the next chunk."""
            nonlocal waiting
            data = (waiting + chunk).replace(self._mark, b"")
            starts = range(max(len(data) - len(self._mark), 0), len(data))
            cut = next((at for at in starts if self._mark.startswith(data[at:])), len(data))
            waiting = data[cut:]
            sink(data[:cut])

        try:
            yield take
        finally:
            sink(waiting)

    def mentions_copy(self, path: str) -> bool:
        """Whether a file or link in the copy holds the copy's path. Blocks."""
        with contextlib.suppress(OSError, SandboxError):
            found = disk.node(f"{self.copy}/{path}", MAX_FILE)
            return bool(found and self._mark in (found.data or b""))
        return False

    def map_back(self, path: str) -> bool:
        """Rewrites the copy's path to the original's. False for a binary file, which that would break. Blocks."""
        full = f"{self.copy}/{path}"
        with contextlib.suppress(OSError, SandboxError):
            found = disk.node(full, MAX_FILE)
            if not found or found.data is None or b"\0" in found.data:
                return False
            data = found.data.replace(self._mark, b"")
            if found.kind == "link":
                os.unlink(full)
                os.symlink(data, full)
                return True
            os.chmod(full, 0o600)
            with open(full, "wb") as file:
                file.write(data)
            os.chmod(full, found.mode)
            os.utime(full, ns=(found.modified, found.modified))
            return True
        return False
