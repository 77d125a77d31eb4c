import os

import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.session import server
from harness_tui.store import board, catalog
from tests.support.model import bash
from tests.support.tasks import finish, task


def card(world, session):
    return board.read(str(world.folder), session.id)


def test_a_task_waits_for_a_free_place(world):
    world.configure("max_tasks = 1")
    session = task(world, sandbox="memory")
    place = board.take_slot(str(world.folder), 1)
    session.send()
    session.until(lambda: card(world, session).outcome == "queued")
    assert not world.model.requests
    os.close(place)
    assert (session.finish(), card(world, session).outcome) == ("done", "done")


def test_the_tasks_on_the_board_share_one_limit_on_cost(world, http_model):
    world.use_provider("anthropic")
    world.configure("max_tasks_cost = 0.01")
    world.model.says("Costly.", tokens=50_000)
    first = task(world, sandbox="memory")
    assert first.turn() == "done"
    first.close(discard=False)
    second = task(world, sandbox="memory")
    assert (second.turn(), "max_tasks_cost is $0.01" in second.notes[-1], len(world.model.requests)) == (
        "failed",
        True,
        1,
    )
    second.close(discard=False)
    finish(world.session(resume=first.id))
    assert world.session(resume=second.id).turn() == "done"


def test_an_idle_task_ends_its_process_and_stays_on_the_board(world, monkeypatch):
    monkeypatch.setattr(server, "_TASK_IDLE_SECONDS", 0)
    session = task(world, "all", "memory")
    session.results(bash("seq 3 > made"))
    session.until(lambda: card(world, session).added == 3)
    session.leave()
    kept = card(world, session)
    assert (catalog.holder(session.id), kept.state, kept.outcome, kept.added) == (None, "ended", "done", 3)


def test_a_card_that_a_power_cut_emptied_still_shows_its_task(world):
    session = task(world, sandbox="memory")
    session.turn("Fix the parser")
    session.close(discard=False)
    next(world.state.glob("workspaces/*/board/*.json")).write_bytes(b"")
    assert [(one.title, one.state, one.is_task) for one in board.cards(str(world.folder))] == [
        ("Fix the parser", "ended", True)
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("--mode auto", "Say what the task is to do"),
        ("--mode atuo go", "The modes are read-only"),
        ("--branch x go", "no option --branch"),
        ("--sandbox local go", "needs a copy"),
    ],
)
def test_a_wrong_option_is_named(world, text, problem):
    with pytest.raises(HarnessError, match=problem):
        world.session().call(requests.PlanTask(text))


def test_a_task_takes_after_its_session_but_for_its_options_and_keeps_them(world):
    session = world.session("edit")
    plain, prompt = (found := session.call(requests.PlanTask("Fix --it\nnow"))[0]).launch, found.prompt
    assert (plain.mode, plain.model, plain.sandbox, prompt) == ("edit", "scripted", "worktree", "Fix --it\nnow")
    other = session.call(requests.PlanTask("--model other --mode=auto --sandbox memory Fix it"))[0].launch
    started = task(world, other.mode, other.sandbox, model=other.model, base_url=other.base_url)
    started.turn()
    started.close(discard=False)
    status = world.session(resume=started.id).status
    assert (status.model, status.mode, status.sandbox) == ("other", "auto", "memory")
