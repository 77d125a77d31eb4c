"""Background jobs in `auto`: confined, unasked, reachable, and covered by undo."""

import asyncio
import socket
import urllib.request

import pytest

from harness_tui.protocol import requests
from tests.support.model import bash, call
from tests.support.sandboxes import on
from tests.support.servers import free_port, listens

pytestmark = pytest.mark.usefixtures("confinement")


def server(port, address="127.0.0.1"):
    return bash(f"python3 -m http.server -b {address} {port}", background=True)


def fetched(session, port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return session.run(asyncio.to_thread(lambda: opener.open(f"http://127.0.0.1:{port}/page").read()))


def ports(session):
    return session.until(lambda: session.status.jobs[0].ports)


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_commands_and_the_person_reach_a_jobs_port_until_it_stops(world, address):
    world.write("page", "served")
    port, session = free_port(), world.session("auto")
    session.results(server(port, address))
    assert ports(session) == ((port, port),)
    page, listed, report = session.results(bash(f"curl -s localhost:{port}/page"), bash("ss -ltn"), call("job", id=1))
    assert (page, f":{port} " in listed, f"reaches it at 127.0.0.1:{port}" in report) == ("served", True, True)
    assert fetched(session, port) == b"served"
    assert world.shell(f"ss -Hltn sport = {port}").split()[3] == f"127.0.0.1:{port}"
    session.call(requests.ReadJob(1, stop=True))
    assert not listens(port)


def test_a_port_that_this_machine_uses_gets_another_number(world):
    world.write("page", "served")
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        port, session = theirs.getsockname()[1], world.session("auto")
        session.results(server(port))
        ((inside, outside),) = ports(session)
        assert (inside, outside != port, fetched(session, outside)) == (port, True, b"served")
        assert session.results(bash(f"curl -s localhost:{port}/page")) == ["served"]


def test_a_command_reaches_a_jobs_unix_socket_and_its_tmp(world):
    serve = "s = socket.socket(1); s.bind('dev.sock'); s.listen(); open('/tmp/up', 'w'); s.accept()[0].send(b'hi')"
    world.write("serve.py", f"import socket; {serve}")
    world.write("ask.py", "import socket; s = socket.socket(1); s.connect('dev.sock'); print(s.recv(9))")
    ask = bash("until [ -e /tmp/up ]; do sleep 0.01; done; python3 ask.py")
    assert world.results(bash("python3 serve.py", background=True), ask, mode="auto")[1] == "b'hi'"


def test_a_jobs_change_is_undone_with_the_turn_in_which_it_came(world):
    world.write("a", "old")
    world.write("b", "old")
    session = world.session("auto")
    job = "echo 1 > a; until [ -e go ]; do sleep 0.01; done; echo 2 > b; touch /tmp/done; sleep 99"
    session.results(bash(job, background=True))
    session.until(lambda: world.read("a") == "1\n")
    session.results(bash("touch go; until [ -e /tmp/done ]; do sleep 0.01; done"))
    session.call(requests.ReadJob(1, stop=True))
    session.restore("undo")
    assert (world.read("a"), world.read("b"), world.has("go")) == ("1\n", "old", False)
    session.restore("undo")
    assert world.read("a") == "old"


def test_undo_covers_a_running_job_but_for_the_files_that_it_has_open(world, program):
    world.write("a", "old")
    session = world.session("auto")
    session.results(bash("echo new > a; exec > log; echo up; sleep 99", background=True))
    session.until(lambda: world.has("log"))
    session.until(lambda: world.read("log") == "up\n")
    assert world.run("undo").returncode == 0
    assert (world.read("a"), world.read("log"), session.status.jobs[0].exit_code) == ("old", "up\n", None)


def test_a_denial_ends_a_job_and_leaves_its_earlier_turns_alone(world):
    world.write("s.sh", "touch early; until [ -e go ]; do sleep 0.01; done; touch late; echo x > .envrc; sleep 99")
    session = world.session("auto")
    session.results(bash("sh s.sh", background=True))
    session.until(lambda: world.has("early"))
    session.turn()
    world.write("go")
    assert session.approval().title == "Let this job write .envrc?"
    session.answer("no")
    session.until(lambda: session.status.jobs[0].exit_code is not None)
    assert [world.has(name) for name in ("early", "late", ".envrc")] == [True, False, False]
    assert any(note.startswith("The job was ended") for note in session.notes)


def test_a_job_asks_for_a_host_between_turns(world, internet):
    session = world.session("auto")
    job = f"until [ -e go ]; do sleep 0.01; done; curl -s http://a.test:{internet.port}/ > got"
    session.results(bash(job, background=True))
    world.write("go")
    session.answer("yes")
    session.until(lambda: session.status.jobs[0].exit_code == 0)
    assert world.read("got") == "hello"


def test_jobs_shows_the_port_and_undo_offers_to_stop_the_job(world):
    port = free_port()
    world.model.calls("bash", command=f"exec python3 -m http.server -b 127.0.0.1 {port} 2> log", background=True)
    screen = world.screen("auto")
    screen.send("go")
    screen.sees("Done.")
    screen.send("/jobs")
    screen.sees(f"running at 127.0.0.1:{port}")
    screen.press("escape")
    screen.send("/undo")
    screen.sees("Stop the running jobs first?")
    screen.press("y")
    screen.sees("undo the ticked files")
    screen.press("y")
    screen.session.until(lambda: not world.has("log"))
    assert not listens(port)


@on("container")
def test_in_a_container_with_no_network_commands_run_unasked_and_apply_is_the_gate(world, spec):
    world.write("a", "old")
    world.configure('[rules]\ndeny = ["reboot"]')
    session = world.session("auto")
    ran, denied = session.results(bash("rm a; sh -c 'echo new > b'; cat /proc/net/dev | wc -l"), bash("reboot"))
    assert (ran, "deny rule" in denied, world.has("a")) == ("3", True, True)
    session.restore("apply")
    assert (world.has("a"), world.read("b")) == (False, "new\n")


def test_what_a_job_writes_after_an_undo_does_not_cost_the_redo(world):
    session = world.session("auto")
    watcher = "until [ -e a ]; do sleep .01; done; while [ -e a ]; do sleep .01; done; echo gone > log"
    session.results(bash(watcher, background=True), bash("echo agent > a; sleep 0.1"))
    session.restore("undo")
    session.until(lambda: session.status.jobs[0].exit_code == 0)
    assert (session.restore("redo").complete, world.read("a"), world.read("log")) == (True, "agent\n", "gone\n")


def test_a_database_that_a_job_wrote_is_not_ticked(world):
    world.write("serve.py", "import sqlite3; sqlite3.connect('app.db').execute('create table entered (x)')")
    session = world.session("auto")
    session.results(bash("python3 serve.py; echo served > log", background=True))
    session.until(lambda: session.status.jobs[0].exit_code == 0)
    session.finish()
    assert {row.path: row.ticked for row in session.plan("undo").files} == {"app.db": False, "log": True}


def test_the_person_hears_of_a_hidden_path_that_a_job_named_as_it_ended(world):
    world.write(world.home / ".ssh/id_rsa", "key")
    world.write("s.sh", "cat ~/.ssh/id_rsa")
    session = world.session("auto")
    session.results(bash("sh s.sh", background=True))
    session.until(lambda: session.status.jobs[0].exit_code is not None)
    assert any("id_rsa" in note for note in session.notes if not note.startswith("Job 1"))
