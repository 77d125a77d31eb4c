"""Regenerates screenshots/ from the demo, running in a real pseudo-terminal."""

import tempfile
import time
from pathlib import Path

from scripts.picture import picture
from tests.support.world import World

OUT = Path(__file__).parents[1] / "screenshots"


def save(terminal, name):
    time.sleep(0.7)
    picture(terminal).save(OUT / f"{name}.png", optimize=True)


def demo(world, size, shot, film=lambda terminal, seconds: None):
    terminal = world.open("--demo", size=size)
    terminal.sees("Add a --name flag")
    film(terminal, 0.8)
    for word in ("Add ", "a ", "--name ", "flag"):
        terminal.type(word)
        film(terminal, 0.2)
    terminal.press("enter")
    for name, shown in (("edit", "Edit this file?"), ("preview", "2 changed, 2 deleted"), ("", "no changes in the")):
        while shown not in terminal.text:
            film(terminal, 0.1)
        terminal.armed()
        film(terminal, 3)
        shot(terminal, name)
        terminal.press("y")
    terminal.sees("F2 to review")
    film(terminal, 3)
    shot(terminal, "workbench")
    review_and_commit(terminal, shot, film)
    a_task(terminal, shot, film)
    terminal.press("ctrl+q")
    terminal.exit_status()


def review_and_commit(terminal, shot, film):
    terminal.press("f2")
    terminal.sees("hunks kept")
    film(terminal, 2)
    shot(terminal, "review")
    terminal.press("p")
    terminal.sees("fails before, passes after")
    film(terminal, 3)
    shot(terminal, "proof")
    terminal.press("y", "y", "c", "Add help text for the flag", "enter")
    terminal.sees("1 comment")
    film(terminal, 3)
    shot(terminal, "comment")
    terminal.press("n", "x", "C")
    terminal.sees("hunks ticked")
    film(terminal, 1.5)
    terminal.press("enter")
    terminal.sees("Enter commit")
    terminal.loses("Drafting")
    film(terminal, 2.5)
    shot(terminal, "commit")
    terminal.press("enter")
    terminal.sees("Committed")
    film(terminal, 2)


def a_task(terminal, shot, film):
    terminal.type("/task Document the tests")
    film(terminal, 1.5)
    terminal.press("enter")
    terminal.sees("Done: ")
    film(terminal, 2)
    terminal.press("f3")
    terminal.sees("d shows the diff")
    film(terminal, 3)
    shot(terminal, "board")
    terminal.press("l")
    terminal.sees("y land")
    film(terminal, 3)
    terminal.press("y")
    terminal.sees("Landed")
    film(terminal, 3)


def main():
    frames, durations = [], []

    def film(terminal, seconds):
        time.sleep(min(seconds, 0.3))
        frames.append(picture(terminal).quantize(128, dither=0))
        durations.append(int(seconds * 1000))

    with tempfile.TemporaryDirectory() as root:
        world = World(root)
        demo(world, (160, 36), lambda terminal, name: name == "workbench" and save(terminal, name))
        demo(world, (120, 34), lambda terminal, name: name not in ("", "workbench") and save(terminal, name))
        demo(world, (160, 36), lambda terminal, name: None, film)
        world.close()
    frames[0].save(OUT / "demo.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0, optimize=True)


main()
