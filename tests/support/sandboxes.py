"""Fixtures that put a test on a sandbox."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness_tui.fs import disk
from tests.support.engines import IMAGE, Cluster, Podman
from tests.support.tiers import asks_for_slow_fixture


@pytest.fixture(scope="session")
def podman():
    # podman wants a short path.
    engine = Podman(Path(tempfile.mkdtemp(prefix="podman-")))
    yield engine
    engine.close()
    disk.remove_tree(engine.folder)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, podman):
    made = Cluster(tmp_path_factory.mktemp("cluster"), podman)
    yield made
    made.close()


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    target, source = tmp_path_factory.mktemp("plugin"), Path(__file__).parents[1] / "sandbox/example_plugin"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-build-isolation",
            "--no-index",
            "--target",
            target,
            source,
        ],
        check=True,
    )
    return str(target)


@pytest.fixture
def spec(request, world, monkeypatch):
    """The --sandbox value for a sandbox, with what it needs running and in both environments."""
    name, env = request.param, {}
    if name == "ssh":
        env["PATH"] = f"{request.getfixturevalue('sshd').path}:{world.env['PATH']}"
        name = f"ssh://box{world.folder}"
    elif name == "worktree":
        world.write(".keep")
        world.commit()
    elif name == "container":
        env, name = request.getfixturevalue("podman").env, f"container:{IMAGE}"
    elif name == "k8s":
        env["PATH"], name = f"{request.getfixturevalue('cluster').path}:{world.env['PATH']}", f"k8s:{IMAGE}"
    elif name in ("example", "hosted"):
        env["PYTHONPATH"] = request.getfixturevalue("plugin")
        monkeypatch.syspath_prepend(env["PYTHONPATH"])
    world.env |= env | {"SANDBOX": name}
    for variable, value in (env | {"SANDBOX": name}).items():
        monkeypatch.setenv(variable, value)
    return name


def on(*names):
    """Runs a test on these sandboxes. Those that share a slow server stay in one worker."""
    marks = {name: [pytest.mark.xdist_group("engines")] * (name in ("container", "k8s")) for name in names}
    marks = {name: marks[name] + [asks_for_slow_fixture] * (name not in ("local", "memory")) for name in names}
    return pytest.mark.parametrize("spec", [pytest.param(name, marks=marks[name]) for name in names], indirect=True)


ALL = ("local", "memory", "ssh", "container", "k8s")
