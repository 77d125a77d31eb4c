"""The entries of the chat. Each draws itself only when it is on screen, and remembers its rows."""

import time
from collections.abc import Sequence

from harness_tui.protocol import events
from harness_tui.protocol.data import OWN_COMMAND
from harness_tui.text import bounded, count
from harness_tui.ui.render import cells, markdown
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.highlight import Source

_SIGNS = {
    "ok": ("✓", "success"),
    "failed": ("✗", "error"),
    "did not run": ("⊘", "warning"),
    "may have run": ("?", "warning"),
    "interrupted": ("■", "warning"),
}
_NOTES = {"info": ("· ", "muted"), "warning": ("! ", "warning"), "error": ("✗ ", "error")}
_FOLDED_LINES = 8
_GIST = 160  # Claude says what it is about to do in its reasoning, so the start of that is always shown.
_MARGIN = [("  ", "text")]


class ChatEntry:
    text = ""  # What copying it gives.
    unfolded = False
    sources: Sequence[Source] = ()
    _drawn: tuple[object, list[Line]] = (None, [])

    def state(self) -> object:
        """Whatever makes its rows differ, apart from the width."""
        return None

    def draw(self, width: int) -> list[Line]:
        raise NotImplementedError

    def rows(self, width: int) -> list[Line]:
        key = width, self.unfolded, self.state()
        if self._drawn[0] != key or any(source.behind for source in self.sources):
            rows = self.draw(width)
            self._drawn = None if any(source.behind for source in self.sources) else key, rows
        return self._drawn[1]


def _folded(text: str, role: str, width: int, unfolded: bool, from_end: bool = False) -> list[Line]:
    lines = bounded(text, 100_000).split("\n")
    if unfolded:
        return cells.paragraphs("\n".join(lines), role, width, at_words=False)
    shown = lines[-_FOLDED_LINES:] if from_end else lines[:_FOLDED_LINES]
    rows = [row for line in shown for row in cells.wrapped([(bounded(line, 600).replace("\n", " "), role)], width)]
    more = [[(f"… {count(len(lines) - len(shown), 'more line')}", "muted")]] if len(lines) > len(shown) else []
    return more + rows if from_end else rows + more


class Message(ChatEntry):
    def __init__(self, said: events.UserMessage) -> None:
        self.seq = said.seq
        self.text = said.text
        self._attached = [attachment.name for attachment in said.attachments]

    def draw(self, width: int) -> list[Line]:
        rows = _folded(self.text, "bold", width - 2, self.unfolded)
        rows += [cells.fitted([(f"attached {name}", "muted")], width - 2) for name in self._attached]
        return [[], *([("  " if index else "› ", "heading"), *row] for index, row in enumerate(rows))]


class Note(ChatEntry):
    def __init__(self, text: str, level: str = "info") -> None:
        self.text = text
        self._sign, self._role = _NOTES[level]

    def draw(self, width: int) -> list[Line]:
        return cells.paragraphs(bounded(self.text, 4000), self._role, width, [(self._sign, self._role)])


class Thinking(ChatEntry):
    def state(self) -> object:
        return len(self.text) if self.unfolded or len(self.text) < _GIST else -(len(self.text) // 200)

    def draw(self, width: int) -> list[Line]:
        title = [(f"{'▾' if self.unfolded else '▸'} reasoning · {count(len(self.text.split()), 'word')}", "comment")]
        if self.unfolded:
            return [title, *cells.paragraphs(bounded(self.text.strip(), 20_000), "comment", width, _MARGIN)]
        gist = " ".join(self.text[:_GIST].replace("**", "").split()) + ("…" if len(self.text) > _GIST else "")
        return [title, *cells.paragraphs(gist, "comment", width, _MARGIN)]


class Prose(ChatEntry):
    """One block of an answer."""

    def __init__(self, splitter: markdown.Splitter, index: int, lexed: dict[int, Source]) -> None:
        self._splitter = splitter
        self._index = index
        self._lexed = lexed

    @property
    def _is_last(self) -> bool:
        return self._index == len(self._splitter.blocks) - 1

    def _lines(self) -> list[str]:
        partial = self._splitter.partial if self._is_last else ""
        return self._splitter.blocks[self._index].lines + ([partial] if partial.strip() else [])

    def state(self) -> object:
        block, lines = self._splitter.blocks[self._index], self._lines()
        # Code gets its colours when a line ends, and the last of them when its fence closes.
        colours = block.code is not None and (len(block.lines), self._is_last)
        return id(block), len(lines), lines[-1:], colours

    def draw(self, width: int) -> list[Line]:
        block, lines = self._splitter.blocks[self._index], self._lines()
        self.text = "\n".join(block.code or lines)
        if not lines:
            return []
        gap: list[Line] = [[]] if block.gap else []
        if block.code is None:
            return gap + markdown.draw(self.text, width)
        source = self._lexed.get(id(block.code))
        # Lexing starts from the top of the fence, so a long one that is still growing is lexed anew only now and then.
        grown = len(block.code) - len(source.lines) if source else 1
        if source is None or (grown and (grown > len(block.code) // 50 or not self._is_last)):
            source = self._lexed[id(block.code)] = Source("".join(f"{line}\n" for line in block.code), block.language)
        self.sources = [source]
        runs = (
            source.line(i) if i < min(len(source.lines), len(block.code)) else [(text, "text")]
            for i, text in enumerate(lines, block.first)
        )
        rule = [("▏ ", "muted")]
        return gap + [row for line in runs for row in cells.wrapped(line, width, False, rule, rule)]


class StreamedAnswer:
    """Grows a list of entries as its text arrives."""

    def __init__(self) -> None:
        self._splitter = markdown.Splitter()
        self._lexed: dict[int, Source] = {}
        self._entries = 0

    def feed(self, text: str) -> list[ChatEntry]:
        self._splitter.feed(text)
        start, self._entries = self._entries, len(self._splitter.blocks)
        return [Prose(self._splitter, index, self._lexed) for index in range(start, self._entries)]


def answer_rows(text: str, width: int) -> list[Line]:
    """A whole answer as the chat draws it, without the blank row above it."""
    return [row for entry in StreamedAnswer().feed(f"{text}\n") for row in entry.rows(width)][1:]


class CallEntry(ChatEntry):
    def __init__(self, began: events.CallBegan, gap: bool) -> None:
        self.began = began
        self.text = began.subject
        self.tail = ""
        self.waiting = False
        self.since = began.time
        self.ended: events.CallEnded | None = None
        self._gap = gap

    def end(self, ended: events.CallEnded) -> None:
        self.ended, self.text = ended, f"{self.began.subject}\n{ended.output}"

    def state(self) -> object:
        return (
            "ended" if self.ended else (self.tail, self.waiting, 0 if self.waiting else int(time.time() - self.since))
        )

    def draw(self, width: int) -> list[Line]:
        ended, seconds = self.ended, int(time.time() - self.since)
        sign, role = _SIGNS[ended.status] if ended else ("?", "alarm") if self.waiting else ("●", "primary")
        if not ended:
            right = "asks you" if self.waiting else f"{seconds} s" if seconds else ""
        else:
            right = ended.summary if ended.status in ("ok", "failed") and len(ended.summary) < 30 else ended.status
        first, _, rest = self.began.subject.partition("\n")
        title = [(f"{sign} ", role), (f"{self.began.tool} ", "bold"), (f"{first} …" if rest else first, "text")]
        rows: list[Line] = [[]] if self._gap else []
        rows += [cells.spread(title, [(right, "muted" if sign in "✓●" else role)] if right else [], width)]
        if self.unfolded:
            body = _folded(self.text, "muted", width - 4, True)
        elif ended and ended.status == "did not run":
            body = cells.paragraphs(ended.summary, "muted", width - 4)
        elif ended and (ended.status != "ok" or self.began.tool == OWN_COMMAND):
            body = _folded(ended.output, "muted", width - 4, False, from_end=True)
        elif ended:
            body = [cells.fitted([(ended.last_line, "muted")], width - 4)] if ended.last_line else []
        else:
            body = [cells.fitted([(line, "muted")], width - 4) for line in self.tail.split("\n") if self.tail]
        return rows + [[("  │ ", "muted"), *row] for row in body]
