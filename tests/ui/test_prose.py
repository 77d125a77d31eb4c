"""Nothing that is typed or pasted as prose approves or runs anything."""

import threading

import pytest

from harness_tui.protocol import events
from harness_tui.ui.dialogs.key_guard import PAUSE_SECONDS
from tests.support.model import bash, call

LATEX = "! LaTeX Error: File `x.sty' not found.\ntouch x\nl.3 \\usepackage"


@pytest.fixture
def screen(world):
    world.configure("previews = false")
    world.write("notes.txt", "mine")
    world.model.calls("bash", command="rm notes.txt")
    screen = world.screen()
    screen.send("go")
    screen.armed()
    return screen


@pytest.mark.parametrize(
    "prose",
    [
        "you should not delete that",
        "keep it",
        "everything else is fine",
        "ask first",
        "no, wait",
        "very bad",
        "by",
        "2 things",
        "yyes",
        "山田　太郎",
    ],
)
def test_a_sentence_typed_at_an_approval_becomes_a_message(world, screen, prose):
    screen.send(prose)
    screen.session.until(lambda: screen.session.status.queued)
    assert (screen.session.status.queued, screen.session.seen(events.CallEnded)) == ((prose,), [])
    screen.answer("n")
    screen.sees("Done.")
    assert (world.has("notes.txt"), prose in world.model.heard) == (True, True)


def test_a_sentence_that_starts_with_t_becomes_the_reason_whole(world, screen):
    screen.send("that is my only copy")
    screen.sees("Done.")
    assert (world.has("notes.txt"), "that is my only copy" in world.model.results[0]) == (True, True)


def test_prose_reaches_the_message_box_from_another_pane(world):
    world.write("notes.txt", "mine")
    world.model.says("", calls=[bash("rm notes.txt")], held=(held := threading.Event()))
    screen = world.screen()
    screen.press(*"go", "enter", "tab")
    screen.session.until(lambda: screen.app.bench.focused is screen.app.bench.files)
    held.set()
    screen.armed()
    screen.press(*"you must not")
    screen.sees(" you must not ")
    assert world.has("notes.txt")


@pytest.mark.parametrize("keys", [["y"], ["y", "y"], ["y", "enter"], ["y", "down"]])
def test_a_key_by_itself_approves(world, screen, keys):
    screen.press(*keys)
    screen.sees("Done.")
    assert (world.has("notes.txt"), screen.app.bench.composer.text) == (False, "")


@pytest.mark.parametrize("key", ["backspace", "escape", "ctrl+c"])
def test_a_key_can_be_taken_back(world, screen, key):
    screen.press("y", key)
    if key == "backspace":
        screen.clock.advance(PAUSE_SECONDS)
        screen.press("n")
    assert screen.session.until(lambda: screen.session.latest(events.CallEnded)).status != "ok"
    assert world.has("notes.txt")


def test_a_held_key_does_nothing_once_the_approval_has_been_answered_elsewhere(world, screen):
    guard = screen.app.screen.guard
    screen.press("e")
    screen.session.until(lambda: guard.held or screen.app.screen.field)
    screen.session.answer("no")
    screen.session.until(lambda: not guard.held)
    screen.sees("Done.")
    assert (world.has("notes.txt"), screen.app.is_running) == (True, True)


def test_a_paste_after_a_key_is_text_too(world, screen):
    screen.press("y")
    screen.paste("ou must not")
    screen.sees(" you must not ")
    assert world.has("notes.txt")


def test_a_sentence_confirms_no_other_dialog(world):
    screen = world.screen("all")
    screen.session.results(call("write", path="made.md", content="x"))
    screen.send("/undo")
    screen.sees("undo the ticked files")
    screen.send("you got that wrong")
    screen.session.until(lambda: "you got that wrong" in world.model.heard)
    assert world.has("made.md")


@pytest.mark.parametrize("text", [LATEX, "/new is the route that fails:\n404", "/deploy failed with\nerror 3"])
def test_pasted_lines_are_a_message_also_when_they_come_back_from_the_history(world, text):
    world.write(".harness/commands/deploy.md", "Deploy it.")
    screen = world.screen()
    screen.paste(text)
    screen.sees(text[-3:])
    assert "Shell command" not in screen.text
    for sent in (1, 2):
        screen.press("enter")
        screen.session.until(lambda sent=sent: len(screen.session.seen(events.TurnEnded)) == sent)
        screen.press("up")
        screen.session.until(lambda: screen.app.bench.composer.value == text)
    assert ([said.prompt or said.text for said in screen.session.seen(events.UserMessage)], world.has("x")) == (
        [text] * 2,
        False,
    )


def test_the_box_says_when_enter_would_run_a_command(world):
    screen = world.screen()
    screen.paste("!touch one\n")
    screen.sees("Shell command: Enter runs it")
    screen.press("enter")
    screen.loses("Shell command")
    screen.session.until(lambda: world.has("one") and screen.session.seen(events.TurnEnded))
    screen.press("!")
    screen.paste("touch two\ntouch three")
    screen.sees("Shell command")
    screen.press("enter")
    screen.session.until(lambda: world.has("three"))


def test_spaces_and_joiners_are_sent_as_typed(world):
    screen, text = world.screen(), "山田\u3000太郎\xa0می\u200cخواهم 👩\u200d💻"
    screen.send(text)
    assert screen.session.until(lambda: screen.session.latest(events.UserMessage)).text == text
