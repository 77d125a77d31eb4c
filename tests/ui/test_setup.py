import pytest

from harness_tui.ui.actions import ACTIONS
from harness_tui.ui.commands.handlers import HANDLERS
from tests.support.terminal import until


def test_the_first_run_connects_a_local_server_and_switches_model_and_effort(world, program):
    world.without_model()
    terminal = world.open()
    terminal.sees("connect a model")
    terminal.send("my task")
    terminal.sees("Ollama")
    terminal.send("another")
    terminal.sees("The server's URL")
    terminal.send(world.model.url.removeprefix("http://"))
    terminal.sees("Its key")
    terminal.send("local-key-123")
    terminal.sees("scripted")
    terminal.press("enter")
    terminal.sees("Connected to scripted", "my task")
    assert b"local-key-123" not in terminal.raw
    assert (world.state / "keys.json").stat().st_mode & 0o777 == 0o600
    terminal.press("ctrl+p")
    terminal.send("switch the model")
    terminal.sees("in use")
    terminal.press("down", "enter")
    terminal.sees("Reasoning effort")
    terminal.send("high")
    terminal.sees("other (high)")
    terminal.press("enter")
    terminal.sees("Done.")
    assert (world.model.requests[-1]["model"], world.model.requests[-1]["reasoning_effort"]) == ("other", "high")
    assert world.run(".", "a later run").returncode == 0
    assert world.model.headers[-1]["Authorization"] == "Bearer local-key-123"


def test_a_providers_key_is_stored_only_once_it_works(world, http_model):
    world.use_provider("anthropic")
    del world.env["ANTHROPIC_API_KEY"]
    world.model.says("invalid key", status=401)
    screen = world.screen()
    screen.sees("connect a model")
    screen.press("enter")
    screen.sees("OpenRouter")
    screen.press("enter")
    screen.sees("Anthropic API key")
    screen.send("wrong-key")
    screen.sees("refused the key")
    assert not (world.state / "keys.json").exists()
    screen.press(*"right-key")
    screen.sees("•" * len("right-key"))
    screen.press("enter")
    screen.sees("Connected to anthropic:")
    assert "right-key" not in screen.text
    assert "right-key" in (world.state / "keys.json").read_text()


def test_keys_are_rebound_and_help_themes_and_modes_work(world, program):
    settings = world.configure('# mine\n[keys]\nopen = "f5"\nhistory = "ctrl+n"\n')
    terminal = world.open()
    terminal.sees("F5 open")
    for key, title in (("f5", "Open a file"), ("ctrl+n", "Earlier messages"), ("?", "Keys and commands")):
        terminal.press(key)
        terminal.sees(f"─ {title}")
        terminal.press("escape")
        terminal.loses(f"─ {title}")
    for mode in ("edit", "auto", "all", "read-only", "ask"):
        terminal.press("shift+tab")
        terminal.sees(f"· {mode} ·")
    terminal.send("/theme light")
    until(lambda: terminal.cell("Say what to do").bg == "fbfbf9" and terminal.cell("Say what to do").fg == "1f5fc4")
    assert "# mine" in settings.read_text()
    assert 'theme = "light"' in settings.read_text()


@pytest.mark.parametrize(
    ("setting", "env"),
    [
        ('theme = "terminal"', {}),
        ('theme = "colour-blind"', {}),
        ("", {"NO_COLOR": "1"}),
        ("", {"TERM": "screen", "LANG": "C", "COLORTERM": ""}),
    ],
)
def test_a_diff_is_readable_in_any_terminal_and_an_approval_rings(world, setting, env, program):
    world.configure(setting)
    world.env |= env
    terminal = world.open("--demo", size=(100, 30))
    terminal.send("go")
    terminal.sees("-     print(greeting())", "+     parser = ArgumentParser()", "╭─ Edit this file?")
    assert b"\x07\x1b]9;harness-tui: Edit this file?" in terminal.raw
    cells = [cell for row in terminal.screen.buffer.values() for cell in row.values() if cell.data.strip()]
    assert not [cell for cell in cells if cell.fg == cell.bg != "default"]


def test_every_action_has_a_handler():
    for action in ACTIONS.values():
        assert callable(HANDLERS[action])


def test_a_command_without_a_key_can_be_given_one(world, program):
    world.configure('keys.rules = "f5"')
    terminal = world.open()
    terminal.press("f5")
    terminal.sees("No rules.")


def test_a_projects_command_comes_before_a_later_name_of_ours_but_not_before_undo(world):
    for name in ("setup", "kept", "undo"):
        world.write(f".harness/commands/{name}.md", f"Do the project's {name}.")
    screen = world.screen()
    for name in ("setup", "kept"):
        screen.send(f"/{name}")
        screen.session.until(lambda name=name: f"Do the project's {name}." in world.model.heard)
    screen.session.until(lambda: not screen.session.status.busy)
    screen.send("/undo")
    screen.sees("othing to undo")
    screen.send("/builtin:setup")
    screen.sees("Your set-up")
    assert "project's undo" not in world.model.heard
