import base64
import os
import threading

import pytest

from tests.support.model import Reply, call
from tests.support.terminal import until
from tests.support.world import PROGRAM

pytestmark = pytest.mark.usefixtures("program")


def opened(terminal, name):
    terminal.press("ctrl+o")
    terminal.sees("─ Open a file")
    terminal.send(name)
    terminal.loses("─ Open a file")


def test_without_a_model_the_tree_and_viewer_work_and_follow_other_programs(world):
    world.without_model()
    world.write("src/app.py", "def first(): ...\n")
    world.write("build/x")
    world.write(".gitignore", "build/")
    world.shell("ln -s loop loop")
    terminal = world.open()
    terminal.sees("ANTHROPIC_API_KEY", "loop")
    assert terminal.cell("build").fg != terminal.cell("src").fg
    terminal.press("tab", "j", "l")
    terminal.sees("app.py")
    terminal.press("j", "enter")
    terminal.sees("1  def first")
    until(lambda: terminal.cell("def").fg != terminal.cell("first").fg)
    world.shell(
        "echo 'def second(): ...' > src/tmp; mv src/tmp src/app.py; mkdir bulk; cd bulk; seq 5000 | xargs touch"
    )
    terminal.sees("def second", "bulk", "▾ src")
    assert terminal.cell("app.py  ").bg != terminal.cell("bulk").bg
    world.shell("rm -r src; mkdir src; touch src/reborn")
    terminal.sees("reborn", "no longer exists")
    world.write("src/later")
    terminal.sees("later")


def test_changes_are_marked_and_followed_before_the_turn_ends(world):
    world.write("src/a.py", "keep = 0\nvalue = 1\n" + "pass\n" * 200 + "last = 1\n")
    world.write("gone")
    world.model.calls("bash", command="rm gone; mkdir new; touch new/file")
    world.model.script.append(Reply([go_on := threading.Event()], [call("bash", command="sed -i s/1$/2/ src/a.py")]))
    world.model.calls("bash", command="echo live output; sleep 99")
    terminal = world.open("--mode", "all", size=(200, 50))
    terminal.send("go")
    terminal.sees("▾ new")  # Of changes that come together, only the last is followed.
    go_on.set()
    terminal.sees("src/a.py · +2 −2", "3 changed", "│ live output", "- value = 1", "+ value = 2")
    marks = {("new", "A"), ("file", "A"), ("src", "M"), ("a.py", "M"), ("gone", "D")}
    until(lambda: {tuple(line[1:31].split()[-2:]) for line in terminal.lines()[1:6]} == marks, lambda: terminal.text)
    x, y = terminal.find("+ value = 2")
    assert terminal.screen.buffer[y][x + 10].bg != terminal.screen.buffer[y][x + 2].bg
    terminal.press("escape")
    terminal.sees("Interrupted.")
    terminal.press("tab", "c")
    terminal.sees("changed only")
    terminal.press("tab", "]")
    terminal.sees("+ last = 2")
    terminal.press("[")
    terminal.sees("+ value = 2")
    for view in ("plain", "Before │ After", "unified"):
        terminal.press("d")
        terminal.sees(view)
    terminal.press("escape")
    terminal.send("more")
    terminal.sees("Done.")
    assert "live output" in world.model.results[2]


def test_the_viewer_stays_with_a_person_who_is_reading(world):
    world.write("mine.txt", "my reading\n")
    world.model.calls("write", path="theirs.txt", content="their writing\n")
    terminal = world.open("--mode", "edit")
    opened(terminal, "mine")
    terminal.sees("my reading")
    terminal.press("escape")
    terminal.send("go")
    terminal.sees("Done.", "1 changed", "my reading")


def test_open_find_go_to_search_copy_and_quote(world):
    world.write(
        "pkg/long_module.py",
        'text = """\n' + "def inside(): pass\n" * 3000 + '"""\ndef outside(): pass\nneedle = 1\nneedle = 2\n',
    )
    world.write("other.txt", "a haystack\n")
    terminal = world.open()
    opened(terminal, "lngmod")
    terminal.sees("pkg/long_module.py")
    terminal.press(":")
    terminal.send("2995")
    terminal.sees("line 2,995")
    until(lambda: terminal.cell("def inside").fg == terminal.cell('"""').fg != terminal.cell("def outside").fg)
    terminal.press("/")
    terminal.send("needle")
    terminal.sees("line 3,004")
    terminal.press("n")
    terminal.sees("line 3,005")
    terminal.press("N", "v", "j", "y")
    until(lambda: b"\x1b]52;c;" + base64.b64encode(b"needle = 1\nneedle = 2\n") in terminal.raw)
    terminal.press("q")
    terminal.sees("@pkg/long_module.py:3005-3005")
    terminal.press("enter")
    terminal.sees("Done.")
    assert "3005\\tneedle = 2" in world.model.heard
    terminal.press("ctrl+f")
    terminal.send("haystack")
    terminal.sees("1  a haystack")


def test_the_viewer_answers_promptly_for_any_file(world):
    world.write("binary", b"\0\1")
    world.write("old", "die größe der Datei".encode("cp1252"))
    world.write("wide", "x" * 24_000_000)
    world.write("utf16", "größe\r\n".encode("utf-16"))
    world.write(os.fsdecode(b"odd\n\xff[red]"), "[/b] \x1b[31m 你好 🎉 end\n")
    os.truncate(world.write("log", "start\n" * 9000), 2 << 30)
    os.mkfifo(world.folder / "fifo")
    terminal = world.open()
    shown = {
        "binary": "A binary file",
        "old": "which is a guess",
        "fifo": "FIFO",
        "log": "first 32 MB of 2,048",
        r"odd\n\xff[red]": r"[/b] \x1b[31m",
    }
    for name, text in (shown | {"utf16": "größe", "wide": "xxxx…"}).items():
        terminal.click(name)
        terminal.sees(text)
        # Wide characters must not push a border out of line.
        assert {terminal.screen.buffer[y][159].data for y in range(1, 42)} == {"│"}


def test_editing_goes_through_the_sandbox(world):
    world.write("a.txt", "before\n")
    world.env["EDITOR"] = "sed -i s/before/after/"
    terminal = world.open("--sandbox", "memory")
    opened(terminal, "a.txt")
    terminal.sees("1  before")
    terminal.press("e")
    terminal.sees("1  after")
    assert world.read("a.txt") == "before\n"


def test_panes_zoom_hide_and_adapt_to_the_width(world):
    world.write("a.txt", "content\n")
    terminal = world.open()
    terminal.press("ctrl+t")
    terminal.loses("Files")
    terminal.press("ctrl+t", "ctrl+l")
    terminal.sees("[Files]")
    terminal.loses("─ Chat")
    terminal.press("ctrl+l", "escape")
    terminal.sees("─ Chat")
    terminal.resize(130, 30)
    terminal.loses("Files")
    terminal.press("tab")
    terminal.sees("a.txt")
    terminal.press("enter")
    terminal.sees("1  content")
    terminal.loses("Files")
    terminal.resize(80, 24)
    terminal.sees("[Viewer]")


def test_a_path_in_the_chat_opens_by_mouse_and_by_key(world):
    world.write("src/a.py", "one\ntwo\n")
    world.write("b.py", "bee\n")
    world.model.script.append(Reply("See `a.py:2` for it.", [call("read", path="b.py")]))
    world.model.says("")
    terminal = world.open()
    terminal.send("go")
    terminal.sees("without an answer")
    terminal.click("a.py:2")
    terminal.sees("2  two", "line 2")
    terminal.press("tab")
    terminal.sees("o open path")
    terminal.press("G", "k", "enter")
    terminal.sees("│ 1")
    terminal.press("o")
    terminal.sees("1  bee")


def test_at_the_inotify_limit_it_polls_and_says_so(world):
    # The limit is that of a user namespace made for this test.
    limited = f"echo 0 > /proc/sys/user/max_inotify_watches && exec {PROGRAM} ."
    terminal = world.terminal("unshare", "--user", "--map-root-user", "sh", "-c", limited)
    terminal.sees("polling for changes")
    world.write("found-by-polling")
    terminal.sees("found-by-polling")


def test_an_unreadable_folder_is_named_and_the_rest_works(world):
    world.write("locked/x")
    world.write("open.txt", "readable\n")
    (world.folder / "locked").chmod(0)
    terminal = world.terminal("setpriv", "--bounding-set=-all", PROGRAM, ".") if os.getuid() == 0 else world.open()
    terminal.click("locked")
    terminal.sees("Permission denied")
    opened(terminal, "open")
    terminal.sees("1  readable")
    (world.folder / "locked").chmod(0o700)
