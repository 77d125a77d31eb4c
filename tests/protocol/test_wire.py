import contextlib
import json
import os
import socket

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.protocol import events, requests, wire
from harness_tui.store import catalog
from tests.support.model import call

KINDS = [
    kind for module in (events, requests) for kind in vars(module).values() if isinstance(kind, msgspec.StructMeta)
]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["kind", "text", "path"]), inner),
    max_leaves=5,
)
near_misses = st.sampled_from(KINDS).flatmap(
    lambda kind: st.fixed_dictionaries(
        {"type": st.just(kind.__name__)}, optional=dict.fromkeys(kind.__struct_fields__, anything)
    )
)


@given(st.binary() | near_misses.map(lambda value: json.dumps(value).encode()))
def test_any_line_is_understood_or_refused_with_a_wire_error(line):
    for convert in (wire.to_event, wire.to_request):
        with contextlib.suppress(wire.WireError):
            value = convert(wire.parse(line))
            assert convert(wire.parse(wire.encode(value))) == value


@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\udcff\n")))
def test_any_text_makes_one_line_and_comes_back(text):
    line = wire.encode(events.UserMessage(text))
    assert (line.count(b"\n"), wire.to_event(wire.parse(line)).text) == (1, text)


def test_a_session_answers_nonsense_and_other_versions_with_errors(world, program):
    terminal = world.open()
    terminal.sees("· ask ·")
    (session_id,) = (path.name for path in world.state.glob("sessions/*"))
    assert catalog.socket_of(session_id).parent.stat().st_mode & 0o077 == 0
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as replies:
        client.connect(str(catalog.socket_of(session_id)))
        lines = [
            b"\xff\n",
            b"[" * 100_000 + b"\n",
            wire.encode({"request": requests.Quit()}),
            wire.encode({"request": requests.Hello(99)}),
        ]
        client.sendall(b"".join(lines))
        errors = [json.loads(replies.readline())["error"] for _ in lines]
    assert [error[:8] for error in errors] == ["not JSON", "not JSON", "Send Hel", "This ses"]
    terminal.send("still there?")
    terminal.sees("Done.")


@pytest.mark.parametrize("arguments", [(".", "again", "--continue"), ("undo",)])
def test_a_session_that_speaks_another_protocol_is_named_with_the_way_on(world, monkeypatch, arguments, program):
    session = world.session("all")
    session.results(call("write", path="a", content=""))
    monkeypatch.setattr(wire, "PROTOCOL", 1)
    done = world.run(*arguments)
    assert (done.returncode, f"`kill {os.getpid()}`" in done.stderr) == (1, True)
    assert f"harness-tui --resume {session.id}" in done.stderr


def test_a_session_that_ends_lets_a_client_write_until_it_has_read_why(world, program):
    world.open().sees("· ask ·")
    (session_id,) = (path.name for path in world.state.glob("sessions/*"))
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as lines:
        client.connect(str(catalog.socket_of(session_id)))
        for number, request in enumerate((requests.Hello(wire.PROTOCOL), requests.Quit())):
            client.sendall(wire.encode({"id": number, "request": request}))
        assert wire.encode(events.Closed()) in lines
        ping = wire.encode({"id": 2, "request": requests.Ping()})
        assert client.send(ping) == len(ping)
