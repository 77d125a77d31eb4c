import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.formats.line_merge import merge


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a b c", "A b c", "a B c", "A B c"),
        ("a b", "a b mine", "a", "a mine"),
        ("a b", "a B", "a B", "a B"),
        ("a b c", "a x c", "a y c", None),
        ("a c", "a x c", "a y c", None),
        ("a b c d", "a b x c d", "a d", None),
    ],
)
@pytest.mark.parametrize(("end", "codec"), [("\n", "utf-8"), ("\r\n", "cp1252"), ("\r", "ascii"), ("\r\n", "utf-16")])
def test_only_an_overlap_is_a_conflict(base, ours, theirs, merged, end, codec):
    def saved(words):
        return words and "".join(word + end for word in words.split()).encode(codec)

    assert merge(saved(base), saved(ours), saved(theirs)) == saved(merged)


@pytest.mark.parametrize("sides", [(b"\0\1\n\2\n", b"\0\3\n\2\n", b"\0\1\n\4\n"), (b"a\nb\n", b"a\nb\nc\n", b"a\nB")])
def test_binary_files_and_lines_that_would_run_together_are_not_merged(sides):
    assert merge(*sides) is None


@given(st.lists(st.sampled_from(["same", "ours", "theirs"]), max_size=12), st.randoms(use_true_random=False))
def test_edits_to_different_lines_all_arrive(owners, random):
    new = [random.choice([b"", b"new %d\n" % n, b"new %d\nmore %d\n" % (n, n)]) for n in range(len(owners))]

    def side(*editors):
        return b"".join(new[n] if owner in editors else b"line %d\n" % n for n, owner in enumerate(owners))

    assert merge(side(), side("ours"), side("theirs")) == side("ours", "theirs")
