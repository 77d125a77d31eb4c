"""The workbench's connection to a session: sends requests, saves the draft, and resumes a process that has died."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from harness_tui.clients import screen_state
from harness_tui.errors import HarnessError
from harness_tui.host.connection import Connection
from harness_tui.host.spawn import SessionSocket
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Launch
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.widgets.composer import Composer
from harness_tui.ui.widgets.status import StatusBar

T = TypeVar("T")
Take = Callable[[events.Event], None]
_DRAFT_SECONDS = 0.15


class SessionLink:
    def __init__(self, app: BaseApp, link: SessionSocket, composer: Composer, bar: StatusBar, take: Take) -> None:
        self._app = app
        self._composer = composer
        self._bar = bar
        self._take = take
        self.link = link
        self.status = events.Status()
        self._saved, self._saved_at = "", 0.0
        self._saving: asyncio.TimerHandle | None = None
        self._deaths: list[float] = []
        self._slow = 0
        self._moving = asyncio.Lock()  # Held on the way from one session to another.
        self._home: Connection | None = None  # Keeps alive the session that the person left for a task.
        self.expected_end = ""  # The session that this screen is landing or dropping.
        self.farewell: Callable[[], str] = str
        self.unsent: list[str] = []  # Taken from the message box, and not yet in the log.

    @property
    def id(self) -> str:
        return self.link.session_id

    @property
    def resuming(self) -> Launch:
        """The mode and model may have been switched since the start, and a session's log has the latest."""
        return replace(self.link.launch, mode=None, model="", base_url="", goal="", added=())

    def attach(self, link: SessionSocket) -> None:
        self.link = link
        connection = self.connection = Connection(link, lambda event: self._receive(connection, event))
        if not link.started:
            self._app.start(self.call(requests.Switch.asked_by(link.launch)))

    @property
    def home(self) -> str | None:
        return self._home.link.session_id if self._home and not self._home.closed else None

    async def switch_to(self, target: str | requests.Fork | None, launch: Launch, returns: bool = False) -> None:
        """Text that is typed or sent meanwhile goes to the new session. The old session runs on while it has work.

        With `returns`, the person may soon be back, so the old session does not end at once.
        """
        async with self._moving:
            self._write_draft()
            draft = self._composer.value
            self._composer.clear()
            try:
                session_id = await self.connection.call(target) if isinstance(target, requests.Fork) else target
                link = await asyncio.to_thread(self._app.host.open, session_id, launch)
            except BaseException:
                self._composer.put_back(draft)
                raise
            old, home = self.connection, self._home
            if not returns:
                await old.leave()
            elif self.home or self.status.is_task:
                old.detach()
            else:
                self._home = old
            self.attach(link)
            self.load_draft()
            if home and home.link.session_id == link.session_id:
                self._home = None
                home.detach()

    def detach(self) -> None:
        for connection in filter(None, (self.connection, self._home)):
            connection.detach()

    def visit(self, session_id: str) -> contextlib.AbstractAsyncContextManager[Connection]:
        return self._app.host.visit(session_id, self.resuming)

    async def require_reachable(self, session_id: str) -> None:
        """Raises, with what to do, if another version of this program runs that session."""
        async with self.visit(session_id):
            pass

    async def call(self, request: requests.Request[T]) -> T:
        bar = self._bar
        slow = False

        def show(change: int) -> None:
            nonlocal slow
            slow, self._slow = True, self._slow + change
            bar.waiting = "working…" if self._slow else ""
            bar.redraw()

        timer = asyncio.get_running_loop().call_later(1, show, 1)
        try:
            async with self._moving:
                connection = self.connection
            return await connection.call(request)
        finally:
            timer.cancel()
            if slow:
                show(-1)

    def _receive(self, connection: Connection, event: events.Event | None) -> None:
        if connection is not self.connection or not self._app.is_running:
            return
        if isinstance(event, events.Closed) and self.id == self.expected_end:
            return
        if isinstance(event, events.Closed) and self.home and self.status.is_task:
            self._app.start(self._go_home(event.error or f"“{self.status.title}” was ended from elsewhere."))
        elif isinstance(event, events.Closed):
            way_back = f"To resume this session: harness-tui --resume {self.id}" if self.status.title else ""
            self._app.exit(connection.failure() if event.error else f"{self.farewell()}\n{way_back}".strip())
        elif event is None:
            self._app.start(self._resume())
        else:
            self.status = event if isinstance(event, events.Status) else self.status
            self._take(event)

    async def _go_home(self, reason: str) -> None:
        draft = self._composer.value
        self._composer.clear()
        try:
            await self.switch_to(self.home, self.resuming, returns=True)
        finally:
            self._composer.put_back(draft)
        await self._tell_once_shown(f"{reason} This is your own session again.")

    async def _tell_once_shown(self, warning: str) -> None:
        """Any reply comes after the replayed transcript, which would wipe the notice."""
        await self.call(requests.Ping())
        self._take(events.Toast(warning, "warning"))

    async def _resume(self) -> None:
        now = time.monotonic()
        self._deaths = [*(when for when in self._deaths if now - when < 30), now]
        try:
            if len(self._deaths) > 3:
                errors = self.link.far_log or self.link.error_log
                raise HarnessError(f"The session's process keeps dying. Its log is safe; see {errors} for the cause.")
            link = await asyncio.to_thread(self._app.host.open, self.id, self.resuming)
        except (HarnessError, OSError) as error:
            self._app.exit(error)
            return
        self._composer.put_back(*self.status.queued)
        self.attach(link)
        lost = "The session's process died. Resumed from its log." if link.started else "Attached again."
        await self._tell_once_shown(lost)

    def draft_changed(self) -> None:
        """Saves in a pause, or else just after a key, where it cannot hold up the next one."""
        if self._saving:
            self._saving.cancel()
        overdue = time.monotonic() - self._saved_at > _DRAFT_SECONDS
        self._saving = asyncio.get_running_loop().call_later(0.02 if overdue else _DRAFT_SECONDS, self.save_draft)

    def load_draft(self) -> None:
        self._saved = screen_state.draft(self.link.draft)
        self._composer.put_back(self._saved)
        if self._composer.value:
            self.draft_changed()

    def save_draft(self) -> None:
        if not self._moving.locked():
            self._write_draft()

    def _write_draft(self) -> None:
        self._saved_at = time.monotonic()
        text = "\n".join(filter(None, (*self.unsent, self._composer.value)))
        if text != self._saved:
            with contextlib.suppress(OSError):
                screen_state.save_draft(self.link.draft, text)
                self._saved = text
