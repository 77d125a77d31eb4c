"""Ranks the workspace's paths against a few typed letters."""

import importlib
import itertools
import time

MAX_RESULTS = 40
_CANDIDATES = 200


class Finder:
    def __init__(self, files: list[str]) -> None:
        self.files = files
        self.checked = time.monotonic()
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
            return (
                not name.startswith(part),
                part not in name,
                query not in path,
                -LCSseq.similarity(query, name),
                index,
            )

        return [self._paths[index] for index in sorted(found, key=rank)[:MAX_RESULTS]]
