import re
import tomllib
from pathlib import Path

import pytest

from harness_tui.model.base import ModelError
from harness_tui.model.process_protocol import ModelSpec
from harness_tui.model_process import clients
from harness_tui.protocol import requests
from harness_tui.protocol.data import Launch
from tests.support.model import Reply

pytestmark = pytest.mark.usefixtures("http_model")

CLAUDE = "anthropic:claude-sonnet-5-5"


def went_to_anthropic(world):
    return "anthropic-version" in world.model.headers[-1]


def test_a_silent_cut_is_named_with_its_remedy_and_the_window_is_learned(world):
    world.model.window, long = 4096, "one more word " * 4700
    session = world.session()
    assert session.turn(long) == "done"
    assert any("counted 4,096 tokens" in note and "OLLAMA_CONTEXT_LENGTH" in note for note in session.notes)
    assert session.status.context == 1
    assert session.turn(long) == "done"
    assert len(world.model.heard) < 4096 * 4


@pytest.mark.parametrize(
    ("entry", "pages"),
    [
        ({"max_model_len": 20_000}, {}),
        ({"owned_by": "llamacpp"}, {"/props": {"default_generation_settings": {"n_ctx": 20_000}}}),
        ({"owned_by": "library"}, {"/api/ps": {"models": [{"name": "coder", "context_length": 20_000}]}}),
    ],
)
def test_the_first_model_that_can_chat_is_chosen_with_the_window_that_its_server_gives(world, entry, pages):
    del world.env["HARNESS_MODEL"]
    world.model.pages = {"/v1/models": {"data": [{"id": "nomic-embed-text"}, {"id": "coder", **entry}]}, **pages}
    world.model.says("Hello.", tokens=10_000)
    session = world.session()
    assert (session.turn(), session.status.model, session.status.context) == ("done", "coder", 0.5)


@pytest.mark.parametrize("is_running", [False, True])
def test_a_hosted_model_that_is_named_on_resuming_leaves_the_local_server(world, is_running):
    world.use_provider("anthropic")
    session = world.session(base_url=world.model.url, model="scripted")
    assert (session.turn(), went_to_anthropic(world)) == ("done", False)
    if is_running:
        session.call(requests.Switch.asked_by(Launch("", model=CLAUDE)))
    else:
        session = world.session(resume=session.id, model=CLAUDE)
    assert (session.turn(), went_to_anthropic(world)) == ("done", True)


def test_a_url_in_the_settings_wins_over_a_hosted_name_with_a_notice(world):
    world.use_provider("anthropic")
    world.configure(f'base_url = "{world.model.url}"')
    session = world.session(model=CLAUDE)
    assert (session.turn(), went_to_anthropic(world)) == ("done", False)
    assert any(f"is asked of the server at {world.model.url}" in note for note in session.notes)


@pytest.mark.parametrize("name", ["gpt-6.2-sol", "only-known-to-its-server"])
def test_a_server_is_asked_through_the_responses_api_where_its_model_needs_that(world, name):
    world.env["HARNESS_MODEL"] = name
    complaint = Reply("This model is only supported in v1/responses and not in v1/chat/completions.", status=400)
    world.model.otherwise = lambda request: Reply("Done.") if "input" in request else complaint
    assert world.ask("go").stdout == "Done.\n"


def test_anthropic_takes_a_bearer_token(world):
    world.use_provider("anthropic")
    world.env["ANTHROPIC_AUTH_TOKEN"] = world.env.pop("ANTHROPIC_API_KEY")
    assert (world.ask("go").returncode, world.model.headers[-1]["Authorization"]) == (0, "Bearer sk-test-12345")


def test_a_socks_proxy_does_not_stand_in_the_way_of_a_model_that_is_exempt_from_it(world):
    world.env |= {"ALL_PROXY": "socks5://127.0.0.1:9", "NO_PROXY": "127.0.0.1"}
    assert world.ask("go").stdout == "Done.\n"


@pytest.mark.parametrize("name", ["bedrock", "groq", "mistral", "cohere", "xai", "huggingface"])
def test_a_provider_that_is_not_installed_names_an_extra_of_this_package(name):
    extras = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())["project"]
    with pytest.raises(ModelError) as raised:
        clients.make(ModelSpec(f"{name}:some-model"), None)
    assert re.search(r"harness-tui\[(\w+)\]", str(raised.value))[1] == name
    assert name in extras["optional-dependencies"]


def test_google_cloud_asks_for_its_own_credentials(world):
    world.without_model()
    world.env |= {"HARNESS_MODEL": "google-cloud:gemini-3.8-flash", "GOOGLE_APPLICATION_CREDENTIALS": "missing.json"}
    done = world.ask("go")
    assert (done.returncode, "missing.json" in done.stderr, "GOOGLE_API_KEY" in done.stderr) == (1, True, False)
