"""Stores and merges files as git's blobs, through the repository's filters. Paths start from its root. This blocks."""

import contextlib
import shlex
import tempfile
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from harness_tui.files import Node
from harness_tui.formats import line_merge
from harness_tui.git import work_tree
from harness_tui.git.command import LocalGit
from harness_tui.git.repository import Blob, index_info, mode_of

Entry = Blob | None
Preference = Literal["ours", "theirs"] | None


class OverlapError(Exception):
    """Both sides have changed the same lines."""


class BlobMerger:
    def __init__(self, root: str) -> None:
        self.git = LocalGit(root, runs="filters")

    def in_commit(self, commit: str, paths: Collection[str]) -> dict[str, Blob]:
        rows = (row.partition("\t") for row in self.git.paths("ls-tree", "-rz", commit))
        return {path: Blob(facts.split()[0], facts.split()[2]) for facts, _, path in rows if path in paths}

    def in_index(self, paths: Collection[str]) -> dict[str, Blob]:
        rows = (row.partition("\t") for row in self.git.paths("ls-files", "-sz"))
        return {path: Blob(*facts.split()[:2]) for facts, _, path in rows if path in paths}

    def renames(self, old: str, new: str) -> dict[str, str]:
        fields = self.git.paths("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new)
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    @contextlib.contextmanager
    def index_of(self, commit: str) -> Iterator[LocalGit]:
        """Git with an index of its own."""
        with tempfile.TemporaryDirectory() as scratch:
            git = LocalGit(self.git.folder, env={"GIT_INDEX_FILE": f"{scratch}/index"})
            git.run("read-tree", commit or "--empty")
            yield git

    def write_tree(self, index: LocalGit, entries: Mapping[str, Entry], hash_length: int) -> str:
        index.script("git update-index -z --index-info", compares_files=False, stdin=index_info(entries, hash_length))
        return index.script("git write-tree --missing-ok", compares_files=False).decode().strip()

    def store(self, path: str, node: Node | None, committed: Entry) -> Entry:
        """A working file as git would store it, which leaves CRLF alone if the `committed` file has it."""
        if not node or node.kind == "folder":
            return None
        has_crlf = committed and not self._has_filter(path) and b"\r\n" in self._read(path, committed)
        how = "--no-filters" if node.kind == "link" or has_crlf else f"--path={shlex.quote(path)}"
        source = "" if node.data is not None else f" < {shlex.quote(node.source)}"
        return Blob(mode_of(node), self._hash(f"{how}{source}", node.data or b""))

    def _hash(self, options: str, data: bytes) -> str:
        return self.git.script(f"git hash-object -w --stdin {options}", stdin=data).decode().strip()

    def _has_filter(self, path: str) -> bool:
        return bool(work_tree.filtered(self.git.folder, [path]))

    def _read(self, path: str, blob: Entry) -> bytes:
        if not blob or blob.is_submodule:
            return b""
        how = f"--filters --path={shlex.quote(path)}" if self._has_filter(path) else "blob"
        return self.git.script(f"git cat-file {how} {blob.id}")

    def merge(
        self,
        path: str,
        base: Entry,
        ours: Entry,
        theirs: Entry,
        prefer: Preference = None,
        apart: int = 0,
    ) -> Entry:
        """Where both sides differ from the base and each other, takes the preferred side, or raises OverlapError."""
        ids = [blob and blob.id for blob in (base, ours, theirs)]
        if not (ours and theirs):
            if len(set(ids)) < 3:
                return theirs if ids[0] == ids[1] else ours
        elif found := self._merged_id(path, base, ours, theirs, prefer, apart):
            return Blob(theirs.mode if base and base.mode == ours.mode else ours.mode, found)
        if not prefer:
            raise OverlapError
        return ours if prefer == "ours" else theirs

    def _merged_id(self, path: str, base: Entry, ours: Blob, theirs: Blob, prefer: Preference, apart: int) -> str:
        if base and base.id == ours.id:
            return theirs.id
        if theirs.id == ours.id or (base and base.id == theirs.id):
            return ours.id
        if not all(blob.mode.startswith("100") for blob in (base, ours, theirs) if blob):
            return ""
        settle = (lambda hunk: hunk.ours if prefer == "ours" else hunk.theirs) if prefer else None
        data = line_merge.merge(self._read(path, base), self._read(path, ours), self._read(path, theirs), settle, apart)
        how = f"--path={shlex.quote(path)}" if self._has_filter(path) else "--no-filters"
        return "" if data is None else self._hash(how, data)
