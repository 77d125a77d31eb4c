"""The host opens, lists, watches and ends real sessions."""

import asyncio
import os
import signal
from unittest import mock

import pytest

from harness_tui.host import board_watch
from harness_tui.host.host import Host
from harness_tui.protocol import requests
from harness_tui.protocol.data import Launch, NewTask
from tests.support.terminal import PATIENCE

pytestmark = pytest.mark.usefixtures("program")


@pytest.fixture
def launch(world):
    with mock.patch.dict(os.environ, world.env, clear=True):
        yield Launch(str(world.folder), "memory", mode="all", role="task", title="Look")


async def first(reports, condition):
    async with asyncio.timeout(PATIENCE):
        while not condition(cards := await anext(reports)):
            pass
    return cards


@pytest.mark.parametrize("source", ["events", "polling"])
async def test_a_watch_reports_a_task_that_starts_finishes_and_is_killed(world, launch, monkeypatch, source):
    monkeypatch.setattr(board_watch, "_RECHECK_SECONDS", None)
    if source == "polling":
        monkeypatch.setattr(board_watch, "_BoardEvents", mock.Mock(side_effect=OSError))
    host = Host()
    reports = host.watch(launch.folder)
    assert await anext(reports) == []
    task_id = await host.start_task(NewTask(launch, "Look around"))
    await first(reports, lambda cards: [(card.id, card.outcome) for card in cards] == [(task_id, "done")])
    assert [(row.id, row.running, row.state) for row in host.sessions(launch.folder)] == [(task_id, True, "idle")]
    os.kill(*world.session_pids(), signal.SIGKILL)
    await first(reports, lambda cards: [card.state for card in cards] == ["ended"])
    await reports.aclose()


async def test_a_visit_ends_only_the_process_that_it_started(world, launch):
    host = Host()
    async with host.visit(None, launch) as outer:
        session_id = outer.link.session_id
        async with host.visit(session_id, launch) as inner:
            assert (outer.link.started, inner.link.started) == (True, False)
        await outer.call(requests.Rename("Still here"))
    await outer.wait_closed()
    assert session_id not in host.running()
