"""Holds the deny and ask rules on files against the paths that a call reaches."""

import contextlib
import fnmatch
import posixpath
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness_tui.approval.prediction import expanded
from harness_tui.policy.paths import inside
from harness_tui.policy.predict import Write, landing
from harness_tui.policy.verdict import Verdict
from harness_tui.policy.words import Word, literal_pattern
from harness_tui.protocol.data import Rule
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.origin import Copy

_FIXED_START = re.compile(r"^[^*?[]*(?:/|$)")


class _Guard(NamedTuple):
    rule: Rule
    root: str  # The workspace, or the original of a copy.
    start: str  # Where the part of the pattern before its first wildcard really is.
    anchored: re.Pattern[str]
    as_written: re.Pattern[str]


def _regex(pattern: str) -> re.Pattern[str]:
    """A folder stands for all that is in it, and `**/` may stand for no folder."""
    forms = (form.rstrip("/") + tail for form in (pattern, pattern.replace("**/", "")) for tail in ("", "/*"))
    return re.compile("|".join(map(fnmatch.translate, forms)))


@dataclass
class Guards:
    """A path starts from the workspace, or is absolute if it lies outside."""

    _all: list[_Guard]  # Deny rules first.

    @classmethod
    async def of(cls, backend: Backend, rules: Sequence[Rule]) -> "Guards":
        chosen = [rule for rule in rules if rule.effect != "allow" and rule.pattern.startswith("file:")]
        if not chosen:
            return cls([])
        patterns = [rule.pattern.removeprefix("file:") for rule in chosen]
        rests = [_FIXED_START.sub("", pattern) for pattern in patterns]
        starts = [pattern.removesuffix(rest) or "." for pattern, rest in zip(patterns, rests, strict=True)]
        guards = []
        for side in (backend, *([backend.origin.backend] if isinstance(backend, Copy) else [])):
            for rule, pattern, rest, start in zip(chosen, patterns, rests, await side.resolve(starts), strict=True):
                anchored = posixpath.join(literal_pattern(start), rest)
                guards.append(_Guard(rule, side.working_directory, start, _regex(anchored), _regex(pattern)))
        return cls(sorted(guards, key=lambda guard: guard.rule.effect != "deny"))

    def __bool__(self) -> bool:
        return bool(self._all)

    def starts_in(self, folder: str) -> list[str]:
        return [below for guard in self._all if (below := inside(folder, guard.start))]

    def covering(self, path: str) -> Rule | None:
        for guard in self._all:
            full = guard.root if path in (".", "./") else posixpath.join(guard.root, path)
            if guard.anchored.match(full) or (path.startswith("/") and guard.as_written.match(path)):
                return guard.rule
        return None

    def strictest(self, paths: Sequence[str]) -> tuple[Rule, str] | None:
        covered = ((rule, path) for path in paths if (rule := self.covering(path)))
        return min(covered, key=lambda found: found[0].effect != "deny", default=None)


class Reach:
    """The paths that a command line shows that it reaches, as far as these guards care."""

    def __init__(self, backend: Backend, guards: Guards) -> None:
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
