"""The installed program on the barest machines."""

import shutil
import subprocess
from pathlib import Path

from tests.support import machines, projects
from tests.support.machines import NOBODY
from tests.support.model import bash, call, edit
from tests.support.terminal import until
from tests.support.world import PROGRAM


def test_previews_and_auto_need_no_privilege_no_bubblewrap_and_no_namespace(open_world, needs, program, registries):
    needs("make", "gcc", "npm")
    world = open_world
    no_namespaces = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    bare = [*machines.as_nobody(), *no_namespaces]
    assert subprocess.run([*bare, "unshare", "--user", "true"], capture_output=True).returncode
    projects.fetch("C", world.folder)
    world.write("tidy.sh", "sed -i s/LZ4/lz4/ README.md; rm NEWS")
    world.commit()
    world.without_programs("bwrap")
    subprocess.run(["chown", "-Rh", f"{NOBODY}:{NOBODY}", world.root], check=True)
    world.model.calls("bash", command="sh tidy.sh")
    terminal = world.terminal(*bare, PROGRAM, ".")
    terminal.sees("Chat")
    terminal.send("tidy up")
    terminal.sees("Offline preview: exit 0", "M README.md", "D NEWS")
    assert world.has("NEWS")
    terminal.answer("k")
    terminal.sees("Done.")
    assert (world.has("NEWS"), "LZ4 - " in world.read("README.md")) == (False, False)
    terminal.send("/mode auto")
    terminal.sees("runs offline, with less confinement")
    build = "make CFLAGS=-O0 lz4 && make CFLAGS=-O0 -C tests test-lz4-multiple test-lz4-testmode"
    world.model.calls("bash", command=f"({build}) > log 2>&1; echo $? $(id -u)", timeout=100)
    world.model.says("Built.")
    terminal.send("build and test")
    until(lambda: "Built." in terminal.text or "Asks because" in terminal.text, timeout=110)
    assert (world.model.results[-1], world.has("lz4")) == (f"0 {NOBODY}", True), terminal.text


def test_nothing_fails_for_want_of_a_linux_call(world, needs, program):
    needs("bwrap")
    without_proc = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/proc"]
    world.env["PYTHONPATH"] = str(Path(__file__).with_name("like_macos"))
    world.write("a.txt", "old\n")
    world.write("gone.txt")
    world.commit()
    doctor = subprocess.run([*without_proc, PROGRAM, "doctor"], env=world.env, capture_output=True, text=True)
    assert (doctor.stderr, "no  confinement  confinement needs Linux" in doctor.stdout) == ("", True)
    calls = [call("read", path="a.txt"), edit("a.txt", "old", "new"), bash("ls"), bash("rm gone.txt")]
    world.model.calls_all(*calls, bash("sleep 99", background=True), call("job", id=1, stop=True))
    terminal = world.terminal(*without_proc, PROGRAM, ".", "--mode", "auto")
    terminal.sees("still asks for commands")
    terminal.send("go")
    terminal.sees("D gone.txt", "No preview: confinement needs Linux")
    terminal.answer("y")
    terminal.sees("it runs in the background")
    terminal.answer("y")
    terminal.sees("Done.")
    assert (world.read("a.txt"), world.has("gone.txt"), "Error" in "".join(world.model.results)) == (
        "new\n",
        False,
        False,
    )
    world.write("saved.txt")
    terminal.sees("saved.txt")
    terminal.send("/undo")
    terminal.sees("A gone.txt", "Esc close")
    terminal.press("y")
    until(lambda: world.has("gone.txt") and world.read("a.txt") == "old\n", lambda: terminal.text)
