"""The whole loop, in a real terminal."""

import pytest

from tests.support.model import bash, call

MODULE = "".join(f"def step_{n}(value):\n    return value + {n}\n\n\n" for n in range(6))


def edit(number, old, new):
    return call("edit", path=f"pkg/module{number:02}.py", old_string=old, new_string=new)


@pytest.mark.parametrize(("spec", "size"), [("local", (80, 24)), ("ssh", (160, 45))], indirect=["spec"], ids=str)
def test_thirty_files_are_reviewed_answered_and_committed_by_keyboard(world, spec, size, program):
    for number in range(30):
        world.write(f"pkg/module{number:02}.py", MODULE)
    world.commit()
    world.model.calls_all(bash("sed -i 's/value + 0/value * 100/' pkg/*.py"), edit(0, "value + 5", "unwanted"))
    world.model.says("All are scaled.")
    terminal = world.open("--mode", "all", size=size)
    terminal.send("Scale the first step")
    terminal.sees("F2 to review: 30 changed files")
    terminal.press("f2")
    terminal.sees("30 files", "0 of 31 hunks kept", "“Scale the first step” · sed -i")
    terminal.press("y", "r")
    terminal.sees("1 of 30 hunks kept")
    assert world.read("pkg/module00.py") == MODULE.replace("value + 0", "value * 100")

    terminal.press("right", "c", "Use a constant", "enter", "right", "up", "c", "Why this?", "enter")
    terminal.press("right", "up", "up", "v", "down", "down", "c", "Rename these", "enter")
    terminal.sees("3 comments", "Rename these")
    world.model.calls_all(edit(1, "value * 100", "value * SCALE"), edit(3, "step_0", "scaled"))
    world.model.says("Both are changed.")
    terminal.press("s")
    terminal.sees("Send 3 comments")
    terminal.press("enter")
    terminal.sees("F2 to review: 2 changed files")
    for said in (
        r"1. pkg/module01.py:2\n>     return value * 100\nUse a constant",
        r"2. pkg/module02.py:1 (on lines that were removed)\n>     return value + 0\nWhy this?",
        r"3. pkg/module03.py:1-2\n> def step_0(value):\n>     return value * 100\nRename these",
    ):
        assert said in world.model.heard

    terminal.press("f2")
    terminal.sees("Review · 2 files", "0 of 2 hunks kept", "module01.py", "module03.py")
    assert "module02" not in terminal.text
    world.model.says("Scale the first step of each module")
    terminal.press("C")
    terminal.sees("Commit to main · 30 of 30 hunks ticked")
    terminal.press("enter")
    terminal.sees("Scale the first step of each module")
    terminal.press(" by 100", "enter")
    terminal.sees("Committed")
    assert world.shell("git log -1 --format=%s; git status --short") == "Scale the first step of each module by 100\n"
