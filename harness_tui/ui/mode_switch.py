"""The mode that the person has chosen, from the key until the session has taken it."""

import asyncio

from harness_tui.protocol import requests
from harness_tui.protocol.data import MODES, Mode
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.session_link import SessionLink
from harness_tui.ui.widgets.status import StatusBar

_PASSING_SECONDS = 1.0


class ModeSwitch:
    def __init__(self, app: BaseApp, session: SessionLink, bar: StatusBar) -> None:
        self._app = app
        self._session = session
        self._bar = bar
        self._sent: list[Mode] = []  # The session's status is out of date until it has answered these.
        self._held: tuple[Mode, asyncio.TimerHandle] | None = None

    @property
    def _in_force(self) -> Mode:
        return self._sent[-1] if self._sent else self._session.status.mode

    @property
    def shown(self) -> Mode:
        return self._held[0] if self._held else self._in_force

    def step(self) -> None:
        """A looser mode is held back, since passing through it on the way to another must not let anything run."""
        mode = MODES[(MODES.index(self.shown) + 1) % len(MODES)]
        self._release()
        if MODES.index(mode) > MODES.index(self._in_force):
            self._held = mode, asyncio.get_running_loop().call_later(_PASSING_SECONDS, self.settle)
            self._show()
        else:
            self.choose(mode)

    def settle(self) -> None:
        """Sends a mode that is held back, ahead of whatever the person does next."""
        if self._held:
            self.choose(self._held[0])

    def choose(self, mode: Mode) -> None:
        self._release()
        self._sent.append(mode)
        self._show()
        self._app.start(self._send(mode))

    async def _send(self, mode: Mode) -> None:
        try:
            await self._session.call(requests.Switch(mode))
        finally:
            self._sent.remove(mode)
            self._show()

    def _release(self) -> None:
        if self._held:
            self._held[1].cancel()
        self._held = None

    def _show(self) -> None:
        self._bar.chosen = self.shown if self._held or self._sent else None
        self._bar.redraw()
