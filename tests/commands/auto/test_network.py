"""A command in `auto` reaches only the hosts and services that the person allows."""

import asyncio
import base64
import subprocess

import pytest

from harness_tui.confinement.network import proxy
from harness_tui.protocol import requests
from tests.support.model import bash

pytestmark = pytest.mark.usefixtures("confinement")


def begin(world, *commands, **options):
    session = world.session("auto")
    world.model.calls_all(*(bash(command, **options) for command in commands))
    session.send()
    return session


def get(site, host="a.test"):
    return f"curl -sf http://{host}:{site.port}/"


@pytest.mark.parametrize(("answer", "in_session", "later"), [("yes", 0, 0), ("session", 1, 0), ("project", 1, 1)])
def test_a_new_host_asks_and_the_answer_lasts_as_long_as_was_said(world, internet, names, answer, in_session, later):
    session = begin(world, f"{get(internet)}; {get(internet)}")
    approval = session.approval()
    assert (approval.kind, approval.rules) == ("paused", (f"net:a.test:{internet.port}",))
    assert (internet.asked, names[""]) == ([], [])
    session.answer(answer)
    session.finish()
    assert world.model.results == ["hellohello"]
    assert session.results(bash(get(internet))).count("hello") == in_session
    assert "Blocked: connecting to b.test" in session.results(bash(get(internet, "b.test")))[0]
    assert world.results(bash(get(internet)), mode="auto").count("hello") == later


def test_a_refused_host_is_named_and_the_command_goes_on(world, internet):
    session = begin(world, f"{get(internet)}; {get(internet)}; echo went on")
    session.answer("no")
    session.finish()
    assert world.model.results[0].startswith(f"went on\n[Blocked: connecting to a.test:{internet.port}, since ")
    assert any("Blocked: connecting to a.test" in note for note in session.notes)
    assert not internet.asked


def test_a_refusal_holds_for_the_rest_of_the_turn_and_no_longer(world, internet, http_model):
    session = begin(world, get(internet), get(internet))
    session.answer("no")
    session.finish()
    assert ["since the person denied it" in result for result in world.model.results] == [True, True]
    assert "needs approval" in session.results(bash(get(internet)))[0]


def test_a_tunnel_is_judged_by_its_host_too(world, internet):
    world.configure('[rules]\nallow = ["net:*.test"]\ndeny = ["net:b.test"]')
    allowed, denied = world.results(*(bash(f"{get(internet, host)} -p") for host in ("a.test", "b.test")), mode="auto")
    assert (allowed, "deny rule `net:b.test`" in denied, internet.asked) == ("hello", True, ["/"])


def test_a_host_header_cannot_name_another_host(world, internet):
    world.configure('[rules]\nallow = ["net:a.test"]')
    world.results(bash(f"{get(internet)} -H 'Host: b.test'"), mode="auto")
    assert internet.headers[0].get_all("Host") == [f"a.test:{internet.port}"]


def test_the_command_stands_still_while_the_approval_is_open(world, internet):
    session = begin(world, f"{get(internet)} & while sleep 0.01; do kill -0 $! 2>/dev/null || break; done")
    session.approval()

    def curl_is_stopped():
        return "T" in world.shell(f"ps -o state= -p $(pgrep -f '^curl -sf http://a.test:{internet.port}')")

    session.until(curl_is_stopped)
    session.call(requests.Interrupt())
    assert (session.finish(), internet.asked) == ("interrupted", [])
    assert world.shell(f"pgrep -f '^curl -sf http://a.test:{internet.port}' || true") == ""


@pytest.mark.parametrize("address", ["10.1.2.3", "192.168.0.9", "169.254.7.7", "127.0.0.9", "fd00::9"])
def test_a_name_that_leads_to_a_private_address_is_another_destination(world, names, monkeypatch, address):
    opened, real = [], asyncio.open_connection

    async def open_connection(*target, **options):
        opened.extend(target)
        if target:
            raise OSError("this test makes no connection")
        return await real(**options)

    monkeypatch.setattr(proxy.asyncio, "open_connection", open_connection)
    names["inner.test"] = address
    world.configure('[rules]\nallow = ["net:*"]')
    session = begin(world, "curl -sf http://inner.test/")
    approval = session.approval()
    assert "inner.test leads to " in approval.reason
    assert approval.rules[0] in (f"net:{address}:80", f"net:[{address}]:80")
    session.answer("no")
    session.finish()
    assert ("Blocked: connecting to" in world.model.results[0], opened) == (True, [])


def test_a_host_that_cannot_be_reached_is_named(world, names):
    world.configure('[rules]\nallow = ["net:*"]')
    assert "gone.test could not be reached" in world.results(bash("curl -sf http://gone.test"), mode="auto")[0]


def test_a_program_that_ignores_the_proxy_is_told_why_it_failed(world):
    # Connecting a datagram socket sends nothing, even unconfined.
    world.write("s.py", "import socket as s; print(s.socket(type=s.SOCK_DGRAM).connect_ex(('192.0.2.1', 80)))")
    (result,) = world.results(bash("python3 s.py"), mode="auto")
    assert result.startswith("101\n[Blocked: connecting to 192.0.2.1 port 80. The only way out is the proxy")


def test_the_persons_own_proxy_is_used_and_its_login_stays_hidden(world, site, names):
    world.env |= {"http_proxy": f"http://me:word@127.0.0.1:{site.port}", "no_proxy": "127.0.0.1"}
    world.configure('[rules]\nallow = ["net:far.test"]')
    site.pages["http://far.test/"] = b"through"
    assert world.results(bash("curl -sf http://far.test/; env | grep word"), mode="auto") == ["Exit 1: through"]
    assert site.headers[0]["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:word').decode()}"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_service_of_this_machine_asks_and_a_loan_for_once_ends(world, site, host):
    session = begin(world, get(site, host), f"{get(site, host)}other")
    approval = session.approval()
    assert approval.rules == (f"net:127.0.0.1:{site.port}",)
    assert "undo does not cover" in approval.reason
    session.answer("yes")
    session.answer("no")
    session.finish()
    assert (world.model.results[0], site.asked) == ("hello", ["/"])
    assert "Blocked: connecting to 127.0.0.1" in world.model.results[1]


def test_a_package_managers_hosts_are_offered_together(world, internet):
    first, second = (f"http://{host}:{internet.port}" for host in ("a.test", "b.test"))
    world.write("../home/.config/pip/pip.conf", f"[global]\nindex-url = {first}/simple\nextra-index-url = {second}/x")
    world.env["PIP_TRUSTED_HOST"] = "a.test b.test"
    session = begin(world, "pip download -q --retries 0 nothing")
    assert sorted(session.approval().rules) == [f"net:{url[7:]}" for url in (first, second)]
    session.answer("yes")
    session.finish()
    assert {"/simple/nothing/", "/x/nothing/"} <= set(internet.asked)


def test_a_registrys_download_host_comes_with_it(world, internet, site):
    def link(name):
        return f'<a href="http://b.test:{internet.port}/{name}-1-py3-none-any.whl">{name}-1-py3-none-any.whl</a>'

    # The session itself asks the index, as it would any host, so the test's proxy stands in for the name server.
    site.pages |= {f"http://a.test:{internet.port}/simple/{name}/": link(name).encode() for name in ("pip", "dep")}
    world.env |= {"PIP_INDEX_URL": f"http://a.test:{internet.port}/simple"}
    world.env |= {"PIP_TRUSTED_HOST": "a.test b.test", "http_proxy": f"http://127.0.0.1:{site.port}"}
    world.env |= {"no_proxy": "127.0.0.1,b.test"}
    session = begin(world, "pip download -q --retries 0 dep")
    session.answer("session")
    session.finish()
    assert internet.asked == ["/dep-1-py3-none-any.whl"]
    assert any(note.startswith(f"Allowed b.test:{internet.port}, where a.test") for note in session.notes)


def test_one_rule_lets_reads_from_a_service_run_with_the_persons_credentials(world):
    world.write("../bin/gh", '#!/bin/sh\ncat ~/.token; echo " $*"').chmod(0o755)
    world.write("../home/.token", "login")
    world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
    session = begin(world, "gh pr view 1", "gh api repos/a/b | head -1", "gh pr merge 1")
    assert session.approval().rules == ("kind:online-read",)
    session.answer("session")
    session.finish()
    assert world.model.results[:2] == ["login pr view 1", "login api repos/a/b"]
    assert world.model.results[2].startswith("This call did not run")


def test_a_yes_holds_for_the_turn_and_a_client_that_gave_up_hears_of_the_pause(world, internet):
    session = begin(world, f"{get(internet)} -m 0.5; exit 28", f"{get(internet)} -m 20")
    session.approval()
    waited = subprocess.Popen(["sleep", "1"])
    session.until(lambda: waited.poll() is not None)
    session.answer("yes")
    session.finish()
    assert ("It stood still for" in world.model.results[0], world.model.results[1]) == (True, "hello")


async def test_a_family_of_addresses_that_never_answers_costs_no_wait(site, monkeypatch):
    tried, connect = [], asyncio.open_connection

    async def only_four(address, port):
        tried.append(address)
        return await (asyncio.Future() if ":" in address else connect(address, port))

    monkeypatch.setattr(asyncio, "open_connection", only_four)
    (await proxy._first_to_answer(["2001:db8::1", "2001:db8::2", "127.0.0.1"], site.port))[1].close()
    assert tried[:2] == ["2001:db8::1", "127.0.0.1"]


def test_the_hosts_of_a_public_registry_are_offered_together(world, names):
    world.write("go", "#!/bin/sh\ncurl -s https://proxy.golang.org/; true").chmod(0o755)
    assert begin(world, "./go get x").approval().rules == ("net:proxy.golang.org", "net:sum.golang.org")
