"""The board: each session of the folder that is running or has a copy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events
from textual.widget import Widget

from harness_tui.protocol.data import Card
from harness_tui.ui.actions import BoardKey, label
from harness_tui.ui.dialogs.dialog import Dialog
from harness_tui.ui.dialogs.picker import Lines, Menu
from harness_tui.ui.render.cells import Line
from harness_tui.ui.widgets.pager import FAR
from harness_tui.ui.widgets.painted import set_titles

_ROWS = 2  # For each card.
_STATES = {
    "waiting": ("? waiting", "alarm"),
    "working": ("● working", "primary"),
    "queued": ("○ queued", "muted"),
    "done": ("✓ done", "success"),
    "failed": ("✗ failed", "error"),
    "interrupted": ("■ stopped", "warning"),
    "": ("○ idle", "muted"),
}
_INDENT = 11
_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1, "tab": 1, "shift+tab": -1, "home": -FAR, "end": FAR}


class BoardChoice(NamedTuple):
    key: BoardKey
    card: Card


def _rows(card: Card, is_current: bool) -> list[tuple[Line, Line]]:
    is_active = card.state in ("working", "waiting") and card.outcome != "queued"
    word, role = _STATES[card.state if is_active else card.outcome]
    title = [(word.ljust(_INDENT), role), (card.title or "(no message)", "bold+text" if card.is_task else "text")]
    figures: Line = [(f":{port}  ", "accent") for port in card.ports]
    if card.added or card.removed:
        figures += [(f"+{card.added} ", "success"), (f"−{card.removed}  ", "error")]
    figures += [(f"${card.cost:.2f}", "muted")] if card.cost else []
    place = card.branch if card.sandbox == "worktree" else " ".join(filter(None, (card.sandbox, card.branch)))
    step = [(" " * _INDENT, "text"), (card.step, "warning" if card.state == "waiting" else "muted")]
    return [([*title, ("  (on screen)" * is_current, "comment")], figures), (step, [(place, "comment")])]


class _Cards(Menu):
    def is_selected(self, y: int) -> bool:
        return y // _ROWS == self.cursor // _ROWS


class Board(Dialog[BoardChoice]):
    def __init__(self, cards: Callable[[], Sequence[Card]], current: str) -> None:
        super().__init__("Tasks", [*((label(key.keys[0]), key.hint) for key in BoardKey), ("Esc", "close")])
        self._source, self._current = cards, current
        self._cards: Sequence[Card] = []
        self._menu = _Cards()

    def parts(self) -> list[Widget]:
        return [self._menu]

    def on_mount(self) -> None:
        self.update()
        wanted = [at for at, card in enumerate(self._cards) if card.state == "waiting" and card.id != self._current]
        tasks = [at for at, card in enumerate(self._cards) if card.id == self._current and card.is_task]
        tasks += [at for at, card in enumerate(self._cards) if card.is_task]
        self._go_to(next(iter(wanted + tasks), 0))

    @property
    def _chosen(self) -> Card | None:
        return self._cards[min(self._menu.cursor // _ROWS, len(self._cards) - 1)] if self._cards else None

    def update(self) -> None:
        if not self._menu.is_attached:
            return
        chosen, self._cards = self._chosen, self._source()
        self._menu.styles.height = max(min(_ROWS * len(self._cards), self.room), _ROWS)
        rows = [row for card in self._cards for row in _rows(card, card.id == self._current)]
        self._menu.show(Lines(rows), keep_place=True)
        self._go_to(next((at for at, card in enumerate(self._cards) if chosen and card.id == chosen.id), 0))
        cost = sum(card.cost for card in self._cards if card.is_task)
        set_titles(self.box, f"Tasks · ${cost:.2f}" if cost else "Tasks")

    def _go_to(self, at: int) -> None:
        at = max(min(at, len(self._cards) - 1), 0)
        self._menu.go_to(_ROWS * at + 1)
        self._menu.go_to(_ROWS * at)

    def pressed(self, event: events.Key) -> None:
        if event.key in _MOVES:
            self._go_to(self._menu.cursor // _ROWS + _MOVES[event.key])
        elif event.key in ("q", "f3"):
            self.finish(None)
        elif (card := self._chosen) and (key := next((key for key in BoardKey if event.key in key.keys), None)):
            self.finish(BoardChoice(key, card))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._menu and (row := self._menu.row_under(event)) is not None:
            self.finish(BoardChoice(BoardKey.OPEN, self._cards[row // _ROWS]))
