"""Holds the deny and ask rules on files against the paths that a call reaches."""

import contextlib
import posixpath
from collections.abc import AsyncIterator, Sequence

from harness_tui.approval.prediction import expanded
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.predict import Write, landing
from harness_tui.policy.verdict import Verdict
from harness_tui.policy.words import Word
from harness_tui.sandbox.base import Backend


class Reach:
    """The paths that a command line shows that it reaches, as far as these guards care."""

    def __init__(self, backend: Backend, guards: FileRules) -> None:
        self._backend = backend
        self._guards = guards

    async def of(self, verdict: Verdict) -> list[str]:
        reads = await self._places(verdict.reads)
        paths = [*reads]
        for path in dict.fromkeys([*reads, *await self._places(verdict.mentions)]):
            if self._guards.covering(f"{path}/") and (kind := await self._kind(path)):
                paths.append(path + "/" * (kind == "folder"))
        return paths + [path for write in verdict.writes async for path in self._written(write)]

    async def _places(self, words: Sequence[Word]) -> list[str]:
        return [relative or real for real, relative in await self._backend.locate(await expanded(self._backend, words))]

    async def _kind(self, path: str) -> str:
        with contextlib.suppress(OSError):
            if found := await self._backend.stat(path):
                return found.kind
        return ""

    async def _held(self, path: str) -> list[str]:
        """What is in a folder, as paths from there. One outside the workspace is not looked through."""
        if await self._kind(path) != "folder":
            return []
        if path.startswith("/"):
            return [f"{below}/" for below in self._guards.starts_in(path)]
        listing = await self._backend.listing("" if path == "." else path, whole=True)
        return [file.removeprefix(f"{path}/") for file in listing.files]

    async def _written(self, write: Write) -> AsyncIterator[str]:
        for target in await self._places([write.target]):
            yield target
            for below in await self._held(target) if write.action in ("delete", "edit") else ():
                yield _below(target, below)
            into = bool(write.sources) and await self._kind(target) == "folder"
            names = await expanded(self._backend, write.sources)
            for name, source in zip(names, await self._places([*map(Word, names)]), strict=True):
                held = await self._held(source) if write.action != "link" else []
                for top in (source, landing(name, target, into)):
                    yield top
                    for below in held:
                        yield _below(top, below)


def _below(folder: str, path: str) -> str:
    return path if folder == "." else posixpath.join(folder, path)
