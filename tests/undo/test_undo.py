import asyncio
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from harness_tui.fs import index
from harness_tui.host.connection import Connection
from harness_tui.host.host import Host
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Launch
from harness_tui.sandbox import create_local_sandbox
from harness_tui.store import locks
from tests.support.model import Reply, call
from tests.support.sandboxes import on
from tests.support.world import tree


@on("local", "ssh")
def test_undo_takes_back_shell_changes_and_leaves_git_alone(world, spec, program):
    world.write(".gitattributes", "* text eol=lf\n")
    world.write(".gitignore", "local.cfg\nbuild/\n")
    for name in ("a", "staged", "nested/x", "local.cfg", "build/out"):
        world.write(name, "one\r\ntwo\r\n")
    world.shell("git init -q nested; git -C nested add x; git -C nested commit -qm x; ln -s a link")
    world.commit()
    world.shell("echo s > staged; git stash -q; echo t > staged; git add staged")
    world.shell("echo 'touch ran' | tee .git/hooks/{pre-commit,post-checkout,post-index-change}; chmod +x .git/hooks/*")
    before = tree(world.folder)
    command = "echo x > a; chmod +x staged; rm -r link build nested/x; mkdir -p n/d; touch n/d/f; echo y > local.cfg"
    world.results(call("bash", command=command), call("write", path="by/tool", content="x"))
    assert tree(world.folder) != before
    assert world.run("undo").returncode == 0
    assert tree(world.folder) == before
    world.ask("and now?", latest=True)
    assert "The person undid" in world.model.heard


def test_what_is_asked_during_an_undo_finds_it_done_but_browsing_does_not_wait(world):
    session = world.session("all")
    session.results(call("bash", command="echo one > a"))
    session.results(call("bash", command="echo two > b"))
    plan = session.plan("undo")
    world.model.calls("read", path="b")
    with locks.held(next(world.state.glob("workspaces/*/lock")), wait=True):
        session.begin_call(requests.Restore(plan.token))
        review = session.begin_call(requests.OpenReview("session"))
        sent = session.begin_call(requests.Send("read b"))
        session.until(lambda: session.status.progress)
        assert session.call(requests.ViewFile("b"))
    session.until(lambda: review.done() and sent.done())
    session.finish()
    assert [row.path for row in review.result().rows] == ["a"]
    assert "two" not in world.model.results[-1]
    assert world.model.heard.index("The person undid") < world.model.heard.index("read b")


def test_undo_keeps_the_persons_work_and_shows_a_conflict(world, program):
    world.results(call("bash", command="echo agent | tee a b"))
    world.shell("echo mine >> a; echo mine > c")
    done = world.run("undo")
    assert (done.returncode, world.read("a"), world.read("c"), world.has("b")) == (1, "agent\nmine\n", "mine\n", False)
    assert "! a" in done.stderr


def test_a_change_of_ignore_rules_is_not_taken_for_new_or_deleted_files(world, program):
    world.write(".gitignore", "one/\n")
    world.write("one/a")
    world.write("two/a")
    before = tree(world.folder)
    world.results(call("bash", command="echo two/ > .gitignore"))
    assert world.run("undo").returncode == 0
    assert tree(world.folder) == before


def test_a_huge_file_is_not_copied_and_is_named(world, program):
    world.write("a")
    world.commit()
    os.truncate(world.write("huge"), 5 << 30)
    world.results(call("bash", command="echo x >> huge; echo x > a; git commit -qm agent a"))
    assert sum(path.stat().st_size for path in world.state.rglob("*")) < 1 << 20
    done = world.run("undo")
    assert (done.returncode, "huge (it has no backup" in done.stdout) == (1, True)
    assert (world.read("a"), world.shell("git log -1 --format=%s")) == ("", "start\n")


def test_a_listing_past_the_limit_says_so(world, monkeypatch):
    monkeypatch.setattr(index, "MAX_ENTRIES", 3)
    for name in "abcd":
        world.write(f"{name}/file")
    assert not asyncio.run(create_local_sandbox(world.folder).listing()).complete


files = st.sampled_from(["a", "b", "d/c", "d/e/f"])
steps = st.tuples(
    st.sampled_from(["write", "delete", "append", "remove", "chmod", "link", "person", "person removes"]), files
)


def test_undo_restores_the_agents_files_and_keeps_the_persons(world, long_search):
    """The expected result comes from snapshots that the test takes itself, around every step."""
    finished = asyncio.Queue()

    def leaves():
        return {path: entry for path, entry in tree(world.folder).items() if entry[1] is not None}

    async def turn(connection, plan):
        world.shell("rm -rf a b d; mkdir -p d/e; printf 'a\\r\\n' > a; printf '\\0\\377' > d/c")
        expected, last, pending = leaves(), leaves(), list(enumerate(plan))

        def act(request):
            nonlocal last
            while pending:
                number, (what, path) = pending.pop(0)
                if not what.startswith("person"):
                    commands = {
                        "append": f"echo {number} >> ",
                        "remove": "rm -f ",
                        "chmod": "chmod 700 ",
                        "link": "ln -sf /nowhere/x ",
                    }
                    tools = {
                        "write": call("write", path=path, content=f"agent {number}"),
                        "delete": call("delete", path=path),
                    }
                    made = tools.get(what) or call("bash", command=commands[what] + path)
                    if what in ("write", "append") and (world.folder / path).is_symlink():
                        continue
                    return Reply(calls=[call("read", path=path), made])
                world.shell(f"rm -f {path}" + f"; echo person {number} > {path}" * (what == "person"))
                last = leaves()
                if what == "person":
                    expected[path] = last[path]
                else:
                    removed.add(path)
            return Reply("Done.")

        removed = set()
        world.model.otherwise = act
        await connection.call(requests.Send("go"))
        changed = await finished.get()
        left_by_agent = leaves()
        if changed:
            await connection.call(requests.Restore((await connection.call(requests.PlanRestore("undo"))).token))
        now = leaves()
        # Where the person deleted a file that the agent had made or deleted too, either outcome loses nothing.
        assert {p: e for p, e in now.items() if p not in removed} == {
            p: e for p, e in expected.items() if p not in removed
        }
        if changed:
            await connection.call(requests.Restore((await connection.call(requests.PlanRestore("redo"))).token))
            assert leaves() == left_by_agent

    async def connect():

        def on_event(event):
            if isinstance(event, events.TurnEnded):
                log = (world.state / "sessions/property/log.jsonl").read_text()
                finished.put_nowait('"Changed"' in log.rpartition('"Said"')[2])

        launch = Launch(str(world.folder), "local", "scripted", world.model.url, "all")
        return Connection(Host().open("property", launch), on_event)

    @settings(max_examples=max(settings().max_examples // 50, 30))
    @given(st.lists(steps, min_size=1, max_size=6))
    def holds(plan):
        runner.run(turn(connection, plan))
        runner.run(connection.call(requests.RewindChat(1)))

    with asyncio.Runner() as runner:
        connection = runner.run(connect())
        holds()
        runner.run(connection.quit())
