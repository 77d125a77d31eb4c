import pytest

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
    assert world.ask("go", "all").stdout == "Written.\n\nIt needs no test.\n"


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
