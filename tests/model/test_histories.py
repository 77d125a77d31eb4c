"""Whatever has happened in a conversation, the next request is one that a strict server takes."""

import asyncio
import base64
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from harness_tui.model import context
from harness_tui.model.base import ModelRequest, ReplyListener
from harness_tui.model.process_protocol import ModelSpec
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Attachment, Part
from tests.support.files import png
from tests.support.model import Reply, bash, call

pytestmark = pytest.mark.usefixtures("http_model")

IMAGE = (Attachment("a.png", base64.b64encode(png()).decode(), "image/png"),)
NOTE = events.Notice("A hook says no.", for_model=True)
between = st.lists(st.sampled_from([NOTE, events.UserMessage("More."), events.UserMessage("Look.", IMAGE)]), max_size=2)
steps = st.fixed_dictionaries(
    {
        "before": between,
        "summary": st.none() | st.integers(0, 50),
        "while_streaming": st.lists(st.just(NOTE), max_size=1),
        "text": st.sampled_from(["", " ", "Words."]),
        "cut_by": st.sampled_from(["", "the output limit"]),
        "results": st.lists(st.sampled_from(["ok", "image", "did not run", "lost"]), max_size=3),
        "among_results": between,
    }
)


def chats(history):
    """The chat at each request."""
    chat, ids = [], itertools.count()

    def record(*happened):
        chat.extend(replace(event, seq=number) for number, event in enumerate(happened, len(chat) + 1))

    record(events.UserMessage("Start."))
    for step in history:
        record(*step["before"])
        if isinstance(context.items(chat, 100_000)[-1], events.AssistantMessage):
            record(NOTE)  # Only something new makes the loop ask again.
        if step["summary"] is not None:
            starts = [item.seq for item in context.items(chat, 100_000) if not isinstance(item, events.CallEnded)]
            uncompacted = [seq for seq in starts if not isinstance(chat[seq - 1], events.Compacted)]
            record(events.Compacted(uncompacted[step["summary"] % len(uncompacted)], "THE SUMMARY"))
        yield list(chat)
        heard, calls = len(chat), [Part("call", "{}", "read", f"c{next(ids)}") for _ in step["results"]]
        record(*step["while_streaming"])
        record(events.AssistantMessage((Part("text", step["text"]), *calls), cut_by=step["cut_by"], heard=heard))
        for made, result in zip(calls, step["results"], strict=True):
            if result != "lost":
                status = "did not run" if result == "did not run" else "ok"
                record(events.CallEnded(made.call_id, status, result, images=IMAGE * (result == "image")))
            record(*step["among_results"])


@pytest.mark.parametrize("provider", ["base-url", "anthropic", "openai"], indirect=True)
def test_every_request_of_any_history_is_well_formed_and_starts_with_its_summary(world, provider, monkeypatch):
    from harness_tui.model_process.openai_server import OpenAiServer
    from harness_tui.model_process.provider import ProviderModel

    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    names = {"base-url": "scripted", "anthropic": "anthropic:claude-sonnet-5-5", "openai": "openai:gpt-5.5"}
    server = OpenAiServer(world.model.url, "") if provider == "base-url" else None
    model = ProviderModel(ModelSpec(names[provider], key="sk-test", window=100_000), server)

    @settings(max_examples=settings.default.max_examples // 2)
    @given(st.lists(steps, min_size=2, max_size=5))
    def check(history):
        for chat in chats(history):
            runner.run(model.reply(ModelRequest("Work.", context.items(chat, 100_000)), ReplyListener()))
            sent = world.model.requests[-1]
            first = next(m for m in sent.get("messages") or sent["input"] if m.get("role") != "system")
            assert ("THE SUMMARY" in json.dumps(first)) == any(isinstance(event, events.Compacted) for event in chat)

    with asyncio.Runner() as runner:
        check()


def test_the_turn_goes_on_after_ctrl_c_at_an_approval(world):
    world.model.calls_all(bash("touch a"), call("read", path="a"))
    session = world.session("ask")
    session.send()
    session.answer("stop")
    assert session.finish() == "interrupted"
    assert (session.turn("do something else"), world.model.refused) == ("done", [])


def test_a_summary_in_the_middle_of_a_turn_comes_first_and_brings_the_known_state(world):
    world.configure("context_window = 20000")
    session = world.session("all")
    todo = call("todo", items=[{"text": "mend the parser", "status": "doing"}])
    session.results(todo, call("write", path="made.md", content="x"), bash("sleep 600", background=True))
    world.model.script += [Reply(calls=[bash("echo last")], tokens=19_000), Reply("THE SUMMARY")]
    world.model.calls("bash", command="echo later")
    assert session.turn() == "done"
    first = world.model.requests[-1]["messages"][1]["content"]
    assert [word in first for word in ("THE SUMMARY", "mend the parser", "made.md", "sleep 600")] == [True] * 4
    session.call(requests.ReadJob(1, stop=True))


@pytest.mark.parametrize(
    "words",
    [
        "Invalid request: Your request exceeded model token limit: 131072",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
        "Range of input length should be [1, 129024]",
        "Please reduce the length of the messages or completion.",
    ],
)
def test_a_full_window_is_summarised_in_each_providers_words(world, words):
    session = world.session()
    session.turn("an early question")
    world.model.script += [Reply(words, status=400), Reply("THE SUMMARY")]
    assert (session.turn(), "early question" in world.model.heard) == ("done", False)


@pytest.mark.parametrize("is_cured", [True, False])
def test_in_unknown_words_the_summary_of_a_long_conversation_stays_only_if_it_helps(world, is_cured):
    session = world.session()
    session.turn("an early question " + "word " * 10_000)
    refusal = Reply("输入超出上限", status=400)
    world.model.script += [refusal, Reply("THE SUMMARY"), Reply("Fine.") if is_cured else refusal]
    assert session.turn() == ("done" if is_cured else "failed")
    assert (session.turn(), "early question" in world.model.heard) == ("done", not is_cured)
