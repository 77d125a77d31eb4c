"""Records of work in progress, from which any process can finish what a crash cut short."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import NamedTuple, TypeVar, get_args

import msgspec

from harness_tui.changes.watch import write_log
from harness_tui.errors import HarnessError
from harness_tui.paths import sync, write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import GitChange
from harness_tui.sandbox.transactions.steps import TransactionPlan
from harness_tui.sandbox.transactions.transaction import Phase

FORMAT = 1


class PendingRecord(msgspec.Struct, kw_only=True):
    session: str
    root: str
    title: str
    format: int = FORMAT


class PendingTransaction(PendingRecord):
    """A transaction. Its file's suffix is its phase, since a rename needs no room on a full disk."""

    intent: TransactionPlan
    git: tuple[GitChange, ...] = ()  # Made after the files.


class PendingCommand(PendingRecord):
    """One that runs unconfined. Its file is locked and touched while it runs."""

    id: str
    turn: str  # Empty for the person's own.
    named: list[str] = []  # The paths that it is expected to touch.
    lingers: float = 0.0  # How long it may outlive its session.


class Running(NamedTuple):
    command: PendingCommand
    until: float | None  # When it was last known to run. None while it does.


R = TypeVar("R", bound=PendingRecord)


class Pending:
    def __init__(self, workspace_state: Path, root: str) -> None:
        self._folder = workspace_state / "pending"
        self._root = root

    def path(self, name: str, state: str) -> Path:
        return self._folder / f"{name}.{state}"

    def _write(self, path: Path, record: PendingRecord, durable: bool) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        write_private(path, wire.encode(record), durable)

    def _read(self, state: str, kind: type[R]) -> list[tuple[R, Path]]:
        found = []
        for path in self._folder.glob(f"[!.]*.{state}"):
            try:
                record = msgspec.convert(wire.parse(path.read_bytes()), kind)
            except FileNotFoundError:
                continue
            except (ValueError, wire.WireError) as error:
                raise HarnessError(f"{path} is damaged: {error}. Move it away.") from error
            if record.format > FORMAT:
                raise HarnessError(f"{path} was written by a later harness-tui. Upgrade to go on in this folder.")
            if record.root == self._root:
                found.append((record, path))
        return found

    def begin_landing(self, landing: PendingTransaction) -> None:
        self._write(self.path(landing.intent.id, "staging"), landing, durable=True)

    def enter(self, name: str, phase: Phase) -> None:
        (path,) = self._folder.glob(f"{name}.*")
        if path != self.path(name, phase):
            path.rename(self.path(name, phase))
            sync(self._folder)

    def landings(self) -> list[tuple[PendingTransaction, Phase]]:
        return [(landing, phase) for phase in get_args(Phase) for landing, _ in self._read(phase, PendingTransaction)]

    def begin_command(self, command: PendingCommand) -> int:
        """It counts as running for as long as the descriptor is open."""
        self._write(path := self.path(command.id, "running"), command, durable=True)
        fd = os.open(path, os.O_RDWR)
        fcntl.flock(fd, fcntl.LOCK_EX)
        return fd

    def commands(self) -> list[Running]:
        """Those whose changes have not all been surveyed."""
        found = []
        for command, path in self._read("running", PendingCommand):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    found.append(Running(command, os.fstat(file.fileno()).st_mtime))
                except BlockingIOError:
                    found.append(Running(command, None))
        return found

    def end_command(self, command: PendingCommand) -> None:
        self.path(command.id, "running").rename(self.path(command.id, "ended"))

    def ended_commands(self) -> list[Running]:
        """Those whose changes their session has yet to record."""
        found = []
        for command, path in self._read("ended", PendingCommand):
            with contextlib.suppress(FileNotFoundError):
                found.append(Running(command, path.stat().st_mtime))
        return found

    def needs(self, session: str) -> bool:
        """Whether there is anything for this session to clear up."""
        if any(any(self._folder.glob(f"*.{phase}")) for phase in get_args(Phase)):
            return True
        cut_short = any(found.until is not None for found in self.commands())
        ended = (found.command.session for found in self.ended_commands())
        return cut_short or session in ended or session in self.cut_short_watches()

    def cut_short_watches(self) -> set[str]:
        """The sessions that have a watched command to take up."""
        return {log.owner.session for log in write_log.logs(self._folder.parent, self._root, cut_short=True)}

    def remove(self, name: str) -> None:
        for path in self._folder.glob(f"{name}.*"):
            path.unlink()
