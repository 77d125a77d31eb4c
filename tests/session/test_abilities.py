import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness_tui.protocol import requests
from tests.support.model import Reply, call
from tests.support.servers import free_port, listens
from tests.support.terminal import until
from tests.support.world import alive

OWN_SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")


def offered(world):
    return [tool["function"]["name"] for tool in world.model.requests[-1]["tools"]]


def test_to_dos_show_and_a_question_is_answered_by_key_or_text(world):
    world.model.calls("todo", items=[{"text": "Look", "status": "done"}, {"text": "Decide", "status": "doing"}])
    world.model.calls_all(
        call("ask", question="Which one?", options=["red", "blue"]), call("ask", question="Its name?")
    )
    screen = world.screen()
    screen.send("go")
    screen.sees("To do · 1 of 2 done", "● Decide", "Which one?", "2 blue")
    screen.sees("n skip")
    screen.armed()
    screen.press("2")
    screen.sees("─ The agent asks")
    screen.loses("2 blue")
    screen.sees("n skip")
    screen.armed()
    screen.send("tAda")
    screen.sees("Done.")
    assert world.model.results[1:] == ["The person answers: blue", "The person answers: Ada"]


def test_read_only_ends_with_a_plan_that_starts_in_the_usual_mode(world):
    world.model.calls("write", path="a", content="x")
    world.model.says("1. Make the file")
    world.model.calls("write", path="a", content="x")
    screen = world.screen("read-only")
    screen.send("plan it")
    screen.sees("did not run", "Ctrl+G starts this plan")
    assert "numbered plan" in world.model.heard
    screen.press("ctrl+g")
    screen.sees("Enter in ask")
    screen.press("enter")
    screen.sees("Create this file?")
    assert "The mode is ask" in world.model.heard


def test_jobs_start_are_read_listed_and_stopped_and_end_with_the_session(world, program):
    for name in ("one", "two", "three"):
        world.model.calls("bash", command=f"echo $$ > {name}; echo serving {name}; sleep 999", background=True)
    world.model.calls("job", id=1, stop=True)
    terminal = world.open("--mode", "all")
    terminal.send("go")
    terminal.sees("Done.", "2 jobs")
    assert world.model.results[0::3] == ["Job 1 is running.\nserving one", "Job 1 was stopped.\n(no new output)"]
    terminal.send("/jobs")
    terminal.sees("3  echo", "running")
    terminal.press("enter")
    terminal.sees("Job 3 is running.", "s stop")
    terminal.press("s")
    terminal.sees("1 job ", "Ctrl+D stop")
    assert [alive(world.read(name).strip()) for name in ("one", "two", "three")] == [False, True, False]
    terminal.press("escape", "ctrl+q")
    terminal.sees("Quit?", "Job 2 is running: echo")
    assert alive(world.read("two").strip())
    terminal.press("y")
    assert terminal.exit_status() == 0
    until(lambda: not alive(world.read("two").strip()))
    assert f"harness-tui --resume {world.sessions()[0]['id']}" in terminal.text


@pytest.mark.parametrize("ending", ["quit", "crash"])
def test_a_resumed_session_hears_once_of_the_jobs_that_ended_with_it(world, ending, program):
    for name in ("first", "second"):
        world.model.calls("bash", command=f"sleep 999 # {name}", background=True)
    world.model.calls("job", id=1, stop=True)
    terminal = world.open("--mode", "all")
    terminal.send("go")
    terminal.sees("Done.", "1 job ", "waiting for job 2")
    if ending == "crash":
        terminal.hang_up()
        world.kill_session()
    else:
        terminal.press("ctrl+q")
        terminal.sees("Quit?")
        terminal.press("y")
        terminal.exit_status()
    for _ in range(2):
        assert world.run("-c", "-p", "is it up?").returncode == 0
    assert world.model.heard.count("are not running now: Job 2 (sleep 999 # second).") == 1


def test_subagents_run_side_by_side_only_read_and_are_paid_for(world, program):
    world.use_provider("anthropic")
    world.write("a", "inner detail")
    both = threading.Barrier(2, timeout=60)

    def subagent(request):
        if len(request["tools"]) > 4:
            return Reply("Done.")
        if len(request["messages"]) == 1:
            both.wait()
            return Reply(
                calls=[call("read", path="a"), call("bash", command="touch made"), call("write", path="b", content="")]
            )
        return Reply("A report.", tokens=100_000)

    world.model.otherwise = subagent
    results = world.one_shot(call("explore", task="one"), call("explore", task="two"), flags=["--json"])
    assert (results, world.has("made"), world.has("b")) == (["A report."] * 2, False, False)
    assert "inner detail" not in world.model.heard
    assert json.loads(world.last.stdout.splitlines()[-1])["cost"] > 0.1


def test_esc_ends_subagents(world):
    world.model.calls_all(call("explore", task="one"), call("explore", task="two"))
    world.model.otherwise = lambda request: Reply(calls=[call("bash", command="sleep 99")])
    screen = world.screen()
    screen.send("go")
    screen.session.until(lambda: screen.text.count("sleep 99") == 2)
    screen.press("escape")
    screen.sees("■ explore one", "■ explore two", "Interrupted.")


def test_reads_side_by_side_bring_a_folders_instructions_once(world):
    world.write("sub/AGENTS.md", "SUB RULE")
    world.write("sub/a", "x")
    world.model.calls_all(*[call("read", path="sub/a")] * 2)
    world.session().turn("go")
    assert sorted("SUB RULE" in result for result in world.model.results) == [False, True]


def test_instructions_skills_and_commands_come_from_the_files_that_people_have(world):
    world.configure("USER RULE", "AGENTS.md")
    world.write("CLAUDE.md", "PROJECT RÜLE\r\n".encode("utf-16"))
    world.write("sub/AGENTS.md", "SUB RULE")
    world.write("sub/a", "x")
    world.write(
        ".claude/skills/deploy/SKILL.md",
        "---\r\nname: deploy\r\ndescription: Use when: shipping\r\n---\r\nDEPLOY STEPS",
    )
    world.configure("---\ndescription: >\n  Own skill\n---\nOWN STEPS", "skills/mine/SKILL.md")
    world.configure("OWN NOTES", "skills/mine/notes.md")
    world.write(".harness/commands/review.md", "---\ndescription: Review a file\n---\nREVIEW $1 for $ARGUMENTS")
    world.model.calls_all(call("read", path="sub/a"))  # Alone, since reads of one reply may end in any order.
    world.model.calls_all(
        call("read", path="sub/a"),
        call("skill", name="deploy"),
        call("skill", name="mine", file="notes.md"),
        call("skill", name="mine", file="../../AGENTS.md"),
    )
    screen = world.screen()
    screen.press(*"/rev")
    screen.sees("Review a file")
    screen.send("iew a.py bugs")
    screen.sees("Done.", "› /review a.py bugs")
    first = json.dumps(world.model.requests[0], ensure_ascii=False)
    assert all(
        text in first
        for text in ("USER RULE", "PROJECT RÜLE", "Use when: shipping", "Own skill", "REVIEW a.py for a.py bugs")
    )
    assert not any(text in first for text in ("SUB RULE", "DEPLOY STEPS"))
    once, again, deploy, notes, outside = world.model.results
    assert ("SUB RULE" in once, "SUB RULE" in again, "DEPLOY STEPS" in deploy, notes) == (
        True,
        False,
        True,
        "1\tOWN NOTES",
    )
    assert "not one of this skill's files" in outside


def test_a_linked_agents_file_cannot_bring_in_a_file_from_outside(world):
    world.write("../private", "PRIVATE")
    world.shell("ln -s ../private AGENTS.md")
    world.ask("go")
    assert "PRIVATE" not in world.model.heard


def test_the_check_command_runs_confined_after_edits_and_reports(world, confinement):
    world.configure("check_command = 'touch side-effect; ! grep -n TODO a'")
    world.model.calls("glob", pattern="*")
    world.results(call("write", path="a", content="TODO\n"), mode="edit")
    assert (world.model.heard.count("1:TODO"), world.has("side-effect")) == (1, False)


@pytest.fixture
def sites():
    hits = []

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            hits.append(self.server.server_port)
            self.send_response(302 if self.path == "/away" else 200)
            self.send_header("Location", f"http://{hosts[1]}/")
            self.send_header("Content-Type", "text/html; charset=iso-8859-1")
            self.end_headers()
            self.wfile.write("<script>hidden()</script><h1>Café</h1><p>Some <b>docs</b></p>".encode("latin-1"))

    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Site) for _ in range(2)]
    hosts = [f"127.0.0.1:{server.server_port}" for server in servers]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield hosts, hits
    for server in servers:
        server.shutdown()


def test_fetch_asks_by_host_and_again_for_a_redirect(world, sites):
    (first, second), hits = sites
    world.model.calls_all(
        *(call("fetch", url=url) for url in ("file:///etc/passwd", f"http://{first}/", f"http://{first}/away"))
    )
    screen = world.screen()
    screen.send("go")
    screen.sees(f"Fetch from {first}?")
    assert not hits
    screen.answer("a")
    screen.sees(f"fetch:{first}")
    screen.answer("s")
    screen.sees(f"Follow a redirect to {second}?")
    screen.answer("n")
    screen.sees("Done.")
    local, page, redirected = world.model.results
    assert (page, len(set(hits))) == ("# Café\n\nSome **docs**", 1)
    assert ("did not run" in redirected, "not an http" in local) == (True, True)


def server_states(terminal):
    terminal.send("/mcp")
    terminal.sees("─ MCP servers", "Esc close")
    text = terminal.text
    terminal.press("escape")
    terminal.loses("─ MCP servers")
    return text


def test_mcp_over_stdio_and_http_goes_through_approval_and_a_broken_server_is_named(world, program):
    port = free_port()
    servers = {
        "near": {"command": sys.executable, "args": [OWN_SERVER], "env": {"WORD": "${GREETING:-hi}"}},
        "far": {"url": f"http://127.0.0.1:{port}/mcp"},
        "broken": {"command": "sh", "args": ["-c", "echo no licence >&2"]},
        "wrong": {"args": 1},
    }
    world.configure(json.dumps({"mcpServers": servers}).encode("utf-8-sig"), "mcp.json")
    world.configure('[rules]\nallow = ["mcp:far.*"]')
    with subprocess.Popen([sys.executable, OWN_SERVER, str(port)], env=world.env | {"WORD": "hello"}) as far:
        try:
            until(lambda: listens(port))
            terminal = world.open()
            terminal.sees("wrong did not start", "licence")
            until(lambda: server_states(terminal).count(": 1 tool") == 2)
            world.model.calls_all(
                call("mcp__near__greet", name="Ada"), call("mcp__far__greet", name="Bob"), call("mcp__far__greet")
            )
            terminal.send("go")
            terminal.sees("Call this MCP tool?", "near.greet", '"name": "Ada"')
            terminal.answer("y")
            terminal.sees("Done.")
        finally:
            far.kill()  # It would wait for the stream on which it tells of changes.
    assert world.model.results[:2] == ["hi, Ada", "hello, Bob"]
    assert "The MCP server says" in world.model.results[2]


def test_a_silent_mcp_server_holds_up_neither_the_screen_nor_the_turn_and_ends_with_the_session(
    world, mcp_library, program
):
    world.write(
        ".mcp.json",
        json.dumps({"mcpServers": {"slow": {"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 999"]}}}),
    )
    world.run("trust")
    done = world.ask("go")
    assert (done.stdout, "slow has not answered" in done.stderr) == ("Done.\n", True)
    until(lambda: not alive(world.read("pid").strip()))


def test_a_fork_is_not_told_that_the_originals_jobs_have_ended(world):
    session = world.session("all")
    session.results(call("bash", command="sleep 999", background=True))
    assert world.session(resume=session.call(requests.Fork())).turn() == "done"
    assert "not running now" not in world.model.heard
