"""What the file tools share: finding the real path, and making one change to it."""

import contextlib
import posixpath
from collections.abc import AsyncIterator, Callable

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError, ToolError
from harness_tui.policy import paths
from harness_tui.policy.intents import UseFile
from harness_tui.policy.paths import Place
from harness_tui.policy.verdict import Verdict
from harness_tui.protocol.data import FileDiff, Preview, Question
from harness_tui.protocol.requests import Answer
from harness_tui.sandbox import present
from harness_tui.sandbox.files import MAX_FILE, Change, Node, digest
from harness_tui.sandbox.transaction import ConflictError
from harness_tui.text import count, parents, unescaped
from harness_tui.tools.base import Call, Prompt, Result
from harness_tui.workspace import diffs, tracking
from harness_tui.workspace.instructions import folder_instructions
from harness_tui.workspace.landing import NotLandedError
from harness_tui.workspace.secrets import BLANK


async def locate(call: Call, named: str, writes: bool, follow: bool = True, replaces: bool = False) -> UseFile:
    backend = call.backend
    if "\\" in named and not await backend.stat(named) and await backend.stat(unescaped(named)):
        named = unescaped(named)
    confined = backend.confined() if call.journal.choice.mode == "auto" and backend.abilities.confines else None
    if confined and confined.scratch.stands_for(named, replaces):
        named = confined.scratch.real(named)
    folder, name = (named, "") if follow else posixpath.split(named.rstrip("/"))
    (real,) = await backend.resolve([folder or "."])
    real = posixpath.normpath(posixpath.join(real, name))
    relative = paths.inside(backend.working_directory, real)
    place = Place(named, real, relative and await present.spelled(backend, relative))
    if paths.is_secret(place.path):
        await call.workspace.secrets.learn([place.path])
    within_walls = False
    if confined and relative is None:
        within_walls = bool(paths.inside(confined.scratch.folder, real) or (not writes and confined.is_toolchain(real)))
    return UseFile(place, writes, await call.file_rules(), within_walls)


def as_named(call: Call, intent: UseFile, text: str) -> str:
    """With scratch files under /tmp, which is where the model's commands find them."""
    return call.backend.confined().scratch.as_named(text) if intent.within_walls else text


async def nearby_instructions(call: Call, path: str) -> str:
    """The AGENTS.md of each folder above a file, the first time that the model works there."""
    found, given = [], call.journal.conversation.instructed
    for folder in parents(path) if call.caller == "model" and not path.startswith("/") else ():
        if folder not in given and not call.backend.ignored(folder, True):
            given.add(folder)
            try:
                found.append(await folder_instructions(call.backend, folder))
            except HarnessError as error:
                call.journal.note(str(error), "warning")
    return "".join(f"\n\n{text}" for text in found if text)


def existing(path: str, node: Node | None) -> Node:
    if node is None:
        raise ToolError(f"{path} does not exist.")
    return node


class ChangePlan:
    """The file is read only after the verdict, so that a refused call learns nothing of it."""

    def __init__(self, call: Call, intent: UseFile, new: Callable[[Node | None], Node | None], in_part: bool = False):
        self.intent = intent
        self._call = call
        self._new = new
        self._in_part = in_part
        self._shown: tuple[Change, FileDiff] | None = None

    async def _work_out(self) -> tuple[Change, FileDiff]:
        call, path = self._call, self.intent.place.path
        old, seen = await call.backend.node(path), call.journal.conversation.seen.get(path)
        if old and (old.kind in ("folder", "other") or old.data is None):
            raise ToolError(f"{path} is not a regular file under {MAX_FILE >> 20} MB. Use bash for it.")
        if not self._in_part and old and seen and old.kind == "file" and seen != digest(old.data or b""):
            raise ToolError(f"{path} has changed since you read it, so nothing was changed. Read it again.")
        new = self._new(old)
        was, will_be = ((node.data or b"") if node else b"" for node in (old, new))
        if will_be.count(BLANK.encode()) > was.count(BLANK.encode()) and call.workspace.secrets.are_in(
            decode(was) or ""
        ):
            raise ToolError(f"That would put the placeholder {BLANK} in place of a real value. Edit around it.")
        if old and new and old.kind == "link":
            raise ToolError(f"{path} is a link that leads in a loop.")
        change = Change(path, old, new and Node(new.kind, new.mode, new.data))
        return change, diffs.describe(change)

    def _verbs(self, change: Change) -> tuple[str, str]:
        if not change.after:
            return "Delete", "Deleted"
        if not change.before:
            return "Create", "Created"
        return ("Edit", "Edited") if self._in_part else ("Overwrite", "Overwrote")

    @contextlib.asynccontextmanager
    async def prompt(self, verdict: Verdict) -> AsyncIterator[Prompt]:
        try:
            change, diff = self._shown = await self._work_out()
        except ToolError:
            if verdict.rules:
                raise
            # No rule could allow this file, and the usual error would quote its lines before anyone was asked.
            raise ToolError(f"That change does not fit {self.intent.place.path}. Read it first.") from None
        title = f"{self._verbs(change)[0]} this file?"
        yield Prompt(Question("file", title, change.path, preview=Preview("complete", (diff,))))

    def _is_guarded(self, path: str) -> bool:
        return bool(self.intent.file_rules.covering(path) or paths.concern(Place(path, path, path), writes=True))

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result:
        call, (change, diff) = self._call, self._shown or await self._work_out()
        # Another name that a rule or its own place guards is parted from this file, and keeps the old bytes.
        twins = await present.for_other_names(call.backend, change)
        planned = [change, *(twin for twin in twins if not self._is_guarded(twin.path))]
        call.begin()
        try:
            title = f"{self._verbs(change)[0]} {change.path}"
            await tracking.apply_exactly(call.workspace, call.journal, title, planned, unlocks=False)
        except NotLandedError as error:
            if isinstance(error.__cause__, ConflictError):
                raise ToolError(f"{error} Read it again.") from error
            raise ToolError(f"Cannot change {change.path}: {error}") from error
        output = f"{self._verbs(change)[1]} {change.path}: {count(diff.added, 'line')} added, {diff.removed:,} removed."
        output = as_named(call, self.intent, output)
        return Result(output + await nearby_instructions(call, change.path), f"+{diff.added} −{diff.removed}")
