"""Ranks the workspace's paths against a few typed letters."""

import asyncio
import importlib
import itertools
import time

from harness_tui.sandbox.base import BaseSandbox

MAX_RESULTS = 40
_CANDIDATES = 200
_FRESH_SECONDS = 2


class Finder:
    def __init__(self, sandbox: BaseSandbox) -> None:
        self._sandbox = sandbox
        self._paths: _Paths | None = None
        self._checked = 0.0

    async def find(self, query: str) -> list[str]:
        paths = self._paths
        # The listing is checked when a search begins, not at every key.
        if paths is None or not query or time.monotonic() - self._checked > _FRESH_SECONDS:
            files = (await self._sandbox.listing()).files
            if paths is None or (paths.files is not files and paths.files != files):
                paths = self._paths = await asyncio.to_thread(_Paths, files)
        self._checked = time.monotonic()
        return paths.find(query)


class _Paths:
    def __init__(self, files: list[str]) -> None:
        self.files = files
        self._paths = sorted(files, key=len)
        self._folded = [path.casefold() for path in self._paths]
        self._names = [path.rpartition("/")[2] for path in self._folded]
        importlib.import_module("rapidfuzz")  # Now, rather than at the first key.

    def find(self, query: str) -> list[str]:
        from rapidfuzz import process
        from rapidfuzz.distance import LCSseq

        query = "".join(query.casefold().split())
        if not query:
            return self._paths[:MAX_RESULTS]
        part = query.rpartition("/")[2]
        exact = [index for index, path in enumerate(self._folded) if query in path] if len(query) > 2 else []
        named = (index for index in exact if part in self._names[index])
        found = {*itertools.islice(named, _CANDIDATES), *exact[:_CANDIDATES]}
        for texts in (self._folded,) if "/" in query else (self._names, self._folded):
            if len(found) < MAX_RESULTS:
                hits = process.extract(
                    query, texts, scorer=LCSseq.similarity, score_cutoff=len(query), limit=_CANDIDATES
                )
                found |= {hit[2] for hit in hits}

        def rank(index: int) -> tuple[bool, bool, bool, int, int]:
            name, path = self._names[index], self._folded[index]
            similarity = LCSseq.similarity(query, name)
            return not name.startswith(part), part not in name, query not in path, -similarity, index

        return [self._paths[index] for index in sorted(found, key=rank)[:MAX_RESULTS]]
