"""The records of transactions in progress, from which any process can finish what a crash cut short."""

from pathlib import Path
from typing import get_args

import msgspec

from harness_tui.paths import sync, write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import GitChange
from harness_tui.sandbox.transactions.steps import TransactionPlan
from harness_tui.sandbox.transactions.transaction import Phase
from harness_tui.store import versioned


class TransactionRecord(msgspec.Struct):
    """The suffix of the record's file is the phase, since a rename needs no room on a full disk."""

    session: str
    root: str  # As in `UndoStore`.
    title: str
    plan: TransactionPlan = msgspec.field(name="intent")
    git: tuple[GitChange, ...] = ()  # Made after the files.
    format: int = 1


class PendingTransactions:
    def __init__(self, workspace_state: Path, root: str) -> None:
        self._folder = workspace_state / "pending"
        self._root = root

    def path(self, name: str, phase: Phase) -> Path:
        return self._folder / f"{name}.{phase}"

    def begin(self, record: TransactionRecord) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        write_private(self.path(record.plan.id, "staging"), wire.encode(record), durable=True)

    def enter(self, name: str, phase: Phase) -> None:
        (path,) = self._folder.glob(f"{name}.*")
        if path != self.path(name, phase):
            path.rename(self.path(name, phase))
            sync(self._folder)

    def read_all(self) -> list[tuple[TransactionRecord, Phase]]:
        paths = ((path, phase) for phase in get_args(Phase) for path in self._folder.glob(f"[!.]*.{phase}"))
        records = ((versioned.load(path, TransactionRecord), phase) for path, phase in paths)
        return [(record, phase) for record, phase in records if record and record.root == self._root]

    def remove(self, name: str) -> None:
        for path in self._folder.glob(f"{name}.*"):
            path.unlink()
