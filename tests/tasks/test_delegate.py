"""Subagents that write. Each is a real process, and reaches the scripted model over HTTP."""

import json
import os
import signal
import threading

import pytest

from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Rule
from harness_tui.store import board, catalog
from tests.support.model import Reply, bash, call, edit
from tests.support.sandboxes import on
from tests.support.tasks import LINES, leftovers, script_each, task
from tests.support.terminal import until
from tests.support.world import running, tree


@pytest.fixture(autouse=True)
def project(world, program):
    world.write("a.txt", LINES)
    world.commit()


def delegate(name, **more):
    return call("delegate", task=name, **more)


def subagents(world):
    return [card for card in board.cards(str(world.folder)) if card.parent]


def after(gate, step):
    return lambda _: gate.wait(100) is not False and step


def start(world, session, scripts, *names):
    """The parent's first reply delegates those, or else all, of the scripts."""
    told = script_each(world, {"go": [], **scripts})
    world.model.calls_all(*map(delegate, names or scripts))
    session.send()
    return told


def test_two_run_side_by_side_on_the_board_and_one_undo_takes_both_back(world):
    world.write("a.txt", LINES.replace("line 5", "mine"))
    before, together, session = tree(world.folder, skip=(".git",)), threading.Barrier(3), world.session("all")
    told = start(
        world,
        session,
        {
            "Part-one": [
                after(together, edit("a.txt", "line 1", "one")),
                bash("grep -c mine a.txt"),
            ],
            "Part-two": [after(together, bash("sed -i 's/line 9/two/' a.txt; mkdir d; printf '\\0\\377' > d/b"))],
        },
    )
    session.until(lambda: together.n_waiting == 2)
    assert sorted((card.title, card.state) for card in subagents(world)) == [
        ("Part-one", "working"),
        ("Part-two", "working"),
    ]
    together.wait()
    assert session.finish() == "done"
    assert [result.partition("\n")[0] for result in told["go"]] == ["Finished Part-one.", "Finished Part-two."]
    assert world.read("a.txt") == LINES.replace("line 5", "mine").replace("line 1", "one").replace("line 9", "two")
    assert (told["Part-one"][1], (world.folder / "d/b").read_bytes()) == ("1", b"\0\xff")
    assert (subagents(world), leftovers(world)) == ([], [])
    session.restore("undo")
    assert tree(world.folder, skip=(".git",)) == before


def test_a_conflict_is_told_to_the_parent_and_the_work_stays(world):
    session = world.session("all")
    told = start(world, session, {f"Part-{n}": [edit("a.txt", "line 1", f"by {n}")] for n in "ab"})
    session.finish()
    (lost,), (stays,) = [result for result in told["go"] if "conflict" in result], subagents(world)
    assert (f"+by {stays.title[-1]}" in lost, f"by {stays.title[-1]}" in world.read("a.txt")) == (True, False)
    assert any(f"stays on the board, as task {stays.id}" in note for note in session.notes)


def test_approvals_reach_the_person_and_changes_come_back_through_the_parents_mode(world, confinement):
    screen = world.screen("ask")
    start(world, screen.session, {"Part-one": [bash("sh -c 'echo made > new'")]})
    screen.sees("subagent “Part-one”", "A new")
    screen.answer("y")
    screen.sees("Take the changes of “Part-one”?", "made")
    assert not world.has("new")
    screen.answer("y")
    screen.session.until(lambda: world.has("new"))


def test_changes_that_the_person_denies_stay_on_the_board(world):
    session = world.session("ask")
    start(world, session, {"Part-one": [call("write", path="new", content="1")]})
    session.finish("no")
    (stays,) = subagents(world)
    assert "Its report: Finished Part-one." in world.model.heard
    assert (world.has("new"), world.run("apply", stays.id).returncode, world.has("new")) == (False, 0, True)


def test_a_subagent_has_no_more_rights_than_its_parent_and_cannot_delegate(world):
    world.configure('[rules]\ndeny = ["edit:locked*", "touch *"]')
    session, gate = world.session("all"), threading.Event()
    steps = [call("write", path="locked", content="1"), bash("touch x"), delegate("Deeper")]
    told = start(world, session, {"Part-one": [*steps, after(gate, call("write", path="late", content="1"))]})
    session.until(lambda: len(told["Part-one"]) == 3)
    assert "delegate" not in [tool["function"]["name"] for tool in world.model.requests[-1]["tools"]]
    session.call(requests.Switch("read-only"))
    session.until(lambda: '"read-only"' in catalog.log_of(subagents(world)[0].id).read_text())
    gate.set()
    session.finish()
    assert ["did not run" in result or "cannot delegate" in result for result in told["Part-one"]] == [True] * 4
    assert "read-only" in session.results(delegate("Again"))[0]
    assert (world.shell("git status --short"), subagents(world)) == ("", [])


def test_it_loses_a_rule_that_its_parent_loses(world):
    rule, gate = Rule("allow", "touch *"), threading.Event()
    session = world.session("edit", rules=(rule,))
    start(world, session, {"Part-one": [after(gate, bash("touch new"))]})
    session.until(lambda: len(world.model.requests) == 2)
    session.call(requests.Switch(rules=()))
    session.until(lambda: catalog.log_of(subagents(world)[0].id).read_text().count('"RulesSet"') == 2)
    gate.set()
    assert session.approval().subject == "touch new"


def test_links_modes_and_removed_folders_come_back(world):
    world.shell("mkdir -p pkg/deep mine; touch pkg/deep/a mine/a; ln -s a.txt link; git add -A; git commit -qm more")
    world.write(".git/info/exclude", "*.own\n")
    session, gate = world.session("all"), threading.Event()
    start(world, session, {"Part-one": [after(gate, bash("rm -r pkg mine; ln -sfn other link; chmod +x a.txt"))]})
    session.until(lambda: len(world.model.requests) == 2)
    world.write("mine/new.own")
    gate.set()
    session.finish()
    assert world.shell("ls -F . mine; readlink link").split() == [
        ".:",
        "a.txt*",
        "link@",
        "mine/",
        "mine:",
        "new.own",
        "other",
    ]


def test_its_job_is_waited_for_and_the_parent_hears_of_ignored_files_that_stay_behind(world):
    world.write(".gitignore", "data\n")
    session = world.session("all")
    job = bash("sleep 2; mkdir data; touch data/out.csv result", background=True)
    told = start(world, session, {"Part-one": [job]})
    session.finish()
    assert (world.has("result"), "data/out.csv (ignored by git)" in told["go"][0]) == (True, True)


def test_a_one_shot_run_exits_3_if_a_subagents_call_was_refused(world):
    told = script_each(world, {"go": [delegate("Part-one")], "Part-one": [bash("sh -c 'touch a'")]})
    assert world.run("-p", "go", "--mode", "edit").returncode == 3
    assert "1 call of the subagent did not run" in told["go"][0]


def test_its_file_names_its_model_and_its_instructions(world):
    world.write(".harness/agents/scribe.md", "---\ndescription: Writes docs\nmodel: other\n---\nWrite plainly.")
    session = world.session("all")
    script_each(world, {"go": [delegate("Part-one", agent="scribe")], "Part-one": []})
    session.turn()
    assert [(r["model"], "Write plainly." in json.dumps(r)) for r in world.model.requests] == [
        ("scripted", False),
        ("other", True),
        ("scripted", False),
    ]


@on("worktree", "memory", "container")
def test_a_task_that_waits_gives_up_its_place_and_its_subagent_starts_from_its_files(world, spec):
    world.configure("max_tasks = 1")
    told = script_each(
        world,
        {
            "go": [edit("a.txt", "line 1", "parent"), delegate("Part-one"), bash("cat a.txt")],
            "Part-one": [edit("a.txt", "parent", "parent and child")],
        },
    )
    assert task(world, "all", spec).turn() == "done"
    assert (told["go"][2].split("\n")[0], world.read("a.txt")) == ("parent and child", LINES)


def test_a_message_ends_the_wait_and_the_end_of_the_subagent_wakes_the_parent(world):
    session, gate = world.session("all"), threading.Event()
    told = start(world, session, {"Part-one": [after(gate, edit("a.txt", "line 1", "one"))]})
    session.until(lambda: len(world.model.requests) == 2)
    session.send("How is it going?")
    session.finish()
    assert ("goes on" in told["go"][0], session.status.awaited) == (True, "1 subagent")
    gate.set()
    session.until(lambda: len(session.seen(events.TurnEnded)) == 2)
    assert ("Finished Part-one." in world.model.heard, world.read("a.txt")[:4]) == (True, "one\n")


def test_a_task_that_has_to_wait_for_its_place_again_still_gets_the_work(world):
    world.configure("max_tasks = 1")
    session, gate = task(world, "all"), threading.Event()
    told = start(world, session, {"Part-one": [after(gate, edit("a.txt", "line 1", "one"))]})
    session.until(lambda: len(world.model.requests) == 2)
    session.send("How is it going?")
    session.until(lambda: session.status.activity == "waiting for another task to end")
    gate.set()
    session.until(lambda: "Finished Part-one." in world.model.heard and told["go"])
    session.finish()
    assert session.results(bash("head -1 a.txt")) == ["one"]


def test_work_that_ends_after_an_undo_does_not_come_back_by_itself(world):
    session = world.session("all")
    session.results(bash("touch made"))
    start(world, session, {"Part-one": [edit("a.txt", "line 1", "one"), bash("sleep 3604", timeout=3000)]})
    session.until(lambda: running(3604))
    session.send("How is it going?")
    session.finish()
    session.restore("undo")
    session.until(lambda: not running(3604) and not session.status.subagents)
    assert (session.turn(), world.read("a.txt"), len(subagents(world))) == ("done", LINES, 1)


def test_esc_stops_the_subagent_and_keeps_its_work(world):
    session = world.session("all")
    start(world, session, {"Part-one": [edit("a.txt", "line 1", "one"), bash("sleep 3601", timeout=3000)]})
    session.until(lambda: running(3601))
    session.call(requests.Interrupt())
    assert session.finish() == "interrupted"
    session.until(lambda: not running(3601))
    assert (world.run("apply", subagents(world)[0].id).returncode, world.read("a.txt")[:4]) == (0, "one\n")


@pytest.mark.parametrize("victim", ["parent", "subagent", "screen"])
def test_kill_9_loses_no_work_and_no_command_outlives_its_session(world, confinement, victim):
    childs, parents = (f"{seconds}.{os.getpid()}" for seconds in (3602, 3603))
    waits = bash(f"sleep {childs} & until [ -e {world.root}/open ]; do sleep 0.02; done; kill $!", timeout=3000)
    steps = [bash(f"sleep {parents}", background=True), delegate("Part-one")]
    told = script_each(world, {"Lead": steps, "Part-one": [edit("a.txt", "line 1", "one"), waits]})
    terminal = world.open("--mode", "all")
    terminal.send("Lead")
    until(lambda: running(childs))
    (child,) = subagents(world)
    _, pid = catalog.holder(child.id if victim == "subagent" else child.parent)
    os.kill(terminal.process.pid if victim == "screen" else int(pid), signal.SIGKILL)
    until(lambda: (not running(childs), not running(parents)) == (victim == "subagent", victim == "parent"))
    (world.root / "open").touch()
    if victim == "parent":
        until(lambda: subagents(world)[0].outcome == "done")
        world.open("-c").sees("stays on the board")
    else:
        until(lambda: len(told["Lead"]) == 2)
        assert ("did not finish" in told["Lead"][1]) == (victim == "subagent")
    if victim != "screen":
        assert world.run("apply", child.id).returncode == 0
    assert world.read("a.txt")[:4] == "one\n"


@pytest.mark.parametrize("children", [1, 3])
def test_with_a_goal_a_job_and_subagents_no_request_starts_past_the_cost_limit(world, http_model, children):
    world.use_provider("anthropic")
    world.configure("max_cost = 1.0")

    def reply(request):
        is_parent = "You are a subagent" not in json.dumps(request)
        calls = [delegate(f"Part {n}") for n in range(children)] if is_parent else [call("glob", pattern="*")]
        return Reply(calls=calls, tokens=40_000)

    job = bash("until [ -e ../open ]; do sleep 0.02; done; exit 1", background=True)
    world.model.script += [Reply(calls=[job], tokens=40_000), Reply("The goal will fail.", tokens=40_000)]
    world.model.otherwise = reply
    session = world.session("all", goal="false")
    assert (session.turn(), "limit of $1" in session.notes[-1]) == ("failed", True)
    world.shell("touch ../open")
    session.until(lambda: not session.status.running_jobs and not session.status.busy)
    each = session.seen(events.AssistantMessage)[0].usage.cost
    assert session.status.cost == pytest.approx(each * len(world.model.requests))
    # The requests that were under way when the limit was met may end.
    assert 1.0 <= session.status.cost < 1.0 + each * children


def test_a_task_gets_the_conversation(world):
    screen = world.screen()
    world.model.says("Step 1 is to rename the parser.")
    screen.send("Make a plan")
    screen.sees("Step 1 is")
    screen.send("/task Do step 1 of that plan")
    screen.session.until(lambda: "Do step 1" in world.model.heard)
    assert ("Make a plan" in world.model.heard, "rename the parser" in world.model.heard) == (True, True)
