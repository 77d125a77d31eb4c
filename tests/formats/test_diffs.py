import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from harness_tui.formats.diffs import line_edits


def changed_lines(old, new):
    """Also checks that the edits turn one side into the other."""
    edits, patched = line_edits(old, new), list(old)
    for start, end, new_start, new_end in reversed(edits):
        patched[start:end] = new[new_start:new_end]
    assert patched == new
    return sum(end - start + new_end - new_start for start, end, new_start, new_end in edits)


@given(st.text("abcx"), st.text("abcy"))
def test_a_diff_is_right_and_as_short_as_can_be(old, new):
    assert changed_lines(list(old), list(new)) == Indel.distance(old, new)


@pytest.mark.parametrize(("moved", "changed"), [(1, 2), (4000, 8000), (6000, 60_000)])
def test_lines_moved_across_a_long_file_show_as_such_up_to_the_limit(moved, changed):
    old = [str(n) for n in range(30_000)]
    assert changed_lines(old, old[moved:] + old[:moved]) == changed
