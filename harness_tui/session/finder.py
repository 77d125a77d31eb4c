"""Ranks the workspace's paths against a few typed letters."""

import asyncio
import time

from harness_tui.protocol import requests
from harness_tui.session.state import Session

MAX_RESULTS = 40
_CANDIDATES = 200
_FRESH_SECONDS = 2


class Finder:
    def __init__(self, files: list[str]) -> None:
        self.files = files
        self.checked = time.monotonic()
        self._paths = sorted(files, key=len)
        self._folded = [path.casefold() for path in self._paths]
        self._names = [path.rpartition("/")[2] for path in self._folded]

    def find(self, query: str) -> list[str]:
        from rapidfuzz import process
        from rapidfuzz.distance import LCSseq

        query = "".join(query.casefold().split())
        if not query:
            return self._paths[:MAX_RESULTS]
        part = query.rpartition("/")[2]
        found = {index for index, path in enumerate(self._folded) if query in path} if len(query) > 2 else set()
        found = set(sorted(found, key=lambda index: (part not in self._names[index], index))[:_CANDIDATES])
        for texts in (self._names, self._folded):
            if len(found) < MAX_RESULTS:
                hits = process.extract(
                    query, texts, scorer=LCSseq.similarity, score_cutoff=len(query), limit=_CANDIDATES
                )
                found |= {hit[2] for hit in hits}

        def rank(index: int) -> tuple[bool, bool, bool, int, int]:
            name, path = self._names[index], self._folded[index]
            return (
                not name.startswith(part),
                part not in name,
                query not in path,
                -LCSseq.similarity(query, name),
                index,
            )

        return [self._paths[index] for index in sorted(found, key=rank)[:MAX_RESULTS]]


_finders: dict[str, Finder] = {}


async def find_paths(session: Session, request: requests.FindPaths) -> list[str]:
    finder = _finders.get(session.id)
    # The listing is checked when a search begins, not at every key of it.
    if finder is None or len(request.query) < 2 or time.monotonic() - finder.checked > _FRESH_SECONDS:
        files = (await session.backend.listing()).files
        if finder is None or (finder.files is not files and finder.files != files):
            finder = _finders[session.id] = await asyncio.to_thread(Finder, files)
    finder.checked = time.monotonic()
    if request.query:
        return finder.find(request.query)
    changed = [path for path, mark in session.ledger.marks.items() if mark != "D"]
    return list(dict.fromkeys([*changed, *finder.find("")]))[:MAX_RESULTS]
