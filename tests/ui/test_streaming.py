"""An answer ends up looking the same, wherever the frames fell while it arrived."""

import itertools
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st

from harness_tui.ui.render import highlight
from harness_tui.ui.render.entries import StreamedAnswer

LINES = ["", "```python", "```", "~~~", "def f(): ...", '"""', "# Title", "- item", "  more", "| a |", "|---|", "a\rb"]


def drawn(chunks):
    answer, entries, rows = StreamedAnswer(), [], []
    for chunk in chunks:
        entries += answer.feed(chunk)
        rows = [row for entry in entries for row in entry.rows(40)]
        while behind := [source for entry in entries for source in entry.sources if source.behind]:
            for source in behind:
                if not source.has_lexer:
                    source.load_lexer()
                source.advance()
            rows = [row for entry in entries for row in entry.rows(40)]
    return rows


@given(st.lists(st.sampled_from(LINES), max_size=12), st.lists(st.integers(1, 20), min_size=1))
@example(["```python", "def f(): ...", "```", "end"], [13])
@example(["```python", *["x = 1"] * 151, "```", "end"], [6])
def test_an_answer_looks_the_same_however_it_was_chunked(lines, sizes):
    rest = text = "\n".join(lines)
    chunks = []
    while rest:
        size = sizes[len(chunks) % len(sizes)]
        chunks, rest = [*chunks, rest[:size]], rest[size:]
    assert drawn(chunks) == drawn([text])


def test_a_line_drawn_plain_is_drawn_again_though_the_lexer_caught_up_within_the_frame(monkeypatch):
    # By this clock, one slice of time lexes about forty lines.
    clock = itertools.count(0, highlight.SLICE_SECONDS / 40)
    monkeypatch.setattr(highlight, "time", SimpleNamespace(perf_counter=clock.__next__))
    source = highlight.Source("x = 1\n" * 100, "python")
    source.load_lexer()
    frame = [source.line(index) for index in range(70, 100)]
    assert frame[0] != frame[-1]
    assert source.behind
    source.advance()
    assert [source.line(index) for index in range(70, 100)] == [frame[-1]] * 30
    assert not source.behind
