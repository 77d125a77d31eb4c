import pyte
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.ui.driver import without_repeats

parameters = st.tuples(
    st.sampled_from(["", "1;", "2;", "3;4;", "7;"]),
    st.sampled_from(["", "31;", "39;", "92;", "38;5;4;", "38;2;1;31;4;"]),
    st.sampled_from(["49", "44", "101", "48;2;38;5;1", "9"]),
).map("".join)
runs = parameters.map("\x1b[{}mab\x1b[0m".format) | st.sampled_from(["plain", "\x1b[2;3H", "\n", "\x1b[K"])


@given(st.lists(runs, max_size=12).map("".join))
def test_leaving_out_repeated_codes_draws_the_same_screen(data):
    screens = [pyte.Screen(40, 5), pyte.Screen(40, 5)]
    for screen, sent in zip(screens, (data, without_repeats(data)), strict=True):
        pyte.Stream(screen).feed(sent + "end")
    assert screens[0].buffer == screens[1].buffer
