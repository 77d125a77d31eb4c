import re

from harness_tui.command_output import MAX_SAVED, Output
from tests.support.model import bash, call


def name_in(result):
    return re.search(r"output:\w+", result)[0]


def test_the_middle_of_a_long_output_can_be_searched_and_read_even_after_a_resume(world):
    world.write(".env", "API_TOKEN=hunter2hunter2\n")
    session = world.session("all")
    (result,) = session.results(bash("seq 9000; echo FAILED with $(cat .env); seq 9000; exit 1"))
    assert ("FAILED" in result, "18,001 lines" in result) == (False, True)
    path = name_in(result)
    session = world.session("read-only", resume=session.id)
    found, read = session.results(
        call("grep", pattern="FAILED", path=path, context=1), call("read", path=path, offset=9000, limit=1)
    )
    assert found.split("\n") == [
        f"{path}-9000-9000",
        f"{path}:9001:FAILED with API_TOKEN=[secret hidden]",
        f"{path}-9002-1",
    ]
    assert read.startswith("9000\t9000\n")


def test_output_that_only_a_small_window_cuts_is_saved_too(world):
    world.configure("context_window = 8000")
    (result,) = world.results(bash("seq 3000"))
    assert ("cut" in result, bool(name_in(result))) == (True, True)


def test_only_the_latest_outputs_are_saved(world, monkeypatch):
    monkeypatch.setattr("harness_tui.workspace.long_outputs.MAX_OUTPUTS", 2)
    session = world.session("all")
    names = list(map(name_in, session.results(*[bash("seq 9000")] * 3)))
    results = session.results(*(call("read", path=name, limit=1) for name in names))
    assert ["Run the command again" in result for result in results] == [True, False, False]


def test_beyond_the_limit_the_ends_are_saved_and_what_is_new_can_still_be_told():
    output = Output()
    for chunk in (b"first\n", *[b"x" * 1023 + b"\n"] * (MAX_SAVED >> 9), b"last\n"):
        output.add(chunk)
    whole = output.whole()
    assert (whole[:6], whole[-5:], "bytes of output cut" in whole) == ("first\n", "last\n", True)
    assert MAX_SAVED - 4000 < len(whole) < MAX_SAVED + 100
    assert (output.since(output.size - 5).text(), output.since(output.size).text()) == ("last\n", "")


def test_the_middle_of_one_long_line_can_be_searched(world):
    session = world.session("all")
    (result,) = session.results(bash("seq -s, 30000"))
    (found,) = session.results(call("grep", pattern=r"\b15000,", path=name_in(result)))
    assert "15000," in found
