"""The application: its theme, its keys and its notices."""

import asyncio
import contextlib
import os
from typing import Any

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.notifications import SeverityLevel
from textual.screen import Screen

from harness_tui.clients.launching import Link
from harness_tui.config import Settings, nearest, user_file
from harness_tui.errors import HarnessError, UsageError
from harness_tui.text import one_line, visible
from harness_tui.ui import theme
from harness_tui.ui.actions import ACTIONS
from harness_tui.ui.driver import Driver
from harness_tui.ui.job_control import JobControl
from harness_tui.ui.screens.workbench import Workbench


class HarnessApp(App[str | Exception | None], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # Its place is taken by the picker that files and sessions use too.
    BINDINGS = [Binding("ctrl+q", "leave", priority=True, id="quit")]

    def __init__(self, link: Link, settings: Settings, cooked: list[Any] | None = None) -> None:
        """`cooked` is the state of a real terminal, to give back to other programs."""
        super().__init__(driver_class=Driver)
        self._job = JobControl(self, cooked, lambda: self.bench.attachment.save_draft()) if cooked else None
        self._settings = settings
        self._link = link
        self.animation_level = "none"
        for own in theme.THEMES:
            self.register_theme(own)
        self._check("theme", settings.theme, list(self.available_themes))
        for name in settings.keys:
            self._check("keys", name, [action.name for action in ACTIONS if action.keys])
        # Assigning the theme would style and paint the first screen twice.
        self.set_reactive(App.theme, settings.theme)
        self.stylesheet.set_variables(self.get_css_variables())
        self._refresh_truecolor_filter(self.ansi_theme)
        self.palette = theme.palette(self.current_theme, self.no_color)
        self._keymap = self._normalize_keymap(settings.keys)

    def _check(self, setting: str, value: str, known: list[str]) -> None:
        if value not in known:
            raise UsageError(f"{user_file()}: {setting} has no {value!r}. Did you mean {nearest(value, known)}?")

    def get_default_screen(self) -> Workbench:
        self.bench = Workbench(self._link, self._settings)
        return self.bench

    def on_mount(self) -> None:
        if self._job:
            self._job.listen()

    async def on_event(self, event: events.Event) -> None:
        """Finishes with each key before the next. Over SSH they come in bursts, and a key may move the focus."""
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if typed:
            await self.bench.takes_keys.wait()
        target = getattr(self.screen, "field", None) or self.focused if typed else None
        await super().on_event(event)
        if target:
            # What Enter or an arrow asks for climbs to the workbench as a message, through the queue of each parent.
            climbs = isinstance(event, events.Key) and not event.is_printable and self.screen is self.bench
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    for node in target.ancestors_with_self[:-1] if climbs else [target]:
                        if node.call_later((done := asyncio.Event()).set):
                            await done.wait()

    def on_unmount(self) -> None:
        self.bench.attachment.save_draft()
        self.bench.attachment.connection.detach()

    def use_theme(self, name: str) -> None:
        self.theme = name
        self.palette = theme.palette(self.current_theme, self.no_color)

    def action_leave(self) -> None:
        self.bench.do("quit")

    def close_down_to(self, screen: Screen[Any]) -> None:
        while screen in self.screen_stack:
            self.screen.dismiss(None)

    def say(self, text: str, severity: SeverityLevel = "information") -> None:
        self.notify(visible(text), severity=severity, markup=False, timeout=8 if severity == "error" else 3)

    def call_attention(self, text: str) -> None:
        if self._settings.notify and self._driver and not self.is_headless:
            notice = f"\x1b]9;harness-tui: {one_line(text)}\x07"
            if "TMUX" in os.environ:
                notice = f"\x1bPtmux;\x1b{notice}\x1b\\"
            self._driver.write(f"\x07{notice}")

    def run_in_terminal(self, argv: list[str], pause: bool = False) -> int:
        if not self._job:
            raise HarnessError("That needs a real terminal.")
        return self._job.run(argv, pause)
