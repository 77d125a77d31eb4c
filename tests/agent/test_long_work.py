import json

import pytest

from harness_tui.protocol import requests
from tests.support.model import Reply, call


def summarising(world, limit=None):
    """A model that answers a request for a summary, and that may have a small window."""
    script, world.model.script = world.model.script, type(world.model.script)()

    def answer(request):
        if limit and len(json.dumps(request["messages"])) > limit:
            return Reply("This model's maximum context length is 4096 tokens", status=400)
        if "tools" not in request:
            return Reply("THE SUMMARY")
        return script.popleft() if script else Reply("Done.")

    world.model.otherwise = answer


def test_near_the_limit_old_output_is_cleared_and_the_log_keeps_it(world, http_model, program):
    world.configure("context_window = 10000")
    for number in range(12):
        world.write(f"f{number}", f"content {number} " + "word " * 600 + "\n" + "more " * 200)
        world.model.calls("read", path=f"f{number}")
    summarising(world)
    assert world.ask("read them all").returncode == 0
    assert "content 0 " not in world.model.heard
    assert "content 11 " in world.model.heard
    assert "content 0 " in world.run("export", world.sessions()[0]["id"]).stdout


def test_compact_summarises_and_the_status_line_shows_use_and_cost(world, http_model):
    world.use_provider("anthropic")
    world.configure("context_window = 1000000")
    world.model.says("An early answer.", tokens=120_000)
    summarising(world)
    screen = world.screen()
    screen.send("an early question")
    screen.sees("12% of context", "· $0.")
    screen.loses("interrupt")
    screen.send("/compact")
    screen.sees("Summarised", "An early answer.")
    screen.send("next")
    screen.sees("Done.")
    assert "THE SUMMARY" in world.model.heard
    assert "early question" not in world.model.heard


def test_a_message_larger_than_the_window_is_cut_once(world, program):
    world.configure("context_window = 4000")
    done = world.run(".", "-", stdin="START " + "x " * 100_000 + "END")
    assert (done.returncode, len(world.model.requests)) == (0, 1)
    assert "half the context window" in done.stderr
    assert len(world.model.heard) < 15_500
    assert "START" in world.model.heard
    assert "END" in world.model.heard


def test_an_overflow_is_recovered_from_once_and_otherwise_named(world, http_model):
    world.write("big", "some words here\n" * 1500)
    world.model.calls("read", path="big")
    summarising(world, limit=15_000)
    assert world.ask("go").returncode == 0
    summarising(world, limit=10)
    world.model.requests.clear()
    done = world.ask("again", latest=True)
    assert (done.returncode, "context_window" in done.stderr, len(world.model.requests) <= 3) == (1, True, True)


def test_a_repeated_failing_call_stops_the_turn(world):
    world.model.otherwise = lambda request: Reply(calls=[call("read", path="missing")])
    done = world.ask("go")
    assert (done.returncode, len(world.model.requests)) == (1, 4)
    assert "repeated one failing call" in done.stderr


def test_steps_and_cost_are_limited_per_turn(world, http_model):
    world.configure("max_steps = 3")
    world.model.otherwise = lambda request: Reply(calls=[call("glob", pattern="*")], tokens=50_000)
    assert "limit of 3 steps" in world.ask("go").stderr
    world.use_provider("anthropic")
    world.configure("max_cost = 0.01")
    assert "limit of $0.01" in world.ask("go").stderr
    assert len(world.model.requests) == 4


def test_a_long_retry_wait_is_shown_and_esc_ends_it(world, http_model):
    world.model.says("slow down", status=429, headers={"Retry-After": "600"})
    screen = world.screen()
    screen.send("go")
    screen.sees("retry 1 of 25 in")
    screen.press("escape")
    screen.sees("Interrupted.")
    assert len(world.model.requests) == 1


@pytest.mark.parametrize("ending", ["too_long", "refusal"])
def test_a_summary_that_was_cut_short_replaces_nothing(world, ending, http_model):
    session = world.session()
    session.turn("never touch prod.db")
    world.model.says("The person asked to", **{ending: True})
    session.call(requests.Compact())
    session.until(lambda: any("nothing was compacted" in note for note in session.notes) and not session.status.busy)
    session.send("next")
    session.until(lambda: '"next"' in world.model.heard)
    assert "never touch prod.db" in world.model.heard


def test_the_results_of_one_reply_share_half_the_window(world):
    world.configure("context_window = 32768")
    world.write("big", "some words here\n" * 1200)
    world.write("small", "short")
    results = world.results(*[call("read", path="big")] * 5, call("read", path="small"))
    assert (50_000 < sum(map(len, results)) < 58_000, results[-1]) == (True, "1\tshort")


def test_a_request_that_is_over_the_limit_for_a_minute_is_made_smaller(world, http_model):
    session = world.session()
    session.turn("an early question")
    world.model.says("Request too large for m on tokens per min (TPM): Limit 9000, Requested 11503.", status=429)
    world.model.says("THE SUMMARY")
    assert (session.turn(), "THE SUMMARY" in world.model.heard.partition("summarised")[2]) == ("done", True)
