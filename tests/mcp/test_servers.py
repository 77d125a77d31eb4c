import base64
import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from harness_tui.mcp import tool_list
from harness_tui.mcp.server_config import ServerConfig
from harness_tui.protocol import requests
from tests.support.files import png
from tests.support.model import call
from tests.support.servers import free_port, listens
from tests.support.terminal import until
from tests.support.world import alive

pytestmark = pytest.mark.usefixtures("mcp_library")

SUPPORT = Path(__file__).parents[1] / "support"
PLAIN = {"command": sys.executable, "args": ["-S", str(SUPPORT / "plain_mcp_server.py")]}


def serve(world, **servers):
    world.configure(json.dumps({"mcpServers": servers}), "mcp.json")


def text(said):
    return {"type": "text", "text": said}


def states(session):
    return dict(session.call(requests.ListServers()))


@contextlib.contextmanager
def over_http(world, port, **env):
    argv = [sys.executable, SUPPORT / "mcp_server.py", str(port)]
    with subprocess.Popen(argv, env=world.env | {"WORD": "Hi", **env}) as server:
        try:
            until(lambda: listens(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def test_every_part_of_a_result_reaches_the_model_once(world):
    serve(world, s=PLAIN)
    image = base64.b64encode(png()).decode()
    others = [
        {"type": "image", "data": image, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "note://a", "text": "NOTE"}},
        {"type": "resource_link", "uri": "note://b", "name": "b"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    ]
    both, repeated, failed, mixed = world.results(
        call("mcp__s__give", content=[text("Two rows")], structuredContent={"rows": [1, 2]}),
        call("mcp__s__give", content=[text('{"rows":[1,2]}')], structuredContent={"rows": [1, 2]}),
        call("mcp__s__give", content=[text("no such row")], isError=True),
        call("mcp__s__give", content=others),
    )
    assert (both, repeated) == ('Two rows\n{"rows": [1, 2]}', '{"rows":[1,2]}')
    assert failed == "Error: The MCP server says: no such row"
    assert all(part in mixed for part in ("8×8 pixels", "note://a:", "NOTE", "note://b", "audio cannot be passed on"))
    assert image in world.model.heard


def test_a_png_with_a_damaged_note_in_it_still_reaches_the_model(world):
    serve(world, s=PLAIN)
    image = base64.b64encode(png()[:33] + b"\0\0\0\3tEXta\0bBAD!" + png()[33:]).decode()
    world.results(call("mcp__s__give", content=[{"type": "image", "data": image, "mimeType": "image/png"}]))
    assert f"image/png;base64,{image}" in world.model.heard


def test_instructions_are_passed_on_and_a_choice_at_the_root_is_flattened(world, http_model):
    world.use_provider("anthropic")
    serve(world, s=PLAIN)
    assert world.session().turn() == "done"
    (schema,) = [tool["input_schema"] for tool in world.model.requests[0]["tools"] if tool["name"] == "mcp__s__either"]
    assert ("anyOf" in schema, set(schema["properties"])) == (False, {"a", "b"})
    assert "ALWAYS GIVE FIRST" in world.model.heard


def test_a_change_of_tools_is_followed(world):
    serve(world, s=PLAIN)
    _, new, old = world.results(call("mcp__s__grow"), call("mcp", tool="mcp__s__grown"), call("mcp__s__grow"))
    assert (new, "No running MCP server has" in old) == ("grown ran", True)
    assert all(news in world.model.heard for news in ("call mcp__s__grown through", "are gone: mcp__s__grow."))


def test_a_server_that_stops_is_started_again_and_no_call_is_sent_twice(world):
    serve(world, s=PLAIN)
    session = world.session("all")
    died, facts = session.results(call("mcp__s__exit"), call("mcp__s__facts"))
    assert "may have run" in died
    os.kill(pid := json.loads(facts)["pid"], signal.SIGKILL)
    session.until(lambda: not alive(pid))
    assert json.loads(session.results(call("mcp__s__facts"))[0])["pid"] != pid
    assert sum("was started again" in note for note in session.notes) == 2


def test_over_http_changes_are_followed_and_a_restart_is_survived(world):
    port = free_port()
    with over_http(world, port) as url:
        serve(world, s={"url": url})
        session = world.session("all")
        assert session.results(call("mcp__s__greet", name="newcomer")) == ["Hi, newcomer"]
        until(lambda: states(session) == {"s": "2 tools"})
    assert "did not start" in session.results(call("mcp__s__greet", name="Ada"))[0]
    with over_http(world, port):
        assert session.results(call("mcp__s__greet", name="Ada")) == ["Hi, Ada"]


def test_a_hundred_tools_cost_a_few_hundred_tokens_and_load_on_demand(world):
    world.session().turn()
    without = len(json.dumps(world.model.requests[-1]))
    serve(world, s=PLAIN | {"env": {"MORE_TOOLS": 100}})
    session = world.session("all")
    session.turn()
    assert len(json.dumps(world.model.requests[-1])) - without < 1600
    found, ran = session.results(call("mcp", find="invoices"), call("mcp", tool="send_invoice"))
    assert ("mcp__s__send_invoice" in found, "customer" in found, "get_record" in found) == (True, True, False)
    assert ran == "send_invoice ran"


def test_a_list_from_vs_code_works_with_its_comments_variables_and_folder(world, program):
    world.env |= {"WORD": "word", "HTTPS_PROXY": "http://proxy.test", "NODE_EXTRA_CA_CERTS": "/ca", "MY_KEY": "k"}
    world.write("tools/settings", "FROM_FILE='a b'\n")
    more = {
        "cwd": "${workspaceFolder}/tools",
        "envFile": "tools/settings",
        "env": {"A": "${env:WORD}", "DEBUG": True},
        "dev": {"a": 1},
    }
    servers = {"s": PLAIN | more, "asks": {"url": "https://a.test", "headers": {"Key": "${input:key}"}}}
    servers["missing"] = {"command": "no-such-program"}
    world.write(".vscode/mcp.json", f'// Ours.\n{{"inputs": [], "servers": {json.dumps(servers)}, /* end */}}')
    assert "No running MCP server" in world.results(call("mcp__s__facts"))[0]
    world.run("trust")
    session = world.session("all")
    facts = json.loads(session.results(call("mcp__s__facts"))[0])
    assert facts["cwd"] == str(world.folder / "tools")
    passed = [facts["env"].get(name) for name in ("A", "FROM_FILE", "HTTPS_PROXY", "NODE_EXTRA_CA_CERTS", "MY_KEY")]
    assert passed == ["word", "a b", "http://proxy.test", "/ca", None]
    assert "only VS Code can ask for ${input:key}" in states(session)["asks"]
    assert "no-such-program is not on PATH" in states(session)["missing"]
    assert "not used: dev of s" in world.run("doctor").stdout


def approve(link):
    """Returns the address at which a browser would end."""
    return httpx2.get(link, trust_env=False).headers["location"]


def test_a_sign_in_works_from_any_browser_is_refreshed_and_lasts_until_the_sign_out(world):
    callback = free_port()
    with over_http(world, free_port(), OAUTH=str(callback)) as url:
        serve(world, s={"url": url})
        screen = world.screen("all")
        screen.sees("s needs you to sign in")
        screen.send("/mcp")
        screen.sees("s: needs a sign-in")
        screen.press("enter")
        screen.sees("s sign in")
        screen.press("s")
        screen.sees("Sign in to s")
        screen.send("http://127.0.0.1:1/callback?code=x&state=y")
        screen.sees("That is not where this sign-in ended")
        screen.send(approve(screen.app.clipboard))
        screen.sees("Connected to s: 1 tool")

        session = world.session("all")
        assert session.results(*[call("mcp__s__greet", name="Ada")] * 2) == ["Hi, Ada"] * 2
        assert session.call(requests.RestartServer("s", signs_out=True)) == "s: needs a sign-in"

        serve(world, s={"url": url, "oauth": {"clientId": "known", "callbackPort": callback}})
        session = world.session("all")
        link = session.call(requests.BeginSignIn("s"))
        assert "client_id=known" in link
        session.run(httpx2.AsyncClient(trust_env=False).get(approve(link)))
        session.call(requests.AwaitBrowser())
        assert session.call(requests.FinishSignIn()) == "s: 1 tool"


def test_no_token_is_sent_over_plain_http_to_another_machine():
    assert [ServerConfig(url=f"{scheme}://a.test/mcp").can_sign_in for scheme in ("http", "https")] == [False, True]


@pytest.mark.parametrize("quirk", ["exits on discover", "exits on ping", "empty schema"])
def test_a_server_with_a_quirk_starts_and_keeps_its_session(world, quirk):
    serve(world, s=PLAIN | {"env": {"QUIRK": quirk}})
    first, second = world.results(call("mcp__s__facts"), call("mcp__s__facts"))
    assert json.loads(first)["pid"] == json.loads(second)["pid"]


def test_an_sse_address_needs_no_type(world):
    with over_http(world, free_port(), TRANSPORT="sse") as url:
        serve(world, s={"url": url.replace("/mcp", "/sse")})
        assert world.results(call("mcp__s__greet", name="Ada")) == ["Hi, Ada"]


def test_a_long_server_name_leaves_the_tools_own_names(world):
    name = "io.github.SomeOrganisation/a-rather-long-name-for-a-devtools-mcp-server"
    serve(world, **{name: PLAIN})
    public = tool_list.public_name(name, "facts")
    assert (public.endswith("__facts"), len(public) <= 64, public != tool_list.public_name(f"x{name}", "facts")) == (
        True,
    ) * 3
    assert "pid" in world.results(call(public))[0]
