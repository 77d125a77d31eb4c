import json
import os
import re
import shutil
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest

import harness_tui
from harness_tui.host.model_socket import RELEVANT_VARIABLE
from harness_tui.model.base import ModelError
from harness_tui.model.connection import ModelConnection
from harness_tui.model.process_protocol import AskModel, LoadModel, ModelSpec
from harness_tui.protocol import events, requests
from tests.support.machines import LANDLOCK, OVERLAY, on
from tests.support.model import Model, Reply, bash, call
from tests.support.terminal import until
from tests.support.world import PROGRAM, alive


def begin(world, prompt, *flags, **variables):
    """A one-shot run that goes on beside the test."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([PROGRAM, ".", prompt, *flags], cwd=world.folder, env=world.env | variables, **pipes)


def test_sessions_from_different_terminals_share_a_process_and_import_no_providers_library(world, program):
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    for pane in ("%1", "%2"):
        world.env |= {"TMUX_PANE": pane, "GITHUB_ACTION": pane, "PWD": pane, "PATH": f"{world.env['PATH']}:/{pane}"}
        assert world.run(".", "go").stdout == "Done.\n"
    assert len(world.model_pids()) == 1
    imported = "".join(path.read_text() for path in world.state.glob("sessions/*/errors.log"))
    assert (
        re.findall(r"\| +(harness_tui\.session\.server|pydantic_ai|openai|httpx2)$", imported, re.MULTILINE)
        == ["harness_tui.session.server"] * 2
    )


def test_it_loads_before_the_first_message(world, program):
    world.open()
    (pid,) = until(world.model_pids)
    until(lambda: "pydantic_core" in Path(f"/proc/{pid}/maps").read_text())
    assert not world.model.requests


def test_killing_it_in_the_middle_of_a_reply_costs_one_retry(world, program):
    world.model.calls("bash", command="echo ran >> count")
    world.model.says(["First half ", threading.Event(), "never sent"])
    world.model.says("The whole answer")
    terminal = world.open("--mode", "all")
    terminal.send("go")
    terminal.sees("First half")
    world.kill_model_processes()
    terminal.sees("The whole answer")
    assert ("First half" in terminal.text, world.read("count")) == (False, "ran\n")
    assert world.model.requests[1] == world.model.requests[2]


def test_its_death_between_turns_or_during_a_side_question_goes_unnoticed(world, program):
    terminal = world.open()
    terminal.send("one")
    terminal.sees("Done.")
    world.kill_model_processes()
    world.model.says("Second answer")
    terminal.send("two")
    terminal.sees("Second answer")
    world.model.says(["Half ", threading.Event()])
    world.model.says("Side answer")
    terminal.send("/btw why")
    until(lambda: len(world.model.requests) == 3)
    world.kill_model_processes()
    terminal.sees("Side answer")
    assert b"Trying again" not in terminal.raw


def test_a_process_that_cannot_start_ends_the_turn_and_names_its_log(world, program):
    world.write("../broken/pydantic_ai.py", "raise SystemExit('half installed')")
    world.env["PYTHONPATH"] = str(world.root / "broken")
    done = world.run(".", "go")
    log = Path(re.search(r"the cause is in (\S+)\.", done.stderr)[1])
    assert (done.returncode, "half installed" in log.read_text()) == (1, True)


@pytest.mark.parametrize(
    ("model", "key", "url"),
    [("scripted", "HARNESS_API_KEY", "HARNESS_BASE_URL"), ("openai:gpt-5.5", "OPENAI_API_KEY", "OPENAI_BASE_URL")],
)
def test_two_sessions_with_different_keys_and_servers_each_use_their_own(world, program, model, key, url):
    world.without_model()
    servers, both_asked = [world.model, Model()], threading.Event()
    for number, server in enumerate(servers):
        server.says(f"Server {number}", held=both_asked)
    runs = [begin(world, "go", "-m", model, **{key: f"key-{n}", url: server.url}) for n, server in enumerate(servers)]
    until(lambda: all(server.requests for server in servers))
    both_asked.set()
    assert [run.communicate()[0] for run in runs] == ["Server 0\n", "Server 1\n"]
    assert [[headers["Authorization"] for headers in server.headers] for server in servers] == [
        ["Bearer key-0"],
        ["Bearer key-1"],
    ]
    servers[1].close()


def test_sessions_that_share_a_process_each_use_their_own_stored_key(world, program):
    servers = [world.model, Model()]
    keys = {server.url: f"key-{number}" for number, server in enumerate(servers)}
    world.write(world.state / "keys.json", json.dumps({"format": 1, "keys": keys}))
    for server in servers * 2:
        assert world.run(".", "go", "--base-url", server.url).stdout == "Done.\n"
    sent = [{headers["Authorization"] for headers in server.headers} for server in servers]
    assert (sent, len(world.model_pids())) == ([{"Bearer key-0"}, {"Bearer key-1"}], 1)
    servers[1].close()


def test_sessions_that_have_ended_leave_no_thread_and_no_socket(world, program):
    world.run(".", "go")
    (pid,) = world.model_pids()
    for model in ("scripted", "other", "nobody:knows"):
        world.run(".", "go", "-m", model)

    def sockets():
        return sum(path.is_socket() for path in Path(f"/proc/{pid}/fd").iterdir())

    until(lambda: (len(os.listdir(f"/proc/{pid}/task")), sockets()) == (1, 1), sockets)


def test_a_later_import_does_not_make_a_sessions_data_immortal():
    script = """
import gc, weakref
from harness_tui import fast_import
fast_import.load("json")
class History: pass
history = History()
history.cycle, is_alive = history, weakref.ref(history)
fast_import.load("csv")
del history
gc.collect()
print(is_alive())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "None\n"


def test_a_request_of_another_version_says_what_to_do_and_the_others_go_on(world, http_model):
    session, connection = world.session(), ModelConnection(1)
    with pytest.raises(ModelError, match="was upgraded"):
        session.run(connection.call(LoadModel(ModelSpec("scripted", effort="of the future"))))
    assert session.run(connection.call(requests.ListModels(world.model.url))) == ["scripted", "other"]
    connection.close()


def test_a_session_that_stops_reading_a_long_reply_holds_up_no_other(world, program):
    has_begun = threading.Event()
    world.model.says(["Begun", has_begun, *["x" * 10_000] * 300])
    stopped = begin(world, "first")
    until(lambda: world.model.requests)
    with world.stalled():
        has_begun.set()
        assert world.run(".", "second").stdout == "Done.\n"
    assert len(stopped.communicate()[0]) > 3_000_000
    assert len(world.model_pids()) == 1


def test_it_outlives_its_idle_time_while_a_session_is_open_and_ends_after_the_last(world, program):
    world.configure("idle_minutes = 0.005")
    terminal = world.open()
    terminal.send("go")
    terminal.sees("Done.")
    (pid,) = world.model_pids()
    # A second process, which starts later and is idle for as long, shows that the time has passed.
    begin(world, "go", OPENAI_ORG_ID="another").communicate()
    until(lambda: world.model_pids() == [pid])
    terminal.press("ctrl+q")
    assert terminal.exit_status() == 0
    until(lambda: not alive(pid))


def test_after_an_upgrade_new_sessions_get_the_new_code_and_open_ones_go_on(world, program):
    package = shutil.copytree(Path(harness_tui.__file__).parent, world.root / "installed/harness_tui")
    world.env["PYTHONPATH"] = str(package.parent)
    terminal = world.open()
    terminal.send("one")
    terminal.sees("Done.")
    changed = package / "model_process/server_client.py"
    changed.write_text(changed.read_text().replace('server.key or "none"', '"upgraded"'))
    assert (world.run(".", "two").stdout, world.model.headers[-1]["Authorization"]) == ("Done.\n", "Bearer upgraded")
    for key in ("none", "upgraded"):
        world.model.says(f"Answered with {key}")
        terminal.send("more")
        terminal.sees(f"Answered with {key}")
        assert world.model.headers[-1]["Authorization"] == f"Bearer {key}"
        world.kill_model_processes()


def test_it_inherits_no_descriptor_and_no_folder(world, program):
    read, write = os.pipe()
    subprocess.run([PROGRAM, ".", "go"], cwd=world.folder, env=world.env, stdout=write, pass_fds=[write], check=True)
    os.close(write)
    with open(read) as output:
        assert output.read() == "Done.\n"  # It would not end while another process held the pipe.
    (pid,) = world.model_pids()
    assert (os.readlink(f"/proc/{pid}/cwd"), os.getsid(pid)) == ("/", pid)


@on(OVERLAY, LANDLOCK)
def test_no_confined_command_can_reach_it(world, program, machine):
    world.run(".", "go")
    (pid,) = world.model_pids()
    inode = os.stat(f"/proc/{pid}/fd/{Path(f'/proc/{pid}/cmdline').read_text().split(chr(0))[-3]}").st_ino
    path = re.search(rf" {inode} (\S+)", Path("/proc/net/unix").read_text())[1]
    command = f'python3 -c \'import socket; socket.socket(socket.AF_UNIX).connect("{path}"); print("reach" + "ed")\''
    assert ["reached" in world.one_shot(bash(command), mode=mode)[0] for mode in ("all", "auto")] == [True, False]
    assert Path(path).parent.stat().st_mode & 0o077 == 0


def test_a_step_sends_the_process_only_what_is_new(world, http_model, monkeypatch):
    sent, shorten = [], ModelConnection._shortened
    monkeypatch.setattr(ModelConnection, "_shortened", lambda *given: sent.append(shorten(*given)) or sent[-1])
    world.write("a.txt", "text")
    world.model.script += [Reply(calls=[call("read", path="a.txt")])] * 5
    assert world.session().turn() == "done"
    assert [len(request.items) for request in sent if isinstance(request, AskModel)][1:] == [2] * 5
    assert len(world.model.results) == 5


def test_esc_ends_the_request_to_the_provider(world, http_model):
    has_hung_up = threading.Event()

    def endless():
        try:
            while True:
                yield "word "
        finally:
            has_hung_up.set()

    session = world.session()
    world.model.otherwise = lambda _: Reply(endless())
    session.send()
    session.until(lambda: session.seen(events.Streamed))  # A generator that never began has no `finally` to run.
    session.call(requests.Interrupt())
    session.until(has_hung_up.is_set)


def test_every_variable_that_a_provider_reads_tells_processes_apart():
    folders = [
        Path(find_spec(name).origin).parent for name in ("pydantic_ai.providers", "openai", "anthropic", "httpx2")
    ]
    sources = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    read = set(re.findall(r"""(?:getenv|environ\.get)\(\s*['"]([A-Z_]+)""", sources))
    assert "OPENAI_BASE_URL" in read
    harmless = {"APPDATA", "CODEX_HOME", "DEFER_PYDANTIC_BUILD", "PATH"}  # They choose no account and no server here.
    assert sorted(name for name in read - harmless if not RELEVANT_VARIABLE.fullmatch(name)) == []
