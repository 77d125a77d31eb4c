import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.ui.key_codes import KeyCodes, KeyParser

FIVE = "\x1b[0;;20320:22909:19990:30028:21834u"


def keys(*pieces):
    codes, parser = KeyCodes(), KeyParser()
    texts = [codes.feed(piece) for piece in pieces]
    return [event.character or event.key for text in texts if text for event in parser.feed(text)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("\x1b[1089::99;5u", ["ctrl+c"]),
        ("\x1b[1081;5u", ["ctrl+q"]),
        ("\x1b[968::99;5u", ["ctrl+c"]),
        ("\x1b[113::97;5u", ["ctrl+q"]),
        ("\x1b[1089::99;;1089u", ["с"]),
        ("\x1b[97:65;2;65u", ["A"]),
        ("\x1b[13;2u\x1b[97;1:3u", ["shift+enter"]),
        ("\x1b\r\x1b[13;3u", ["alt+enter"] * 2),
        ("\x1bd\x1b[100;3u", ["alt+d"] * 2),
        (FIVE, list("你好世界啊")),
    ],
)
def test_a_code_gives_its_key_wherever_a_read_cuts_it(code, expected):
    for cut in range(2, len(code)):
        assert keys(code[:cut], code[cut:]) == expected


numbers = st.lists(st.sampled_from(["", "0", "5", "97", "1089", "55296", "9999999"]), max_size=3).map(":".join)


@given(st.lists(numbers, min_size=1, max_size=3).map(";".join))
def test_no_code_crashes_the_parser(parameters):
    assert keys(f"\x1b[{parameters}u", "", "z")[-1:] == ["z"]


def test_such_codes_work_in_a_terminal(world, program):
    terminal = world.open()
    terminal.type(f"draft{FIVE}")
    terminal.sees("draft你好世界啊")
    terminal.type("\x1b[1089::99;5u")
    terminal.loses("draft")
    terminal.type("\x1b[1081;5u")
    assert terminal.exit_status() == 0


def test_a_crash_of_the_thread_that_reads_keys_does_not_exit_0(world, program):
    fault = "import textual._xterm_parser as p\np.XTermParser.feed = lambda self, text: 1 / 0 if '!' in text else ()\n"
    world.env["PYTHONPATH"] = str(world.write("../hooks/sitecustomize.py", fault).parent)
    terminal = world.open()
    terminal.type("!")
    assert terminal.exit_status() == 1
    terminal.raw.clear()
