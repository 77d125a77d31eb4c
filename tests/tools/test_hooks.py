import fnmatch
import json

import pytest

from harness_tui.config import Hook
from harness_tui.project.hooks import patterns
from harness_tui.protocol import events, requests
from tests.support.model import bash, call


def hook(event, command, **more):
    return "\n".join(
        ["[[hooks]]", *(f"{k} = {json.dumps(v)}" for k, v in dict(event=event, command=command, **more).items()), ""]
    )


def heard(world):
    return [json.loads(line) for line in world.read("../heard").splitlines()]


def test_each_event_gets_its_facts(world):
    world.configure(
        "".join(hook(event, "cat >> ../heard") for event in ("before_tool", "waiting", "after_tool", "turn_end"))
    )
    world.model.calls("write", path="a", content="x")
    session = world.session()
    session.send()
    session.until(lambda: world.has("../heard") and world.read("../heard").count("\n") == 2)
    session.answer("yes")
    session.finish()
    before, waiting, after, end = heard(world)
    common = {"session": session.id, "sandbox": "local", "workspace": str(world.folder)}
    of_call = {"tool": "write", "arguments": {"path": "a", "content": "x"}, "caller": "model"}
    assert before == {"event": "before_tool", "paths": [str(world.folder / "a")], **common, **of_call}
    assert (waiting["title"], after["status"], "Created a" in after["output"]) == ("Create this file?", "ok", True)
    assert end == {"event": "turn_end", "outcome": "done", "answer": "Done.", **common}


def test_exit_2_refuses_a_call_whoever_makes_it(world):
    guard = hook("before_tool", "! grep -q forbidden || { echo 'Use the other one.' >&2; exit 2; }", match="Bash|re.*")
    world.configure(f'check_command = "echo forbidden"\n{guard}')
    session = world.session("all")
    refused, unmatched = session.results(bash("touch forbidden"), call("write", path="a", content="forbidden"))
    assert ("did not run" in refused, "Use the other one." in refused, "Created" in unmatched) == (True, True, True)
    session.call(requests.RunUserCommand("touch forbidden"))
    session.finish()
    assert [event.status for event in session.seen(events.CallEnded)][-2:] == ["did not run"] * 2
    world.model.calls("explore", task="look")
    world.model.calls("read", path="forbidden")
    session.turn()
    assert "Use the other one." in world.model.requests[-2]["messages"][-1]["content"]
    assert not world.has("forbidden")


def test_a_command_that_the_person_rewrites_passes_the_hooks_too(world):
    world.configure(hook("before_tool", "! grep -q forbidden || exit 2"))
    world.model.calls("bash", command="touch a")
    session = world.session()
    session.send()
    session.answer("edit", "touch forbidden")
    session.finish()
    assert ("did not run" in world.model.results[0], world.has("forbidden")) == (True, False)


@pytest.mark.parametrize(
    ("command", "failure"), [("sleep 99", "did not finish in 0.2 s"), ("./no-such-guard", "failed with exit 127")]
)
def test_a_hook_that_cannot_say_never_lets_a_call_through_unasked(world, command, failure):
    world.configure(hook("before_tool", command, timeout=0.2 if "sleep" in command else 60))
    session = world.session("all")
    assert "did not run" in session.results(bash("touch a"))[0]
    assert not world.has("a")
    assert any(f"The before_tool hook `{command}` {failure}" in note for note in session.notes)
    world.model.calls("bash", command="touch a")
    session.send()
    assert failure in session.approval().reason
    assert "touch a" in session.approval().subject
    session.answer("yes")
    session.finish()
    assert world.has("a")


@pytest.mark.parametrize("event", ["after_tool", "turn_end"])
def test_what_a_formatter_changes_is_undone_with_the_turn(world, event, program):
    world.write("a", "old\n")
    world.configure(hook(event, "echo formatted >> a"))
    world.results(call("edit", path="a", old_string="old", new_string="new"))
    assert world.read("a") == "new\nformatted\n"
    assert (f"the {event} hook changed a." in world.model.heard) == (event == "after_tool")
    assert (world.run("undo").returncode, world.read("a")) == (0, "old\n")


def test_after_a_tool_exit_2_tells_the_model_and_any_other_failure_the_person(world):
    world.configure(hook("after_tool", "echo E501 >&2; exit 2") + hook("after_tool", "echo broken >&2; exit 1"))
    session = world.session("all")
    (result,) = session.results(call("write", path="a", content="x"))
    assert (result.startswith("Created a"), "says: E501" in result, "broken" in result) == (True, True, False)
    assert any("failed with exit 1: broken" in note for note in session.notes)


def test_in_a_copy_a_hook_leaves_the_original_alone(world):
    world.configure(hook("after_tool", "touch made"))
    assert world.results(bash("true"), bash("ls"), sandbox="memory")[1] == "made"
    assert not world.has("made")


def test_a_projects_hooks_wait_for_trust_and_run_in_their_own_folder(world, program):
    world.write(".harness/config.toml", hook("turn_end", "touch ran"))
    world.shell("git init -q; mkdir package")
    world.folder /= "package"
    world.session("all").turn()
    assert not world.has("../ran")
    assert "touch ran" in world.run("trust").stderr
    world.session("all").turn()
    assert world.has("../ran")


def test_a_match_that_fits_no_tool_is_named(world):
    world.configure(hook("before_tool", "true", match="shell|mcp__a__b|edit"))
    session = world.session()
    session.turn()
    assert [note.count("a hook's match") for note in session.notes if "`shell`" in note] == [1]


@pytest.mark.parametrize("match", ["mcp__time", "mcp__time__.*", "mcp:time", "mcp:time.*", "mcp:time.n*", "MCP__*"])
def test_an_mcp_tool_is_matched_however_people_name_it(match):
    (pattern,) = patterns(Hook("before_tool", "true", match))
    assert fnmatch.filter(["mcp__time__now", "bash"], pattern) == ["mcp__time__now"]
