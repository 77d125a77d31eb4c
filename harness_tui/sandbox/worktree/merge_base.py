"""Records what a work tree started from, and which of that was the person's uncommitted work."""

import asyncio
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from harness_tui.files import MAX_FILE, Change, Node, digest, is_at, node_of, version
from harness_tui.fs import disk
from harness_tui.fs.ignored_folders import is_regenerated
from harness_tui.git.command import GitError
from harness_tui.paths import write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.origin import Origin
from harness_tui.sandbox.worktree import checkout
from harness_tui.text import parents

FORMAT = 2


class WorktreeState(msgspec.Struct):
    root: str
    common: str
    branch: str = ""
    commit: str = ""
    began: int = 0  # In nanoseconds, by the clock that stamps files.
    large: list[str] = []  # From the root: what was not copied.
    repositories: dict[str, str] = {}  # From the root, the folder of each repository, with its commit at the start.
    tips: list[str] = []  # The commits of the person's branches at the start.
    # From the workspace: each version of a file that came from the person's working files, and not from `commit`.
    inherited: dict[str, list[Version | None]] = {}
    published: str = ""  # The task's HEAD when the person's branch was last set.
    shown: str = ""  # What that branch was set to, which differs once the commits have been replayed.
    landed: str = ""  # The last of the commits that have landed as commits.
    keeps_branch: bool = False
    absent: set[str] = set()  # Only in format 1, from the workspace: in the commit, but not there at the start.
    around: dict[str, str] = {}  # Only in format 1, from the root: the digests of uncommitted files outside it.
    format: int = FORMAT


class WorktreeOrigin(Origin):
    """Its paths start from the workspace, and lead with `..` to the rest of the repository."""

    def __init__(self, sandbox: BaseSandbox, home: Path, saved: WorktreeState) -> None:
        super().__init__(sandbox, home)
        self.saved = saved
        self._home = home

    def workspace_path(self, path: str) -> str:
        return os.path.relpath(f"{self.saved.root}/{path}", self.sandbox.working_directory)

    def root_path(self, path: str) -> str:
        return os.path.relpath(f"{self.sandbox.working_directory}/{path}", self.saved.root)

    def save_own(self, durable: bool = True) -> None:
        write_private(self._home / "worktree.json", wire.encode(self.saved), durable=durable)

    def save(self) -> None:
        self.save_own()
        super().save()

    def inherit(self, path: str, node: Node | None) -> None:
        self.store_bytes(node)
        if not node or node.kind != "folder":
            self.saved.inherited.setdefault(path, []).append(version(node))

    def inherited(self, tree: str, from_root: str) -> list[Node | None]:
        """Latest first. A version whose bytes were not stored is read from the side that still has it."""
        path = self.workspace_path(from_root)

        def load(found: Version) -> Node | None:
            if (data := self.bytes_of(found)) is not None:
                return node_of(found)._replace(data=data)
            own = disk.node(f"{tree}/{from_root}", MAX_FILE)
            return own if is_at(own, found) else disk.node(self.sandbox.absolute(path), MAX_FILE)

        return [load(found) if found else None for found in reversed(self.saved.inherited.get(path, ()))]

    async def pending(self, copy: BaseSandbox, also: Iterable[str] = ()) -> list[Change]:
        """Leaves out what a build or an install wrote."""

        def is_work(path: str) -> bool:
            ignored = (above for above in (*parents(path), path) if copy.ignored(above, True))
            sides = (copy.working_directory, self.sandbox.working_directory)
            return path != ".git" and not any(is_regenerated(f"{side}/{top}") for top in ignored for side in sides)

        await copy.all_stats()  # Loads the ignore rules.
        changes = await super().pending(copy, await asyncio.to_thread(list, filter(is_work, list(also))))
        await asyncio.to_thread(self._fetch_bases, copy, [change.path for change in changes if change.conflict])
        return changes

    def _fetch_bases(self, copy: BaseSandbox, paths: list[str]) -> None:
        """No backup has the old bytes of a file that a hook or an MCP server changed, or one outside the workspace."""
        wanted = {path: self.record[path].version for path in paths if path in self.record}
        if wanted := {path: found for path, found in wanted.items() if self.bytes_of(found) is None}:
            with contextlib.suppress(GitError):
                for path, node in checkout.committed(copy.working_directory, self.saved.commit, wanted).items():
                    plain = (node.data or b"").replace(b"\r\n", b"\n")
                    for data in (node.data or b"", plain, plain.replace(b"\n", b"\r\n")):
                        if path in wanted and digest(data) == wanted[path].digest:
                            self.store_bytes(Node(node.kind, data=data))

    async def outdated(self) -> list[str]:
        """Git can give back the others."""
        return [path for path in await super().outdated() if path in self.saved.inherited]
