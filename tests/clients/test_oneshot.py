import json
import signal
import subprocess

import pytest

from tests.support.model import Reply, call
from tests.support.terminal import until
from tests.support.world import PROGRAM, tree


def test_a_refused_command_leaves_the_folder_intact_and_the_model_is_told(world, program):
    world.write(".venv/lib/a", "x")
    (result,) = world.one_shot(call("bash", command="rm -rf .venv"), mode="ask")
    assert (world.last.returncode, world.read(".venv/lib/a")) == (3, "x")
    assert "did not run" in result


@pytest.mark.parametrize("sandbox", ["local", "memory"])
def test_both_sandboxes_read_the_same_and_only_local_writes_the_original(world, sandbox, program):
    world.write("AGENTS.md", "Be kind.\n")
    world.env["SANDBOX"] = sandbox
    results = world.one_shot(
        call("read", path="AGENTS.md"), call("bash", command="echo hello > scratch.txt; cat scratch.txt")
    )
    assert results == ["1\tBe kind.", "hello"]
    assert f"Sandbox: {sandbox}\n" in world.last.stderr
    assert world.has("scratch.txt") == (sandbox == "local") == ("discarded" not in world.last.stderr)
    assert not list(world.state.glob("sessions/*/sandbox"))


def test_json_is_one_event_a_line_and_a_dash_reads_stdin(world, program):
    world.model.calls("glob", pattern="*")
    before = tree(world.folder)
    lines = [json.loads(line) for line in world.run(".", "-", "--json", stdin="from stdin").stdout.splitlines()]
    assert [line["type"] for line in lines] == ["start", "tool_call", "tool_result", "text", "end"]
    assert (lines[0]["version"], lines[1]["arguments"], lines[-1]["exit_code"]) == (1, {"pattern": "*"}, 0)
    assert "from stdin" in world.model.heard
    assert tree(world.folder) == before


def test_at_a_terminal_it_shows_the_preview_and_asks(world, confinement, program):
    world.write("a", "old\n")
    world.model.calls("bash", command="sed -i s/old/new/ a")
    terminal = world.terminal(PROGRAM, ".", "go")
    terminal.sees("Offline preview", "+new", "[y/N]")
    terminal.send("y")
    assert (terminal.exit_status(), world.read("a")) == (0, "new\n")


def test_ctrl_c_exits_130_and_ends_the_command(world, program):
    world.model.calls("bash", command="touch began; sleep 99")
    # An open pipe for stdin shows that it is never waited on.
    with subprocess.Popen(
        [PROGRAM, ".", "go", "--mode", "all"], cwd=world.folder, env=world.env, stdin=subprocess.PIPE
    ) as process:
        until(lambda: world.has("began"))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_a_module_in_the_workspace_is_never_imported(world, program):
    world.write("msgspec.py", "open('ran', 'w')")
    assert world.run(".", "go", "--demo", "--mode", "all").stdout.count(": done") == 4
    assert not world.has("ran")


@pytest.mark.parametrize(("piped", "notes"), [("a diff", 1), ("", 0)])
def test_what_is_piped_in_beside_a_prompt_gets_a_note_that_points_to_the_dash(world, piped, notes, program):
    assert world.run(".", "review this", stdin=piped).stderr.count("give - as the prompt") == notes


def test_an_answer_that_reaches_the_output_limit_is_continued(world):
    world.model.says('{"names": ["a', too_long=True)
    world.model.says('nn"]}')
    done = world.ask("go")
    assert (done.returncode, done.stdout, "Go on from" in world.model.heard) == (0, '{"names": ["ann"]}\n', True)


def test_an_answer_that_stays_cut_fails(world):
    world.model.otherwise = lambda request: Reply("more ", too_long=True)
    done = world.ask("go", as_json=True)
    *_, text, error, end = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, text["cut"], "incomplete" in error["message"]) == (1, True, True)
    assert end["answer"] == "more " * len(world.model.requests)
