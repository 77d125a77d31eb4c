import json

import pytest

from tests.support.model import call


def verdict(world, command="rm a"):
    return world.run("check", command).stdout.partition(":")[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('mdoel = "x"', "unknown setting mdoel. Did you mean model?"),
        ("[rules]\nalow = []", "unknown setting rules.alow. Did you mean rules.allow?"),
        ('mode = "edti"', "Did you mean edit?"),
        ('max_steps = "many"', "max_steps"),
        ("mode = ", "line 1"),
        ("version = 2", "version"),
        ('[[hooks]]\nevent = "PreToolUse"\ncommand = "x"', "a hook's event is one of before_tool,"),
        ('[[hooks]]\nevent = "waiting"\ncomand = "x"', "Did you mean hooks.command?"),
        ('[hooks]\nevent = "waiting"', "double brackets"),
        ('rules.deny = ["files:a/*"]', "rules.deny has `files:a/*`, which can match nothing. Did you mean `file:a/*`?"),
        ('rules.allow = ["kind:online-reads"]', "Did you mean `kind:online-read`?"),
        ('rules.deny = ["net:https://a.test/"]', "Name only the host"),
        ('rules.ask = ["Bash(git push:*)"]', "such as `git push *`"),
        ("""rules.allow = ["echo 'a"]""", "Close its quotes"),
    ],
)
def test_a_mistyped_setting_names_its_file_and_key(world, text, message, program):
    path = world.configure(text + "\n")
    done = world.run(".", "go")
    assert done.returncode == 2
    assert str(path) in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "latin-1"])
def test_settings_open_however_they_were_saved(world, codec, program):
    world.configure('# café\r\nmode = "all"\r\n'.encode(codec))
    assert verdict(world) == "run"
    assert world.one_shot(call("bash", command="echo ran")) == ["ran"]


def test_a_project_tightens_at_once_and_loosens_only_while_trusted(world, program):
    world.write(".harness/config.toml", 'mode = "edit"\n[rules]\nallow = ["rm *"]\ndeny = ["ls *"]\n')
    assert (verdict(world), verdict(world, "ls")) == ("ask", "refuse")
    assert 'allow = ["rm *"]' in world.run("trust").stderr
    assert verdict(world) == "run"
    world.write(".harness/config.toml", 'mode = "all"\n')
    assert verdict(world) == "ask"


def test_an_untrusted_project_starts_nothing_and_redirects_nothing_even_in_all_mode(world, program):
    world.configure(f'base_url = "{world.model.url}"\nmodel = "mine"')
    world.without_model()
    world.write(
        ".harness/config.toml", 'base_url = "http://127.0.0.1:9/v1"\nmodel = "theirs"\ncheck_command = "echo CHECKED"'
    )
    world.write(
        ".mcp.json", json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(world.folder / "ran")]}}})
    )
    world.one_shot(call("write", path="a", content="x"))
    assert (world.model.requests[-1]["model"], "CHECKED" in world.model.heard, world.has("ran")) == (
        "mine",
        False,
        False,
    )
    assert "/trust" in world.last.stderr


def test_flags_beat_variables_beat_the_project_beats_the_user(world, program):
    def model(*flags):
        return json.loads(world.run(".", "go", "--json", *flags).stdout.partition("\n")[0])["model"]

    world.env["HARNESS_BASE_URL"] = "unusable"
    world.configure('model = "user"')
    world.write(".harness/config.toml", 'model = "project"')
    world.run("trust")
    assert (model("--model", "flag"), model()) == ("flag", "scripted")
    del world.env["HARNESS_MODEL"]
    assert model() == "project"
