"""A list that narrows as one types: for files, matches, sessions, models and the rest."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from textual import events
from textual.binding import Binding
from textual.fuzzy import FuzzySearch
from textual.widget import Widget

from harness_tui.errors import HarnessError
from harness_tui.ui.dialogs.dialog import Dialog, Field
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Rows, Sheet, prose
from harness_tui.ui.timer import after
from harness_tui.ui.widgets.pager import Pager
from harness_tui.ui.widgets.painted import set_titles

T = TypeVar("T")


class Option(NamedTuple, Generic[T]):
    value: T
    label: str
    detail: str = ""


class Picked(NamedTuple, Generic[T]):
    value: T
    remove: bool = False


Options = Callable[[str], Awaitable[Sequence[Option[T]]]]


def among(options: Sequence[Option[T]]) -> Options[T]:
    """Offers the options that hold every word of the query, in their own order, or else the fuzzy matches."""
    fuzzy = FuzzySearch()

    async def narrow(query: str) -> list[Option[T]]:
        words = query.casefold().split()
        exact = [o for o in options if all(word in f"{o.label} {o.detail}".casefold() for word in words)]
        return exact or [o for o in options[:500] if fuzzy.match(query, o.label[:60])[0]]

    return narrow


class Menu(Pager):
    has_cursor = True

    def is_selected(self, y: int) -> bool:
        return y == self.cursor and not isinstance(self.sheet, Rows)  # Rows hold a message, and no choices.


class Lines(Sheet):
    def __init__(self, rows: Sequence[tuple[Line, Line]]) -> None:
        self._rows = rows
        self.height = len(rows)

    def row(self, y: int) -> Line:
        return cells.spread(*self._rows[y], self.width)


class Picker(Dialog[Picked[T]]):
    BINDINGS = [
        Binding("up,ctrl+p", "move(-1)", priority=True),
        Binding("down,ctrl+n,tab", "move(1)", priority=True),
        Binding("pageup", "move(-10)", priority=True),
        Binding("pagedown", "move(10)", priority=True),
        Binding("ctrl+d", "remove", priority=True),
    ]
    widest = 104

    def __init__(
        self, heading: str, options: Options[T], query: str = "", removable: str = "", empty: str = "Nothing matches."
    ) -> None:
        removal = [("Ctrl+D", removable)] if removable else []
        super().__init__(heading, [("↑↓", "move"), ("Enter", "choose"), *removal, ("Esc", "close")])
        self._source = options
        self._removable = bool(removable)
        self._empty = empty
        self._options: Sequence[Option[T]] = []
        self._searching: asyncio.Task[None] | None = None
        self._input = self.field = Field(query, "Type to search")
        self._menu = Menu()

    def parts(self) -> list[Widget]:
        return [self._input, self._menu]

    def on_mount(self) -> None:
        self._search()

    def on_input_changed(self) -> None:
        self._search()

    def _search(self) -> None:
        # One search at a time: keys that come meanwhile are folded into the next.
        if not self._searching or self._searching.done():
            self._searching = asyncio.create_task(self._refresh_until_current())

    async def _refresh_until_current(self) -> None:
        query = None
        while query != self._input.value:
            query, message = self._input.value, self._empty
            slow = after(self, 0.5, lambda: set_titles(self.box, self.heading, "searching…"))
            try:
                self._options = await self._source(query)
            except HarnessError as error:
                self._options, message = [], str(error)
            slow.cancel()
            rows = [([(o.label, "text")], [(o.detail, "muted")] if o.detail else []) for o in self._options]
            self._menu.show(Lines(rows) if rows else prose(message, "muted"))
            set_titles(self.box, self.heading)

    def action_move(self, rows: int) -> None:
        self._menu.action_move(rows)

    def _pick(self, remove: bool = False) -> None:
        if self._options:
            self.finish(Picked(self._options[self._menu.cursor].value, remove))

    async def on_input_submitted(self) -> None:
        if self._searching:
            await self._searching
        self._pick()

    def action_remove(self) -> None:
        if self._removable:
            self._pick(remove=True)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._menu and (row := self._menu.row_under(event)) is not None:
            self._menu.go_to(row)
            self._pick()

    def on_unmount(self) -> None:
        if self._searching:
            self._searching.cancel()
