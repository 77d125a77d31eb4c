"""Finds and reads files that go to the model unasked: the person's own, and the project's through its sandbox."""

import asyncio
import glob
import os
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Protocol

from harness_tui.errors import SandboxError, explain
from harness_tui.fs import disk
from harness_tui.paths import own_path
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import in_git_folder, inside, is_secret
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.origin import Copy

MAX_BYTES = 1 << 18
Contents = dict[str, bytes | str]  # A string says why a file was not read. Missing files are left out.
_SECRET = "it may hold secrets"


class FileSource(Protocol):
    async def find(self, patterns: Sequence[str]) -> list[str]: ...

    async def read(self, paths: Sequence[str]) -> Contents: ...

    async def holds(self, folder: str, path: str) -> bool:
        """Whether `path` lies inside `folder`, with links followed."""


class OwnFiles:
    """The person's own files, whatever the sandbox. On the far side, they are copies."""

    async def find(self, patterns: Sequence[str]) -> list[str]:
        def look() -> list[str]:
            in_home = (pattern[2:] for pattern in patterns if pattern[0] == "~")
            found = [f"~/{path}" for pattern in in_home for path in glob.glob(pattern, root_dir=own_path("~"))]
            return found + [path for pattern in patterns if pattern[0] == "/" for path in glob.glob(pattern)]

        return await asyncio.to_thread(look)

    async def read(self, paths: Sequence[str]) -> Contents:
        def look() -> Contents:
            found: Contents = {}
            for path in paths:
                real = os.path.realpath(own_path(path))
                try:
                    if os.path.isfile(real):
                        found[path] = _SECRET if is_secret(real) else disk.read(real, MAX_BYTES)[0]
                except (OSError, SandboxError) as error:
                    found[path] = explain(error)
            return found

        return await asyncio.to_thread(look) if paths else {}

    async def holds(self, folder: str, path: str) -> bool:
        return bool(inside(*(os.path.realpath(own_path(name)) for name in (folder, path))))


def _original_of(sandbox: BaseSandbox) -> BaseSandbox:
    return sandbox.origin.sandbox if isinstance(sandbox, Copy) else sandbox


async def repository_depth(sandbox: BaseSandbox) -> int:
    """How many folders the repository's root lies above the workspace. A home that is a repository is no project."""
    sandbox = _original_of(sandbox)
    folders = [PurePosixPath(sandbox.working_directory), *PurePosixPath(sandbox.working_directory).parents]
    found = await sandbox.expand(*(f"{'../' * depth}.git" for depth in range(len(folders))))
    depth = min((path.count("/") for path in found), default=0)
    return 0 if not depth or inside(str(folders[depth]), (await sandbox.resolve(["~"]))[0]) else depth


class ProjectFiles:
    """Neither a link nor an import may lead outside the repository, to a secret, or past a deny rule."""

    def __init__(self, sandbox: BaseSandbox, depth: int, file_rules: FileRules) -> None:
        self._sandbox = sandbox
        # A copy lacks what lies above the workspace, and may lack what is ignored.
        self._original = _original_of(sandbox)
        self._file_rules = file_rules.on_reading
        self.folders = ["../" * up for up in range(depth, -1, -1)]
        self.above = ["../" * up for up in range(depth + 1, self._original.working_directory.count("/"))]

    def way_from(self, folder: str) -> str:
        """The path from one of `folders` down to the workspace."""
        parts = self._original.working_directory.split("/")
        return "".join(f"{part}/" for part in parts[len(parts) - folder.count("../") :])

    def _side(self, path: str) -> BaseSandbox:
        is_elsewhere = path.startswith(("../", "/", "~")) or self._sandbox.ignored(path)
        return self._original if is_elsewhere else self._sandbox

    async def find(self, patterns: Sequence[str]) -> list[str]:
        found: list[str] = []
        for side in dict.fromkeys((self._sandbox, self._original)):
            found += [path for path in await side.expand(*patterns) if self._side(path) is side]
        return found

    async def read(self, paths: Sequence[str]) -> Contents:
        found: Contents = {}
        for side in dict.fromkeys(map(self._side, paths)):
            places = await side.locate([path for path in paths if self._side(path) is side])
            stats = await side.stats([place.real for place in places])
            wanted: dict[str, str] = {}
            for place in (place for place in places if place.real in stats and stats[place.real].kind == "file"):
                objection = self._objection(side, place.real, place.path)
                found[place.named] = objection or "it cannot be read"
                if not objection:
                    wanted[place.named] = place.real
            async for batch in side.read_many(sorted(set(wanted.values()))):
                found |= {path: batch[real][:MAX_BYTES] for path, real in wanted.items() if real in batch}
        return found

    async def holds(self, folder: str, path: str) -> bool:
        return bool(inside(*await self._side(path).resolve([folder, path])))

    def _objection(self, side: BaseSandbox, real: str, path: str) -> str:
        top = self.folders[0] if side is self._original else ""
        if (below := inside(os.path.join(side.working_directory, top), real)) is None:
            return "it lies outside the project"
        if is_secret(below) or in_git_folder(below):
            return _SECRET
        rule = self._file_rules.covering(path)
        return rule.reason() if rule else ""
