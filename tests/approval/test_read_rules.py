"""A `read:` rule lets a path outside the workspace be read unasked, and an approval offers one."""

import pytest

from tests.support.model import bash, call, edit


@pytest.fixture(autouse=True)
def neighbour(world):
    for name, text in {".git/HEAD": "", "src/a.py": "old\n", ".env": "old 4321\n", "notes.md": "noted\n"}.items():
        world.write(f"../home/code/lib/{name}", text)
    world.write("../home/docs/a.txt", "text\n")
    world.write("../home/todo.txt", "text\n")


def offered(world, asked, mode="ask"):
    session = world.session(mode)
    world.model.calls_all(asked)
    session.send()
    return session, session.approval().rules


@pytest.mark.parametrize(
    ("path", "rules"),
    [
        ("~/code/lib/src/a.py", ("read:~/code/lib/*",)),
        ("~/docs/a.txt", ("read:~/docs/*",)),
        ("~/todo.txt", ("read:~/todo.txt",)),
        ("/etc/passwd", ("read:/etc/passwd",)),
        ("~", ()),
        ("~/code/lib/.env", ()),
    ],
)
def test_always_is_for_the_repository_or_folder_and_never_for_the_home_folder(world, path, rules):
    world.write("../home/.git/HEAD")
    assert offered(world, call("read", path=path))[1] == rules
    assert offered(world, bash(f"cat {path}"))[1] == rules


@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_after_always_every_tool_reads_there_and_secret_files_still_ask(world, machine, mode):
    session, _ = offered(world, bash("cat ~/code/lib/src/a.py"), mode)
    session.answer("session")
    session.finish()
    *results, secret, edited = session.results(
        bash("cd ~/code/lib && grep -rs old . | cat"),
        call("grep", pattern="old", path="~/code/lib"),
        call("glob", pattern="~/code/lib/**/*.py"),
        call("read", path="~/code/lib/.env"),
        edit("~/code/lib/src/a.py"),
    )
    assert [("src/a.py" in result, "4321" in result) for result in results] == [(True, False)] * 3
    assert ("needs approval" in secret, "needs approval" in edited) == (True, True)


def test_a_build_sees_exactly_what_the_rules_cover(world, confinement):
    world.configure('[rules]\nallow = ["read:~/code/*.md", "read:../home/docs"]')
    world.write("s.sh", "cd; find code docs todo.txt -type f 2>/dev/null; true")
    assert world.results(bash("sh s.sh"), mode="auto") == ["code/lib/notes.md\ndocs/a.txt"]


def test_a_rule_on_the_whole_home_folder_shows_it_to_no_command_and_spares_our_own_files(world, confinement):
    world.configure('[rules]\nallow = ["read:~/*"]')
    reads = (call("read", path=path) for path in ("~/todo.txt", "~/.config/harness-tui/config.toml"))
    results = world.results(*reads, call("grep", pattern="a", path="~"), bash("cat ~/todo.txt"), mode="auto")
    assert ["needs approval" in result for result in results] == [False, True, True, True]


def test_a_deny_rule_wins(world, confinement):
    world.configure('[rules]\nallow = ["read:~/code/*"]\ndeny = ["read:~/code/lib/src/*"]')
    read, searched = world.results(call("read", path="~/code/lib/src/a.py"), bash("grep -rh d ~/code"), mode="ask")
    assert ("deny rule" in read, searched.splitlines()[0], "old" in searched) == (True, "noted", False)


def test_a_link_there_leads_no_further(world, confinement):
    world.configure('[rules]\nallow = ["read:~/code/*"]')
    world.shell("ln -s ~/todo.txt ~/code/link")
    results = world.results(call("read", path="~/code/link"), bash("cat ~/code/link"), mode="auto")
    assert all("needs approval" in result for result in results)


def test_a_script_gets_no_secret_file_from_its_history(world, confinement):
    world.configure('[rules]\nallow = ["read:~/code/lib/*"]')
    world.shell("cd ~/code/lib; rm -r .git; git init -q; git add .; git commit -qm 1")
    world.write("s.sh", "git -C ~/code/lib show HEAD:.env")
    (result,) = world.results(bash("sh s.sh"), mode="auto")
    assert ("4321" in result, "could show" in result) == (False, True)
