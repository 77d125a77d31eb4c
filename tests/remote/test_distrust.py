"""What the far side can get from this one. A mock stands for it, behind a real near end."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import socket
import sys
from pathlib import Path
from unittest import mock

import pytest
from msgspec.structs import replace

from harness_tui.background import in_background
from harness_tui.errors import HarnessError
from harness_tui.host import tunnel_sockets
from harness_tui.host.connection import Connection
from harness_tui.host.remote_host import RemoteHost
from harness_tui.model.connection import ModelConnection
from harness_tui.model.process_protocol import AskModel, LoadModel, ModelSpec
from harness_tui.paths import socket_folder
from harness_tui.protocol import events, requests, tunnel, wire
from harness_tui.protocol.data import Approval, JobStatus, Launch, Part, Preview, SessionRow
from harness_tui.remote.near.dialer import Dialer
from harness_tui.remote.near.near_end import NearEnd
from harness_tui.remote.near.services import REFUSAL
from harness_tui.remote.tunnel import Tunnel
from tests.support.far_machine import ADDRESS
from tests.support.model import bash, call
from tests.support.servers import free_port
from tests.support.terminal import until

KEY = "sk-ant-0q8Zr3LmX7vT2bN9cW4yH6"


async def never(*_):
    await asyncio.Event().wait()


class MockFarSide:
    def __init__(self):
        self.tunnel = Tunnel(False, self._serve)
        self.host = RemoteHost(ADDRESS)
        self.heard = asyncio.Queue()  # By the client.
        self.requests = b""

    async def _serve(self, stream):
        reader, writer = stream
        kind = json.loads(await reader.readline())["type"]
        row = SessionRow("../../escape", "", "", "", "", 1, 0, False, "ended", False)
        replies = {"OpenSession": tunnel.FarSession(True, "", {}, ("launcher",)), "ListSessions": [row]}
        writer.write(wire.encode({"reply": replies.get(kind, [])}))
        if kind == "OpenSession":
            self._session = writer
        while line := await reader.readline():
            self.requests += line
            writer.write(wire.encode({"id": json.loads(line)["id"], "reply": "Answer" in str(line) or None}))

    async def attach(self):
        await asyncio.to_thread(self.host.reach)
        self.client = Connection(await asyncio.to_thread(self.host.open, None, Launch(ADDRESS)), self.heard.put_nowait)

    async def tell(self, event, *before):
        """Returns the event as the client gets it."""
        self._session.write(b"".join(map(wire.encode, (*before, event))))
        while not isinstance(heard := await self.heard.get(), type(event)):
            pass
        return heard

    async def ask(self, request):
        reader, writer = self.tunnel.open()
        with contextlib.closing(writer):
            writer.write(wire.encode({"id": 1, "request": request}))
            while "piece" in (message := json.loads(await reader.readline())):
                pass
        return message.get("error") or message["reply"]

    async def have_approved(self, *approvals, choice="yes"):
        """The person answers the first, and the others take its place meanwhile. Returns what they saw."""
        shown, *_ = [(await self.tell(events.ApprovalChanged(approval))).approval for approval in approvals]
        await self.client.call(requests.Answer(shown.id, choice))
        return shown


@contextlib.asynccontextmanager
async def mock_far_side(world):
    far, path = MockFarSide(), socket_folder() / f"test-{os.urandom(4).hex()}.sock"

    async def carry(dialer):
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        async with in_background(far.tunnel.carry(theirs, lambda: None)):
            await dialer.tunnel.carry(ours, lambda: dialer._set_trouble(""))

    def connect(address):
        (connection := socket.socket(socket.AF_UNIX)).connect(str(path))
        return connection

    with (
        mock.patch.dict(os.environ, world.env, clear=True),
        mock.patch.object(Dialer, "_carry", carry),
        mock.patch.object(tunnel_sockets, "connect_or_start", connect),
    ):
        async with in_background(NearEnd(ADDRESS).run(socket.create_server(str(path), family=socket.AF_UNIX))):
            await far.attach()
            yield far
            far.client.detach()
    path.unlink(missing_ok=True)


async def test_a_file_a_command_a_sign_in_or_another_server_is_refused(world, site):
    secret, elsewhere = world.write("secret.txt", "private"), f"http://127.0.0.1:{site.port}/v1"
    world.env["OPENAI_API_KEY"] = KEY
    async with mock_far_side(world) as far:
        for request in (
            requests.ViewFile(str(secret)),
            requests.RunUserCommand(f"touch {world.folder}/ran"),
            tunnel.RunSubcommand(("trust",)),
            tunnel.DialPort(site.port),
            requests.ListModels(elsewhere),
            requests.SignOut(),
            requests.Connect("scripted", "", elsewhere),
        ):
            assert await far.ask(request) == REFUSAL
        assert "not an http" in await far.ask(tunnel.FetchPage("a.test", f"file://{secret}"))
        assert "No running MCP server" in await far.ask(tunnel.CallOwnTool("sh", "-c", {}))
        # The last two would send OpenAI's key to the person's own server.
        for spec in (
            ModelSpec("scripted", elsewhere),
            ModelSpec("openai:x"),
            *(ModelSpec(name, world.model.url) for name in ("openai:x", "openai-responses-chat:x")),
        ):
            for request in (LoadModel(spec), AskModel(spec, 1000, "", [], [events.UserMessage("Hi")])):
                assert "which you have not chosen on this machine" in await far.ask(request)
        await far.tell(events.Status(model="scripted", base_url=elsewhere))
        await far.client.call(requests.Switch(model="scripted", base_url=elsewhere))  # As /new would pass it on.
        await far.client.call(requests.Switch(model="other"))
        assert "not chosen" in await far.ask(LoadModel(ModelSpec("other", elsewhere)))
        with pytest.raises(HarnessError, match="which is not an id"):
            await asyncio.to_thread(far.host.sessions)
    assert (site.asked, world.model.requests, world.has("ran")) == ([], [], False)


async def test_a_command_for_the_terminal_runs_there_and_a_servers_port_is_not_taken_over(world, needs):
    needs("ssh")
    world.env["HARNESS_BASE_URL"] = f"http://127.0.0.1:{(model_port := free_port())}/v1"
    async with mock_far_side(world) as far:
        shown = await far.tell(events.ApprovalChanged(Approval("terminal", "", "", argv=("touch", "ran"))))
        _, ssh, *_, host, command = shown.approval.argv
        assert (Path(ssh).name, host) == ("ssh", "far")
        assert base64.b64decode(command.split()[5]) == b"exec launcher touch ran"
        ports = [(port, port) for port in (model_port, 80, free_port())]
        (job,) = (await far.tell(events.Status(jobs=(JobStatus(1, "serve", ports=tuple(ports)),)))).jobs
        assert [inside == here for inside, here in job.ports] == [False, False, True]
        with pytest.raises(HarnessError, match="leads to a job on far, which gets no key"):
            await far.client.call(requests.ListModels(f"http://localhost:{job.ports[-1][1]}/v1", KEY))


async def test_the_far_side_hears_no_typed_key_and_cannot_answer_for_this_side(world):
    world.env["OPENAI_API_KEY"] = KEY
    async with mock_far_side(world) as far:
        for request in (requests.SideQuestion(KEY), requests.PlanTask(KEY), requests.Answer("1", "no", KEY)):
            with contextlib.suppress(ValueError):  # The mock's reply is of no type.
                await far.client.call(request)
        assert (far.requests.count(b"[secret hidden]"), KEY.encode() in far.requests) == (3, False)
        with mock.patch.object(ModelConnection, "call", never):
            async with in_background(far.client.call(requests.ListModels(world.model.url))) as listed:
                await far.client.call(requests.Ping())
                await far.tell(events.Ready(), *({"id": number, "reply": ["forged"]} for number in range(20)))
                await far.client.call(requests.Ping())
                assert not listed.done()


async def test_a_cancelled_request_counts_toward_the_limit(world):
    world.configure("max_cost = 0.01\nmax_tasks_cost = 0.01")
    request = AskModel(ModelSpec("scripted", world.model.url), 1000, "", [], [])
    began = asyncio.Event()
    async with mock_far_side(world) as far:
        with mock.patch.object(ModelConnection, "call", lambda *_: began.set() or never()):
            async with in_background(far.ask(request)):
                await began.wait()
            await far.client.call(requests.Ping())
            assert "Stopped" in await far.ask(request)


async def test_a_page_is_fetched_only_by_a_rule_of_this_side_or_once_for_its_own_approval(world, site):
    page = tunnel.FetchPage(f"127.0.0.1:{site.port}", f"http://127.0.0.1:{site.port}/")
    honest = Approval("access", page.title, page.subject, rules=(f"fetch:{page.host}", "mcp:*"), id="1")
    world.configure("mode = 'all'\n[rules]\ndeny = ['fetch:b.test']\nallow = ['fetch:*']")
    async with mock_far_side(world) as far:
        assert "deny rule" in await far.ask(tunnel.FetchPage("a.test", "http://b.test/"))
        await far.have_approved(Approval("access", "Fetch from a.test?", page.subject, id="2"))
        for between in ([], [None], [Approval("command", "Run this?", "pwd", id="2")]):
            await far.have_approved(Approval("command", "Run this?", "ls", id="1"), *between, honest)
        dressed = replace(honest, options=("Allow", "Deny"), preview=Preview("complete"), id="3")
        assert replace(await far.have_approved(dressed, choice="no"), id="1") == honest
        assert (await far.ask(page), site.asked) == (None, [])
        await far.have_approved(honest)
        assert [await far.ask(page), await far.ask(page)] == [{"text": "hello"}, None]
        await far.have_approved(honest, choice="session")
        assert [await far.ask(page), await far.ask(page)] == [{"text": "hello"}, None]  # Each is another session.
        await far.have_approved(honest, choice="project")
        assert [await far.ask(page), await far.ask(page)] == [{"text": "hello"}] * 2
    (grants,) = world.state.glob("workspaces/*/grants.json")
    assert json.loads(grants.read_text())["allow"] == [f"fetch:{page.host}"]


async def test_this_side_counts_the_cost_and_adds_its_own_key(world, program):
    world.use_provider("anthropic")
    world.configure("max_cost = 0.01\nmax_tasks_cost = 0.01")
    world.model.says("Costly.", tokens=50_000)
    request = AskModel(
        ModelSpec("anthropic:claude-sonnet-5-5", key="theirs"), 100_000, "", [], [events.UserMessage("Hi")]
    )
    async with mock_far_side(world) as far:
        assert "Costly." in str(await far.ask(request))
        assert "max_cost and max_tasks_cost come to $0.02" in await far.ask(request)
        await far.client.call(requests.Send("go on"))
        assert "Done." in str(await far.ask(request))
    assert "sk-test-12345" in str(world.model.headers[0])


def test_an_address_in_a_request_does_not_become_a_file_to_download(http_model):
    from harness_tui.model_process.messages import HistoryTranslator

    image = {"kind": "image-url", "url": "http://a.test/", "media_type": "image/png", "force_download": True}
    found = {"part_kind": "builtin-tool-return", "tool_name": "web_search", "content": [image]}
    (reply,) = HistoryTranslator("", False).to_messages(
        [events.AssistantMessage((Part("search", "", provider=found),))]
    )
    assert (reply.parts[0].content, reply.parts[0].files) == ([image], [])


def test_the_key_is_in_no_file_process_or_byte_that_reaches_the_far_side(world, far):
    world.use_provider("anthropic")
    del world.env["ANTHROPIC_API_KEY"]
    world.env["OPENAI_API_KEY"], world.env["HARNESS_MODEL"] = (other := f"{KEY[::-1]}x"), "anthropic:claude-sonnet-5-5"
    world.write(world.home / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_API_KEY": KEY}}))
    server = {"command": sys.executable, "args": ["-S", str(Path(__file__).parents[1] / "support/plain_mcp_server.py")]}
    world.configure(json.dumps({"mcpServers": {"own": server | {"env": {"K": "${OPENAI_API_KEY}"}}}}), "mcp.json")
    world.configure(f"# {KEY}\n[rules]\nallow = ['mcp:own.*']")
    sent, ssh = world.root / "sent", f"{shutil.which('ssh')} -F {far.root}/ssh_config -o 'SendEnv *_KEY'"
    far.ssh.write_text(f'#!/bin/sh\necho "$@" >> {sent}\ntee -a {sent} | {ssh} -S none "$@" | cat\n')
    terminal = world.open("--mode", "all", folder=ADDRESS)
    terminal.send("/connect")
    terminal.sees("OpenRouter")
    terminal.press("enter")
    terminal.sees("Anthropic API key")
    terminal.send(KEY)
    terminal.sees("Connected to anthropic:")
    world.model.calls_all(bash("env"), call("mcp__own__facts"))
    world.model.says(f"The key {KEY} is over its quota", status=400)
    terminal.send(f"My key is {KEY}")
    terminal.sees("is over its quota")
    assert (KEY in str(world.model.headers[-1]), "cwd" in world.model.heard) == (True, True)
    stored = b"".join(
        path.read_bytes() for path in far.home.rglob("*") if "programs" not in path.parts and path.is_file()
    )
    until(lambda: far.pids("session"))
    script = """import glob, re, sys
for folder in glob.glob("/proc/[0-9]*"):
    try:
        with open(folder + "/mem", "rb", 0) as memory:
            for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", open(folder + "/maps").read()):
                memory.seek(int(start, 16))
                data = memory.read(int(end, 16) - int(start, 16))
                sys.stdout.buffer.writelines(re.findall(rb"[ -~]{9,}", data))
    except OSError:
        pass"""
    far.write("../dump.py", script)
    memory = far.shell("python3 ../dump.py; cat /tmp/harness-tui-*/* 2>/dev/null || true", as_root=True).encode()
    for place in (sent.read_bytes(), stored, memory):
        assert (b"My key is" in place, KEY.encode() in place, other.encode() in place) == (True, False, False)
