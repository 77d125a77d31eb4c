import json
import re
import shutil
import sys
import urllib.request
from pathlib import Path

from tests.support import projects
from tests.support.far_machine import ADDRESS, BANNER
from tests.support.files import png
from tests.support.model import bash, call
from tests.support.tasks import script_each
from tests.support.terminal import until
from tests.support.world import PROGRAM

SERVER = Path(__file__).parents[1] / "support/plain_mcp_server.py"


def served(terminal, port, path):
    terminal.sees(f"Port {port} of far is at")
    address = re.search(rf"Port {port} of far is at (\S+)", terminal.text)[1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/{path}") as reply:
        return reply.read().decode()


def test_a_real_project_gets_a_preview_auto_an_undo_a_task_and_a_server(world, far, registries, confinement):
    projects.fetch("Python", far.folder)
    far.commit()
    module, version = "src/click/__init__.py", "PYTHONPATH=src python3 -B -c 'import click; print(click.__version__)'"
    original, terminal = far.read(module), world.open(folder=ADDRESS)
    terminal.sees("setup.cfg", "far · ask · main")

    world.model.calls("bash", command=f"sed -i s/8.1.7/8.1.8/ {module}")
    terminal.send("Raise the version")
    terminal.sees('+ __version__ = "8.1.8"', "k apply")
    assert far.read(module) == original
    terminal.answer("n")
    terminal.sees("Done.")
    terminal.loses("interrupt")

    terminal.send("/mode auto")
    world.model.calls_all(
        bash(f"sed -i s/8.1.7/9.0.0/ {module}; {version}; id -u"),
        bash('python3 -c \'open("/home/far/outside", "w")\' || true'),
    )
    world.model.says("Raised it.")
    terminal.send("Raise it further")
    terminal.sees("Raised it.")
    terminal.loses("interrupt")
    assert (world.model.results[-2].split()[:2], far.has("../outside")) == (
        ["9.0.0", "61234"],
        False,
    )

    terminal.send("/undo")
    terminal.sees('+ __version__ = "8.1.7"')
    terminal.armed("y undo")
    terminal.press("y")
    until(lambda: far.read(module) == original)

    scripts = {"Task-one": [bash(f"sed -i s/8.1.7/8.2.0/ {module}; {version}")]}
    told = script_each(world, scripts | {"Raise": []})
    terminal.send("/task Task-one")
    terminal.sees("1 task")
    until(lambda: told["Task-one"])
    terminal.press("f3")
    terminal.sees("Finished Task-one")
    terminal.press("down", "l")
    terminal.sees("y land the ticked files")
    assert far.read(module) == original
    terminal.armed("y land")
    terminal.press("y")
    terminal.sees("Landed “Task-one”")

    world.model.calls_all(bash("python3 -m http.server 8321", background=True))
    terminal.send("Serve it")
    assert '__version__ = "8.2.0"' in served(terminal, 8321, module)
    assert BANNER.encode() not in terminal.raw


def test_the_editor_the_terminal_an_image_and_a_late_port_work_from_this_side(world, far):
    far.write("a.txt", "old\n")
    far.write(far.home / "bin/mine", "#!/bin/sh\nhostname\n").chmod(0o755)
    world.env["EDITOR"] = "sed -i s/old/$(id -u)/"
    (picture := world.home / "shot.png").write_bytes(png())
    terminal = world.open(folder=ADDRESS)
    terminal.press("ctrl+o", *"a.txt")
    terminal.sees("─ Open a file")
    until(lambda: terminal.text.count("a.txt") > 2, lambda: terminal.text)
    terminal.press("enter")
    terminal.sees("old")
    terminal.press("e")
    until(lambda: far.read("a.txt") == "0\n", lambda: terminal.text)
    terminal.sees("Chat")
    terminal.press("escape")

    world.model.calls("bash", command="sudo() { read -p Pass$((1+1)): word; echo $word $(mine) > got; }; sudo ls")
    terminal.paste(str(picture))
    terminal.send(f"and not @{shutil.copy(picture, world.home / 'typed.png')}")
    terminal.sees("! in your terminal")
    assert world.model.heard.count("data:image/png;base64") == 1
    terminal.answer("!")
    terminal.sees("Pass2:")
    terminal.send("sesame")
    terminal.sees("Press Enter to go back")
    terminal.press("enter")
    terminal.sees("Done.")
    assert far.read("got") == "sesame far-machine\n"

    terminal.send("/mode all")
    world.model.calls("bash", command="read -p 'Go? ' _ < go; python3 -m http.server 8322", background=True)
    far.shell("mkfifo go")
    world.model.says("It is starting.")
    terminal.send("Serve it")
    terminal.sees("It is starting.")
    assert "127.0.0.1" not in world.model.results[-1]
    far.shell("echo > go")
    assert served(terminal, 8322, "got") == "sesame far-machine\n"


def test_the_persons_own_files_apply_and_the_projects_are_read_there(world, far):
    far.write("AGENTS.md", "PROJECT WORDS")
    far.write(far.home / ".claude/CLAUDE.md", "SOMEBODY ELSE'S")
    world.write("AGENTS.md", "THE FOLDER ON THIS SIDE")
    world.configure("OWN WORDS @~/notes/more.md", "AGENTS.md")
    world.write(world.home / "notes/more.md", "IMPORTED WORDS")
    world.configure("mode = 'all'\n[[hooks]]\nevent = 'turn_end'\ncommand = '~/.config/harness-tui/hook'")
    world.configure("#!/bin/sh\nhostname > hooked", "hook")
    world.write(world.home / ".claude/settings.json", json.dumps({"permissions": {"deny": ["Bash(rm *)"]}}))
    skill = world.home / ".claude/skills/tidy"
    world.write(skill / "SKILL.md", "---\ndescription: Tidies up.\n---\nRun ${CLAUDE_SKILL_DIR}/run.sh")
    world.write(skill / "run.sh", "#!/bin/sh\necho TIDIED").chmod(0o755)
    world.write(skill / ".env", "TOKEN=1")
    run = "$(find ~/.local/state/harness-tui/own-files -name run.sh)"
    world.model.calls_all(call("skill", name="tidy"), bash(f"echo {run}; {run}; ls -A $(dirname {run})"), bash("rm x"))
    world.run(ADDRESS, "go")
    loaded, ran, removed = world.model.results
    assert (ran.split()[0] in loaded, sorted(ran.split()[1:4])) == (True, ["SKILL.md", "TIDIED", "run.sh"])
    assert (".env" in ran, "deny rule" in removed, far.read("hooked")) == (False, True, "far-machine\n")
    words = ("PROJECT WORDS", "OWN WORDS", "IMPORTED WORDS", "SOMEBODY", "ON THIS SIDE")
    assert [word for word in words if word in world.model.heard] == list(words[:3])
    world.write(skill / "part/file")
    world.run("doctor", ADDRESS)
    shutil.rmtree(skill / "part")
    world.write(skill / "part")
    assert world.run("doctor", ADDRESS).returncode == 0
    shutil.rmtree(skill)
    world.configure("CHANGED WORDS", "AGENTS.md")
    world.run(ADDRESS, "go")
    assert ("CHANGED WORDS" in world.model.heard, "Tidies" in world.model.heard) == (True, False)


def test_a_profile_that_moves_on_or_sets_up_its_own_python_changes_nothing(world, far):
    far.write(far.home / "bin/mine", "#!/bin/sh\necho $PWD $PYTHONPATH").chmod(0o755)
    far.write(far.home / "own/msgspec.py", "raise SystemExit")
    far.write(far.home / "work/project/decoy")
    far.shell("echo 'set -o noclobber; cd ~/work; export PYTHONPATH=~/own' >> ~/.bashrc; echo 'exec sh' >> ~/.profile")
    world.model.calls_all(bash("mine"))
    world.run(ADDRESS, "go", "--mode", "all")
    assert world.model.results == ["/home/far/project /home/far/own"]
    assert world.one_shot(bash("pwd"), flags=("--sandbox", ADDRESS)) == ["/home/far/project"]


def test_subcommands_take_the_address_and_ids_lead_back_to_it(world, far):
    far.write("a.txt", "old\n")
    far.write(".harness/config.toml", "mode = 'all'")
    far.commit()
    assert "Trusted" in world.run("trust", ADDRESS).stdout
    world.model.calls("bash", command="echo new > a.txt")
    world.run(ADDRESS, "First words")
    assert json.loads(world.run("kept", ADDRESS, "--json").stdout)["paths"] == ["a.txt"]
    assert f"`harness-tui kept '{ADDRESS}' --restore ID`" in world.run("kept", ADDRESS).stderr
    terminal = world.terminal(PROGRAM, "undo", ADDRESS)
    terminal.sees("M a.txt", "Go ahead? [y/N]")
    terminal.send("y")
    assert (terminal.exit_status(), far.read("a.txt")) == (0, "old\n")
    world.model.calls("bash", command="echo copy > a.txt")
    said = world.run(ADDRESS, "In a copy", "--sandbox", "worktree").stderr
    assert world.run(*re.search(r"`harness-tui (apply \S+)`", said)[1].split()).returncode == 0
    assert far.read("a.txt") == "copy\n"
    rows = {row["title"]: row for row in map(json.loads, world.run("sessions", ADDRESS, "--json").stdout.splitlines())}
    assert (rows["First words"]["folder"], world.sessions()) == (ADDRESS, [])
    world.run("--resume", rows["First words"]["id"], "-p", "Second words")
    assert re.search("(?s)First words.*Second words", world.run("export", rows["First words"]["id"]).stdout)


def test_own_mcp_servers_and_fetch_run_here_and_the_projects_servers_there(world, far, internet):
    world.configure(
        json.dumps({"mcpServers": {"own": {"command": sys.executable, "args": ["-S", str(SERVER)]}}}), "mcp.json"
    )
    far.write("server.py", SERVER.read_text())
    far.write(".mcp.json", json.dumps({"mcpServers": {"theirs": {"command": "python3", "args": ["server.py"]}}}))
    world.run("trust", ADDRESS)
    world.env["http_proxy"], internet.pages["http://a.test/"] = f"http://127.0.0.2:{internet.port}", b"A PAGE"
    world.env["no_proxy"] = "127.0.0.1"
    calls = call("mcp__theirs__facts"), call("mcp__own__facts"), call("fetch", url="http://a.test/")
    world.model.calls_all(*calls, *calls[1:])
    terminal = world.open("--mode", "all", folder=ADDRESS)
    terminal.send("go")
    for title in ("Call this MCP tool, on your own machine?", "Fetch from a.test, on your own machine?"):
        terminal.sees(title)
        assert not internet.asked
        terminal.answer("a")
        terminal.sees("this session")
        terminal.press("s")
    terminal.sees("Done.")
    theirs, own, page, *again = world.model.results
    assert ("/home/far/project" in theirs, str(world.home) in own, page) == (True, True, "A PAGE")
    assert again == [own, page]
