"""Reads a repository's refs, stash and index from its files, in any sandbox."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from functools import cached_property

from harness_tui.git import index_file, refs
from harness_tui.sandbox.base import BaseSandbox


class GitState:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        """Takes the files by their names in the repository's folder."""
        self.files = files

    @classmethod
    async def read(cls, sandbox: BaseSandbox, folder: str, names: Iterable[str]) -> "GitState":
        """Reads as much as it takes to know these refs, or "index"."""
        wanted = {refs.STASH_LOG if name == refs.STASH else name for name in ("packed-refs", *names)}
        files = await read_files(sandbox, (f"{folder}/{name}" for name in wanted))
        return cls({path.removeprefix(f"{folder}/"): data for path, data in files.items()})

    def _text(self, name: str) -> str:
        return os.fsdecode(self.files.get(name, b""))

    @cached_property
    def packed(self) -> dict[str, str]:
        return refs.packed_in(self._text("packed-refs"))

    @cached_property
    def index(self) -> dict[bytes, str] | None:
        return index_file.entries(self.files.get("index", b""))

    def ref(self, name: str) -> str:
        """As `refs.value`."""
        if name == refs.STASH:
            return refs.stash_in(self._text(refs.STASH_LOG))
        return self._text(name).strip() or self.packed.get(name, "")


async def read_files(sandbox: BaseSandbox, paths: Iterable[str]) -> dict[str, bytes]:
    return {path: data async for batch in sandbox.read_many(sorted(paths)) for path, data in batch.items()}


async def checked_out(sandbox: BaseSandbox, common: str) -> dict[str, str]:
    """What HEAD is in each work tree, by that work tree's folder in the repository."""
    linked = (await sandbox.names([f"{common}/worktrees"])).get(f"{common}/worktrees", [])
    heads = await read_files(sandbox, [f"{common}/HEAD", *(f"{common}/worktrees/{name}/HEAD" for name in linked)])
    return {posixpath.dirname(path): os.fsdecode(data).strip() for path, data in heads.items()}
