import base64
import threading

import pytest

from tests.support.files import png
from tests.support.model import Reply, call
from tests.support.terminal import until
from tests.support.world import PROGRAM

pytestmark = pytest.mark.usefixtures("program")


def last_message(world):
    return world.model.requests[-1]["messages"][-1]["content"]


def test_keys_typed_before_the_screen_and_in_bursts_keep_their_order(world):
    terminal = world.terminal(PROGRAM, ".")
    terminal.type("early")
    terminal.sees("Chat", " early")
    terminal.press("x", "backspace", "!", "ctrl+j", "b", "left", "a", "enter", "n", "e", "x", "t")
    terminal.sees("Done.", " next ")
    assert last_message(world) == "early!\nab"
    terminal.press("ctrl+o")
    terminal.sees("─ Open a file")
    terminal.press("x", "escape", "-", "o", "n", "e")
    terminal.sees(" next-one ")


def test_a_paste_is_one_editable_message_and_the_editor_writes_one(world):
    world.env["EDITOR"] = "sed -i s/^line/row/"
    terminal = world.open()
    terminal.paste("\r".join(f"line {number}" for number in range(500)))
    terminal.type(" end")
    terminal.sees("[Paste 1: 500 lines] end")
    assert not world.model.requests
    terminal.press("ctrl+x")
    terminal.sees("row 499 end")
    terminal.press("enter")
    terminal.sees("Done.")
    assert last_message(world).count("\n") == 499


def test_history_is_walked_and_searched_across_sessions(world):
    terminal = world.open()
    for text in ("apples", "pears"):
        terminal.send(f"!echo {text}")
        terminal.sees(f"│ {text}")
        terminal.loses("interrupt")
    terminal = world.open()
    terminal.press("d", "r", "a", "f", "t", "up")
    terminal.sees("!echo pears")
    terminal.press("down")
    terminal.sees(" draft ")
    terminal.press("ctrl+r")
    terminal.send("appl")
    terminal.loses(" draft ")
    terminal.loses("Earlier messages")
    terminal.press("enter")
    terminal.sees("│ apples")
    terminal.send("what did I run?")
    terminal.sees("Done.")
    assert "The person ran `echo apples`" in world.model.heard


def test_at_completes_and_attaches_files_and_images_but_not_secrets(world):
    world.write("docs/user guide.md", "the guide's text\n")
    world.write(".env", "A=tiny")
    image = world.write("shot.png", png()).read_bytes()
    terminal = world.open()
    terminal.type("see @usgu")
    terminal.sees('@"docs/user guide.md"')
    terminal.press("tab")
    terminal.sees('see @"docs')
    terminal.send("and @shot.png, @.env and @nobody please")
    terminal.sees("Done.", "attached shot.png", "@.env was not attached")
    heard = world.model.heard
    assert ("the guide's text" in heard, base64.b64encode(image).decode() in heard, "tiny" in heard) == (
        True,
        True,
        False,
    )


def test_a_message_during_a_turn_is_queued_taken_back_and_delivered_at_the_next_step(world):
    go_on = threading.Event()
    world.model.script.append(Reply(["Thinking", go_on], [call("glob", pattern="*")]))
    terminal = world.open()
    terminal.send("go")
    terminal.sees("Thinking")
    terminal.send("use tabs")
    terminal.sees("queued")
    terminal.press("up")
    terminal.loses("queued")
    terminal.sees("use tabs")
    terminal.send(" please")
    terminal.sees("queued")
    go_on.set()
    terminal.sees("Done.")
    assert (len(world.model.requests), last_message(world)) == (2, "use tabs please")


def test_slash_completes_and_a_wrong_command_is_kept_for_fixing(world):
    terminal = world.open()
    terminal.send("/undoo x")
    terminal.sees("Did you mean /undo?", "/undoo x")
    terminal.press("ctrl+c")
    terminal.type("/rul")
    terminal.sees("List and remove permission rules")
    terminal.press("enter")
    terminal.sees("No rules.")


def test_markdown_streams_with_reasoning_folded_and_outside_text_stays_text(world):
    go_on = threading.Event()
    answer = "# Title\n\n- **bold** [red]x[/b] \x1b[2J\n\n"
    answer += "| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\ndef f(): ...\n```\nend"
    world.model.script.append(Reply([answer[:20], go_on, *answer[20:]], thinking="the gist " * 50 + "private musing"))
    terminal = world.open()
    terminal.send("go")
    terminal.sees("Title", "reasoning · 102 words", "the gist")
    go_on.set()
    terminal.sees(r"• bold [red]x[/b] \x1b[2J", "1   2", "▏ def f(): ...", " end ")
    until(lambda: terminal.cell("def f").fg != terminal.cell(" end ").fg)
    assert terminal.cell("bold").bold
    assert "musing" not in terminal.text
    terminal.click("reasoning")
    terminal.sees("private musing")


@pytest.mark.parametrize("asks", [False, True])
def test_the_chat_comes_to_rest_with_no_spare_rows_however_the_text_arrived(world, asks):
    def rows_below(text):
        return terminal.find(" a draft ")[1] - terminal.find(text)[1] - 1

    go_on = threading.Event()
    answer = "".join(f"- item {number}\n" for number in range(60))
    world.model.script.append(Reply([answer, go_on, "- the end"], [call("write", path="a", content="x")] * asks))
    terminal = world.open(size=(80, 24))
    terminal.send("go")
    terminal.type("a draft")
    until(lambda: rows_below("item 59") > 2, lambda: terminal.text)
    go_on.set()
    # One row parts the chat from the message box, and a question that waits takes another.
    until(lambda: rows_below("asks you" if asks else "the end") == 1 + asks, lambda: terminal.text)
