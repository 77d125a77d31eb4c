"""Highlights with Pygments from the top of a text, only as far as it is looked at, and a slice of time at once."""

import fnmatch
import os
import re
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

from harness_tui.text import split_lines
from harness_tui.ui.render.cells import MAX_COLUMNS, Line

SLICE_SECONDS = 0.004
_MAX_LEXED_LINE = 20_000
_ROLES = (
    ("Token.Comment", "comment"),
    ("Token.Literal.String.Doc", "comment"),
    ("Token.Literal.String.Escape", "accent"),
    ("Token.Literal.String", "success"),
    ("Token.Literal", "warning"),
    ("Token.Keyword.Constant", "warning"),
    ("Token.Keyword.Type", "accent"),
    ("Token.Keyword", "secondary"),
    ("Token.Operator.Word", "secondary"),
    ("Token.Name.Function", "primary"),
    ("Token.Name.Class", "primary"),
    ("Token.Name.Tag", "primary"),
    ("Token.Name.Decorator", "warning"),
    ("Token.Name.Builtin", "accent"),
    ("Token.Name.Attribute", "accent"),
    ("Token.Name.Variable", "accent"),
    ("Token.Generic.Heading", "heading"),
    ("Token.Generic.Subheading", "heading"),
    ("Token.Generic.Strong", "bold"),
    ("Token.Generic.Inserted", "success"),
    ("Token.Generic.Deleted", "error"),
)
_lexers: dict[str, Any] = {}


@cache
def _role(token: object) -> str:
    return next((role for prefix, role in _ROLES if str(token).startswith(prefix)), "text")


@cache
def _special_names() -> re.Pattern[str]:
    """The file names whose last suffix alone does not tell their language."""
    from pygments import lexers

    patterns = (pattern for _, _, patterns, _ in lexers.get_all_lexers(plugins=False) for pattern in patterns)
    return re.compile("|".join(fnmatch.translate(p) for p in patterns if not re.fullmatch(r"\*\.[^.*]+", p)))


def _for_name(name: str) -> Any:
    """Pygments takes tens of milliseconds to find a lexer, so files with the same suffix share theirs."""
    stem, suffix = os.path.splitext(name)
    return _load(f"any{suffix}" if stem and suffix and not _special_names().match(name) else name)


@cache
def _load(name: str) -> Any:
    from pygments import lexers
    from pygments.util import ClassNotFound

    for find in (lexers.get_lexer_by_name, lexers.get_lexer_for_filename):
        try:
            return find(name)
        except ClassNotFound:
            continue
    return None


class Source:
    """A text whose lines are plain until the lexer has reached them. `name` is a path or a language."""

    def __init__(self, text: str, name: str) -> None:
        self.lines = split_lines(text)
        self.name = os.path.basename(name)
        self._lexed: list[tuple[tuple[int, str], ...]] = []  # For each line, where each run ends and its role.
        self._lexing: Iterator[tuple[tuple[int, str], ...]] | None = None
        self._wanted = 0
        self._finished = not name
        self._gave_plain = False

    @property
    def behind(self) -> bool:
        """Whether to call `advance` and draw again. The lexer may have passed a line since it was given out plain."""
        return self._gave_plain or self._lags

    @property
    def _lags(self) -> bool:
        return not self._finished and len(self._lexed) < min(self._wanted, len(self.lines))

    @property
    def has_lexer(self) -> bool:
        return self.name in _lexers

    def load_lexer(self) -> None:
        """Call this in a thread, since the first call is slow."""
        _lexers[self.name] = _for_name(self.name)

    def advance(self) -> None:
        self._gave_plain = False
        self._lex_a_slice()

    def _lex_a_slice(self) -> None:
        lexer = _lexers[self.name]
        if self._lexing is None:
            usable = lexer and max(map(len, self.lines), default=0) <= _MAX_LEXED_LINE
            self._lexing = self._lex(lexer) if usable else iter(())
        until = time.perf_counter() + SLICE_SECONDS
        while self._lags and time.perf_counter() < until:
            if (runs := next(self._lexing, None)) is None:
                self._finished = True
            else:
                self._lexed.append(runs)

    def _lex(self, lexer: Any) -> Iterator[tuple[tuple[int, str], ...]]:
        runs: list[tuple[int, str]] = []
        column = 0
        for _, token, value in lexer.get_tokens_unprocessed("\n".join(self.lines) + "\n"):
            role = _role(token)
            for index, part in enumerate(value.split("\n")):
                if index:
                    yield tuple(runs)
                    runs, column = [], 0
                column += len(part)
                if runs and runs[-1][1] == role:
                    runs.pop()
                runs.append((column, role))

    def want(self, index: int) -> None:
        # A screen's worth ahead, so that scrolling meets lines that are ready.
        self._wanted = max(self._wanted, index + 80)

    def line(self, index: int) -> Line:
        self.want(index)
        if index >= len(self._lexed) and index - len(self._lexed) < 80 and self._lags and self.has_lexer:
            self._lex_a_slice()
        self._gave_plain |= index >= len(self._lexed) and not self._finished
        text, runs, start = self.lines[index], [], 0
        for end, role in self._lexed[index] if index < len(self._lexed) else ():
            if start < MAX_COLUMNS:
                runs.append((text[start : min(end, MAX_COLUMNS)], role))
            start = end
        runs.append((text[start:MAX_COLUMNS], "text"))
        if len(text) > MAX_COLUMNS:
            runs.append((f" … {len(text) - MAX_COLUMNS:,} more characters", "alarm"))
        return runs
