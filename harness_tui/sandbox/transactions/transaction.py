"""Applies a set of changes whole or not at all, in any sandbox. Nothing is destroyed until `finish`."""

import asyncio
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from harness_tui.errors import SandboxError
from harness_tui.files import Change, Node, Stat, folder_of, is_at
from harness_tui.fs.operations import Adjust, Create, Erase, Link, Move, Operation, RemoveFolder, Sync
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions import conflicts
from harness_tui.sandbox.transactions.steps import OPEN, FileStep, TransactionPlan, lay_out

Phase = Literal["staging", "clearing", "placing", "done"]


class ConflictError(SandboxError):
    """Something is not as the changes expect, so none of them was made."""


class Transaction:
    def __init__(
        self,
        sandbox: BaseSandbox,
        plan: TransactionPlan,
        meter: Meter,
        record: Callable[[Phase], None],
        phase: Phase = "staging",
    ) -> None:
        """`record` must save each phase durably. A later process needs only the phase and the plan."""
        self.phase = phase
        self._sandbox = sandbox
        self._plan = plan
        self._meter = meter
        self._record = record

    async def _enter(self, phase: Phase) -> None:
        await asyncio.to_thread(self._record, phase)
        self.phase = phase

    async def _perform(self, operations: Sequence[Operation]) -> None:
        await self._sandbox.perform(operations, self._meter.advance)

    async def write(self, checked: conflicts.Checked) -> None:
        """Makes the changes. Then call `finish` or `roll_back`; if this raises, call `roll_back`."""
        plan = self._plan
        staging = await asyncio.to_thread(list, _staging(plan, checked))
        clearing = [*_forward(plan.clears), _sync(plan.clears)] if plan.clears else []
        placing = await asyncio.to_thread(list, _forward(plan.places))
        self._meter.begin("writing files", len(staging) + len(clearing) + len(placing))
        await self._perform(staging)
        if clearing:
            await self._enter("clearing")
            await self._perform(clearing)
        await self._enter("placing")
        await self._perform([*placing, _sync(plan.places)])
        await self._verify(checked.stats)

    async def _verify(self, checked: dict[str, Stat]) -> None:
        """Fails if a file was saved between the check and its replacement, since that version has no backup."""
        parked = {step.parked: step.path for step in [*self._plan.clears, *self._plan.places] if step.parked}
        for name, now in (await self._sandbox.stats(list(parked))).items():
            then = checked[parked[name]]
            if now.kind == "file" and (now.size, now.modified) != (then.size, then.modified):
                raise ConflictError(f"{parked[name]} was saved meanwhile")

    async def commit(self) -> None:
        if self.phase != "done":
            await self._enter("done")

    async def finish(self) -> None:
        await self.commit()
        await self._clear_up(self._plan.locked_after)

    async def roll_back(self) -> list[str]:
        """Safe to interrupt and run again. Leaves alone the paths that have changed since, and returns them."""
        left = []
        await self._perform([])
        await self._enter(self.phase)  # The record may be a phase ahead, if saving it failed half way.
        if self.phase == "placing":
            left += await self._take_back(self._plan.places)
            await self._enter("clearing")
        if self.phase == "clearing":
            left += await self._take_back(self._plan.clears)
            await self._enter("staging")
        await self._clear_up(self._plan.locked_before)
        return left

    async def _take_back(self, steps: list[FileStep]) -> list[str]:
        if not steps:
            return []
        names = [name for step in steps for name in (step.path, step.draft, step.parked) if name]
        stats = await self._sandbox.exact_stats(names)
        written = [step.path for step in steps if step.action in ("add", "replace") and step.draft not in stats]
        rollback = _Rollback(self._plan.id, stats, await self._sandbox.nodes(stats, written, room=0))
        operations = await asyncio.to_thread(list, rollback.operations(steps))
        self._meter.begin("taking back files", len(operations))
        await self._perform([*operations, _sync(steps)])
        return rollback.left

    async def _clear_up(self, locked: dict[str, int]) -> None:
        stats = await self._sandbox.exact_stats([*self._plan.work, *locked])
        still_open = [path for path in locked if path in stats and stats[path][:2] == ("folder", locked[path] | OPEN)]
        erasing = [Erase(work) for work in self._plan.work if work in stats]
        await self._perform([*erasing, *(Adjust(path, locked[path]) for path in sorted(still_open, reverse=True))])


def _staging(plan: TransactionPlan, checked: conflicts.Checked) -> Iterator[Operation]:
    for path, mode in sorted(plan.locked_before.items()):
        yield Adjust(path, mode | OPEN)
    for work in plan.work:
        inherits = checked.stats[folder_of(work)].mode & 0o2000
        yield Create(work, Node("folder", OPEN | inherits))
    nodes = {change.path: change.after for change in checked.ready if change.after}
    twins: dict[object, str] = {}
    files = []
    for step in plan.places:
        if step.action in ("add", "replace"):
            node, old = nodes[step.path], checked.stats[step.path] if step.before else None
            # Names of one file that get the same bytes stay names of one file.
            key = (old.identity, step.after) if old and old.links > 1 else step.path
            if key in twins:
                yield Link(twins[key], step.draft)
            else:
                twins[key] = step.draft
                yield Create(step.draft, node, step.path if old and old.kind == "file" else "")
            if node.kind == "file":
                files.append(step.draft)
    if plan.work:
        yield Sync([*files, *plan.work])


def _forward(steps: Sequence[FileStep]) -> Iterator[Operation]:
    for step in steps:
        match step.action:
            case "park":
                yield Move(step.path, step.parked)
            case "rmdir":
                yield RemoveFolder(step.path)
            case "mkdir":
                yield Create(step.path, Node("folder", _interim(step.after)))
            case "add" | "move":
                yield Move(step.draft, step.path)
            case "replace":
                # The path is never without a file.
                yield Link(step.path, step.parked)
                yield Move(step.draft, step.path, replaces=True)
            case "adjust":
                yield Adjust(step.path, _interim(step.after), step.times[1])


def _interim(found: Version | None) -> int:
    """A folder gets a mode that locks it only when all else is over."""
    return 0 if found is None else found.mode | OPEN if found.kind == "folder" else found.mode


def _sync(steps: Sequence[FileStep]) -> Sync:
    names = {name for step in steps for name in (step.path, step.draft, step.parked) if name}
    return Sync(sorted({folder_of(name) for name in names}))


class _Rollback:
    """Works out the operations that undo steps, from how far each step got."""

    def __init__(self, name: str, stats: dict[str, Stat], nodes: dict[str, Node]) -> None:
        self.left: list[str] = []
        self._name = name
        self._stats = stats
        self._nodes = nodes
        self._folders = {path for path, stat in stats.items() if stat.kind == "folder"}

    def operations(self, steps: Sequence[FileStep]) -> Iterator[Operation]:
        for step in reversed(steps):
            now = self._stats.get(step.path)
            match step.action:
                case "park" if step.parked in self._stats:
                    yield self._unpark(step)
                case "rmdir" if not now and folder_of(step.path) in self._folders:
                    self._folders.add(step.path)
                    yield Create(step.path, Node("folder", _interim(step.before)))
                case "rmdir" if now and now[:2] == ("folder", OPEN):
                    yield Adjust(step.path, _interim(step.before))  # An earlier try ended just after making it.
                case "mkdir" if step.path in self._folders:
                    yield RemoveFolder(step.path, if_empty=True)
                case "move" if now and step.draft not in self._stats and folder_of(step.draft) in self._folders:
                    yield Move(step.path, step.draft)
                case "add" | "replace" if step.draft not in self._stats:
                    yield from self._unwrite(step)
                case "adjust" if now and now.mode == _interim(step.after):
                    modified = step.times[0] if now.modified == step.times[1] else 0
                    yield Adjust(step.path, _interim(step.before), modified)

    def _unpark(self, step: FileStep) -> Operation:
        if step.path not in self._stats and folder_of(step.path) in self._folders:
            return Move(step.parked, step.path)
        # The file may have been parked only for a move, and so have no backup.
        name = f"{posixpath.basename(step.path)[:100]}.{self._name}-{posixpath.basename(step.parked)}"
        rescued = posixpath.normpath(f"{step.parked}/../../{name}")
        self.left.append(f"{step.path} (the old one is now {rescued})")
        return Move(step.parked, rescued)

    def _unwrite(self, step: FileStep) -> Iterator[Operation]:
        now = self._nodes.get(step.path)
        if is_at(now, step.after) and step.action == "add":
            yield Erase(step.path)
        elif is_at(now, step.after) and step.parked in self._stats:
            yield Move(step.parked, step.path, replaces=True)
        elif not is_at(now, step.before):
            self.left.append(step.path)


def refuse(left: Sequence[Change]) -> ConflictError:
    more = f" (and {len(left) - 1:,} more)" if len(left) > 1 else ""
    first = min(left, key=lambda change: change.is_folder)
    return ConflictError(f"{first.path}: {first.conflict}{more}")


async def apply(sandbox: BaseSandbox, planned: Sequence[Change]) -> None:
    """Applies changes with no backup and no crash record, so it is only for a copy that can be made again."""
    checked = await conflicts.check(sandbox, planned)
    if checked.left:
        raise refuse(checked.left)
    plan = lay_out(os.urandom(6).hex(), checked, unlocks=True)
    transaction = Transaction(sandbox, plan, Meter(), lambda phase: None)
    try:
        await transaction.write(checked)
    except (OSError, SandboxError):
        await transaction.roll_back()
        raise
    await transaction.finish()
