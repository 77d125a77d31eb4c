import re

from hypothesis import given
from hypothesis import strategies as st

from harness_tui.command_output import Output
from harness_tui.text import clean_output, visible

codes = st.lists(
    st.sampled_from(["\x1b", "[", "]", "31m", "\x07", "\r", "\n", "\x9b", "\\", "P", "\u202e", "\udcff"])
    | st.text(max_size=3)
).map("".join)


@given(codes)
def test_nothing_that_a_terminal_obeys_survives_cleaning(text):
    for cleaned in (clean_output(text), visible(text)):
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", cleaned.encode().decode())


@given(st.lists(st.text("ab\n", max_size=40).map(str.encode)))
def test_output_does_not_depend_on_how_it_was_chunked(chunks):
    whole, pieces = Output(20), Output(20)
    whole.add(b"".join(chunks))
    for chunk in chunks:
        pieces.add(chunk)
    assert whole.text() == pieces.text()
    assert ("cut" in whole.text()) == (whole.size > 20)
