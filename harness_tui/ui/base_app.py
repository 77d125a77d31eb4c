"""What all parts of the screen ask of the application: its host, its theme, its notices, and its terminal."""

import os
from collections.abc import Awaitable
from typing import Any

from msgspec.structs import replace
from rich.console import RenderableType
from textual.app import App
from textual.notifications import SeverityLevel
from textual.screen import Screen

from harness_tui.clock import Clock
from harness_tui.config import Settings, nearest, user_file
from harness_tui.errors import HarnessError, UsageError, explain
from harness_tui.host.connection import SessionLostError
from harness_tui.host.host import Host
from harness_tui.text import one_line, visible
from harness_tui.ui import theme
from harness_tui.ui.actions import ACTIONS, NO_KEY, with_displaced
from harness_tui.ui.driver import Driver
from harness_tui.ui.early_input import EarlyInput
from harness_tui.ui.job_control import JobControl
from harness_tui.ui.widgets.composer import Composer
from harness_tui.ui.widgets.flash import Flash


class BaseApp(App[str | Exception | None], inherit_bindings=False):
    def __init__(self, host: Host, settings: Settings, clock: Clock) -> None:
        super().__init__(driver_class=Driver)
        self.host = host
        self.clock = clock
        self.job_control: JobControl | None = None  # Set on a real terminal.
        self.early: EarlyInput | None = None  # The same.
        self.animation_level = "none"
        for own in theme.THEMES:
            self.register_theme(own)
        self._check("theme", settings.theme, list(self.available_themes))
        for name in settings.keys:
            self._check("keys", name, list(ACTIONS))
        self.settings = replace(settings, keys=with_displaced(settings.keys))
        # Assigning the theme would style and paint the first screen twice.
        self.set_reactive(App.theme, settings.theme)
        self.stylesheet.set_variables(self.get_css_variables())
        self._refresh_truecolor_filter(self.ansi_theme)
        self.palette = self._palette()
        self._keymap = self._normalize_keymap({name: keys or NO_KEY for name, keys in self.settings.keys.items()})

    def panic(self, *renderables: RenderableType) -> None:
        """Textual would exit 0 after a crash of the thread that reads keys."""
        self._return_code = 1
        super().panic(*renderables)

    def _palette(self) -> theme.Palette:
        return theme.palette(self.current_theme, None if self.no_color else self.console.color_system)

    def _check(self, setting: str, value: str, known: list[str]) -> None:
        if value not in known:
            raise UsageError(f"{user_file()}: {setting} has no {value!r}. Did you mean {nearest(value, known)}?")

    def start(self, job: Awaitable[object], quiet: bool = False) -> None:
        """Runs a job beside the screen, and shows its error if it has one."""

        async def report_errors() -> None:
            try:
                await job
            except (HarnessError, OSError) as error:
                if not quiet and not isinstance(error, SessionLostError):
                    self.say(explain(error), "error")

        self.run_worker(report_errors())

    def use_theme(self, name: str) -> None:
        self.theme = name
        self.palette = self._palette()

    def close_down_to(self, screen: Screen[Any]) -> None:
        while screen in self.screen_stack:
            self.screen.dismiss(None)

    def say(self, text: str, severity: SeverityLevel = "information") -> None:
        """Shows a passing message above the message box if that has the focus, and otherwise as a toast."""
        seconds = 3 if severity == "information" else 10
        self.clear_notifications()
        if self.screen_stack and isinstance(self.focused, Composer):
            self.screen.query_one(Flash).say(text, "accent" if severity == "information" else severity, seconds)
        else:
            self.notify(visible(text), severity=severity, markup=False, timeout=seconds)

    def call_attention(self, text: str) -> None:
        if self.settings.notify and self._driver and not self.is_headless:
            notice = f"\x1b]9;harness-tui: {one_line(text)}\x07"
            if "TMUX" in os.environ:
                notice = f"\x1bPtmux;\x1b{notice}\x1b\\"
            self._driver.write(f"\x07{notice}")

    def run_in_terminal(self, argv: list[str], pause: bool = False) -> int:
        if not self.job_control:
            raise HarnessError("That needs a real terminal.")
        return self.job_control.run(argv, pause)
