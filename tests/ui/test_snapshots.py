"""The demo's screens, text and styles, against stored ones. HARNESS_UPDATE=1 stores them anew."""

import itertools
import os
from pathlib import Path

import pytest

from tests.support.terminal import until

pytestmark = pytest.mark.usefixtures("confinement")


def snapshot(terminal):
    lines, styles, rows = terminal.lines(), {}, []
    for y in range(len(lines)):
        cells = (terminal.screen.buffer[y][x] for x in range(terminal.screen.columns))
        looks = (
            (cell.fg if cell.data.strip() else "", cell.bg, cell.bold and bool(cell.data.strip())) for cell in cells
        )
        rows.append(
            " ".join(
                f"{styles.setdefault(look, len(styles))}x{len(list(run))}" for look, run in itertools.groupby(looks)
            )
        )
    return "\n".join([*(line.rstrip() for line in lines), "", *rows, "", *map(str, styles)]) + "\n"


@pytest.mark.parametrize("size", [(80, 24), (100, 30), (160, 45)], ids=lambda size: "{}x{}".format(*size))
def test_the_demo_looks_as_it_should(world, size, program):
    def matches(name):
        path = Path(__file__).with_name("snapshots") / "{}-{}x{}.txt".format(name, *size)
        if os.environ.get("HARNESS_UPDATE"):
            path.parent.mkdir(exist_ok=True)
            seen = [""]
            until(lambda: seen.append(snapshot(terminal)) or (len(seen) > 60 and len(set(seen[-60:])) == 1))
            path.write_text(seen[-1])
        until(
            lambda: snapshot(terminal) == path.read_text(), lambda: f"{path.name}, but the screen is\n{terminal.text}"
        )

    terminal = world.open("--demo", size=size)
    terminal.sees("Add a --name flag")
    matches("start")
    terminal.send("Add a --name flag")
    terminal.answer("y")
    terminal.sees("2 changed, 2 deleted", "k apply the preview")
    terminal.armed()
    matches("preview")
    terminal.press("y")
    terminal.sees("no changes in the workspace")
    terminal.answer("y")
    terminal.sees("/undo")
    terminal.loses("interrupt")
    terminal.sees("F2 to review")
    matches("finished")
    terminal.press("f2")
    terminal.sees("hunks kept")
    matches("review")
