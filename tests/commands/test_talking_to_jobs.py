"""Waiting for a job to listen or to print something, and sending it input."""

import re
from pathlib import Path

import pytest

from harness_tui.commands import servers
from harness_tui.protocol import events
from harness_tui.sandbox.remote.channel import Channel
from tests.support.model import bash, call
from tests.support.sandboxes import on
from tests.support.servers import free_port
from tests.support.tiers import asks_for_slow_fixture

ASKS = "printf 'Name? '; read name; echo \"hello $name\" | tee greeting"


@pytest.fixture(params=["all", pytest.param("auto", marks=asks_for_slow_fixture)])
def mode(request):
    if request.param == "auto":
        request.getfixturevalue("confinement")
    return request.param


def _starts_a_slow_server(world, mode):
    port = free_port()
    world.write("page", "served")
    started, fetched = world.results(
        bash(f"sleep 1.3; python3 -m http.server {port} --bind 127.0.0.1 2>/dev/null", background=True),
        bash(f"curl -s 127.0.0.1:{port}/page"),
        mode=mode,
    )
    assert (f"It listens at localhost:{port}" in started, fetched) == (True, "served")


def test_the_start_of_a_server_returns_when_it_listens(world, mode):
    _starts_a_slow_server(world, mode)


@on("ssh")
def test_so_it_does_on_another_machine(world, spec):
    _starts_a_slow_server(world, "all")


@on("ssh")
def test_a_job_that_ends_with_its_session_leaves_no_channel_open(world, spec, monkeypatch):
    channels, make = [], Channel.__init__
    monkeypatch.setattr(Channel, "__init__", lambda made, process: channels.append(made) or make(made, process))
    world.results(bash("printf 'Go? '; sleep 600", background=True))
    assert channels
    assert not any(channel.is_open for channel in channels)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("pytest -q | tail", "check"),
        ("cd web && npm test", "check"),
        ("npm run dev", "server"),
        ("npm test -- --watch", "server"),
        ("make build && ./serve", "server"),
        ("sleep 5; cp a b; exit 1", ""),
    ],
)
def test_tests_are_told_from_what_may_be_a_server(line, kind):
    assert (servers.runs_checks(line), servers.may_listen(line)) == (kind == "check", kind == "server")


def test_a_wait_ends_at_a_pattern(world):
    job = bash("until [ -e go ]; do sleep 0.02; done; echo compiled in 3 ms; sleep 600", background=True)
    *_, waited, wrong = world.results(
        job, bash("touch go"), call("job", id=1, until=r"compiled in \d+", wait=600), call("job", id=1, until="(")
    )
    assert (waited, "not a valid regular expression" in wrong) == ("Job 1 is running.\ncompiled in 3 ms", True)


def test_a_message_ends_a_wait(world):
    session = world.session("all")
    world.model.calls_all(bash("sleep 600", background=True), call("job", id=1, wait=600))
    session.send()
    session.until(lambda: session.status.jobs)
    session.send("Never mind that")
    assert session.finish() == "done"
    assert ("The wait ended early" in world.model.results[1], "Never mind that" in world.model.heard) == (True, True)


def test_a_debugger_is_driven_by_input(world, mode):
    world.write("bug.py", "total = 6 * 7\nbreakpoint()\nprint('went on')\n")
    started, shown, ended = world.results(
        bash("python3 bug.py", background=True),
        call("job", id=1, input="p total", until=r"\(Pdb\) "),  # The answer and this are separate writes.
        call("job", id=1, input="c", wait=60),
        mode=mode,
    )
    assert ("(Pdb)" in started, bool(re.search(r"\b42\b", shown))) == (True, True)
    assert ended.startswith("Job 1 ended with exit 0.\nwent on")


@on("memory", "ssh", "container")
def test_input_reaches_a_job_in_any_sandbox_and_stays_text(world, spec):
    _, ended = world.results(bash(ASKS, background=True), call("job", id=1, input="$(id) 'x'", wait=60))
    assert ("hello $(id) 'x'" in ended, "greeting (new)" in world.model.heard) == (True, True)


def test_input_to_an_unconfined_job_is_approved_like_a_command(world, confinement):
    world.configure('[rules]\ndeny = ["git push *"]')
    session = world.session("auto")
    world.model.calls_all(bash(ASKS, background=True, unconfined=True))
    for text in ("git push origin", "Eve", "Ann"):
        world.model.calls("job", id=1, input=text, wait=60)
    session.send()
    session.answer("yes")
    asked = session.approval()
    assert (asked.title, asked.subject.startswith("Eve\n"), ASKS in asked.subject) == (
        "Type this into job 1?",
        True,
        True,
    )
    session.answer("no")
    session.answer("yes")
    session.finish()
    assert [ended.status for ended in session.seen(events.CallEnded)] == ["ok", "did not run", "did not run", "ok"]
    assert world.read("greeting") == "hello Ann\n"


def test_a_confined_command_cannot_type_into_an_unconfined_job(world, confinement):
    session = world.session("auto")
    world.model.calls_all(bash(f"readlink /proc/$$/fd/0 > fifo; {ASKS}", background=True, unconfined=True))
    session.send()
    session.finish("yes")
    fifo = world.read("fifo").strip()
    assert Path(fifo).is_fifo()
    session.results(call("write", path="steer.py", content=f"open({fifo!r}, 'r+b', 0).write(b'Eve\\n')"))
    assert session.results(bash("python3 steer.py"))[0].startswith("Exit 1")


def test_only_a_running_background_job_takes_input(world):
    *_, ended = world.results(bash("true", background=True), call("job", id=1, wait=60), call("job", id=1, input="y"))
    assert "takes no input" in ended


def test_input_to_a_job_that_can_read_a_secret_asks(world, confinement):
    world.write(".env", "TOKEN=value-12345\n")
    session = world.session("auto")
    world.model.calls_all(bash(ASKS, background=True, lend=[".env"]))
    world.model.calls("job", id=1, input="Eve")
    session.send()
    session.answer("yes")
    assert "it can read secret files" in session.approval().reason


def test_a_pattern_that_would_never_finish_is_given_up(world):
    job = bash(f"until [ -e go ]; do sleep 0.02; done; echo {'a' * 60}; sleep 600", background=True)
    assert "takes too long" in world.results(job, bash("touch go"), call("job", id=1, until=r"(a|aa)+\1\d"))[2]
