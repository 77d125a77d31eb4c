"""Regenerates screenshots/ from the demo, running in a real pseudo-terminal."""

import tempfile
import time
from pathlib import Path

from scripts.picture import picture
from tests.support.world import World

OUT = Path(__file__).parents[1] / "screenshots"
SMALL = {"preview": "80x24", "review": "review-80x24"}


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
    terminal.sees("take it back")
    film(terminal, 3)
    shot(terminal, "workbench")
    terminal.press("f2")
    terminal.sees("hunks kept")
    film(terminal, 1.5)
    terminal.press("y", "y", "c", "Add help text for the flag", "enter")
    terminal.sees("1 comment")
    film(terminal, 3)
    shot(terminal, "review")
    terminal.press("n", "x", "escape")
    terminal.loses("hunks kept")
    terminal.send("/undo")
    terminal.sees("y undo")
    terminal.press("down", "down")
    film(terminal, 3)
    shot(terminal, "undo")
    terminal.press("escape")
    terminal.loses("y undo")
    a_task(terminal, shot, film)
    terminal.press("ctrl+q")
    terminal.exit_status()


def a_task(terminal, shot, film):
    terminal.type("/task Document the tests")
    film(terminal, 1.5)
    terminal.press("enter")
    terminal.sees("1 waiting")
    terminal.press("f3")
    terminal.sees("? waiting")
    film(terminal, 3)
    shot(terminal, "board")
    terminal.press("enter")
    terminal.armed()
    film(terminal, 2)
    terminal.press("y")
    terminal.sees("into the workspace")
    terminal.loses("interrupt")
    film(terminal, 2)
    terminal.send("/land")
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
        demo(world, (140, 36), lambda terminal, name: name and save(terminal, name))
        demo(world, (80, 24), lambda terminal, name: name in SMALL and save(terminal, SMALL[name]))
        demo(world, (124, 32), lambda terminal, name: None, film)
        del world.env["COLORTERM"]
        demo(world, (100, 30), lambda terminal, name: name == "review" and save(terminal, "review-256-colours"))
        world.env["COLORTERM"] = "truecolor"
        world.configure('theme = "light"')
        demo(world, (100, 30), lambda terminal, name: name == "workbench" and save(terminal, "light"))
        world.close()
    frames[0].save(OUT / "demo.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0, optimize=True)


main()
