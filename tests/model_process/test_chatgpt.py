import asyncio
import base64
import re
import socket
import subprocess
import threading
import urllib.request

import pytest
from textual.events import Paste

from harness_tui.errors import HarnessError
from harness_tui.model_process import chatgpt
from harness_tui.protocol import requests
from tests.support.chatgpt import SignInService
from tests.support.model import Reply
from tests.support.terminal import until
from tests.support.world import PROGRAM

# Every sign-in on the machine tries the same port first.
pytestmark = [pytest.mark.usefixtures("http_model"), pytest.mark.xdist_group("sign-in")]


@pytest.fixture
def service(world):
    return SignInService(world)


def signed_in(world, service):
    session = world.session()
    session.call(requests.FinishSignIn(service.browse(session.call(requests.BeginSignIn()))))
    return session


def begin_on(screen):
    screen.send("/connect")
    screen.sees("Sign in with ChatGPT")
    screen.send("chatgpt")
    screen.sees("Paste that page's address here")
    return screen.app.clipboard


def test_with_the_browser_on_another_machine_the_link_is_copied_or_printed_and_its_last_address_pasted(
    world, service, program
):
    terminal = world.open(size=(80, 24))
    terminal.send("/connect")
    terminal.sees("Sign in with ChatGPT")
    terminal.send("chatgpt")
    terminal.sees("Paste that page's")
    link = base64.b64decode(re.search(rb"\x1b]52;c;([^\a]+)", terminal.raw)[1]).decode()
    terminal.press("enter")
    terminal.sees("Open this link", "Press Enter to go back")
    assert link in "".join(line.strip() for line in terminal.lines())
    terminal.press("enter")
    terminal.loses("Press Enter to go back")  # Until then, Enter would arrive as a line feed.
    terminal.sees("Paste that page's")
    terminal.send(service.browse(link))
    terminal.sees("Connected to openai-chatgpt:")
    assert world.model.headers[-1]["Authorization"] == f"Bearer {service.access_token}"
    (stored,) = (path for path in world.state.glob("*.json") if service.refresh_token in path.read_text())
    assert stored.stat().st_mode & 0o777 == 0o600


def test_a_wrong_address_can_be_corrected_and_a_browser_on_this_machine_finishes_by_itself(world, service):
    screen = world.screen()
    link = begin_on(screen)
    screen.app.post_message(Paste(link))
    screen.press("enter")
    screen.sees("That is not where this sign-in ended")
    screen.session.run(asyncio.to_thread(urllib.request.urlopen, service.browse(link))).close()
    screen.sees("Connected to openai-chatgpt:")


def test_a_port_that_is_taken_just_as_the_sign_in_begins_is_named(world, service, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        monkeypatch.setattr(chatgpt, "_free_port", lambda: other.getsockname()[1])
        session = world.session()
        session.call(requests.BeginSignIn())
        session.call(requests.AwaitBrowser())
        with pytest.raises(HarnessError, match=r"already in use.*Start again with /connect"):
            session.call(requests.FinishSignIn(""))


def test_a_later_session_uses_the_plan_and_refreshes_a_token_that_has_run_out(world, service):
    signed_in(world, service)
    world.model.says("token expired", status=401)
    assert (world.ask("go").stdout, service.grants) == ("Done.\n", 2)
    assert (world.ask("go").stdout, service.grants) == ("Done.\n", 2)
    assert world.model.headers[-1]["Authorization"] == f"Bearer {service.access_token}"


def test_a_sign_in_that_was_withdrawn_says_how_to_renew_it(world, service):
    signed_in(world, service)
    service.refresh_token = "another"
    world.model.says("token expired", status=401)
    done = world.ask("go")
    assert (done.returncode, "Sign in again with /connect" in done.stderr) == (1, True)


def test_signing_out_revokes_the_token_and_leaves_none_behind(world, service):
    session = signed_in(world, service)
    tokens = service.access_token, service.refresh_token
    assert (session.call(requests.SignOut()), service.refresh_token) == ("Signed out of ChatGPT.", "")
    files = [path for path in world.home.rglob("*") if path.is_file()]
    assert not [path for path in files for token in tokens if token.encode() in path.read_bytes()]
    assert (session.turn(), "Nobody is signed in" in session.notes[-1]) == ("failed", True)


def test_a_sign_in_that_does_not_allow_the_plan_is_not_stored(world, service):
    service.allows_plan = False
    with pytest.raises(HarnessError, match="did not allow the use of your plan"):
        signed_in(world, service)
    assert not world.session().call(requests.IsSignedIn())


def test_sessions_that_find_the_token_run_out_together_refresh_it_once(world, service, program):
    signed_in(world, service).close()
    expired, all_asked = f"Bearer {service.access_token}", threading.Event()
    world.model.script += [Reply("token expired", status=401, held=all_asked)] * 3
    # The third session has another environment, and so another model's process.
    environments = [world.env, world.env, world.env | {"OPENAI_LOG": "off"}]
    quiet = {"cwd": world.folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen([PROGRAM, ".", "go"], env=env, **quiet) for env in environments]
    until(lambda: [headers["Authorization"] for headers in world.model.headers[1:]] == [expired] * 3)
    all_asked.set()
    assert ([run.communicate()[0] for run in runs], service.grants) == (["Done.\n"] * 3, 2)
