import os
import signal

import pytest

from harness_tui.protocol import events, requests
from tests.support.model import Reply, bash, call, edit
from tests.support.world import running


def asked(session):
    return list({e.approval.id: e.approval for e in session.seen(events.ApprovalChanged) if e.approval}.values())


@pytest.fixture
def six(world):
    for name in "abcdef":
        world.write(name, "old\n")
    return [edit(name) for name in "abcdef"]


def test_six_edits_are_one_approval_where_each_can_be_unticked(world, six):
    world.model.calls_all(*six[:3], call("read", path="a"), *six[3:])
    screen = world.screen()
    screen.send("go")
    screen.sees("Make these 6 edits to 6 files?", "6 changed", "6 [x] M f")
    screen.armed()
    screen.press("x", "right_square_bracket", "right_square_bracket", "x", "6", "v")
    screen.sees("Ctrl+G")
    screen.press("ctrl+g")
    screen.sees("y apply 3 of 6")
    screen.answer("y")
    screen.sees("Done.")
    assert [name for name in "abcdef" if world.read(name) == "new\n"] == ["b", "d", "e"]
    assert ["left this edit out" in result for result in world.model.results] == [
        True,
        False,
        True,
        False,
        False,
        False,
        True,
    ]
    assert len(asked(screen.session)) == 1


def test_an_edit_is_asked_about_again_only_if_it_would_now_do_something_else(world):
    world.write("a", "one\n\ntwo\n")
    world.model.calls("read", path="a")
    world.model.calls_all(edit("a", "one", "1"), edit("a", "two", "2"), call("write", path="a", content="all\n"))
    session = world.session()
    session.send()
    approval = session.approval()
    assert [row.before for row in approval.preview.files] == ["one\n\ntwo\n", "1\n\ntwo\n", "1\n\n2\n"]
    session.answer("yes", unticked=(approval.preview.files[0].call,))
    assert (session.approval().title, world.read("a")) == ("Overwrite this file?", "one\n\n2\n")


def test_all_edits_can_be_taken_for_the_session_but_for_the_unticked_and_the_protected(world, six):
    world.model.calls_all(*six[:2])
    world.model.calls_all(six[2], call("write", path=".env", content="A=1"))
    screen = world.screen()
    screen.send("go")
    screen.armed()
    screen.press("2", "a")
    screen.sees("f every file")
    screen.answer("f")
    screen.sees("Create this file?")
    assert [world.read(name) for name in "abc"] == ["new\n", "old\n", "new\n"]
    assert [rule.pattern for rule in screen.session.call(requests.ListRules())] == ["kind:edit"]


def test_a_rule_can_deny_all_edits(world, six):
    world.configure('rules.deny = ["kind:edit"]')
    assert ["kind:edit" in result for result in world.results(six[0], call("read", path="a"))] == [True, False]


def test_a_denial_drops_the_rest_and_the_model_hears_the_reason_at_once(world):
    world.model.calls_all(*(bash(f"touch {name}") for name in "abcd"))
    session = world.session()
    session.send()
    session.answer("no", "use make")
    session.finish()
    assert [approval.place for approval in asked(session)] == [(1, 4)]
    assert "use make" in world.model.results[0]
    assert ["denied an earlier call" in result for result in world.model.results[1:]] == [True] * 3


def test_one_key_denies_and_ends_the_turn(world):
    world.model.calls_all(bash("touch a"), bash("touch b"))
    screen = world.screen()
    screen.send("go")
    screen.sees("Run this command? · 1 of 2")
    screen.press("ctrl+c")
    screen.sees("Interrupted.")
    assert (len(world.model.requests), world.has("a"), world.has("b")) == (1, False, False)
    screen.session.turn()
    assert "denied that call, and ended the turn" in world.model.heard


def test_the_approval_shows_why_and_changes_the_mode_and_the_footer_behind_it_is_silent(world, six):
    world.model.script.append(Reply("\n".join(f"Reason {n}." for n in range(30)), [six[0]]))
    world.model.calls_all(six[1])
    screen = world.screen()
    screen.send("go")
    screen.sees("model ▏Reason 29.", "Shift+Tab mode: ask")
    screen.loses("Esc interrupt")
    screen.press("shift+tab")
    screen.sees("Shift+Tab mode: edit")
    assert world.read("a") == "old\n"
    screen.answer("y")
    screen.sees("Done.", "Ctrl+Q quit")
    assert (world.read("b"), len(asked(screen.session))) == ("new\n", 1)


def editing_the_offered_rule(world):
    screen = world.screen()
    screen.send("go")
    screen.answer("a")
    screen.sees("e edit the rule")
    screen.answer("e")
    return screen


def test_the_offered_rule_can_be_edited_and_a_broken_one_is_not_taken(world):
    world.model.calls_all(bash("touch a"), bash("touch b"))
    screen = editing_the_offered_rule(world)
    screen.press("ctrl+u", *"touch '*", "enter")
    screen.sees("Close its quotes")
    screen.press("ctrl+u", *"touch *", "enter")
    screen.sees("s for this session")
    screen.answer("s")
    screen.sees("Done.")
    assert (world.has("b"), len(asked(screen.session))) == (True, 1)


def test_a_preview_that_ends_does_not_wipe_out_why_a_rule_was_refused(world, confinement):
    seconds = f"96.{os.getpid()}"
    world.write("wait.sh", f"sleep {seconds}")
    world.model.calls_all(bash("sh wait.sh"))
    screen = editing_the_offered_rule(world)
    screen.press("ctrl+u", *"sh '*", "enter")
    screen.sees("Close its quotes")
    (sleeper,) = screen.session.until(lambda: running(seconds))
    os.kill(sleeper, signal.SIGTERM)
    screen.session.until(lambda: screen.app.screen.approval.preview.state != "running")
    screen.press("x")
    screen.sees("sh '*x", "Close its quotes")
    screen.press("escape")
    screen.sees("s for this session")
    assert "Close its quotes" not in screen.text


def test_a_small_feature_takes_four_approvals(world, six, confinement):
    world.write(".gitignore", ".venv\n")
    world.write("tests/keep", "")
    for name in ("python", "pytest", "ruff"):
        world.write(f".venv/bin/{name}", "#!/bin/sh\necho fine\n").chmod(0o755)
    world.write(".venv/pyvenv.cfg")
    world.write(".venv/bin/activate")
    world.commit()
    world.model.calls_all(*six)
    for command in (
        f"cd {world.folder} && .venv/bin/python -m pytest -q tests/t.py 2>&1 | tail -5",
        "source .venv/bin/activate && pytest -x tests -k 'a or b'",
        "cd tests && PYTHONPATH=.. ../.venv/bin/pytest --lf 2>&1 | grep -v PASSED | head -30",
        'timeout 60 python -m pytest; echo "exit $?"',
        ".venv/bin/ruff check .",
        "ruff format --check a b 2>&1 | tail -3",
        "git add -A && git commit -m \"$(cat <<'EOF'\nRenew six files\nEOF\n)\"",
    ):
        world.model.calls("bash", command=command)
    session = world.session()
    session.send()
    for choice in ("yes", "session", "session", "yes"):
        session.answer(choice)
    session.finish()
    assert (len(asked(session)), world.shell("git log -1 --format=%s; git status -s")) == (4, "Renew six files\n")
    assert ["fine" in result for result in world.model.results[6:12]] == [True] * 6


@pytest.mark.parametrize(("typed", "in_the_box"), [("why", "why"), ("please", "please"), ("ask", "ask")])
def test_a_word_that_is_typed_at_an_open_approval_does_not_answer_it(world, typed, in_the_box):
    world.model.calls("bash", command="touch made")
    screen = world.screen()
    screen.send("go")
    screen.armed()
    screen.press(*typed)
    screen.session.until(lambda: screen.app.bench.composer.text == in_the_box)
    assert screen.session.latest(events.ApprovalChanged).approval
