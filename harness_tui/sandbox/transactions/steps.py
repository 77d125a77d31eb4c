"""Plans the steps of a transaction. The plan is recorded first, so that the steps can be rolled back."""

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from harness_tui.files import Change, Node, folded, folder_of, version, with_folders
from harness_tui.fs import moves
from harness_tui.protocol.data import Version
from harness_tui.sandbox.transactions.conflicts import Checked

WORK_FOLDER = re.compile(r"\.harness-\w+\.tmp(/\d+)?")  # Or a file in it.
OPEN = 0o700  # What a folder needs while things come and go in it.


class FileStep(Struct, frozen=True, array_like=True):
    """One step. Whether it has been made shows from whether its draft, or its parked file, exists."""

    action: Literal["park", "rmdir", "mkdir", "add", "replace", "move", "adjust"]
    path: str
    before: Version | None = None
    after: Version | None = None
    draft: str = ""  # The temporary name of the new file.
    parked: str = ""  # The temporary name that the old file gets.
    times: tuple[int, int] = (0, 0)  # For "adjust": before and after.


class TransactionPlan(Struct):
    id: str
    work: list[str] = []  # Temporary folders, for drafts and parked files.
    clears: list[FileStep] = []  # These take away what moves, and what is in the way.
    places: list[FileStep] = []  # These write, in the order of the files' times, and delete last.
    locked_before: dict[str, int] = {}  # The modes of folders that are not OPEN.
    locked_after: dict[str, int] = {}


def lay_out(name: str, checked: Checked, unlocks: bool) -> TransactionPlan:
    """Plans the changes. Without `unlocks`, a read-only folder makes the transaction fail."""
    files = sorted(checked.ready, key=lambda change: change.after.modified if change.after else 0)
    return _Planner(name, checked).plan(unlocks, [change.path for change in files])


def _is_folder(node: Node | None) -> bool:
    return node is not None and node.kind == "folder"


class _Planner:
    def __init__(self, name: str, checked: Checked) -> None:
        self._plan = TransactionPlan(name)
        self._changes = sorted(checked.ready, key=lambda change: change.path)
        self._stats = checked.stats
        self._moving = moves.targets(self._changes)
        self._cleared = self._to_clear()
        self._homes = self._find_homes()
        self._work: dict[str, None] = {}
        self._count = 0

    def _to_clear(self) -> set[str]:
        arriving = {folded(change.path) for change in self._changes if change.after and not change.before}
        cleared = set()
        for change in self._changes:
            before, after = change.before, change.after
            swaps = after and (after.moved_from or _is_folder(before) != _is_folder(after))
            # On a disk that ignores case, the old spelling must go before the new one can come.
            in_the_way = swaps or folded(change.path) in arriving or folder_of(change.path) in cleared
            if before and (in_the_way or change.path in self._moving):
                cleared.add(change.path)
        return cleared

    def _find_homes(self) -> dict[str, str]:
        """For each folder, the nearest folder that stays, which is on the same mount and passes on the same group."""
        going = self._cleared | {change.path for change in self._changes if not change.after}
        homes: dict[str, str] = {}
        for folder in with_folders(folder_of(change.path) for change in self._changes):
            above = homes.get(folder_of(folder), folder)
            # git takes any stray file among its objects and refs for damage.
            stays = folder in self._stats and folder not in going and posixpath.basename(above) != ".git"
            homes[folder] = folder if stays else above
        return homes

    def _spare(self, path: str) -> str:
        work = posixpath.normpath(f"{self._homes[folder_of(path)]}/.harness-{self._plan.id}.tmp")
        self._work[work] = None
        self._count += 1
        return f"{work}/{self._count}"

    def _removal(self, change: Change) -> FileStep:
        if _is_folder(change.before) and change.path not in self._moving:
            return FileStep("rmdir", change.path, version(change.before))
        return FileStep("park", change.path, version(change.before), parked=self._spare(change.path))

    def _arrival(self, change: Change, after: Node, parked: dict[str, str]) -> FileStep:
        path, new = change.path, version(after)
        old = None if path in self._cleared else version(change.before)
        if after.moved_from:
            return FileStep("move", path, None, new, parked[after.moved_from])
        if after.kind == "folder":
            return FileStep("adjust" if old else "mkdir", path, old, new)
        if not old or not new:
            return FileStep("add", path, None, new, self._spare(path))
        stat = self._stats[path]
        # A file with other names is replaced, so that those names keep their mode and time.
        if old.kind == new.kind == "file" and old.digest == new.digest and (stat.links == 1 or not after.has_bytes):
            return FileStep("adjust", path, old, new, times=(stat.modified, after.modified))
        return FileStep("replace", path, old, new, self._spare(path), self._spare(path))

    def plan(self, unlocks: bool, order: Sequence[str]) -> TransactionPlan:
        plan, deepest_first = self._plan, self._changes[::-1]
        plan.clears = [self._removal(change) for change in deepest_first if change.path in self._cleared]
        parked = {step.path: step.parked for step in plan.clears}
        steps = {c.path: self._arrival(c, c.after, parked) for c in self._changes if c.after}
        folders = [steps.pop(change.path) for change in self._changes if _is_folder(change.after)]
        removals = [self._removal(c) for c in deepest_first if not c.after and c.path not in self._cleared]
        plan.places = [*folders, *(steps[path] for path in order if path in steps), *removals]
        plan.work = list(self._work)
        touched = map(folder_of, [*self._work, *(change.path for change in self._changes)] if unlocks else [])
        for path in [*touched, *(change.path for change in self._changes if change.path not in self._moving)]:
            if (stat := self._stats.get(path)) and stat.kind == "folder" and stat.mode & OPEN != OPEN:
                plan.locked_before[path] = plan.locked_after[path] = stat.mode
        for change in self._changes:
            plan.locked_after.pop(change.path, None)
            if change.after and change.after.kind == "folder" and change.after.mode & OPEN != OPEN:
                plan.locked_after[change.path] = change.after.mode
        return plan
