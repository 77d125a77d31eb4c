import pytest

from harness_tui.protocol import events
from tests.support.model import bash, call


def widths(screen):
    bench = screen.app.bench
    return [pane.outer_size.width if pane.display else 0 for pane in (bench.files, bench.viewer, bench.chat)]


def test_an_empty_viewer_leaves_its_room_to_the_tree_from_80_columns(world, program):
    world.write("hello.txt", "greetings\n")
    terminal = world.open(size=(80, 24))
    terminal.sees("hello.txt", "Say what to do")
    terminal.press("tab", "enter")
    terminal.sees("greetings")
    terminal.press("w")
    terminal.sees("hello.txt", "Say what to do")


def test_panes_are_resized_by_key_and_keep_their_widths(world):
    world.write("a", "content\n")
    screen = world.screen()
    screen.sees("│  a ")
    screen.press("tab", "enter")
    screen.sees("content")
    tree, viewer, chat = widths(screen)
    screen.press("f8", "f8", "tab", "f8")
    screen.session.until(lambda: widths(screen)[0] == tree + 8 and widths(screen)[2] < chat, lambda: widths(screen))
    screen.press(*["f8"] * 40)
    screen.session.until(
        lambda: widths(screen) == [tree + 8, tree + viewer + chat - tree - 38, 30], lambda: widths(screen)
    )
    screen = world.screen()
    screen.session.until(lambda: widths(screen)[0] == tree + 8, lambda: widths(screen))


def test_a_border_can_be_dragged(world, program):
    terminal = world.open()
    x, _ = terminal.find("╭─ Chat")
    terminal.type(f"\x1b[<0;{x + 1};5M\x1b[<32;60;5M\x1b[<0;60;5m")
    terminal.sees("─" * 48 + "╮╭─ Chat")


def test_the_status_line_follows_the_branch(world):
    world.write("a")
    world.commit()
    screen = world.screen()
    screen.sees("ask · main")
    world.shell("git checkout -qb elsewhere")
    screen.sees("ask · elsewhere")


def test_a_command_that_succeeds_shows_its_last_line(world):
    screen = world.screen("all")
    screen.session.results(bash("printf 'fir%s\\n3 pass%s\\n\\n' st ed"))
    screen.sees("│ 3 passed")
    assert "first" not in screen.text


@pytest.mark.parametrize(("theme", "green", "red"), [("harness", "005f00", "5f0000"), ("light", "d7ffd7", "ffd7d7")])
def test_added_lines_are_green_in_256_colours(world, theme, green, red, program):
    del world.env["COLORTERM"]
    world.configure(f'theme = "{theme}"')
    world.write("a", "before\n")
    world.model.calls("edit", path="a", old_string="before", new_string="after")
    terminal = world.open("--mode", "edit")
    terminal.send("go")
    assert (terminal.cell("after").bg, terminal.cell("before").bg) == (green, red)


def test_the_names_that_other_agents_use_work(world, program):
    terminal = world.open()
    terminal.send("An early task")
    terminal.sees("Done.")
    terminal.send("/clear")
    terminal.loses("An early task")
    terminal.send("/resume early")
    terminal.sees("Sessions in this folder", "An early task")
    terminal.press("enter")
    terminal.sees("Done.")
    terminal.send("/exit")
    assert terminal.exit_status() == 0


def test_init_asks_for_instructions_and_a_command_of_ones_own_comes_first(world):
    world.write(".claude/commands/review.md", "Review it my way")
    screen = world.screen()
    screen.send("/init")
    screen.sees("Done.")
    assert "write an AGENTS.md" in world.model.heard
    screen.send("/review")
    screen.session.until(lambda: "Review it my way" in world.model.heard)


def test_context_shows_what_fills_the_window(world):
    world.write("AGENTS.md", "Be brief.")
    world.write("large.txt", "some words\n" * 1500)
    screen = world.screen()
    screen.session.results(call("read", path="large.txt"))
    screen.send("/context")
    screen.sees("Instruction files", "Tool results", "The largest items")
    assert "read large.txt" in screen.text.partition("The largest items")[2].split("\n")[1]


@pytest.mark.parametrize(("key", "mode"), [("e", "edit"), ("a", "auto")])
def test_a_plan_can_start_in_another_mode(world, key, mode):
    screen = world.screen("read-only")
    screen.send("Plan it")
    screen.sees("starts this plan")
    screen.press("ctrl+g")
    screen.sees("Start this plan?")
    screen.press(key)
    screen.session.until(lambda: len(screen.session.seen(events.UserMessage)) == 2)
    assert screen.session.status.mode == mode


def test_a_very_long_pasted_line_is_held_in_pieces_and_sent_whole(world):
    screen, line = world.screen(), "word " * 20_000
    composer = screen.app.bench.composer
    screen.paste(line)
    screen.press("!")
    screen.session.until(lambda: composer.text.endswith("!"))
    assert max(map(len, composer.document.lines)) < 2100
    screen.press("enter")
    assert screen.session.until(lambda: screen.session.latest(events.UserMessage)).text == f"{line}!"


def test_a_full_message_box_scrolls_to_a_word_that_wraps(world, program):
    terminal = world.open(size=(80, 24))
    terminal.type("row\n" * 12 + "start " * 3 + "x" * 25)
    word = "x"
    for letter in "ABCDEFGHIJ":
        terminal.type(letter)
        terminal.sees(word := word + letter)
