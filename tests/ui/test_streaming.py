"""An answer ends up looking the same, wherever the frames fell while it arrived."""

from hypothesis import example, given
from hypothesis import strategies as st

from harness_tui.ui.drawing.entries import Answer

LINES = ["", "```python", "```", "~~~", "def f(): ...", '"""', "# Title", "- item", "  more", "| a |", "|---|", "a\rb"]


def drawn(chunks):
    answer, entries, rows = Answer(), [], []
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
