"""`/pr` pushes through a real sshd, and calls the real `gh` and `glab`, whose server is a mock on loopback."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.store import board
from tests.support.model import bash
from tests.support.tasks import LINES, task

pytestmark = pytest.mark.usefixtures("confinement")
ADDRESS = "http://github.localhost/me/shop/pull/7"
LINK = "https://example.com/me/shop/pull/new"
TEXT = "Fix `the` $(parser)\n\nIt's done."


class Forge(BaseHTTPRequestHandler):
    """As much of the APIs of GitHub and GitLab as opening a request takes."""

    def log_message(self, *_):
        pass

    def _reply(self, value, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        project = {"id": 1, "path_with_namespace": "me/shop", "default_branch": "main", "merge_requests_enabled": True}
        self._reply(project | {"name": "main", "http_url_to_repo": "http://gitlab.localhost/me/shop.git"})

    def do_POST(self):
        asked, made = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.made
        if not (self.headers["Authorization"] or self.headers["Private-Token"]):
            return self._reply({"message": "Requires authentication"}, 401)
        if "merge_requests" in self.path:
            made.append(asked)
            if len(made) > 1:
                return self._reply(
                    {"message": ["Another open merge request already exists for this source branch"]}, 409
                )
            return self._reply({"id": 7, "iid": 7, "web_url": ADDRESS}, 201)
        if "createPullRequest" in asked["query"]:
            made.append(asked["variables"]["input"])
            return self._reply({"data": {"createPullRequest": {"pullRequest": {"id": "7", "url": ADDRESS}}}})
        if "pullRequests" in asked["query"]:
            names = ("baseRefName", "headRefName")
            found = [{"number": 7, "url": ADDRESS, "state": "OPEN"} | {n: one[n] for n in names} for one in made]
            return self._reply({"data": {"repository": {"pullRequests": {"nodes": found}}}})
        about = {"id": "1", "name": "shop", "owner": {"login": "me"}, "defaultBranchRef": {"name": "main"}}
        return self._reply({"data": {"repository": about | {"viewerPermission": "WRITE"}}})


@pytest.fixture
def forge(world, sshd, needs):
    needs("gh", "glab")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Forge)
    server.made = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (tools := world.root / "tools").mkdir()
    (tools / "gh").symlink_to(shutil.which("gh"))
    # Every address leads to the mock, or nowhere.
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{server.server_port}")
    world.env |= proxies | {"PATH": f"{tools}:{sshd.path}:{world.env['PATH']}", "NO_PROXY": "127.0.0.1"}
    world.env |= {"GH_HOST": "github.localhost", "GH_TOKEN": "token", "GH_NO_UPDATE_NOTIFIER": "1", "DO_NOT_TRACK": "1"}
    world.write("a.txt", LINES)
    world.commit()
    world.shell("git init -q --bare ../remote; git remote add origin http://github.localhost/me/shop.git")
    world.shell(f"git config remote.origin.pushurl box:{world.root}/remote; git push -q origin main")
    world.write("../remote/hooks/post-receive", f"#!/bin/sh\necho Open a request at {LINK}").chmod(0o755)
    yield server
    server.shutdown()
    server.server_close()


def pushed(world, branch):
    return world.shell(f"git -C ../remote log --format=%s -p -U0 main..{branch} | grep -v '^[-d@i]\\|^++\\|^new\\|^$'")


def open_request(world, session):
    world.model.says(TEXT)
    plan = session.call(requests.PlanPullRequest())
    session.call(requests.OpenPullRequest(plan.text))
    session.finish()
    return session.latest(events.Notice).text


def on_a_branch(world):
    world.shell("git switch -qc topic; echo more >> a.txt; git commit -qam more")
    return world.session()


def test_a_task_pushes_its_own_work_and_a_second_time_adds_to_the_request(world, forge):
    world.shell("sed -i s/9/private/ a.txt; echo private > notes")
    session = task(world)
    session.results(bash("sed -i s/1/task/ a.txt; git add -A; git commit -qm First; echo rest > new"))
    branch = session.status.branch
    assert open_request(world, session) == f"Pushed {branch} to origin. Opened the pull request {ADDRESS}"
    assert ("+1 line task" in world.model.heard, "+ line private" in world.model.heard) == (True, False)
    assert pushed(world, branch) == "Fix `the` $(parser)\n+rest\nFirst\n+line task\n"
    made = [forge.made[0][name] for name in ("title", "body", "baseRefName", "headRefName")]
    assert made == ["Fix `the` $(parser)", "It's done.", "main", branch]
    session.results(bash("echo again > new; git commit -qam Again"))
    assert open_request(world, session).endswith(
        f"has a pull request already, which now holds these commits. {ADDRESS}"
    )
    assert (pushed(world, branch).startswith("Again\n+again\nFix"), len(forge.made)) == (True, 1)
    session.close(discard=False)
    assert board.read(str(world.folder), session.id).pull_request == ADDRESS


def test_one_approval_shows_the_text_and_the_commits_and_the_board_shows_the_address(world, forge):
    world.shell("echo more >> a.txt; git commit -qam 'Add more'; touch notes")
    world.model.says(TEXT)
    screen = world.screen()
    screen.send("/pr")
    screen.sees("Fix `the`", "It's done.", "Pushes 1 commit to add-more on origin", "Add more", "not pushed: notes")
    screen.sees("Opens a pull request into main with gh")
    assert world.shell("git -C ../remote branch") == "  main\n"
    screen.press("e")
    screen.sees("The first line is the title")
    screen.send(" Really.")
    screen.sees("y push and open")
    screen.press("y")
    screen.sees(f"Opened the pull request {ADDRESS}")
    assert (pushed(world, "add-more"), forge.made[0]["body"]) == ("Add more\n+more\n", "It's done. Really.")
    assert world.shell("git -C ../remote log --format=%s main") == "start\n"
    screen.press("f3")
    screen.sees("Pull request", "keep branch")


@pytest.mark.parametrize(
    ("cause", "said"),
    [
        ("printf '#!/bin/sh\\necho No pushes today; exit 1' > hooks/update; chmod +x hooks/update", "No pushes today"),
        ("git branch topic $(git commit-tree -p main -m other main^{tree})", "topic there has commits that this one"),
    ],
)
def test_a_refused_push_opens_nothing_and_keeps_the_text(world, forge, cause, said):
    session = on_a_branch(world)
    world.shell(f"cd ../remote; {cause}")
    told = open_request(world, session)
    assert (told.startswith("The push to origin failed, so no pull request was opened"), said in told) == (True, True)
    assert (forge.made, session.call(requests.PlanPullRequest()).text, len(world.model.requests)) == ([], TEXT, 1)


@pytest.mark.parametrize("unset", [["GH_TOKEN"], ["GH_TOKEN", "GH_HOST"]])
def test_a_missing_sign_in_says_how_to_sign_in_and_gives_the_link(world, forge, unset):
    for name in unset:
        del world.env[name]
    assert open_request(world, on_a_branch(world)) == (
        f"Pushed topic to origin. gh is not signed in. Run `gh auth login`, and then /pr again. "
        f"You can open it at {LINK}"
    )


@pytest.mark.parametrize("has_gh", [False, True])
def test_without_a_program_for_that_host_it_pushes_and_gives_gits_link(world, forge, has_gh):
    world.shell("git remote set-url origin http://forge.localhost/me/shop.git")
    if not has_gh:
        world.without_programs("gh", "glab")
    assert open_request(world, on_a_branch(world)).endswith(f"No pull request was opened. You can open it at {LINK}")
    assert (pushed(world, "topic"), world.shell("git config branch.topic.remote")) == ("more\n+more\n", "origin\n")


@pytest.mark.parametrize(
    "setup", ["git branch -m stable; git push -q origin stable :main", "git remote add upstream ../remote"]
)
def test_it_never_pushes_to_the_branch_that_the_request_is_for(world, forge, setup):
    world.shell(f"git -C ../remote config receive.denyDeleteCurrent ignore; {setup}; git fetch -q upstream || :")
    world.shell("echo more >> a.txt; git commit -qam more")
    assert open_request(world, world.session()).startswith("Pushed more to origin.")


def test_glab_opens_a_merge_request(world, forge):
    (world.root / "tools/glab").symlink_to(shutil.which("glab"))
    host = (
        "hosts:\n  gitlab.localhost:\n    api_protocol: http\n    token: token\ncheck_update: false\ntelemetry: false\n"
    )
    world.write(world.home / ".config/glab-cli/config.yml", host).chmod(0o600)
    world.shell("git remote set-url origin http://gitlab.localhost/me/shop.git")
    session = on_a_branch(world)
    assert open_request(world, session).endswith(f"Opened the pull request {ADDRESS}")
    assert [forge.made[0][name] for name in ("description", "source_branch")] == ["It's done.", "topic"]
    assert "has a pull request already" in open_request(world, session)


def test_it_says_what_is_missing_and_pushes_only_what_was_shown(world, forge):
    session = world.session()
    with pytest.raises(HarnessError, match=r"There is no commit that main lacks\. Commit your work with /commit"):
        session.call(requests.PlanPullRequest())
    world.shell("git commit -q --allow-empty -m one")
    session.call(requests.PlanPullRequest())
    world.shell("git commit -q --allow-empty -m two")
    with pytest.raises(HarnessError, match="changed since that was shown"):
        session.call(requests.OpenPullRequest(TEXT))
    world.shell("git remote remove origin")
    with pytest.raises(HarnessError, match="no remote to push to"):
        session.call(requests.PlanPullRequest())
