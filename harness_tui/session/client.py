"""All that lasts as long as one client is connected."""

import asyncio
from collections.abc import Sequence

from harness_tui.protocol import events, wire
from harness_tui.protocol.data import RestorePlan
from harness_tui.review.forges import Push
from harness_tui.session.review_requests import ReviewRequests
from harness_tui.session.session import Session
from harness_tui.sign_in import SignInAttempt
from harness_tui.undo import undo

MAX_BACKLOG = wire.MAX_LINE  # A client that falls this far behind is dropped, and attaches anew.


class Client:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.login: dict[str, str] = {}  # The variables of its greeting.
        self.sign_in = SignInAttempt()
        self.review = ReviewRequests()
        self._watcher: asyncio.Task[None] | None = None
        self.restoration: undo.Restoration | None = None
        self.push: Push | None = None  # That of the pull request that this client is looking at.

    def write(self, line: bytes) -> None:
        if self.writer.transport.get_write_buffer_size() > MAX_BACKLOG:
            self.writer.transport.abort()
        elif not self.writer.is_closing():
            self.writer.write(line)

    def watch(self, session: Session, folders: Sequence[str]) -> None:
        async def report() -> None:
            await session.started.wait()
            branch = session.workspace.branch
            await branch.refresh()
            async for _ in session.workspace.sandbox.watch([*folders, *filter(None, [branch.git_folder])]):
                self.write(wire.encode(events.FilesChanged(session.journal.ledger.marks)))
                await branch.refresh()

        if self._watcher:
            self._watcher.cancel()
        self._watcher = session.background.spawn(report())

    def offer(self, restoration: undo.Restoration) -> RestorePlan:
        self.restoration = restoration
        return restoration.shown

    def take_restoration(self) -> undo.Restoration | None:
        restoration, self.restoration = self.restoration, None
        return restoration

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self.sign_in.cancel()
        self.writer.close()
