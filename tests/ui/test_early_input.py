"""The message box before Textual has loaded. That import is held until the test lets it go on."""

import json
import os
import signal
import termios

import pytest

from harness_tui.ui.layout import PLACEHOLDER
from tests.support.terminal import until
from tests.support.world import PROGRAM

pytestmark = pytest.mark.usefixtures("program")
_HOLD = """\
import os, sys

def hold(event, arguments):
    if event == "import" and arguments[0] == "textual" and os.path.exists(gate := os.environ["GATE"]):
        open(gate).read()
        os.unlink(gate)

sys.addaudithook(hold)
os.cpu_count = lambda: int(os.environ.get("CORES", 2))
"""


def loading(world, *arguments, size=(160, 45)):
    world.write("../hold/sitecustomize.py", _HOLD)
    os.mkfifo(gate := world.root / "gate")
    world.env |= {"PYTHONPATH": str(world.root / "hold"), "GATE": str(gate)}
    terminal = world.terminal(PROGRAM, ".", *arguments, size=size)
    terminal.sees("╰─")
    return terminal


def load(world):
    (world.root / "gate").write_text("")


@pytest.mark.parametrize(("columns", "share"), [(60, 0), (80, 0), (123, 0), (220, 0), (150, 40.0), (90, 90.0)])
def test_typed_text_shows_at_once_and_stays_in_its_place_in_every_frame(world, columns, share):
    world.write(world.state / "layout.json", json.dumps({"format": 1, "tree": share}))
    terminal = loading(world, size=(columns, 30))
    place = terminal.find(PLACEHOLDER)
    terminal.type("héllp\x7fo")
    assert (terminal.find("héllo"), "Chat" in terminal.text) == (place, False)
    drawn = len(terminal.raw)
    load(world)
    terminal.sees("Chat", "scripted")
    assert terminal.find("héllo ") == place
    assert [code for code in (b"\x1b[?1049", b"\x1b[2J", PLACEHOLDER.encode()) if code in terminal.raw[drawn:]] == []


def test_keys_and_pastes_arrive_once_and_in_order(world):
    terminal = loading(world)
    terminal.type("fix ths")
    terminal.press("left")
    terminal.type("i")
    terminal.press("end")
    terminal.paste(" one\rtwo ")
    terminal.sees("fix ths")
    load(world)
    terminal.sees("Chat")
    terminal.type("é")
    terminal.press("enter")
    terminal.sees("Done.")
    assert [request["messages"][-1]["content"] for request in world.model.requests] == ["fix this one\ntwo é"]


def test_enter_sends_and_what_follows_stays_in_the_box(world):
    terminal = loading(world)
    terminal.type("first\rsecond")
    load(world)
    terminal.sees("Done.", "second")
    assert [request["messages"][-1]["content"] for request in world.model.requests] == ["first"]


@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        ("?", "Keys and commands"),
        ("/und", "/undo"),
        ("!echo $((6*7))\r", "42"),
        ("one\x03two", "  two "),
        ("see @a.t\tok", "see @a.txt ok"),
        ("/model\rmine", "use this name"),
    ],
)
def test_keys_mean_what_they_would_later(world, keys, shown):
    world.write("a.txt")
    terminal = loading(world)
    terminal.type(keys)
    load(world)
    terminal.sees(shown)


def test_typing_goes_on_after_a_resumed_draft(world):
    terminal = world.open()
    terminal.type("begun")
    terminal.sees("begun")
    terminal.press("ctrl+q")
    terminal.exit_status()
    terminal = loading(world, "-c")
    terminal.type(" and more")
    place = terminal.find("begun and more")
    load(world)
    terminal.sees("Chat")
    assert terminal.find("begun and more ") == place
    terminal.press("ctrl+q")
    terminal.exit_status()
    terminal = loading(world, "-c")
    terminal.type("\x7f" * 4 + "less")
    load(world)
    terminal.sees("Chat", "begun and less ")


def test_the_end_of_a_long_text_shows(world):
    terminal = loading(world, size=(80, 24))
    terminal.type("word " * 20 + "last")
    terminal.sees("word last")


def test_with_a_core_to_spare_the_models_process_starts_before_the_screen_has_loaded(world):
    world.env["CORES"] = "4"
    loading(world)
    until(world.model_pids)


@pytest.mark.parametrize("cause", ["no session", "wrong theme", "ctrl+c", "kill"])
def test_an_early_end_leaves_the_terminal_as_it_was(world, cause):
    world.configure('theme = "nope"')
    terminal = world.terminal(PROGRAM, "-c") if cause == "no session" else loading(world)
    if cause == "wrong theme":
        load(world)
    elif cause == "ctrl+c":
        terminal.press(cause, cause)
    elif cause == "kill":
        terminal.process.send_signal(signal.SIGTERM)
    assert terminal.exit_status() == {"no session": 1, "wrong theme": 2, "ctrl+c": 130, "kill": 143}[cause]
    master, fresh = os.openpty()
    assert termios.tcgetattr(terminal.slave) == termios.tcgetattr(fresh)
    os.close(master)
    os.close(fresh)
    until(lambda: b"\x1b[?7h\x1b[?2004l\x1b[?1049l" in terminal.raw)
    if cause in ("no session", "wrong theme"):
        until(lambda: b"harness-tui: " in terminal.raw.rpartition(b"\x1b[?1049l")[2])
