"""The model and the person are told whatever confinement changed."""

import os
import sys

import pytest

from harness_tui.agent import wording
from harness_tui.protocol import requests
from tests.support.model import Reply, bash, call

pytestmark = pytest.mark.usefixtures("confinement")


def test_the_model_knows_its_confinement_from_the_start_and_when_it_ends(world):
    session = world.session("auto")
    session.results(bash("true"))
    session.results(bash("true"))
    assert (session.notes, wording.CONFINED in world.model.requests[0]["messages"][0]["content"]) == ([], True)
    session.call(requests.Switch(mode="ask"))
    session.results(bash("true"))
    (note,) = session.notes
    assert ("The mode is ask" in note, "the machine's own /tmp and network" in note) == (True, True)


@pytest.mark.parametrize(("target", "named"), [("~/notes.txt", "~/notes.txt"), ("../x", "/x"), ("/usr/x", "/usr/x")])
def test_a_write_outside_fails_and_is_named_whatever_the_exit_status(world, target, named):
    world.write("s.sh", f"echo x 2>/dev/null > {target} || echo failed")
    session = world.session("auto")
    (result,) = session.results(bash("sh s.sh"))
    assert result.startswith("failed\n[Blocked, outside the workspace: writing ")
    assert f"{named}. If it must" in result
    assert any(named in note for note in session.notes)
    assert not os.path.exists(world.folder / target.replace("~", str(world.home)))


def test_a_file_outside_that_a_script_cannot_find_is_named_as_hidden(world):
    world.write("../home/data.csv")
    (result,) = world.results(bash("""python3 -c 'import os; open(os.path.expanduser("~/data.csv"))'"""), mode="auto")
    assert "[Hidden: ~/data.csv, outside the workspace." in result


def test_a_withheld_variable_is_named(world):
    world.env["API_TOKEN"] = "x"
    assert "[Hidden: the variable API_TOKEN." in world.results(bash("sh -c 'echo $API_TOKEN'"), mode="auto")[0]


def test_a_rename_from_tmp_is_named_unless_it_fell_back_on_copying(world):
    rename = """touch /tmp/a; python3 -c 'import os; os.rename("/tmp/a", "b")' 2>/dev/null; true"""
    failed, copied = world.results(bash(rename), bash("touch /tmp/a; mv /tmp/a c"), mode="auto")
    assert ("linking to b failed" in failed, copied, world.has("c")) == (True, "(no output)", True)


def test_a_secret_file_that_was_read_is_named_and_one_approval_lends_it(world):
    world.write(".env", "PORT=4321\n")
    world.write("start.sh", ". ./.env; echo port $PORT")
    session = world.session("auto")
    unread, hidden = session.results(bash("sh -c true"), bash("sh start.sh | tail"))
    assert unread == "(no output)"
    assert hidden.startswith("port\n[Hidden: it read a blank file in place of .env.")
    assert "Hidden: it read a blank file in place of .env." in session.notes
    world.model.calls("bash", command="sh start.sh | tail", lend=[".env"])
    session.send()
    assert session.approval().rules == ("lend:.env",)
    session.answer("session")
    session.finish()
    assert [world.model.results[-1], *session.results(bash("sh start.sh"))] == ["port 4321"] * 2


def test_a_loan_for_once_ends_with_its_command(world):
    world.write(".env", "PORT=4321\n")
    world.write("start.sh", ". ./.env; echo port $PORT")
    world.model.calls_all(call("bash", command="sh start.sh", lend=["./.env"]), bash("sh start.sh"))
    session = world.session("auto")
    session.send()
    session.answer("yes")
    session.finish()
    assert [result.split("\n")[0] for result in world.model.results] == ["port 4321", "port"]


def test_a_file_that_a_rule_denies_cannot_be_lent(world):
    world.configure('[rules]\ndeny = ["file:.env"]')
    world.write(".env", "PORT=4321\n")
    assert "deny rule" in world.results(call("bash", command="sh x", lend=[".env"]), mode="auto")[0]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_package_managers_settings_show_without_their_logins(world, end):
    lines = ["registry=http://me:word@a.test/", "//a.test/:_authToken=abc", "fund=false", ""]
    world.write("../home/.npmrc", end.join(lines))
    world.write("show.sh", "cat ~/.npmrc")
    (result,) = world.results(bash("sh show.sh"), mode="auto")
    assert result.startswith("registry=http://a.test/\nfund=false\n[Hidden: it read ~/.npmrc without the logins.")


def test_a_command_that_must_write_a_protected_file_is_rolled_back_and_asks(world):
    world.write("app/.env", "KEY=1")
    for number in range(9):
        world.write(f"app/{number}")
    world.model.calls("bash", command="rm -r app")
    session = world.session("auto")
    session.send()
    assert "it writes app/.env, which is secret" in session.approval().reason
    assert len(os.listdir(world.folder / "app")) == 10
    session.answer("yes")
    session.finish()
    assert not world.has("app")


def test_a_protected_file_that_no_write_announced_is_named(world):
    world.model.calls("bash", command="touch began; until [ -e .mcp.js?n ]; do sleep 0.01; done")
    session = world.session("auto")
    session.send()
    session.until(lambda: world.has("began"))
    world.write(".mcp.json", "{}")
    session.finish()
    session.until(lambda: any(".mcp.json appeared while a command ran" in note for note in session.notes))


def test_file_tools_and_commands_share_one_tmp(world):
    name = f"/tmp/scratch-{os.urandom(4).hex()}"
    results = world.results(
        call("write", path=f"{name}.sh", content="echo ran"),
        bash(f"sh {name}.sh > {name}.out"),
        call("read", path=f"{name}.out"),
        call("grep", pattern="^ran", path="/tmp"),
        bash(f"cat {name}.out"),
        call("delete", path=f"{name}.out"),
        mode="auto",
    )
    assert results[0].startswith(f"Created {name}.sh")
    assert results[1:5] == ["(no output)", "1\tran", f"{name}.out:1:ran", "ran"]
    assert results[5].startswith(f"Deleted {name}.out")
    assert not os.path.exists(f"{name}.sh")


def test_a_link_in_scratch_does_not_lead_a_file_tool_outside(world):
    outside = world.write("../private", "mine")
    world.write("s.sh", f"ln -s {outside} /tmp/way")
    results = world.results(bash("sh s.sh"), call("read", path="/tmp/way"), mode="auto")
    assert "outside the workspace" in results[1]


def test_an_approved_command_has_scratch_as_tmpdir_and_is_told_where_a_file_is(world):
    name = f"scratch-{os.urandom(4).hex()}"
    session = world.session("auto")
    session.results(bash(f"echo mine > /tmp/{name}"))
    world.model.calls("bash", command=f"cat $TMPDIR/{name}; ls /tmp/{name} 2>/dev/null", unconfined=True)
    session.send()
    session.answer("yes")
    session.finish()
    assert world.model.results[-1].startswith("Exit 2: mine\n[It had the machine's own /tmp. The scratch file /tmp/")


def test_unix_sockets_of_its_own_work(world):
    pool = "print(m.get_context('forkserver').Pool(1).map(abs, [-1]))"
    world.write("pool.py", f"import multiprocessing as m\nif __name__ == '__main__': {pool}")
    own = "import socket as s; a = s.socket(1); a.bind('own.sock'); a.listen(); s.socket(1).connect('own.sock')"
    results = world.results(bash("python3 pool.py"), bash(f'python3 -c "{own}"'), bash("rm own.sock"), mode="auto")
    assert results == ["[1]", "(no output)", "(no output)"]


def test_looking_at_a_secret_file_and_reading_a_toolchain_do_not_ask(world):
    world.write(".env", "KEY=1")
    world.write("node_modules/.bin/tsc", "#!/bin/sh\necho compiled").chmod(0o755)
    world.write("package.json", "{}")
    assert not os.__file__.startswith(str(world.folder))
    commands = ["test -f .env && echo there", "npx tsc", f"head -c 3 {os.__file__}"]
    results = world.results(*map(bash, commands), call("read", path=os.__file__, limit=1), mode="auto")
    assert results[:3] == ["there", "compiled", 'r""'], sys.executable
    assert results[3].startswith("1\t")
    assert "needs approval" in world.results(bash("cat /etc/passwd"), mode="auto")[0]


def test_a_sub_folder_finds_hoisted_modules_and_its_repository_but_not_its_secrets(world):
    world.write("node_modules/dep/index.js", "module.exports = 'hoisted'")
    world.write("pkg/web/a.js", "console.log(require('dep'), require('fs').readFileSync('../../.env', 'utf8')[0])")
    world.write(".gitignore", ".env\nnode_modules\n")
    world.write(".env", "KEY=1")
    world.commit()
    world.folder /= "pkg/web"
    (result,) = world.results(bash("node a.js && git log --format=%s && git status -s"), mode="auto")
    assert result.startswith("hoisted #\nstart\n[Hidden: it read a blank file in place of /")


def test_caches_last_across_sessions_and_the_persons_own_stay_as_they_are(world):
    world.write("../home/.npm/theirs")
    world.write("s.sh", "for f in .npm .cache .cargo; do echo run >> ~/$f/n; cat ~/$f/n; done | wc -l")
    assert [world.results(bash("sh s.sh"), mode="auto") for _ in range(2)] == [["3"], ["6"]]
    assert os.listdir(world.home / ".npm") == ["theirs"]


def test_a_full_cache_loses_its_oldest_entries_and_commands_go_on(world):
    world.configure("cache_mb = 3")
    world.write(
        "fill.sh", "for f in old new; do mkdir ~/.cache/$f; head -c 2M /dev/zero > ~/.cache/$f/x; sleep 0.02; done"
    )
    world.write("list.sh", "ls ~/.cache")
    session = world.session("auto")
    session.results(bash("sh fill.sh"))
    session.until(lambda: any("old was emptied" in note for note in session.notes))
    assert session.results(bash("sh list.sh")) == ["new"]


@pytest.mark.parametrize("secret", ["app/.env", "app/new/.env", "ignored/.env"])
def test_a_secret_file_saved_since_the_last_command_is_hidden(world, secret):
    world.write(".gitignore", "ignored\n")
    world.write("ignored/x")
    world.write("app/x")
    world.write("s.sh", f"cat {secret} 2>/dev/null | cut -c1")
    session = world.session("auto")
    session.results(bash("sh s.sh"))

    def save_and_call(_):
        world.model.otherwise = lambda _: Reply("Done")
        world.write(secret, "PORT=4321\n")
        return Reply(calls=[bash("sh s.sh")])

    world.model.otherwise = save_and_call
    session.send()
    session.finish()
    assert world.model.results[-1].startswith(f"#\n[Hidden: it read a blank file in place of {secret}.")


@pytest.mark.parametrize("pause", [0, 0.6])
def test_a_secret_that_a_command_makes_is_blanked_in_its_own_output(world, pause):
    world.write("s.sh", f"sleep {pause}; echo API_KEY=a1b2c3d4$((5 * 11)) | tee .env")
    world.model.calls("bash", command="sh s.sh")
    session = world.session("auto")
    session.send()
    session.answer("yes")
    session.finish()
    assert world.model.results == ["API_KEY=[secret hidden]"]


def test_a_tool_on_path_finds_the_package_that_it_links_to(world):
    world.write("../home/tools/node_modules/tool/run", "#!/bin/sh\necho ran").chmod(0o755)
    world.shell("cd ~/tools/node_modules; mkdir .bin; ln -s ../tool/run .bin/tool")
    world.env["PATH"] += f":{world.home}/tools/node_modules/.bin"
    assert world.results(bash("tool"), mode="auto") == ["ran"]
