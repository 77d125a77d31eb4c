"""Several tasks at once, each in a process of its own, from the screen."""

import os
import re
import signal
import threading
import urllib.request
from typing import NamedTuple

import pytest

from harness_tui.store import board
from tests.support import projects
from tests.support.model import Reply, bash, call
from tests.support.sandboxes import on
from tests.support.tasks import LINES, leftovers, script_each, task
from tests.support.terminal import until
from tests.support.world import PROGRAM

PORT = 8123


class Real(NamedTuple):
    install: object
    file: str
    line: str  # Takes a name and a value.
    test: str  # Runs the project's tests, and prints the value of a name.


REAL = {
    "Python": Real(
        projects.small_python,
        "idna/__init__.py",
        '{} = "{}"',
        "cd tests && python -I -m unittest discover -q -p test_idna.py 2>&1 | tail -1; "
        "python -Ic 'import idna; print(idna.{})'",
    ),
    "Node": Real(
        projects.small_node,
        "index.js",
        'process.{} = "{}";',
        "npx tape 'test/*.js' | grep -x '# ok' | tr -d '# ' | tr a-z A-Z; node -p 'require(\"./\"), process.{}'",
    ),
}


def cards(world):
    return {card.title: card for card in board.cards(str(world.folder)) if card.is_task}


def choose(screen, title, key):
    """On the board."""
    screen.press("f3")
    screen.sees("keep branch", title)
    screen.press(*["up"] * 4, *["down"] * (sorted(cards_on(screen), key=screen.text.index).index(title) + 1), key)
    screen.loses("keep branch")


def cards_on(screen):
    return re.findall(r"(?<=  )Task-\w+", screen.text.partition("─ Tasks")[2])


@pytest.mark.parametrize("name", REAL)
def test_three_tasks_test_and_serve_their_own_change_two_land_and_one_is_resolved(world, confinement, name, needs):
    needs("npm")
    real, together = REAL[name], threading.Barrier(3)
    real.install(world.folder)
    world.commit()

    def steps(variable, value, where):
        def once_all_serve(request):
            together.wait(100)
            return bash(
                f"curl -s --retry 50 --retry-connrefused --retry-delay 1 localhost:{PORT}/{real.file} | grep -c {value}"
            )

        return [
            bash(f"sed -i '{where} {real.line.format(variable, value)}' {real.file}"),
            bash(real.test.format(variable), timeout=100),
            bash(f"python3 -m http.server {PORT}", background=True),
            once_all_serve,
        ]

    def resolve(request):
        is_asked = "Resolve these conflicts" in str(request["messages"][-2:])
        return bash(f"sed -i '/^[<=>]\\{{7\\}}/d' {real.file}") if is_asked else None

    told = script_each(
        world,
        {
            "Task-one": steps("first", "from_one", "1a"),
            "Task-two": steps("last", "from_two", "$a"),
            "Task-three": [*steps("third", "from_three", "$a"), resolve],
        },
    )
    screen = world.screen("auto")
    for title in told:
        screen.send(f"/task {title}")
    screen.session.until(
        lambda: [card.outcome for card in cards(world).values()] == ["done"] * 3, lambda: cards(world), 120
    )
    for title, (_, tested, _, served) in told.items():
        assert (tested, served) == (f"OK\nfrom_{title[5:]}", "1")
    ports = screen.session.until(lambda: all(c.ports for c in cards(world).values()) and cards(world))
    for title, card in ports.items():
        with urllib.request.urlopen(f"http://127.0.0.1:{card.ports[0]}/{real.file}") as reply:
            assert re.findall(r"from_(?:one|two|three)", reply.read().decode()) == [f"from_{title[5:]}"]
    assert PORT not in {card.ports[0] for card in ports.values()}
    assert not any("appeared while" in log.read_text() for log in world.state.glob("sessions/*/log.jsonl"))
    screen.press("f3")
    screen.sees(*(f":{card.ports[0]}  +1 −0" for card in ports.values()), "✓ done", "task/task-one")
    screen.press("escape")
    for title in ("Task-one", "Task-two"):
        choose(screen, title, "l")
        screen.sees("y land the ticked files")
        screen.press("y")
        screen.sees(f"Landed “{title}”")
    choose(screen, "Task-three", "l")
    screen.sees("Nothing lands while there is a conflict")
    assert "from_three" not in world.read(real.file)
    screen.press("h")
    screen.session.until(lambda: len(told["Task-three"]) == 5 and cards(world)["Task-three"].state == "idle")
    screen.loses("interrupt")
    screen.send("/land")
    screen.sees("y land the ticked files")
    screen.press("y")
    screen.sees("Landed “Task-three”")
    assert re.findall(r"from_(?:one|two|three)|<<<", world.read(real.file)) == ["from_one", "from_three", "from_two"]
    assert (leftovers(world), cards(world)) == ([], {})
    until(lambda: not world.session_pids())


def test_after_a_new_login_the_board_has_every_task_and_an_approval_is_answered(world, sshd, confinement, program):
    world.write("a.txt", LINES)
    world.commit()
    go_on = threading.Event()
    script_each(
        world,
        {
            "Task-one": [bash("sh -c 'echo one > one'")],
            "Task-two": [lambda _: go_on.wait(120) and bash("sh -c 'echo two > two'")],
            "Task-three": [call("write", path="three", content="three\n"), bash("sleep 999", timeout=999)],
        },
    )
    terminal = sshd.login(world, PROGRAM, ".")
    terminal.sees("Chat")
    for message in ("/task Task-one", "/task Task-two", "/task --mode auto Task-three"):
        terminal.send(message)
    terminal.sees("1 waiting (Ctrl+N)", "3 tasks")
    assert b"\x07\x1b]9;harness-tui: Task-one" in terminal.raw
    terminal.process.kill()
    terminal = sshd.login(world, PROGRAM, ".")
    terminal.sees("3 tasks")
    terminal.press("f3")
    terminal.sees("? waiting  Task-one", "● working  Task-two", "● working  Task-three", "bash sleep 999", "+1 −0")
    assert sorted(row["state"] for row in world.sessions()) == ["waiting", "working", "working"]
    terminal.press("enter")
    terminal.sees("Task · Task-one", "A one")
    terminal.answer("y")
    terminal.sees("Finished Task-one.", "one", "Files · 1 changed")
    terminal.type("my draft")
    go_on.set()
    terminal.sees("1 waiting")
    terminal.press("ctrl+n")
    terminal.sees("Task · Task-two", "A two")
    terminal.answer("y")
    terminal.sees("Finished Task-two.", "Ctrl+N goes back")
    assert "my draft" not in terminal.text
    terminal.press("ctrl+n")
    terminal.sees("Task · Task-one", "my draft")
    terminal.press("ctrl+q")
    terminal.sees("The board keeps 3 tasks")
    for pid in world.session_pids():  # As a restart of the machine would.
        os.kill(pid, signal.SIGKILL)
    until(lambda: not world.session_pids())
    rows = {row["title"]: row for row in world.sessions()}
    assert {row["state"] for row in rows.values()} == {"ended"}
    assert (world.run("apply", rows["Task-three"]["id"]).returncode, world.read("three")) == (0, "three\n")


@on("k8s")
def test_two_tasks_run_in_pods_and_land(world, spec, cluster):
    world.write("a.txt", LINES)
    world.commit()
    del world.env["SANDBOX"]
    told = script_each(world, {f"Task-{n}": [bash(f"sed -i s/{n}/task/ a.txt; hostname")] for n in (1, 9)})
    screen = world.screen("all")
    for title in told:
        screen.send(f"/task --sandbox {spec} {title}")
    screen.session.until(lambda: [card.outcome for card in cards(world).values()] == ["done"] * 2, timeout=120)
    assert len({pod for (pod,) in told.values() if pod.startswith("harness-")}) == 2
    for title in told:
        choose(screen, title, "l")
        screen.sees("y land the ticked files")
        screen.press("y")
        screen.sees(f"Landed “{title}”")
    assert (world.read("a.txt"), cards(world)) == (LINES.replace("1", "task").replace("9", "task"), {})


def test_a_task_that_cannot_start_gives_its_message_back(world):
    world.without_programs("podman", "docker")
    screen = world.screen()
    screen.send("/task --sandbox container:none Fix it")
    screen.sees("The task did not start")
    assert (screen.app.bench.composer.value, cards(world)) == ("/task --sandbox container:none Fix it", {})


def with_a_done_task(world):
    world.write("a.txt")
    world.commit()
    script_each(world, {"Task-one": [call("write", path="made", content="x")]})
    screen = world.screen("edit")
    screen.send("/task Task-one")
    screen.sees("Done: Task-one")
    return screen


def test_dropping_a_task_asks_first_and_backs_up_its_files(world, confinement, program):
    screen = with_a_done_task(world)
    choose(screen, "Task-one", "x")
    screen.sees("Drop this task?")
    screen.press("y")
    screen.session.until(lambda: not leftovers(world))
    assert (world.has("made"), [entry["paths"] for entry in world.backups()]) == (False, [["made"]])


def test_a_task_whose_check_fails_can_be_landed_anyway(world, confinement, program):
    world.configure("check_command = 'echo broken; false'")
    screen = with_a_done_task(world)
    choose(screen, "Task-one", "l")
    screen.sees("The check fails on the merged result", "broken")
    screen.press("l")
    screen.sees("the check FAILED", "y land the ticked files")
    screen.press("y")
    screen.sees("Landed “Task-one”")
    assert (world.read("made"), leftovers(world)) == ("x", [])


def test_one_key_tours_the_open_approvals_which_say_where_they_act(world, confinement):
    world.write("a.txt")
    world.commit()
    script_each(world, {name: [call("write", path=".env", content="x")] for name in ("Task-one", "Task-two", "Own")})
    screen = world.screen()
    for number, name in enumerate(("Task-one", "Task-two"), 1):
        screen.send(f"/task {name}")
        screen.sees(f"{number} waiting")
    screen.send("Own")
    screen.sees("? · in your own folder")
    for place in ("the copy of “Task-one”", "the copy of “Task-two”", "your own folder"):
        screen.press("ctrl+n")
        screen.sees(f"? · in {place}")
    screen.press("f3")
    screen.sees("keep branch")
    screen.press("end", "l")
    screen.sees("That task is still at work")


def test_a_task_that_is_landed_from_elsewhere_says_so_and_hands_back_its_draft(world, confinement, program):
    screen = with_a_done_task(world)
    choose(screen, "Task-one", "enter")
    screen.sees("Finished Task-one.")
    screen.paste("my draft")
    screen.sees("my draft")
    assert world.run("apply", cards(world)["Task-one"].id).returncode == 0
    screen.sees("was ended from elsewhere", "my draft")


def test_continue_does_not_open_a_task(world, confinement, program):
    world.model.says("Answered.")
    session = task(world)
    session.turn()
    session.close(discard=False)
    world.open("--continue").sees("Say what to do", "1 task (F3)")


def test_n_starts_a_task_before_any_session_has_written_its_card(world, monkeypatch):
    monkeypatch.setattr("harness_tui.store.board.write", lambda folder, card: None)
    screen = world.screen()
    screen.press("f3", "n")
    screen.sees("What is the task?")


def test_the_board_shows_the_chosen_tasks_words_and_changes_and_stays_open(world, program):
    world.write("a.txt", LINES)
    world.commit()
    world.model.script += [Reply(calls=[bash("echo more >> a.txt")]), Reply("## Summary\n\n- Added **one** `line`")]
    terminal = world.open("--mode", "all")
    terminal.press("f3", "n")
    terminal.sees("What is the task?")
    terminal.send("Extend it")
    terminal.sees("✓ done")
    terminal.press("down")
    terminal.sees("Latest words", "• Added one line", "1 changed file", "M a.txt  +1 −0")
    assert [mark in terminal.text for mark in ("**", "##", "`", "Chat")] == [False] * 4


def test_three_tasks_land_in_three_ways_as_if_one_person_had_done_the_work(world, confinement, needs):
    needs("npm")
    projects.small_node(world.folder)
    world.commit()
    world.shell("echo '// mine' >> index.js; echo mine > notes.md")
    mine, test = world.shell("git diff; git status -s").partition("@@")[2], "npx tape 'test/*.js' | grep -x '# ok'"
    commit = "sed -i '{}' index.js && " + test + " && git add -A && git commit -qm '{}'"
    script_each(
        world,
        {
            "Task-one": [bash(commit.format("1c // one", "Say one")), bash(commit.format("20a // more", "Say more"))],
            "Task-two": [bash(commit.format("1c // two", "Say two"))],
            "Task-three": [bash("npm pkg set devDependencies.tape=^4.13.0 && git commit -qam Loosen")],
        },
    )
    screen = world.screen("auto")
    for title in ("Task-one", "Task-two", "Task-three"):
        screen.send(f"/task {title}")
    screen.session.until(lambda: [card.outcome for card in cards(world).values()] == ["done"] * 3, timeout=120)
    choose(screen, "Task-one", "l")
    screen.sees("c land its 2 commits", "“Say one”, “Say more”")
    screen.press("c")
    screen.sees("Landed “Task-one” with commits")
    choose(screen, "Task-two", "l")
    screen.sees("r resolve it here")
    screen.press("r")
    screen.sees("Conflict 1 of 1 · index.js:1", "// one", "'use strict';", "// two")
    screen.press("b")
    screen.sees("s land as one commit")
    world.model.says("Say two as well")
    screen.press("s")
    screen.sees("Land as one commit on main", "Say two as well")
    screen.press("enter")
    screen.sees("Landed “Task-two” with commits")
    assert (
        world.shell("git log --format='%an: %s'")
        == "t: Say two as well\nt: Say more\nt: Say one\nt@example.com: start\n"
    )
    assert world.shell("git show HEAD:index.js").startswith("// one\n// two\n")
    assert world.shell("git diff; git status -s").rpartition("@@")[2] == mine.rpartition("@@")[2]
    choose(screen, "Task-three", "l")
    screen.sees("y land the ticked files")
    screen.press("y")
    screen.sees("Install the dependencies?", "npm install")
    screen.press("escape")
    screen.sees("Landed “Task-three” as uncommitted changes", "stay within reach as tasks/task-three")
    assert (world.shell("git status -s"), leftovers(world)) == (" M index.js\n M package.json\n?? notes.md\n", [])


def test_a_conflict_is_edited_in_the_persons_editor(world, confinement, program):
    world.write("a.txt", LINES)
    world.commit()
    world.one_shot(bash("sed -i 's/1/task/; s/9/task/' a.txt"), flags=["--sandbox", "worktree"])
    world.shell("sed -i 's/1/mine/; s/9/mine/' a.txt")
    world.env["EDITOR"] = "sed -i -n '/line 1/s/$/ edited/p'"
    terminal = world.open("--resume", world.sessions()[0]["id"])
    terminal.send("/land")
    for seen, key in ("r resolve", "r"), ("Conflict 1 of 2", "e"), ("Conflict 2 of 2", "t"), ("y land the", "y"):
        terminal.sees(seen)
        terminal.press(key)
    terminal.sees("Landed “go”")
    assert world.read("a.txt") == LINES.replace("1", "1 edited").replace("9", "task")
