import asyncio
import os
import threading

import pytest

from harness_tui.protocol import wire
from harness_tui.ui.render.conversation import MAX_ENTRIES
from tests.support.model import Reply
from tests.support.stored import long_session
from tests.support.terminal import until


def turn(world, terminal, message, command):
    world.model.calls("bash", command=command)
    world.model.says(f"Finished {message}.")
    terminal.send(message)
    terminal.sees(f"Finished {message}.")
    terminal.loses("interrupt")


def confirm(terminal, command, shown, key="y"):
    terminal.send(command)
    terminal.sees(shown, "Esc close")
    terminal.press(key)
    terminal.loses("Esc close")


def test_undo_redo_revert_and_rewind_each_show_the_diff_first(world):
    world.write("a", "zero\n")
    screen = world.screen("all")
    turn(world, screen, "first", "echo one > a")
    turn(world, screen, "second", "echo two > a; echo two > b")
    confirm(screen, "/undo", "+ one")
    screen.session.until(lambda: world.read("a") == "one\n" and not world.has("b"))
    confirm(screen, "/redo", "+ two")
    screen.session.until(lambda: world.has("b"))
    screen.send("/diff")
    screen.sees("M a ", "+1 −1", "A b ", "+1 −0")
    screen.press("right", "R")
    screen.sees("Revert b")
    screen.press("y")
    screen.sees("Review · 1 file ·")
    assert not world.has("b")
    screen.press("escape")
    screen.send("/rewind")
    screen.sees("Rewind to before")
    screen.send("second")
    screen.sees("+ one", "b rewind both")
    screen.press("b")
    screen.loses("b rewind both")
    screen.loses("Finished second.")
    screen.sees(" second ")
    assert world.read("a") == "one\n"
    screen.send(" try")
    screen.sees("Done.")
    assert ("Finished first" in world.model.heard, "Finished second" in world.model.heard) == (True, False)


def test_rename_export_fork_new_pick_and_delete(world, program):
    terminal = world.open("--mode", "all")
    turn(world, terminal, "first", "echo output")
    terminal.send("/rename Original")
    terminal.sees("Renamed")
    terminal.send("/export notes.md")
    terminal.sees("Exported")
    assert all(text in world.read("notes.md") for text in ("# Original", "echo output", "Finished first."))
    terminal.send("/fork")
    terminal.sees("now the fork", "Finished first.")
    terminal.send("/new")
    terminal.loses("Finished first.")
    terminal.sees("Say what to do")
    assert len(world.session_pids()) == 1
    terminal.send("/sessions fork")
    terminal.sees("Original (fork)", "Ctrl+D delete")
    terminal.press("ctrl+d")
    terminal.sees("Delete this session?")
    terminal.press("y")
    terminal.sees("Nothing matches.")
    assert [session["title"] for session in world.sessions()] == ["Original"]
    terminal.press("escape")
    terminal.send("/sessions orig")
    terminal.sees("Ctrl+D delete", " Original ")
    terminal.press("enter")
    terminal.sees("Finished first.")


def test_a_long_session_opens_at_its_end_and_scrolls_back_to_its_start(world, program):
    terminal = world.open("--resume", long_session(world, 400))
    terminal.sees("answer 199")
    until(lambda: terminal.press("pageup") or "question 0 " in terminal.text)


def test_turns_that_the_screen_has_let_go_come_back_on_scrolling(world, program):
    world.model.says("The first answer.")
    world.model.says("\n\n".join(f"Paragraph {number}." for number in range(MAX_ENTRIES + 9)))
    terminal = world.open()
    for message, answer in (
        ("one", "The first answer."),
        ("two", f"Paragraph {MAX_ENTRIES + 8}."),
        ("three", "Done."),
    ):
        terminal.send(message)
        terminal.sees(answer)
        terminal.loses("interrupt")
    until(lambda: terminal.press("pageup") or "› one" in terminal.text)
    terminal.sees("The first answer.", "› two", "Paragraph 0.")
    assert terminal.text.count("› two") == 1


def test_a_draft_stays_with_its_session_and_in_the_box_if_leaving_fails(world, program):
    def act(title):
        terminal.press("ctrl+p")
        terminal.sees("─ Actions")
        terminal.send(title)

    world.model.script.append(Reply(["Thinking", go_on := threading.Event()]))
    terminal = world.open()
    terminal.type("go\rhalf a thought")
    terminal.sees("Thinking", "half a thought")
    act("/fork")
    terminal.sees("A turn is running", "half a thought")
    act("/new")
    terminal.sees("Say what to do", "Ask, or type")
    terminal.send("/sessions go")
    terminal.sees("running ·")
    terminal.press("enter")
    terminal.sees("Thinking", "half a thought")
    go_on.set()


@pytest.mark.parametrize("keys", [["enter"], ["ctrl+d", "y"]], ids=["open", "delete"])
def test_a_session_of_another_version_is_named_and_this_one_stays_open(world, monkeypatch, keys, program):
    other = world.session()
    other.turn("from before the upgrade")
    monkeypatch.setattr(wire, "PROTOCOL", 1)

    def person():
        terminal = world.open()
        terminal.send("/sessions before")
        terminal.sees("running ·")
        for key in keys:
            terminal.press(key)
            terminal.loses("running ·")
        terminal.sees("another version", f"{os.getpid()}")
        terminal.send("still here")
        terminal.sees("› still here", "Done.")

    other.run(asyncio.to_thread(person))
