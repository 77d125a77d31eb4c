import pytest

from harness_tui.model.base import DEFAULT_WINDOW
from harness_tui.model.process_protocol import ModelSpec
from harness_tui.providers import PROVIDERS
from tests.support.model import Reply, call

pytestmark = pytest.mark.usefixtures("http_model")


def test_read_edit_and_test_over_each_protocol(world, provider):
    world.write("AGENTS.md", "Always say please.")
    world.write("a.py", "print(1)\n")
    world.model.script.append(Reply("", [call("read", path="a.py")], thinking="Let me look.", tokens=100_000))
    world.model.calls("edit", path="a.py", old_string="1", new_string="2")
    world.model.calls("bash", command="python a.py")
    world.model.says("It prints **2**.")
    done = world.ask("change it", "all")
    assert (done.returncode, done.stdout) == (0, "It prints **2**.\n")
    assert world.model.results[0::2] == ["1\tprint(1)", "2"]
    heard = world.model.heard
    assert all(text in heard for text in ("Always say please.", "Sandbox: local", str(world.folder), "truthfully"))
    assert min(heard.count(phrase) for phrase in ("WHEN TO USE", "WHEN NOT TO USE", "DO NOT USE FOR")) >= 7
    # Reasoning goes back signed, and the cache is asked for where it is not the provider's default.
    wanted = {
        "anthropic": ['"model": "claude', '"signature": "signed-', "cache_control"],
        "openai": ['"model": "gpt', '"encrypted_content": "signed"'],
        "google": ['"thoughtSignature": "c2lnbmVk"'],
        "openrouter": ['"model": "anthropic/', "cache_control"],
    }
    assert all(text in heard for text in wanted.get(provider, ())), heard


def test_broken_calls_are_reported_to_the_model_and_the_turn_goes_on(world):
    broken = [
        ("read", '{"path": '),
        ("teleport", "{}"),
        ("read", '{"place": "a"}'),
        ("glob", "[]"),
        ("read", '{"path": "\\ud800"}'),
    ]
    world.model.script.append(Reply("", broken, call_id="same"))
    assert world.ask("go").returncode == 0
    wanted = ("not valid JSON", "no tool named 'teleport'", "path, offset, limit", "JSON object", "surrogate")
    assert all(text in result for text, result in zip(wanted, world.model.results, strict=True))


def test_transient_errors_are_retried_no_tool_runs_twice_and_a_cut_answer_is_continued(world, provider):
    count = call("bash", command="echo x >> count")
    world.model.says("slow down", status=429, headers={"Retry-After": "0"})
    world.model.says("oops", status=500, headers={"Retry-After": "0"})
    world.model.script += [Reply("half", [count], cut=True), Reply("whole", [count]), Reply("At the", too_long=True)]
    world.model.says(" end.")
    done = world.ask("go", "all")
    assert (done.stdout, "Your reply was cut short" in world.model.heard) == ("At the end.\n", True)
    assert (done.returncode, done.stderr.count("Trying again"), world.read("count")) == (0, 3, "x\n")
    assert "half" not in world.model.heard


@pytest.mark.parametrize("provider", ["anthropic", "google"], indirect=True)
def test_a_refused_key_names_its_variable(world, provider):
    world.model.says("bad key", status=401)
    done = world.ask("go")
    assert (done.returncode, len(world.model.requests)) == (1, 1)
    assert f"{provider.upper()}_API_KEY" in done.stderr


def test_a_hosted_providers_key_and_the_workspaces_env_file_never_reach_another_server(world):
    world.env["OPENAI_API_KEY"] = "sk-hosted-123456"
    del world.env["HARNESS_MODEL"]
    world.write(".env", "HARNESS_API_KEY=from-dotenv-123\nHARNESS_MODEL=other\n")
    assert world.ask("go").returncode == 0
    assert world.model.headers[0]["Authorization"] == "Bearer none"
    assert world.model.requests[0]["model"] == "scripted"


def test_proxy_variables_are_honoured(world):
    world.env |= {"HTTP_PROXY": world.model.origin, "HARNESS_BASE_URL": "http://127.0.0.1:9/v1"}
    assert world.ask("through the proxy").stdout == "Done.\n"
    dead = "http://127.0.0.1:9"
    world.env |= {"HTTP_PROXY": dead, "HTTPS_PROXY": dead, "NO_PROXY": "127.0.0.1", "HARNESS_BASE_URL": world.model.url}
    assert world.ask("around it").stdout == "Done.\n"


def test_openrouter_says_that_no_provider_meets_the_data_policy(world):
    world.use_provider("openrouter")
    said = "No endpoints found matching your data policy (Paid model training). Configure: settings/privacy"
    world.model.script.append(Reply(status=404, error={"code": 404, "message": said}))
    told = world.ask("go").stderr
    assert ("does not collect requests" in told, "no such model" in told) == (True, False)


@pytest.mark.parametrize("name", [f"{name}:{model}" for name, found in PROVIDERS.items() for model in found.models])
def test_each_model_that_is_offered_has_its_own_window(name):
    from harness_tui.model_process.provider import ProviderModel  # Slow to import.

    assert ProviderModel(ModelSpec(name, "", "key", "KEY", "default", 0, False), None).window > DEFAULT_WINDOW
