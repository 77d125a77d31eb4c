import contextlib
import json
import os
import shutil
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.confinement.options import SandboxOptions
from harness_tui.sandbox.remote.channel import Framer
from harness_tui.sandbox.remote.container import ContainerSandbox
from harness_tui.sandbox.remote.scripts import parse_stats
from harness_tui.sandbox.remote.ssh import SshSandbox
from tests.support.model import call
from tests.support.sandboxes import on
from tests.support.servers import Sshd
from tests.support.terminal import until
from tests.support.world import PROGRAM, alive


@on("ssh", "container", "k8s")
def test_tree_viewer_marks_approval_and_undo_work(world, spec, program):
    world.write("a.txt", "old\n")
    world.model.calls("bash", command="sed -i s/old/new/ a.txt")
    terminal = world.open()
    terminal.sees("a.txt")
    terminal.send("go")
    terminal.sees("Prediction: 1 changed", "No preview: commands run")
    terminal.answer("y")
    terminal.sees("Done.", "1 changed", "- old", "+ new")
    terminal.loses("interrupt")
    terminal.send("/undo")
    terminal.sees("y undo")
    terminal.press("y")
    terminal.sees("You undid", "1  old")
    terminal.send("!(setsid sh -c 'sleep 1; touch later' >/dev/null 2>&1 &); sleep 0.3")
    terminal.sees("  later")


@on("ssh")
def test_a_broken_connection_reconnects_and_never_repeats_a_command(world, spec, sshd, program):
    world.model.calls("bash", command="echo x >> count; sleep 5")
    terminal = world.open("--mode", "all")
    terminal.send("go")
    until(lambda: world.has("count"))
    sshd.relay.cut()
    terminal.sees("disconnected", "may have run", "Done.")
    world.write("made-meanwhile")
    sshd.relay.accepting = True
    terminal.sees("made-meanwhile")
    terminal.loses("disconnected")
    assert world.read("count") == "x\n"


@on("ssh")
def test_a_job_ends_when_its_connection_breaks_or_its_session_is_killed(world, spec, sshd, program):
    def start(name):
        world.model.calls(
            "bash", command=f"sh -c 'echo $$ > {name}; printf ready:; exec sleep 999'; :", background=True
        )
        world.model.says(f"Started {name}.")
        terminal.send("go")
        terminal.sees(f"Started {name}.", "1 job")
        return until(lambda: world.has(name) and world.read(name).strip())

    terminal = world.open("--mode", "all")
    job = start("first")
    assert alive(job)
    sshd.relay.cut()
    until(lambda: not alive(job))
    terminal.loses("1 job")
    sshd.relay.accepting = True
    terminal.loses("disconnected")
    job = start("second")
    terminal.close()
    world.kill_session()
    until(lambda: not alive(job))


def test_ssh_asks_about_a_host_key_and_a_passphrase_before_the_screen_opens(world, program):
    sshd = Sshd(world.root / "sshd", passphrase="sesame")
    sshd.known_hosts.write_text("")
    world.write("remote.txt")
    world.env |= {"PATH": f"{sshd.path}:{world.env['PATH']}", "SANDBOX": f"ssh://box{world.folder}"}
    try:
        assert "Host key verification failed" in world.run(".", "go").stderr
        terminal = world.terminal(PROGRAM, ".")
        terminal.sees("continue connecting")
        terminal.send("yes")
        terminal.sees("passphrase")
        terminal.send("sesame")
        terminal.sees("remote.txt", "ssh · ask")
    finally:
        sshd.close()


def test_ssh_goes_through_the_jump_host_in_the_persons_config(world, sshd):
    world.write("remote.txt", "far away")
    config = sshd.folder / "ssh_config"
    config.write_text(config.read_text().replace("Host box", "Host far\nProxyJump box\nHost box far"))
    world.env |= {"PATH": f"{sshd.path}:{world.env['PATH']}", "SANDBOX": f"ssh://far{world.folder}"}
    assert world.results(call("read", path="remote.txt")) == ["1\tfar away"]
    assert (sshd.folder / "log").read_text().count("Accepted publickey") == 2


@on("container", "k8s")
def test_no_secret_is_uploaded_and_nothing_is_privileged(world, spec):
    world.write("open.txt", "PLANTED in the open")
    world.write(".gitignore", "ignored*\n")
    world.commit()
    for name in (".env", "sub/.env.local", "id_ed25519", "ignored.txt", "ignored/a", ".aws/config"):
        world.write(name, "PLANTED")
    world.write("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nPLANTEDPLANTEDPLANTEDPLANTED\n")
    world.shell("git remote add origin https://me:PLANTED@example.com/x; echo PLANTED > .git/FETCH_HEAD")
    world.env |= {"MY_SETTING": "PLANTED", "ftp_proxy": "http://me:PLANTED@example.com"}
    search = "grep -rl PLANT[E]D /tmp/workspace; cat /proc/*/environ | grep -c PLANT[E]D; ls .git/HEAD"
    limits = "grep -E 'CapEff|NoNewPrivs' /proc/self/status; ls /run/secrets/kubernetes.io /var/run/secrets 2>/dev/null"
    found, status, devices = world.results(
        *(call("bash", command=c) for c in (search, f"{limits}; :", "ls /sys/class/net"))
    )
    assert found == "/tmp/workspace/open.txt\n0\n.git/HEAD"
    assert status.split() == ["CapEff:", "0000000000000000", "NoNewPrivs:", "1"]
    assert spec.startswith("k8s") or devices == "lo"


def remote(world):
    return json.loads(next(world.state.glob("sessions/*/sandbox/remote.json")).read_text())


@on("container", "k8s")
def test_resuming_finds_the_same_sandbox_or_rebuilds_it_from_the_snapshot(world, spec, podman, request, program):
    def lose(name):
        if spec.startswith("k8s"):
            pod = json.loads((cluster := request.getfixturevalue("cluster"))("get", "pod", name, "-o", "json"))["spec"]
            assert (pod["activeDeadlineSeconds"], pod["containers"][0]["resources"]["limits"]["memory"]) == (
                14400,
                "2Gi",
            )
            cluster("delete", "pod", name, "--wait=false")
        else:
            assert (
                podman("inspect", name, "--format", "{{.HostConfig.Memory}} {{.HostConfig.CpuQuota}}")
                == "2147483648 200000\n"
            )
            podman("rm", "--force", "--time=0", name)

    world.write("gone")
    world.model.calls("bash", command="echo work > made; rm gone; echo same > /tmp/mark")
    terminal = world.open("--mode", "all")
    terminal.sees("expires in 3 h")
    terminal.send("go")
    terminal.sees("Done.")
    terminal.loses("interrupt")
    terminal.close()
    world.kill_session()
    look = call("bash", command="ls; cat /tmp/mark 2>/dev/null; :")
    assert world.one_shot(look, flags=["--continue"]) == ["made\nsame"]
    lose(remote(world)["name"])
    terminal = world.open("--continue")
    terminal.send("/snapshot")
    terminal.sees("Saved 2 changed paths")
    terminal.send("/apply")
    terminal.sees("[x] A made", "[x] D gone")
    terminal.press("y")
    terminal.sees("You applied")
    assert (world.read("made"), world.has("gone")) == ("work\n", False)
    terminal.press("ctrl+q")
    assert terminal.exit_status() == 0
    assert not list(world.state.glob("sessions/*/sandbox"))


@on("container", "k8s")
def test_a_sandbox_expires_by_itself_and_its_work_is_saved_first(world, spec, podman, request, program):
    def is_running(name):
        if spec.startswith("container"):
            return name in podman("ps", "--all")
        return request.getfixturevalue("cluster")("get", "pod", name, "-o", "jsonpath={.status.phase}") == "Running"

    world.configure(f"[container]\nlifetime_minutes = {0.4 if spec.startswith('k8s') else 0.2}")
    terminal = world.open()
    terminal.send("!echo work > made; sleep 999")
    terminal.sees("about to expire")
    until(lambda: "made" in remote(world)["work"])
    terminal.close()
    world.kill_session()
    until(lambda: not is_running(remote(world)["name"]))
    assert time.time() >= remote(world)["expires_at"] - 1  # A cluster counts in whole seconds.
    world.configure("")
    (session,) = world.state.glob("sessions/*")
    assert world.results(call("read", path="made"), resume=session.name) == ["1\twork"]


@on("ssh", "container", "k8s")
def test_a_sandbox_that_cannot_start_says_why(world, spec, program):
    kind = spec.partition(":")[0]
    bad = {
        "ssh": ("ssh://box/no/such/folder", "does not exist"),
        "container": ("container:NOT AN IMAGE", "cannot start"),
        "k8s": ("k8s:NOT-AN-IMAGE", "InvalidImageName"),
    }
    done = world.run(".", "go", "--sandbox", bad[kind][0])
    assert (done.returncode, bad[kind][1] in done.stderr) == (1, True), done.stderr
    world.without_programs("ssh", "podman", "docker", "kubectl")
    assert "on PATH" in world.run(".", "go").stderr
    assert not list(world.state.glob("sessions/*/sandbox"))


@pytest.mark.parametrize("wrong", ["ssh://host", "ssh://-oProxyCommand=x/a", "ssh://h:port/a", "container:"])
def test_a_malformed_spec_is_wrong_usage(world, wrong, program):
    assert world.run(".", "go", "--sandbox", wrong).returncode == 2


@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from([b"@", b"@en", b"x", b"\n", b"1"])).map(b"".join), st.integers(0, 255))
    ),
    st.integers(1, 9),
)
def test_replies_are_parted_wherever_the_stream_is_cut(replies, size):
    stream, framer, found, output = b"".join(b"%s@end%03d" % reply for reply in replies), Framer(b"@end"), [], b""
    for start in range(0, len(stream), size):
        for piece in framer.feed(stream[start : start + size]):
            found, output = ([*found, (output, piece)], b"") if isinstance(piece, int) else (found, output + piece)
    assert found == replies


@given(
    st.lists(st.sampled_from(["\n//", "//", "81a4 ", "1 ", "-", "²", "9" * 5000]) | st.text(max_size=3)).map("".join)
)
def test_any_answer_from_the_far_side_parses(text):
    assert all(stat.size >= 0 for stat in parse_stats(text).values())


@pytest.mark.parametrize(("statuses", "chosen"), [((0, 0), "podman"), ((125, 0), "docker")])
async def test_of_two_engines_the_one_that_runs_is_chosen(world, monkeypatch, statuses, chosen):
    for engine, status in zip(("podman", "docker"), statuses, strict=True):
        world.write(world.root / "bin" / engine, f"#!/bin/sh\nexit {status}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(world.root / "bin"))
    sandbox = ContainerSandbox("image", str(world.folder), SandboxOptions(world.root / "sandbox", "name"))
    assert await sandbox.find_place() == chosen


def test_two_aliases_of_one_host_name_do_not_share_a_connection(world, sshd, monkeypatch):
    other = Sshd(world.root / "other")
    config = "".join(
        f"Host {alias}\nHostName localhost\nHostKeyAlias [127.0.0.1]:{server.relay.port}\n"
        f"ProxyCommand bash -c 'exec 3<>/dev/tcp/127.0.0.1/{server.relay.port}; cat <&3 & cat >&3; kill $!'\n"
        f"IdentityFile {server.folder}/user\nUserKnownHostsFile {server.known_hosts}\n"
        for alias, server in (("one", sshd), ("two", other))
    )
    (sshd.folder / "ssh_config").write_text(config)
    monkeypatch.setenv("PATH", f"{sshd.path}:{os.environ['PATH']}")
    argvs = [SshSandbox(f"ssh://{alias}/").spawn(["printenv", "HOME"]) for alias in ("one", "two")]
    with contextlib.closing(other):
        homes = [subprocess.run(argv, stdout=subprocess.PIPE, text=True).stdout.strip() for argv in argvs]
    assert homes == [str(sshd.folder), str(other.folder)]


@on("container")
def test_an_old_rootless_podman_starts_without_a_limit_on_processors_and_removes_it(world, spec, podman):
    old = f"""#!/bin/sh
case " $* " in
  *" --cpus "*) echo 'Error: OCI runtime error: the requested cgroup controller `cpu` is not available' >&2; exit 126;;
  " rm "*--time*) echo 'Error: unknown flag: --time' >&2; exit 125;;
esac
exec {shutil.which("podman")} "$@"
"""
    world.write("../programs/podman", old).chmod(0o755)
    world.env["PATH"] = f"{world.root}/programs:{world.env['PATH']}"
    session = world.session("all")
    name = remote(world)["name"]
    assert session.results(call("bash", command="echo up")) == ["up"]
    assert any("container.cpus is off" in note for note in session.notes)
    session.close()
    assert name not in podman("ps", "--all")
