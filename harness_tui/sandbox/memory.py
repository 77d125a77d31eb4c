"""The `memory` sandbox: a temporary copy of the folder."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence

from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE
from harness_tui.fs import disk
from harness_tui.policy.paths import inside
from harness_tui.sandbox.local import LocalSandbox
from harness_tui.sandbox.local_copy import LocalCopy
from harness_tui.sandbox.origin import Origin

LEFT_OUT = {".venv", "__pycache__", ".git"}
BORROWED = (".venv", ".git")
MAX_BYTES = 4 << 30


class MemorySandbox(LocalCopy):
    type = "memory"

    def __init__(self, folder: str, options: SandboxOptions) -> None:
        super().__init__(str(options.home / "copy"), Origin(LocalSandbox(folder, options), options.home), options)
        self._borrowers = 0

    def copy(self) -> None:
        """Make the copy, unless an earlier process finished doing so."""
        if self.origin.load():
            return
        disk.remove_tree(self.working_directory)
        self.options.home.mkdir(0o700, exist_ok=True)
        os.mkdir(self.working_directory)
        pending, size = [""], 0
        while pending:
            folder = pending.pop()
            with contextlib.suppress(PermissionError, FileNotFoundError):
                for name in set(os.listdir(os.path.join(self._original, folder))) - LEFT_OUT:
                    with contextlib.suppress(PermissionError, FileNotFoundError):
                        size += self._copy_entry(os.path.join(folder, name), pending, MAX_BYTES - size)
        self.origin.save()

    def _copy_entry(self, path: str, pending: list[str], room: int) -> int:
        source, target = os.path.join(self._original, path), os.path.join(self.working_directory, path)
        found = disk.lstat(source)
        if found is None or found.kind == "other" or source == os.path.realpath(self.options.home):
            return 0
        if found.size > room:
            disk.remove_tree(self.working_directory)
            raise SandboxError(
                f"{self._original} holds over {MAX_BYTES >> 30} GB, too much to copy. Use --sandbox local."
            )
        if found.kind == "folder":
            os.mkdir(target)
            os.chmod(target, found.mode | 0o700)
            pending.append(path)
        elif found.kind == "link":
            # A link into the original would let a write escape the copy.
            link = os.readlink(source)
            within = inside(self._original, link) if os.path.isabs(link) else None
            os.symlink(os.path.relpath(within, os.path.dirname(path) or ".") if within else link, target)
        else:
            shutil.copy2(source, target)
        self.origin.remember(path, disk.node(target, MAX_FILE), found, disk.lstat(target))
        return found.size

    async def outside_git_folders(self) -> Sequence[str]:
        return ()  # A repository around the state folder is not the copy's.

    async def prepare(self) -> None:
        await asyncio.to_thread(self.copy)
        await self.probe()

    async def stop(self) -> None:
        await self.detach()
        await asyncio.to_thread(disk.remove_tree, self.options.home)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[dict[str, str]]:
        """The mount points of borrowed folders exist only while a command needs them."""
        wanted = BORROWED if self.abilities.namespaces else ()
        names = {name: path for name in wanted if os.path.isdir(path := os.path.join(self._original, name))}
        self._borrowers += 1
        try:
            for name in names:
                os.makedirs(self.absolute(name), exist_ok=True)
            yield names
        finally:
            self._borrowers -= 1
            for name in () if self._borrowers else names:
                with contextlib.suppress(OSError):
                    os.rmdir(self.absolute(name))

    def command_prefix(self, borrowed: dict[str, str], directory: str) -> list[str]:
        view = self._confinement.read_only._replace(writable=True, borrowed=borrowed)
        return self._confinement.unconfined(view, directory)
