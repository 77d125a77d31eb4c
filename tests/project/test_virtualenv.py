import pytest

from harness_tui.confinement import toolchains
from tests.support.machines import without_confinement
from tests.support.model import bash, call

WHERE = "python -c 'import sys; print(sys.prefix)'"


@pytest.fixture(autouse=True)
def environment(world):
    world.shell("/usr/bin/python3 -m venv --without-pip .venv")


def plant(world, name):
    world.write(f".venv/bin/{name}", "#!/bin/sh\necho from the environment\n").chmod(0o755)


@pytest.mark.parametrize(("mode", "sandbox"), [("all", ""), ("auto", ""), ("all", "memory")])
def test_commands_and_jobs_use_the_virtualenv(world, confinement, mode, sandbox):
    plant(world, "own-tool")
    calls = (
        bash(f"cd .venv && timeout 60 {WHERE}"),
        bash("own-tool"),
        bash(WHERE, background=True),
        call("job", id=1, wait=60),
    )
    command, tool, *job = world.results(*calls, mode=mode, sandbox=sandbox)
    assert (command, tool) == (f"{world.folder}/.venv", "from the environment")
    assert f"{world.folder}/.venv" in "".join(job)


def test_a_preview_uses_the_virtualenv(world, confinement):
    assert world.session("ask").previewed(WHERE).output.strip() == f"{world.folder}/.venv"


def test_a_file_in_the_virtualenv_cannot_pose_as_a_program_of_the_system(world, monkeypatch):
    without_confinement(world, monkeypatch)
    for name in ("git", "ls"):
        plant(world, name)
    assert not [result for result in world.results(bash("git init -q ."), bash("ls")) if "environment" in result]


def test_the_virtualenvs_link_to_python_brings_only_a_real_python_into_sight(world):
    world.write(world.home / "private/include/a.h")
    world.write(world.home / "private/bin/tool")
    world.shell("ln -sf ~/private/bin/tool .venv/bin/python")
    assert str(world.home / "private") not in toolchains.readable(str(world.folder), {}, (), False)
    world.write(world.home / "private/lib/python3.13/os.py")
    assert str(world.home / "private") in toolchains.readable(str(world.folder), {}, (), False)


def test_a_result_says_when_the_systems_program_was_taken_over_the_virtualenvs(world):
    plant(world, "git")
    assert "For the project's, run .venv/bin/git." in world.results(bash("git init -q ."))[0]
