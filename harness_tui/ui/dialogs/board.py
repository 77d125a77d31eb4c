"""The board: each session of the folder that is running or has a copy, with the chosen one's words and changes."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from textual import events
from textual.widget import Widget

from harness_tui.protocol import attempts
from harness_tui.protocol.data import Card
from harness_tui.text import count, some
from harness_tui.ui.actions import BoardKey, label
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.dialogs.dialog import FULL_WIDTH, Body, Dialog
from harness_tui.ui.dialogs.picker import Lines, Menu
from harness_tui.ui.render import cells, diff, entries, markdown
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Rows
from harness_tui.ui.widgets.pager import FAR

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
    card: Card | None  # None for a new task.


@lru_cache(maxsize=64)
def _gist(words: str) -> str:
    return " ".join(" ".join(map(cells.plain, markdown.draw(words[:400], 400))).split())


def _details(card: Card, width: int) -> list[Line]:
    def rule(title: str) -> list[Line]:
        return [[], cells.piece([("── ", "muted"), (f"{title} ", "bold"), ("─" * width, "muted")], 0, width)]

    rows: list[Line] = []
    if card.state == "waiting":
        rows += [*rule("Waits for you: Enter opens the approval"), *cells.paragraphs(card.step, "warning", width)]
    elif card.outcome == "failed":
        rows += [*rule("Failed"), *cells.paragraphs(card.step, "error", width)]
    if found := card.evidence:
        tests = f"It changed these existing tests: {some(list(found.changed_tests), 8)}" if found.changed_tests else ""
        rows += [*rule("Evidence"), *cells.paragraphs(f"{attempts.described(found)}\n{tests}".strip(), "text", width)]
    if card.pull_request:
        rows += [*rule("Pull request"), *cells.paragraphs(card.pull_request, "accent", width)]
    if card.words:
        rows += [*rule("Latest words"), *entries.answer_rows(card.words, width)]
    rows += rule(f"{count(card.changed, 'changed file')}: d shows the diff" if card.changed else "No changed files")
    rows += [cells.fitted(diff.heading(file), width) for file in card.files]
    more = card.changed - len(card.files)
    return [*rows, [(f"and {more:,} more", "muted")]] if more else rows


def _ranked(cards: Sequence[Card]) -> list[Card]:
    """The attempts at one prompt stand together, best first."""
    return list({one.id: one for card in cards for one in attempts.ranked(card.attempt, cards) or [card]}.values())


def _rows(card: Card, is_current: bool, rivals: Sequence[Card]) -> list[tuple[Line, Line]]:
    is_active = card.state in ("working", "waiting") and card.outcome != "queued"
    word, role = _STATES[card.state if is_active else card.outcome]
    said = card.step or _gist(card.words)
    if card.evidence and not is_active:
        word = f"{'✗' if card.evidence.passed is False else '✓'} rank {rivals.index(card) + 1}"
        said, role = attempts.described(card.evidence), "error" if card.evidence.passed is False else "success"
    title = [(word.ljust(_INDENT), role), (card.title or "(no message)", "bold+text" if card.is_task else "text")]
    figures: Line = [(f":{port}  ", "accent") for port in card.ports]
    if card.added or card.removed:
        figures += [(f"+{card.added} ", "success"), (f"−{card.removed}  ", "error")]
    figures += [(f"${card.cost:.2f}", "muted")] if card.cost else []
    place = card.branch if card.sandbox == "worktree" else " ".join(filter(None, (card.sandbox, card.branch)))
    place = card.model if card.attempt else place
    step = [
        (" " * _INDENT, "text"),
        (said, "warning" if card.state == "waiting" else "muted"),
    ]
    return [
        ([*title, ("  (on screen)" * is_current, "comment")], figures),
        (step, [(card.pull_request, "accent") if card.pull_request else (place, "comment")]),
    ]


def _refusal(key: BoardKey, card: Card) -> str:
    if key in (BoardKey.LAND, BoardKey.BRANCH, BoardKey.DROP) and not card.is_copy:
        return "That session is no task: its changes are already in your folder."
    if key in (BoardKey.LAND, BoardKey.PULL_REQUEST) and card.state in ("working", "waiting"):
        return "That task is still at work. Wait for it, or open it and interrupt it."
    if key == BoardKey.BRANCH and card.sandbox != "worktree":
        return f"Only a work tree has a branch, and this is a {card.sandbox} copy."
    return ""


class _Cards(Menu):
    def is_selected(self, y: int) -> bool:
        return y // _ROWS == self.cursor // _ROWS


class Board(Dialog[BoardChoice]):
    app: BaseApp
    widest = FULL_WIDTH

    def __init__(self, cards: Callable[[], Sequence[Card]], current: str, news: str) -> None:
        super().__init__(
            "Tasks", [*((label(key.keys[0]), key.hint) for key in BoardKey), ("Space", "scroll"), ("Esc", "close")]
        )
        self._source, self._current, self._news = cards, current, news
        self._cards: Sequence[Card] = []
        self._menu = _Cards()
        self._detailed: Card | None = None
        self._body = Body(self)
        self._body.add_class("fill")

    def parts(self) -> list[Widget]:
        return [self._menu, self._body]

    def on_mount(self) -> None:
        if self._news:
            self.app.say(self._news, "warning")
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
        chosen, self._cards = self._chosen, _ranked(self._source())
        self._menu.styles.height = max(min(_ROWS * len(self._cards), self.room // 4 * _ROWS), _ROWS)
        rows = [
            row
            for card in self._cards
            for row in _rows(card, card.id == self._current, attempts.ranked(card.attempt, self._cards))
        ]
        self._menu.show(Lines(rows), keep_place=True)
        self._go_to(next((at for at, card in enumerate(self._cards) if chosen and card.id == chosen.id), 0))
        tasks = [card for card in self._cards if card.is_task]
        cost = sum(card.cost for card in tasks)
        self.heading = f"Tasks · {len(tasks) or 'none yet: n starts one'}" + (f" · ${cost:.2f}" if cost else "")
        self._body.framed()

    def _go_to(self, at: int) -> None:
        at = max(min(at, len(self._cards) - 1), 0)
        self._menu.go_to(_ROWS * at + 1)
        self._menu.go_to(_ROWS * at)
        old, self._detailed = self._detailed, self._chosen
        if (card := self._detailed) and card != old:
            self._body.show(Rows(partial(_details, card)), keep_place=bool(old and old.id == card.id))

    def pressed(self, event: events.Key) -> None:
        if event.key in _MOVES:
            self._go_to(self._menu.cursor // _ROWS + _MOVES[event.key])
        elif event.key in ("q", "f3"):
            self.finish(None)
        elif event.key in BoardKey.NEW.keys:
            self.finish(BoardChoice(BoardKey.NEW, None))
        elif (card := self._chosen) and (key := next((key for key in BoardKey if event.key in key.keys), None)):
            if refusal := _refusal(key, card):
                self.app.say(refusal, "error")
            else:
                self.finish(BoardChoice(key, card))
        else:
            self._body.scroll_by_key(event.key)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._menu and (row := self._menu.row_under(event)) is not None:
            if self._cards[row // _ROWS] is self._chosen:
                self.finish(BoardChoice(BoardKey.OPEN, self._cards[row // _ROWS]))
            self._go_to(row // _ROWS)
