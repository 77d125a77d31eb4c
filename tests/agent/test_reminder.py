import pytest

from harness_tui.store import board
from tests.support.model import Reply, bash, call

WRITE = call("write", path="a.py", content="print(1)\n")


def test_a_turn_that_changed_files_and_ran_nothing_is_reminded_once(world):
    world.model.hears_reminders = True
    world.model.script += [Reply("", [WRITE]), Reply("Written."), Reply("", [WRITE]), Reply("It needs no test.")]
    assert world.ask("go", "all").returncode == 0
    assert (len(world.model.requests), world.model.heard.count("have run nothing since")) == (4, 1)


def test_a_one_shot_run_keeps_the_answer_from_before_the_reminder(world):
    world.model.hears_reminders = True
    world.model.script += [Reply("", [WRITE]), Reply("Written."), Reply("It needs no test.")]
    assert world.ask("go", "all").stdout == "Written.\n"


def test_the_board_shows_that_answer_too(world):
    world.model.hears_reminders = True
    world.model.script += [Reply("", [WRITE]), Reply('{"ok": true}'), Reply("It needs no test.")]
    session = world.session("all")
    session.turn()
    card = session.until(lambda: (card := board.read(str(world.folder), session.id)).state == "idle" and card)
    assert card.words == '{"ok": true}'


def test_an_answer_that_follows_a_check_replaces_the_earlier_one(world):
    world.model.hears_reminders = True
    world.model.script += [Reply("", [WRITE]), Reply("It works."), Reply("", [bash("false")]), Reply("It fails.")]
    assert world.ask("go", "all").stdout == "It fails.\n"


@pytest.mark.parametrize(
    ("mode", "setting", "calls"),
    [
        ("all", "", [WRITE, bash("python a.py")]),
        ("all", "", [call("write", path="README.md", content="Words.")]),
        ("all", 'check_command = "true"', [WRITE]),
        ("all", 'rules.deny = ["rm *"]', [bash("rm x"), WRITE]),
        ("edit", "", [WRITE]),  # Nobody is there to approve a command.
    ],
)
def test_there_is_no_reminder_where_it_would_be_of_no_use(world, mode, setting, calls):
    world.model.hears_reminders = True
    world.configure(setting)
    world.model.calls_all(*calls)
    assert (world.ask("go", mode).stdout, len(world.model.requests)) == ("Done.\n", 2)


@pytest.mark.parametrize("mode", ["all", "auto"])
@pytest.mark.parametrize(
    ("calls", "reminders"),
    [
        ([call("write", path="CMakeLists.txt", content="project(a)")], 1),
        ([bash("python3 -V"), bash("cat > a.py <<E\nprint(1)\nE")], 1),
        ([WRITE, bash("git --version")], 1),
        ([WRITE, bash("python3 a.py > result.json"), bash("cat result.json")], 0),
    ],
)
def test_a_command_that_only_handles_files_is_no_check(world, confinement, mode, calls, reminders):
    world.model.hears_reminders = True
    for one in calls:
        world.model.calls_all(one)
    assert world.session(mode).turn() == "done"
    assert world.model.heard.count("have run nothing since") == reminders
