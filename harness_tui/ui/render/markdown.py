"""Cuts streamed Markdown into blocks that never change once passed, and draws one block."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line, Run

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

BLOCK_LINES = 40
BLOCK_CHARACTERS = 3000
_FENCE = re.compile(r"( {0,8})(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#.-]*)")
_TABLE_RULE = re.compile(r"\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?\s*$")
_INLINE = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}


class Block:
    """Some lines of prose, or of fenced code. The blocks of one fence share its lines, to be lexed as a whole."""

    __slots__ = ("code", "first", "gap", "language", "lines", "size")

    def __init__(self, gap: bool, code: list[str] | None = None, language: str = "") -> None:
        self.lines: list[str] = []
        self.size = 0
        self.gap = gap  # A blank row goes before it.
        self.code = code
        self.language = language
        self.first = len(code or ())


class Splitter:
    """Each line is looked at once, so the cost of a stream grows only with its length."""

    def __init__(self) -> None:
        self.blocks = [Block(gap=True)]
        self._partial = ""
        self._fence: re.Match[str] | None = None

    @property
    def partial(self) -> str:
        """The unfinished last line, unless it may be turning into a fence."""
        return "" if self._partial.lstrip().startswith(("``", "~~~")) else self._partial

    def feed(self, text: str) -> None:
        *lines, self._partial = (self._partial + text).split("\n")
        for line in lines:
            self._take(line.removesuffix("\r"))
        if len(self._partial) > 2 * BLOCK_CHARACTERS:
            *pieces, self._partial = _pieces(self._partial)
            for piece in pieces:
                self._add(piece)

    def _start(self, block: Block) -> None:
        if self.blocks[-1].lines:
            self.blocks.append(block)
        else:
            self.blocks[-1] = block

    def _take(self, line: str) -> None:
        fence, opened = _FENCE.match(line) if len(line) < 200 else None, self._fence
        if opened and fence and not fence[3] and fence[2].startswith(opened[2]):
            self._fence = None
            self._start(Block(gap=True))
        elif fence and not opened:
            self._fence = fence
            self._start(Block(True, [], fence[3]))
        elif not opened and not line.strip():
            self._start(Block(gap=True))
        else:
            for piece in _pieces(line.removeprefix(opened[1]) if opened else line):
                self._add(piece)

    def _add(self, line: str) -> None:
        block = self.blocks[-1]
        if len(block.lines) >= BLOCK_LINES or block.size >= BLOCK_CHARACTERS:
            is_table = block.code is None and len(block.lines) > 2 and _TABLE_RULE.match(block.lines[1][:300])
            header = block.lines[:2] if is_table else []
            self._start(block := Block(bool(header), block.code, block.language))
            block.lines += header
        block.lines.append(line)
        block.size += len(line)
        if block.code is not None:
            block.code.append(line)


def _pieces(line: str) -> list[str]:
    pieces, start = [], 0
    while len(line) - start > BLOCK_CHARACTERS:
        end = line.rfind(" ", start + 1, start + BLOCK_CHARACTERS) + 1 or start + BLOCK_CHARACTERS
        pieces.append(line[start:end])
        start = end
    return [*pieces, line[start:]]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def draw(text: str, width: int) -> list[Line]:
    from markdown_it.tree import SyntaxTreeNode

    # A block that is indented as a whole belongs to a list item before it.
    indent = min(len(text) - len(text.lstrip(" ")), 8)
    body = "\n".join(line.removeprefix(" " * indent) for line in text.split("\n"))
    margin = [(" " * indent, "text")]
    return _indented(_blocks(SyntaxTreeNode(_parser().parse(body)).children, width - indent), margin, margin)


def _indented(rows: list[Line], first: Sequence[Run], rest: Sequence[Run]) -> list[Line]:
    return [[*(rest if index else first), *row] for index, row in enumerate(rows or [[]])]


def _blocks(nodes: Sequence["SyntaxTreeNode"], width: int) -> list[Line]:
    rows: list[Line] = []
    for node in nodes:
        if node.type in ("paragraph", "heading"):
            for line in _lines(node, "heading" if node.type == "heading" else "text"):
                rows += cells.wrapped(line, width)
        elif node.type in ("bullet_list", "ordered_list"):
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                bullet = "• " if node.type == "bullet_list" else f"{number}. "
                rows += _indented(
                    _blocks(item.children, width - len(bullet)), [(bullet, "primary")], [(" " * len(bullet), "text")]
                )
        elif node.type == "blockquote":
            rows += _indented(_blocks(node.children, width - 2), [("▎ ", "muted")], [("▎ ", "muted")])
        elif node.type == "table":
            rows += _table(node, width)
        elif node.type == "hr":
            rows.append([("─" * width, "muted")])
        else:
            rows += cells.paragraphs(node.content.rstrip("\n"), "accent", width, at_words=False)
    return rows


def _runs(node: "SyntaxTreeNode", role: str) -> Iterator[Run]:
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            yield "\n", role
        elif child.type == "code_inline":
            yield child.content, f"{role}+accent"
        elif child.type == "text":
            yield child.content, role
        else:
            inner = list(_runs(child, f"{role}+{_INLINE.get(child.type, 'text')}"))
            yield from inner
            if (target := str(child.attrs.get("href") or child.attrs.get("src") or "")) and target != cells.plain(
                inner
            ):
                yield f" ({target})", "muted"


def _lines(node: "SyntaxTreeNode", role: str) -> list[Line]:
    lines: list[Line] = [[]]
    for run in _runs(node, role):
        if run[0] == "\n":
            lines.append([])
        else:
            lines[-1].append(run)
    return lines


def _table(node: "SyntaxTreeNode", width: int) -> list[Line]:
    table = [
        [cells.shown(_runs(cell, "bold" if cell.type == "th" else "text")) for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    widths = [max(max(map(cells.width_of, column)), 2) for column in zip(*table, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > width and max(widths) > 3:
        widths[widths.index(max(widths))] -= 1
    rows: list[Line] = []
    for row in table:
        columns = [cells.wrapped(cell, room) for cell, room in zip(row, widths, strict=True)]
        for y in range(max(map(len, columns))):
            parts = (
                cells.padded(column[y] if y < len(column) else [], room + 2)
                for column, room in zip(columns, widths, strict=True)
            )
            rows.append([run for part in parts for run in part])
        if row is table[0]:
            rows.append([("  ".join("─" * room for room in widths), "muted")])
    return rows
