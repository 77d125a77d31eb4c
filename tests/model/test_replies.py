import json
import threading

import pytest

from harness_tui.protocol import events, requests
from tests.support.clock import StoppedClock
from tests.support.files import png
from tests.support.model import Reply, bash, call

pytestmark = pytest.mark.usefixtures("http_model")


def only(*names):
    return pytest.mark.parametrize("provider", names, indirect=True)


def seconds_until_the_turn_ends(session, clock):
    session.until(lambda: not session.status.busy or (session.status.retry and clock.advance(1)), timeout=120)
    return clock.now()


def test_reasoning_and_the_caches_share_arrive_at_the_default_effort(world, provider):
    world.model.says("Yes.", thinking="Weighing it up.", tokens=1000, cached=900)
    session = world.session()
    assert session.turn() == "done"
    assert "".join(piece.text for piece in session.seen(events.Streamed) if piece.thinking) == "Weighing it up."
    assert session.status.cached == 0.9


def test_the_screen_shows_reasoning_a_long_call_as_it_streams_and_the_caches_share(world):
    world.use_provider("anthropic")
    held, write = threading.Event(), call("write", path="long.py", content="first = 1\n" * 300 + "last = 2")
    world.model.says("", calls=[write], thinking="**A plan** forms.", held_in_call=held, tokens=1000, cached=800)
    screen = world.screen("all")
    screen.send("go")
    screen.sees("A plan forms.", "of write long.py…", "last = 2")
    assert not world.has("long.py")
    held.set()
    screen.sees("Done.", "80% cached")
    screen.loses("of write long.py…")


@only("openai")
def test_an_organisation_that_may_not_see_reasoning_goes_on_without(world, provider):
    world.model.says("Your organization must be verified to generate reasoning summaries.", status=400)
    done = world.ask("go")
    assert (done.returncode, "verified organisations" in done.stderr) == (0, True)
    assert "summary" not in world.model.requests[-1].get("reasoning", {})


@only("openai")
def test_a_delay_that_is_named_inside_a_stream_is_waited_for(world, provider):
    world.model.says("", error={"code": "rate_limit_exceeded", "message": "Limit reached. Please try again in 21.4s."})
    session = world.session(clock=(clock := StoppedClock()))
    session.send()
    assert session.until(lambda: session.status.retry).seconds == 22
    assert (seconds_until_the_turn_ends(session, clock), session.finish()) == (22, "done")


@only("anthropic")
def test_an_overload_of_minutes_is_ridden_out_with_one_line_in_the_chat(world, provider):
    overloaded = {"type": "overloaded_error", "message": "Overloaded"}
    world.model.script += [Reply(status=529, error=overloaded)] * 11 + [Reply(error=overloaded)]
    session = world.session(clock=(clock := StoppedClock()))
    session.send()
    assert seconds_until_the_turn_ends(session, clock) > 180
    assert (session.finish(), sum("529: Overloaded" in note for note in session.notes)) == ("done", 1)


def test_the_wait_for_a_silent_server_is_shown(world):
    world.model.says("At last.", held=(held := threading.Event()))
    screen = world.screen(clock=(clock := StoppedClock()))
    screen.send("go")
    screen.session.until(lambda: world.model.requests)
    clock.advance(45)
    screen.sees("no word from the model for 45 s")
    held.set()
    screen.sees("At last.")
    screen.loses("no word")


@only("base-url", "anthropic")
@pytest.mark.parametrize(("ending", "reason"), [("refusal", "refusal"), ("too_long", "output limit")])
def test_a_call_in_a_reply_that_did_not_reach_its_end_does_not_run(world, provider, ending, reason):
    world.model.says("", calls=[bash("touch ran")], **{ending: True})
    done = world.ask("go", "all")
    assert (done.returncode, reason in done.stderr, world.has("ran")) == (1, True, False)
    assert world.ask("go on", latest=True).returncode == 0
    assert "did not run" in world.model.results[0]


@only("anthropic")
def test_a_bare_refusal_fails_and_the_conversation_goes_on(world, provider):
    world.model.says("", refusal=True)
    done = world.ask("go")
    assert (done.returncode, "refusal" in done.stderr, "/rewind" in done.stderr) == (1, True, True)
    assert world.ask("something else", latest=True).stdout == "Done.\n"


@pytest.mark.parametrize("read_by_the_model", [False, True])
def test_an_image_that_the_provider_rejects_is_dropped_for_good(world, read_by_the_model):
    def without_eyes(request):
        return Reply("This model takes no images", status=400) if "image_url" in json.dumps(request) else Reply("Fine.")

    world.write("shot.png", png())
    world.model.otherwise = without_eyes
    if read_by_the_model:
        world.model.calls("read", path="shot.png")
    done = world.ask("look" if read_by_the_model else "look at @shot.png")
    assert (done.returncode, "shot.png was dropped" in done.stderr) == (0, True)
    asked = len(world.model.requests)
    assert (world.ask("plain text", latest=True).stdout, len(world.model.requests)) == ("Fine.\n", asked + 1)


def test_a_rejection_that_is_not_about_the_image_does_not_drop_the_image(world):
    world.write("shot.png", png())
    world.model.script += [Reply("No such setting", status=400)] * 2
    assert world.ask("look at @shot.png").returncode == 1
    assert world.ask("again", latest=True).returncode == 0
    assert "image_url" in world.model.heard


@only("anthropic")
def test_many_large_images_are_scaled_to_what_claude_takes(world, provider):
    world.write("wide.png", png(9000, 30))
    results = world.results(*[call("read", path="wide.png")] * 21)
    assert set(results) == {"wide.png is an image of 9000×30 pixels, shown at 2000×7."}
    assert world.model.heard.count('"type": "image"') == 21


def test_two_calls_at_one_index_stay_two(world):
    world.write("a", "first")
    world.write("b", "second")
    world.model.says("", calls=[call("read", path="a"), call("read", path="b")], same_index=True)
    assert (world.ask("go").returncode, world.model.results) == (0, ["1\tfirst", "1\tsecond"])


def test_a_call_written_as_text_names_the_missing_tool_parser(world):
    written = '<tool_call>\n{"name": "read", "arguments": {"path": "a"}}\n</tool_call>'
    world.model.says(written)
    done = world.ask("go")
    assert (done.returncode, "no tool parser" in done.stderr) == (1, True)
    world.model.says(f"The format is:\n```\n{written}\n```")
    assert world.ask("what does a call look like?").returncode == 0


@only("openrouter")
def test_openrouters_error_shows_the_cause_behind_it_and_an_overflow_is_compacted(world, provider):
    def failure(cause):
        raw = json.dumps({"error": {"message": cause}})
        return Reply(status=400, error={"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}})

    world.model.script.append(failure("temperature is out of range"))
    assert "temperature is out of range" in world.ask("go").stderr
    assert world.ask("again", latest=True).returncode == 0
    world.model.script += [failure("prompt is too long: 300000 tokens"), Reply("The summary."), Reply("Fits.")]
    assert world.ask("more", latest=True).stdout == "Fits.\n"
    assert "The summary." in world.model.heard


def test_call_ids_are_made_valid_for_claude_after_a_switch(world):
    world.env |= {"ANTHROPIC_API_KEY": "sk-test-12345", "ANTHROPIC_BASE_URL": world.model.origin}
    world.model.says("", calls=[call("glob", pattern="*")], call_id="functions.read:0", thinking="Its own.")
    session = world.session()
    assert session.turn() == "done"
    session.call(requests.Switch(model="anthropic:claude-sonnet-5-5", base_url=""))
    assert (session.turn(), len(world.model.results), "system" in world.model.requests[-1]) == ("done", 1, True)


@only("anthropic")
def test_the_providers_own_search_is_off_until_it_is_turned_on(world, provider):
    assert world.ask("go").returncode == 0
    assert "web_search" not in world.model.heard
    world.configure("web_search = true")
    world.model.says("It is 3.15.", search="latest python")
    assert "searched the web: latest python" in world.ask("go").stderr
    assert any(tool["name"] == "web_search" for tool in world.model.requests[-1]["tools"])
    assert world.ask("and then?", latest=True).returncode == 0
    assert '"encrypted_content": "page"' in world.model.heard


def test_a_model_without_a_search_of_its_own_says_so(world):
    world.configure("web_search = true")
    assert "has no search of its own" in world.ask("go").stderr


@pytest.mark.parametrize("reason", ["abort", "error", "insufficient_system_resource"])
def test_a_reply_that_its_server_gave_up_on_is_asked_for_again(world, reason):
    world.model.says("", calls=[bash("touch ran")], finish_reason=reason)
    assert (world.session("all").turn(), len(world.model.requests), world.has("ran")) == ("done", 2, False)


def test_a_switch_of_model_ends_the_wait_for_the_old_one(world):
    world.model.says("Please try again in 50m", status=429)
    session = world.session()
    session.send("go")
    session.until(lambda: session.status.retry)
    session.call(requests.Switch(model="other"))
    assert (session.finish(), world.model.requests[-1]["model"]) == ("done", "other")


def test_the_model_hears_that_its_reply_was_interrupted(world):
    world.model.says("", held=(held := threading.Event()))
    session = world.session()
    session.send("one")
    session.until(lambda: world.model.requests)
    session.call(requests.Interrupt())
    session.finish()
    held.set()
    assert (session.turn("two"), "interrupted your reply" in world.model.heard) == ("done", True)


def test_a_subagents_report_that_was_cut_says_so(world):
    world.model.calls("explore", task="Find the callers")
    world.model.says("The only caller is in", too_long=True)
    assert (world.session().turn(), "was cut short" in world.model.results[0]) == ("done", True)


def test_resuming_with_the_same_model_named_keeps_the_effort(world):
    session = world.session()
    session.call(requests.Switch(effort="high"))
    session.turn()
    world.session(resume=session.id, model="scripted").turn()
    assert world.model.requests[-1]["reasoning_effort"] == "high"
