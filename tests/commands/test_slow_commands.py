import threading
import urllib.request

import pytest

from harness_tui.agent import answering
from harness_tui.commands.job import Job
from harness_tui.protocol import events, requests
from tests.support.model import Reply, bash, call
from tests.support.tiers import asks_for_slow_fixture
from tests.support.world import alive, tree

WAIT = "until [ -e gate/open ]; do sleep 0.02; done"
OPEN = "mkdir -p gate; touch gate/open"


@pytest.fixture(autouse=True)
def soon(world, monkeypatch):
    """Commands become jobs as soon as they have written `ready`, so that no test depends on the machine's speed."""

    def seconds_until_slow(job):
        return 0 if "ready" in job.output.text() and not job.has_exited else 0.01

    monkeypatch.setattr(Job, "_seconds_until_slow", seconds_until_slow)
    world.write(".gitignore", "gate\n")


@pytest.fixture(params=["all", pytest.param("auto", marks=asks_for_slow_fixture)])
def mode(request):
    if request.param == "auto":
        request.getfixturevalue("confinement")
    return request.param


def test_it_is_the_time_that_makes_a_job_and_an_explicit_timeout_still_ends_a_command(world, mode, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr("harness_tui.commands.job.SLOW_SECONDS", 0.05)
    limited, slow = world.results(bash("sleep 100", timeout=0.2), bash("sleep 100"), mode=mode)
    assert (slow.startswith("Job 1 is running"), limited.startswith("Exit 124")) == (True, True)


def test_a_slow_command_goes_on_as_a_job_that_can_be_waited_for_and_undone(world, mode):
    before, session = tree(world.folder), world.session(mode)
    world.model.calls("bash", command=f"echo 1 > early; echo ready; {WAIT}; echo 2 > late; echo built; exit 4")
    world.model.calls("job", id=1, wait=600)
    session.send()
    session.until(lambda: session.latest(events.CallBegan) and session.latest(events.CallBegan).tool == "job")
    world.shell(OPEN)
    assert session.finish() == "done"
    began, ended = world.model.results
    assert began.startswith("Job 1 is running.\nready\n[It has run for 30 s")
    assert (ended, session.latest(events.CallEnded).status) == ("Job 1 ended with exit 4.\nbuilt", "failed")
    world.shell("rm -rf gate")
    session.restore("undo")
    assert tree(world.folder) == before


def test_undo_takes_back_a_jobs_changes_and_later_ones_to_the_same_file_in_order(world, mode):
    world.write("a", "0\n")
    session = world.session(mode)
    world.model.calls_all(bash(f"echo 1 >> a; echo ready; {WAIT}; echo 4 >> a"))
    session.results(
        call("edit", path="a", old_string="1", new_string="1\n2"),
        bash("echo 3 >> a"),
        bash(OPEN),
        call("job", id=1, wait=60),
    )
    assert world.read("a") == "0\n1\n2\n3\n4\n"
    assert session.restore("undo").complete
    assert world.read("a") == "0\n"


def test_undo_ticks_only_what_an_unconfined_job_did_in_its_turn(world):
    session = world.session("all")
    session.results(bash(f"touch early; echo ready; {WAIT}; touch late"))
    world.shell(f"touch mine; {OPEN}")
    session.until(lambda: any("ended with exit 0" in note for note in session.notes))
    session.finish()
    session.restore("undo")
    assert [world.has(name) for name in ("early", "late", "mine")] == [False, True, True]


def test_a_confined_job_that_deleted_much_still_asks_at_its_end(world, confinement):
    for number in range(200):
        world.write(f"data/{number}", str(number))
    session = world.session("auto")
    world.model.calls_all(bash(f"rm -r data; echo ready; {WAIT}"), call("job", id=1, wait=600))
    session.send()
    session.until(lambda: session.status.jobs)
    world.shell(OPEN)
    assert session.approval().kind == "changes"
    session.answer("no")
    assert (session.finish(), world.read("data/199")) == ("done", "199")
    assert "rolled back" in world.model.results[-1]


def test_a_confined_server_that_became_a_job_can_be_reached(world, confinement):
    world.write("page.txt", "served")
    session = world.session("auto")
    session.results(bash("echo ready; python -m http.server 0 --bind 127.0.0.1"))
    ((_, port),) = session.until(lambda: session.status.jobs[0].ports)
    fetched = []
    address = f"http://127.0.0.1:{port}/page.txt"
    threading.Thread(target=lambda: fetched.append(urllib.request.urlopen(address).read())).start()
    assert session.until(lambda: fetched) == [b"served"]


def test_stopping_it_ends_its_processes(world):
    began, stopped = world.results(bash("echo $$ ready; sleep 100", unconfined=True), call("job", id=1, stop=True))
    assert (stopped.startswith("Job 1 was stopped"), alive(began.split("\n")[1].split()[0])) == (True, False)


def test_a_one_shot_run_waits_for_it_and_lets_the_model_answer(world):
    def open_gate():
        world.shell(OPEN)
        yield "It is still building."

    world.model.script += [Reply("", [bash(f"echo ready; {WAIT}; sleep 0.2; echo 7 passed")]), Reply(open_gate())]
    world.model.says("All pass.")
    done = world.ask("go", "all")
    assert (done.returncode, done.stdout.endswith("All pass.\n"), "7 passed" in world.model.heard) == (0, True, True)


def test_a_one_shot_run_gives_up_at_the_longest_time_limit(world, monkeypatch):
    monkeypatch.setattr(answering, "MAX_TIMEOUT", 0.1)
    world.model.calls("bash", command="echo ready; sleep 100")
    assert "Job 1 was stopped after" in world.ask("go", "all").stderr
    assert "Job 1 was stopped after" in world.model.heard


def test_the_model_and_the_person_hear_that_a_job_has_failed(world, mode):
    session = world.session(mode)
    session.results(bash(f"{WAIT}; echo port in use; exit 1", background=True))
    world.shell(OPEN)
    session.until(
        lambda: any(n.level == "warning" and "ended with exit 1" in n.text for n in session.seen(events.Notice))
    )
    session.finish()
    assert "ended with exit 1.\\nport in use" in world.model.heard
    assert session.call(requests.ReadJob(1)) == "Job 1 ended with exit 1.\nport in use"


def test_a_command_that_leaves_something_running_with_an_ampersand_gets_a_hint(world):
    results = world.results(bash("sleep 100 &"), bash("sleep 100 & kill $!"), bash("true && echo '&' 2>&1"))
    assert ["set `background`" in result for result in results] == [True, False, False]


def test_a_timeout_ends_a_job_too(world, mode):
    results = world.results(bash(WAIT, background=True, timeout=0.1), call("job", id=1, wait=60), mode=mode)
    assert ("exit 124" in results[1], "Timed out after 0.1 s" in world.model.heard) == (True, True)


def test_a_one_shot_run_names_the_background_job_that_it_ends(world, program):
    world.model.calls("bash", command="sleep 600", background=True)
    assert "Job 1 (sleep 600) is still running in the background" in world.run("-p", "go", "--mode", "all").stderr


def test_later_calls_of_the_reply_do_not_run_beside_a_command_that_became_a_job(world, mode):
    world.write("a", "old\n")
    world.commit()
    slow = bash(f"echo half > a; echo ready; {WAIT}; echo whole > a")
    _, *skipped = world.results(slow, bash("git commit -qam half"), call("read", path="a"), mode=mode)
    assert ["still running, as job 1" in result for result in skipped] == [True, True]
    assert world.shell("git log --format=%s") == "start\n"
