import gc

from textual.app import App
from textual.geometry import Region
from textual.strip import Strip

from harness_tui.ui import theme
from harness_tui.ui.dialogs.dialog import KeyDialog


async def test_closed_dialogs_are_freed(long_search):
    app, kept = App(), []
    app.palette = theme.palette(theme.THEMES[0], "truecolor")
    async with app.run_test() as pilot:
        # Now and then a dialog lasts until the next one closes. Leaked ones never let the count come back down.
        while len(kept) < 8 or kept[-1] > kept[0]:
            assert len(kept) < 16, kept
            await app.push_screen(KeyDialog("Title", "text"))
            while not app.screen._dims:
                await pilot.pause()
            app.export_screenshot()
            await app.pop_screen()
            gc.collect()
            kept.append(sum(isinstance(found, Strip) for found in gc.get_objects()))


def test_a_text_box_that_has_just_been_removed_can_still_be_drawn(world):
    world.model.calls("bash", command="touch a")
    screen = world.screen()
    screen.send("go")
    screen.answer("t")
    screen.sees("Tell the model why")
    box = screen.app.screen.field
    screen.press("escape")
    screen.session.until(lambda: not box.is_attached)
    assert [row.text for row in box.render_lines(Region(0, 0, 3, 1))] == ["   "]
