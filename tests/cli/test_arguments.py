"""The command line: wrong input, help, `doctor` and completion."""

import subprocess
import sys

import pytest

from harness_tui.cli.arguments import MODES, SUBCOMMANDS, parse
from harness_tui.protocol import data
from tests.support.world import PROGRAM


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"folder": ".", "prompt": None}),
        ("--demo src --mode auto go --json", {"folder": "src", "prompt": "go", "mode": "auto", "json": True}),
        ("./check go", {"folder": "./check", "prompt": "go"}),
        ("-p go", {"folder": ".", "prompt": "go", "latest": False}),
        ("-c -p undo src", {"folder": "src", "prompt": "undo", "latest": True}),
        (". undo", {"folder": ".", "prompt": "undo"}),
        ("check --json --mode edit ls", {"subcommand": "check", "command": "ls", "mode": "edit"}),
        ("check -- -x", {"subcommand": "check", "command": "-x"}),
        ("undo --leave a src --leave b", {"subcommand": "undo", "folder": "src", "leave": ["a", "b"]}),
        ("kept --restore 1 --only a src", {"subcommand": "kept", "folder": "src", "restore": "1", "only": ["a"]}),
        ("apply --all 1 --no-check", {"subcommand": "apply", "id": "1", "all": True, "no_check": True}),
    ],
)
def test_flags_and_words_mix_in_any_order(line, expected):
    parsed = vars(parse(line.split()))
    assert ({name: parsed[name] for name in expected}, "subcommand" in parsed) == (expected, "subcommand" in expected)


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_help_lists_each_subcommand_which_has_help_of_its_own(name, capsys):
    for words, expected in ((["--help"], f"\n  {name} "), ([name, "--help"], f"usage: harness-tui {name} ")):
        with pytest.raises(SystemExit):
            parse(words)
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("module", "unwanted"), [("cli", "msgspec"), ("cli.completion", "msgspec"), ("cli.start", "asyncio")]
)
def test_a_start_imports_nothing_heavy(module, unwanted):
    code = f"import sys, harness_tui.{module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([".", "x", "--sandbox", "lokal"], 2, "Unknown sandbox 'lokal'"),
        (["nowhere", "x"], 2, "nowhere does not exist"),
        (["fix the tests"], 2, "harness-tui -p"),
        ([".", "--json"], 2, "needs a prompt"),
        (["."], 2, "needs a terminal"),
        (["-p", ""], 2, "The prompt must be"),
        ([".", "x", "-p", "y"], 2, "give one prompt"),
        ([".", " "], 2, "The prompt must be"),
        ([".", "x", "--mode", "yolo"], 2, "invalid choice"),
        ([".", "x", "--resume", "nope"], 2, "no session"),
        ([".", "x", "--continue"], 1, "no session to continue"),
        ([".", "x"], 1, "No model is connected"),
        ([".", "x", "--model", "anthropic:claude"], 1, "Set ANTHROPIC_API_KEY"),
        ([".", "x", "--model", "nonsense"], 1, "provider:model"),
        ([".", "x", "--base-url", "localhost:1"], 1, "must start with http"),
        (["undo"], 1, "nothing to undo"),
    ],
)
def test_wrong_input_gets_a_cause_and_a_status(world, arguments, status, message, program):
    world.without_model()
    done = world.run(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_doctor_names_what_is_missing_and_its_fix(world, confinement, program):
    assert "ok  confinement" in world.run("doctor").stdout
    world.without_programs("bwrap")
    said = world.run("doctor").stdout
    assert ("ok  confinement  previews work, with Landlock" in said, "ok  auto" in said) == (True, True)
    assert "no  namespaces   bubblewrap is not installed" in said
    assert "fix: sudo apt install bubblewrap" in said
    assert "- in auto, commands are offline" in said


def test_bash_completion_offers_flags_modes_and_subcommands(world, program):
    def complete(*words):
        line = (
            f"COMP_WORDS=(harness-tui {' '.join(words)}); COMP_CWORD={len(words)}; _harness_tui; echo ${{COMPREPLY[*]}}"
        )
        return world.shell(f'eval "$({PROGRAM} completion bash)"; {line}').split()

    assert (complete("doc"), complete(".", "--base"), complete("--mode", "''")) == (
        ["doctor"],
        ["--base-url"],
        list(MODES),
    )
    assert (complete("completion", "z"), complete("--mode", "=", "au")) == (["zsh"], ["auto"])
    assert data.MODES == MODES
