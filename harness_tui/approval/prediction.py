"""Turns the policy's guess at a command's writes into the files that it would touch."""

import asyncio
import contextlib
import posixpath
from collections.abc import Collection, Sequence
from typing import NamedTuple

from harness_tui.approval.command_paths import Resolver
from harness_tui.errors import HarnessError
from harness_tui.files import MAX_FILE, Change, Node, same
from harness_tui.formats import diffs
from harness_tui.fs import moves
from harness_tui.git import status as git_status
from harness_tui.policy.paths import in_git_folder, is_cache
from harness_tui.policy.shell.written_files import PredictedWrite, destination
from harness_tui.protocol.data import FileDiff, Preview
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import count, some

MAX_PATHS = 2000
MAX_REMOTE_PATHS = 50  # Each costs a round trip or two.
_UNKNOWN = "?"  # The digest of a node whose content cannot be predicted.
_UNKNOWN_FILE = Node("file", 0o644, None, _UNKNOWN)


class Prediction(NamedTuple):
    changes: list[Change]
    warnings: list[str]
    may_grow: bool  # The prediction depends on which files exist, so a new file could add to it.


class _Predictor:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.sandbox = resolver.sandbox
        self.may_grow = False
        self.changes: dict[str, Change] = {}
        self.warnings: list[str] = []
        self.room = MAX_PATHS if self.sandbox.abilities.local else MAX_REMOTE_PATHS
        self.held = 0

    async def path(self, name: str, follow: bool) -> str:
        folder, last = posixpath.split(name)
        if follow or last in ("", ".", "..") or name == "~":
            folder, last = name, ""
        (place,) = await self.resolver.locate([folder or "."])
        path = posixpath.normpath(posixpath.join(place.path, last))
        return self.sandbox.relative(path) or path if path.startswith("/") else path

    async def now(self, path: str) -> Node | None:
        if path in self.changes:
            return self.changes[path].after
        node = await self.sandbox.node(path, MAX_FILE if self.held < 4 * MAX_FILE else -1)
        self.held += len(node.data or b"") if node else 0
        return node

    async def set(self, path: str, after: Node | None) -> None:
        before = self.changes[path].before if path in self.changes else await self.now(path)
        self.changes[path] = Change(path, before, after)

    async def files_in(self, folder: str, verb: str) -> list[str]:
        """A folder's files, if there is room to list them. Ignored files count, since git cannot bring them back."""
        if folder.startswith("/"):
            self.warnings.append(f"It {verb} the folder {folder}, which is outside the workspace.")
            return []
        start, self.may_grow = "" if folder == "." else folder, True
        files = (await self.sandbox.listing(start, whole=True)).files
        if not is_cache(folder):
            files = [file for file in files if not is_cache(file)]
        if (total := len(files)) > self.room:
            files = [] if self.sandbox.ignored(folder, True) else (await self.sandbox.listing(start)).files
            self.warnings.append(f"It {verb} {count(total, 'file')} in {folder}/.")
        if len(files) > self.room:
            return []
        self.room -= len(files)
        return files

    async def remove(self, path: str) -> None:
        if node := await self.now(path):
            for gone in [*(await self.files_in(path, "deletes") if node.kind == "folder" else ()), path]:
                await self.set(gone, None)
        else:
            self.may_grow = True

    async def carry(self, source: str, target: str, is_move: bool) -> None:
        node = await self.now(source)
        await self.set(target, node or _UNKNOWN_FILE)
        matters = node and node.kind == "folder" and (is_move or not target.startswith("/"))
        files = await self.files_in(source, "moves" if is_move else "copies") if matters else []
        for file in files:
            if carried := await self.now(file):
                await self.set(posixpath.normpath(f"{target}/{posixpath.relpath(file, source)}"), carried)
        for gone in [*files, source] if is_move else ():
            await self.set(gone, None)

    async def add(self, write: PredictedWrite) -> None:
        if unknown := next((word for word in (write.target, *write.sources) if word.unknown), None):
            self.warnings.append(f"It writes {unknown.text}, which is not known until it runs.")
        self.may_grow |= any(word.pattern for word in (write.target, *write.sources))
        names = await self.resolver.names([write.target])
        if len(names) > self.room:
            self.warnings.append(f"{write.target.text} matches {count(len(names), 'path')}; not all are listed.")
        for name in names[: max(self.room, 0)]:
            self.room -= 1
            with contextlib.suppress(OSError, HarnessError):
                await self.add_one(write, await self.path(name, follow=write.action not in ("delete", "move")))

    async def add_one(self, write: PredictedWrite, path: str) -> None:
        old = await self.now(path)
        mode = old.mode if old else 0o644
        if write.action == "delete":
            await self.remove(path)
        elif write.sources:
            for name in (await self.resolver.names(write.sources))[: self.room]:
                target = destination(name, path, old is not None and old.kind == "folder")
                if write.action == "link":
                    await self.set(target, _UNKNOWN_FILE)
                else:
                    await self.carry(await self.path(name, follow=False), target, write.action == "move")
        elif write.action in ("folder", "touch"):
            await self.set(path, old or Node("folder" if write.action == "folder" else "file", mode))
        elif old or not write.target.pattern:
            start = old.data if old and write.action == "append" else b""
            known = write.content is not None and start is not None
            data = (start or b"") + (write.content or "").encode(errors="replace") if known else None
            await self.set(path, Node("file", mode, data, "" if known else _UNKNOWN))


async def predict(resolver: Resolver, writes: Sequence[PredictedWrite]) -> Prediction:
    predictor = _Predictor(resolver)
    for write in writes:
        await predictor.add(write)
    changes = [change for change in predictor.changes.values() if not same(change.before, change.after)]
    return Prediction(moves.paired(changes), predictor.warnings, predictor.may_grow)


async def assess(
    sandbox: BaseSandbox, changes: list[Change], stashed: Collection[str] = ()
) -> tuple[tuple[FileDiff, ...], list[str]]:
    """The rows that an approval shows for changes, and its warnings about what could not be brought back."""
    within = [change for change in changes if not change.path.startswith("/")]
    moved = moves.targets(changes)
    losing = [change for change in within if change.path not in moved]
    deleted = [c.path for c in losing if c.after is None and not c.is_folder and not in_git_folder(c.path)]
    lost = set(deleted).difference(stashed) - await git_status.recoverable(sandbox, deleted)
    warnings = [f"Deletes {count(len(lost), 'file')} that git cannot bring back."] if lost else []
    if outside := [change.path for change in changes if change.path.startswith("/")]:
        warnings.append(f"Outside the workspace, where undo does not reach: {some(outside)}")
    if state := [change.path for change in within if in_git_folder(change.path)]:
        warnings.append(f"Changes git's own files: {some(state)}")
    vague = {change.path for change in changes if change.after and change.after.digest == _UNKNOWN}
    rows = await asyncio.to_thread(diffs.describe_all, [c for c in changes if c.path not in vague], lost, fold=True)
    guessed = (FileDiff(c.path, "M" if c.before else "A") for c in changes if c.path in vague)
    in_order = sorted([*rows, *guessed], key=lambda row: (in_git_folder(row.path), row.mark == "D", row.path))
    return tuple(in_order), warnings


async def shown(sandbox: BaseSandbox, prediction: Prediction, runs_more: bool) -> Preview:
    rows, warnings = await assess(sandbox, prediction.changes)
    summary = diffs.tally(prediction.changes) or "the command line names no file that it writes"
    caveat = "; what it runs may change more" if runs_more else ""
    return Preview("predicted", rows, f"Prediction: {summary}{caveat}", (*prediction.warnings, *warnings))
