"""The workbench in the test's own process, without a terminal, attached to a session that is there too."""

import asyncio

from textual import events

from harness_tui.config import Settings
from harness_tui.host.host import Host
from harness_tui.ui.app import HarnessApp
from harness_tui.ui.dialogs.approval import QUIET_SECONDS, ApprovalDialog
from tests.support.clock import StoppedClock


class Screen:
    def __init__(self, session, size=(160, 45)):
        self.session = session
        self.clock = StoppedClock()
        self.app = HarnessApp(Host(), Host().open(session.id, session.launch), Settings(), self.clock)
        self._shown, self._done = asyncio.Event(), asyncio.Event()
        self._running = session.spawn(self._run(size))
        session.until(lambda: self._shown.is_set() and self.app.bench.session.connection.is_live)

    async def _run(self, size):
        async with self.app.run_test(size=size, notifications=True):
            self._shown.set()
            await self._done.wait()

    @property
    def text(self):
        with self.app._context():
            return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def sees(self, *texts):
        self.session.until(lambda: all(map(self.text.__contains__, texts)), lambda: f"{texts} on\n{self.text}")

    def loses(self, text):
        self.session.until(lambda: text not in self.text, lambda: f"{text!r} to leave\n{self.text}")

    def press(self, *keys, at=None):
        """`at` is when they were typed, if that was before now."""

        async def post():
            for key in keys:
                event = events.Key(key, key if len(key) == 1 else None)
                event.time = self.clock.now() if at is None else at
                self.app.post_message(event)

        self.session.run(post())

    def paste(self, text):
        async def post():
            self.app.post_message(events.Paste(text))

        self.session.run(post())

    def send(self, message):
        self.press(*message, "enter")

    def armed(self):
        """Lets the quiet period pass, once an approval is on screen."""

        def passed():
            self.clock.advance(QUIET_SECONDS)
            return isinstance(self.app.screen, ApprovalDialog) and self.app.screen.armed

        self.session.until(passed, lambda: f"an approval on\n{self.text}")

    def answer(self, key):
        if key == "k":
            self.sees("k apply")
        self.armed()
        self.press(key)

    def close(self):
        self._done.set()
        self.session.run(asyncio.wait([self._running]))
        self._running.result()
