"""The chat's history. It is placed by entry rather than by row, so nothing off screen is ever measured."""

import asyncio
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass

from textual import events as ui
from textual.message import Message
from textual.timer import Timer

from harness_tui.protocol import events
from harness_tui.ui.actions import bindings
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.conversation import ChatEntries
from harness_tui.ui.render.entries import ChatEntry
from harness_tui.ui.render.highlight import Source
from harness_tui.ui.timer import after
from harness_tui.ui.widgets.pager import FAR, MOVES
from harness_tui.ui.widgets.painted import Painted

FRAME_SECONDS = 0.05
BURST_SECONDS = 0.03
AFTER_KEY_SECONDS, TYPING_SECONDS = 0.01, 0.2
_AROUND_CALLS = (events.AssistantMessage, events.CallBegan, events.Status)
PATH = re.compile(r"([\w@~./+-]*\w[./][\w./+-]*\w|\.\w[\w.-]*)(?::(\d+))?")
Place = tuple[int, int]  # An entry, and a row in it.


class Transcript(Painted, can_focus=True):
    BINDINGS = [*MOVES, *bindings("chat")]

    class WantsOlder(Message):
        pass

    @dataclass
    class PathsChosen(Message):
        """What may be paths, each with a line number or nothing."""

        candidates: list[tuple[str, str]]

    def __init__(self) -> None:
        super().__init__(id="transcript")
        self.placeholder: list[tuple[str, str]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._clock: Timer | None = None
        self._last_frame = self._last_key = 0.0
        self.reset(False)

    def reset(self, more: bool) -> None:
        self.chat = ChatEntries()
        self.more = more
        self.following = True
        self.cursor: int | None = None
        self._top: Place = (0, 0)
        self._on_screen: list[int] = []

    @property
    def entries(self) -> list[ChatEntry]:
        return self.chat.entries

    def take(self, event: events.Event) -> None:
        if isinstance(event, events.Reset):
            self.reset(event.more)
        if isinstance(event, events.UserMessage):
            self.following = True
            if gone := self.chat.forget_old():
                self.more, self.cursor, self._on_screen = True, None, []
                self._top = max(self._top[0] - gone, 0), self._top[1]
        self.chat.take(event)
        # A call comes in a burst of events, and often ends or asks at once, so its first frame would be wasted.
        self.draw_soon(BURST_SECONDS if isinstance(event, _AROUND_CALLS) else 0.001)

    def prepend(self, older: list[events.ChatEvent]) -> None:
        page = ChatEntries()
        for event in older:
            page.take(event)
        self.more, self.chat.first_seq = bool(older), page.first_seq or self.chat.first_seq
        self.entries[:0] = page.entries
        self._top = self._top[0] + len(page.entries), self._top[1]
        self.cursor = None if self.cursor is None else self.cursor + len(page.entries)
        self.redraw()

    def draw_soon(self, least: float = 0.001) -> None:
        """At once after a pause, and otherwise at most once a frame."""
        if not self._timer:
            due = max(self._last_frame + FRAME_SECONDS, self._last_key + TYPING_SECONDS)
            self._timer = after(self, max(due - time.monotonic(), least), self._draw_now)

    def sync_with_typing(self) -> None:
        """While the person types, a frame comes just after each key, where it cannot hold up the next one."""
        self._last_key = time.monotonic()
        if self._timer:
            self._timer.cancel()
            self._timer = after(self, AFTER_KEY_SECONDS, self._draw_now)

    def _draw_now(self) -> None:
        self._timer, self._last_frame = None, time.monotonic()
        self.redraw()
        ticking = any(not call.waiting for call in self.chat.calls.values())
        if ticking and not self._clock:
            self._clock = self.set_interval(1, self.draw_soon)
        elif self._clock and not ticking:
            self._clock.stop()
            self._clock = None

    def sources(self) -> Iterable[Source]:
        shown = (self.entries[index] for index in set(self._on_screen) if index < len(self.entries))
        return [source for entry in shown for source in entry.sources]

    def _moved(self, place: Place, rows: int) -> Place:
        width, (index, row) = self.size.width, place
        row += rows
        while row < 0 and index > 0:
            index -= 1
            row += len(self.entries[index].rows(width))
        while index < len(self.entries) and row >= (height := len(self.entries[index].rows(width))):
            index, row = index + 1, row - height
        return (index, max(row, 0)) if index < len(self.entries) else (index, 0)

    def _bottom(self, spare: int = 0) -> Place:
        return self._moved((len(self.entries), 0), spare - self.size.height)

    def frame(self, width: int, height: int) -> list[Line]:
        bottom = self._bottom()
        if self.following:
            # While text streams, scroll a few rows ahead: each scroll resends the whole pane.
            ahead = bottom if self.chat.at_rest else self._bottom(height // 4)
            if not bottom <= self._top <= ahead:
                self._top = ahead if self.chat.live and self._top < bottom else bottom
        else:
            self._top = min(self._moved(self._top, 0), bottom)
        rows: list[Line] = []
        self._on_screen = []
        index, skip = self._top
        while index < len(self.entries) and len(rows) < height:
            drawn = self.entries[index].rows(width)[skip : skip + height - len(rows)]
            if index == self.cursor and self.has_focus:
                drawn = [cells.under(cells.padded(row, width), "cursor") if row else row for row in drawn]
            rows += drawn
            self._on_screen += [index] * len(drawn)
            index, skip = index + 1, 0
        if self.more and self._top[0] < 20 and (not self.following or bottom == (0, 0)):
            self.more = False
            self.post_message(self.WantsOlder())
        if not self.chat.first_seq and len(rows) < height:
            rows += [row for text, role in self.placeholder for row in cells.paragraphs(text, role, width)]
        if not self.following and rows:
            rows[-1] = cells.spread([], [("↓ more below", "alarm")], width)
        return rows[:height]

    def scroll_rows(self, rows: int) -> None:
        self._top = self._moved(min(self._top, self._bottom()), rows)
        self.following = self._top >= self._bottom()
        self.redraw()

    def action_page(self, pages: int) -> None:
        self.scroll_rows(pages * max(self.size.height - 2, 1))
        if self.cursor is not None and self._on_screen:
            self.cursor = min(max(self.cursor, self._on_screen[0]), self._on_screen[-1])
            self.redraw()

    def action_move(self, step: int) -> None:
        width, last = self.size.width, len(self.entries) - 1
        if last < 0:
            return
        current = last + 1 if self.cursor is None else self.cursor
        # An entry that is taller than the pane is scrolled through before the cursor leaves it.
        end = self._moved(self._top, self.size.height)
        if abs(step) == 1 and self.cursor is not None and (self._top > (current, 0) if step < 0 else end[0] == current):
            self.scroll_rows(step * 3)
            return
        cursor = min(max(current + step, 0), last)
        while cursor > 0 and not self.entries[cursor].rows(width):
            cursor += 1 if step == 1 and cursor < last - 1 else -1
        self.cursor = cursor
        lowest = self._moved((cursor + 1, 0), 1 - self.size.height)
        self._top = self._bottom() if step == FAR else min(max(self._top, lowest), (cursor, 0))
        self.following = self._top >= self._bottom()
        self.redraw()

    def action_sideways(self, direction: int) -> None:
        if self.chosen and self.chosen.unfolded != (direction > 0):
            self.unfold()

    @property
    def chosen(self) -> ChatEntry | None:
        return self.entries[self.cursor] if self.cursor is not None and self.cursor < len(self.entries) else None

    def unfold(self) -> None:
        if (entry := self.chosen) and self.cursor is not None:
            entry.unfolded = not entry.unfolded
            self._top = min(self._top, (self.cursor, 0))
            self.following = self._top >= self._bottom()
            self.redraw()

    def on_focus(self) -> None:
        if self._on_screen and self.cursor not in self._on_screen:
            self.cursor = self._on_screen[-1]

    def on_mouse_scroll_down(self, event: ui.MouseScrollDown) -> None:
        self.scroll_rows(3)

    def on_mouse_scroll_up(self, event: ui.MouseScrollUp) -> None:
        self.scroll_rows(-3)

    def on_click(self, event: ui.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not self._frame or offset.y >= len(self._on_screen):
            return
        self.cursor, text = self._on_screen[offset.y], cells.plain(self._frame[offset.y])
        column = cells.breaks(text + " " * offset.x + "  ", offset.x)[1]
        hit = next((match for match in PATH.finditer(text) if match.start() <= column < match.end()), None)
        if hit:
            self.post_message(self.PathsChosen([(hit[1], hit[2] or "")]))
            self.redraw()
        else:
            self.unfold()
