import gc

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

import tests.support.session  # noqa: E402, F401 - Imported now, where no time limit runs.
from tests.support.backends import cluster, plugin, podman, spec  # noqa: E402, F401
from tests.support.disks import disks, unprivileged  # noqa: E402, F401
from tests.support.engines import needs  # noqa: E402
from tests.support.machines import machine, open_world  # noqa: E402, F401
from tests.support.servers import Sshd  # noqa: E402
from tests.support.web import internet, names, site  # noqa: E402, F401
from tests.support.world import World  # noqa: E402

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=20_000)
settings.load_profile("quick")
gc.set_threshold(50_000)  # Each full collection walks all that the providers have imported.


@pytest.fixture
def world(tmp_path, monkeypatch):
    made = World(tmp_path)
    made.env["SSL_CERT_DIR"] = "/etc/ssl/certs"  # Read on demand, where each HTTP client would parse the whole bundle.
    monkeypatch.setenv("HOME", str(made.home))
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "SANDBOX"):
        monkeypatch.delenv(name, raising=False)
    yield made
    made.close()


@pytest.fixture
def confinement():
    needs("bwrap")


@pytest.fixture
def sshd(world):
    server = Sshd(world.root / "sshd")
    yield server
    server.close()


@pytest.fixture(params=["base-url", "anthropic", "openai", "google", "openrouter"])
def provider(request, world):
    if request.param != "base-url":
        world.use_provider(request.param)
    return request.param
