"""Where no listener can be had, `auto` confines as ever, and snapshots find the changes."""

import errno
import subprocess
import sys

import pytest

from harness_tui.confinement.linux import libc
from tests.support import machines
from tests.support.model import bash
from tests.support.servers import free_port
from tests.support.world import PROGRAM, git_state, tree

pytestmark = pytest.mark.usefixtures("confinement")
# Takes the one listener that a process can have, as WSL does, for a call that nothing makes.
WITH_A_LISTENER = """
import os, subprocess, sys
from harness_tui.confinement.linux import libc, seccomp
held = libc.listen_to_this_thread(seccomp._assemble({"msgrcv": [seccomp._HOLD]}))
sys.exit(subprocess.call(sys.argv[1:]))
"""


@pytest.fixture
def no_listener(monkeypatch):
    def taken(_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(libc, "listen_to_this_thread", taken)


def test_beside_a_real_listener_doctor_tells_the_truth_and_auto_asks_nothing(world, program):
    def run(*arguments):
        argv = [sys.executable, "-c", WITH_A_LISTENER, PROGRAM, *arguments]
        return subprocess.run(argv, cwd=world.folder, env=world.env, capture_output=True, text=True, input="")

    said = run("doctor").stdout
    assert ("ok  auto" in said, "no  write watch  snapshots" in said) == (True, True)
    world.write("s.sh", "echo made > a; echo > ~/outside")
    world.model.calls_all(bash("sh s.sh"))
    assert run(".", "go", "--mode", "auto").returncode == 0
    assert (world.read("a"), world.has("../home/outside"), "[Blocked: writing" in world.model.results[0]) == (
        "made\n",
        False,
        True,
    )
    assert (run("undo").returncode, world.has("a")) == (0, False)


def test_doctor_runs_a_command_as_auto_would(world, program):
    world.write("../programs/nsenter", "#!/bin/sh\necho 'nsenter: not permitted' >&2; exit 1").chmod(0o755)
    world.env["PATH"] = f"{world.root}/programs:{world.env['PATH']}"
    assert "no  auto         each command asks here, since nsenter: not permitted" in world.run("doctor").stdout


def test_undo_takes_back_files_and_a_commit(world, no_listener):
    world.write("a", "old")
    world.commit()
    before, session = (tree(world.folder, (".git",)), git_state(world.folder, world.env)), world.session("auto")
    assert session.results(bash("mv a b; echo new > c; git add -A; git commit -qm 2")) == ["(no output)"]
    assert session.restore("undo").complete
    assert (tree(world.folder, (".git",)), git_state(world.folder, world.env)) == before


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo evil > .envrc", "can make code run later"),
        ("echo new > locked/a", "deny rule"),
        ("rm many/*", "deletes 30 files"),
        ("git add -A", "blank file in place of a hidden file"),
        ("rm -rf .git/objects/*", "git's own store"),
        ("git config core.fsmonitor evil", "Blocked: writing"),
        ("echo evil > .git/hooks/pre-commit", "Blocked: writing"),
    ],
)
def test_what_the_watch_would_have_stopped_does_not_last(world, no_listener, script, said):
    world.configure('[rules]\ndeny = ["edit:locked/*"]')
    world.write("s.sh", script)
    world.shell("mkdir many locked; touch many/{1..30} locked/a")
    world.commit()
    world.write(".env", "PORT=4321")

    def state():
        return (
            tree(world.folder, (".git",)),
            git_state(world.folder, world.env),
            world.read(".git/config"),
            world.shell("git fsck --no-dangling; ls .git/hooks"),
        )

    before = state()
    assert said in world.results(bash("sh s.sh"), mode="auto")[0]
    assert state() == before


def test_a_switch_of_branch_is_no_mass_deletion(world, no_listener):
    world.write("a")
    world.commit()
    world.shell("git switch -qc more; touch f{1..30}; git add .; git commit -qm more")
    assert world.results(bash("git switch -q main"), mode="auto") == ["(no output)"]


def test_a_service_of_this_machine_asks_when_it_is_used(world, no_listener, site):
    session = world.session("auto")
    world.model.calls_all(bash("touch a"), *(bash(f"curl -sf 127.0.0.1:{site.port}/{page}") for page in ("", "other")))
    session.send()
    assert session.approval().rules == (f"net:127.0.0.1:{site.port}",)
    session.answer("yes")
    session.finish("no")
    assert (world.model.results[1], site.asked) == ("hello", ["/"])


def test_a_jobs_port_is_published(world, no_listener):
    port = free_port()
    (result,) = world.results(bash(f"python3 -m http.server {port}", background=True), mode="auto")
    assert "The person reaches it at" in result


@machines.on(machines.OVERLAY, machines.NO_OVERLAY)
def test_a_preview_works_under_a_deny_rule(world, machine, no_listener):
    world.configure('[rules]\ndeny = ["file:private/*"]')
    assert world.session("ask").previewed("sh -c 'touch a'").state == "complete"


INTERRUPTED = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.00005, 0.00005)
try:
    for _ in range(5000): os.mkdir("made"); os.rmdir("made")
finally:
    signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_a_command_that_the_watch_has_failed_does_without_it_and_git_is_still_judged(world):
    world.write("s.py", INTERRUPTED)
    world.write(".env", "PORT=4321")
    world.commit()
    world.write("s.sh", f"rm -rf made; {sys.executable} -S s.py")
    session = world.session("auto")
    first, second = session.results(*[bash("sh s.sh")] * 2)
    assert ("InterruptedError" in first, "does without the watch" in first, second) == (True, True, "(no output)")
    world.write("s.sh", "git show HEAD:.env")
    assert "could show .env" in session.results(bash("sh s.sh"))[0]


def test_output_alone_never_turns_the_watch_off(world):
    world.write("s.sh", "echo 'Interrupted system call'; echo > ~/outside")
    results = world.results(*[bash("sh s.sh")] * 2, mode="auto")
    assert all("Blocked, outside the workspace: writing ~/outside" in result for result in results)


@pytest.mark.parametrize(
    ("script", "asks"),
    [("", False), ("git -C sub config core.fsmonitor evil", True), ("echo evil > sub/.git/hooks/pre-commit", True)],
)
def test_a_new_repository_is_judged_by_its_settings_and_hooks(world, no_listener, script, asks):
    world.write("s.sh", f"git init -q sub; {script}")
    assert ("can make code run later" in world.results(bash("sh s.sh"), mode="auto")[0]) == asks


def test_a_protected_file_in_the_repository_above_is_rolled_back(world, no_listener):
    world.write("package/s.sh", "echo /tmp > ../.git/commondir")
    world.commit()
    world.folder /= "package"
    assert (
        "can make code run later" in world.results(bash("sh s.sh"), mode="auto")[0],
        world.has("../.git/commondir"),
    ) == (True, False)
