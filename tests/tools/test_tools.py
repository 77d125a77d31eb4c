import pytest

from tests.support.model import call
from tests.support.sandboxes import on


@pytest.mark.parametrize("missing", [(), ("rg", "git")])
def test_grep_and_glob_respect_ignore_files_and_skip_secrets(world, missing):
    world.without_programs(*missing)
    for name in ("src/a.py", "src/b.log", "src/keep.log", "build/c.py", "node_modules/d.py", ".env", "-dash.py"):
        world.write(name, "needle\n")
    world.write(".gitignore", "build/\r\n*.log\r\n")
    world.write("src/.gitignore", "!keep.log\n")
    world.write("latin.txt", "needle café\n".encode("latin-1"))
    world.write("wide.txt", "needle café\r\n".encode("utf-16"))
    world.write("binary", b"needle\0")
    world.write("old-mac.txt", "first\rsecond\r")
    world.write("many.md", "hay\n" * 999)
    old_mac, found, accented, paths, only, many, broken, behind = world.results(
        call("grep", pattern="second"),
        call("grep", pattern="need.e"),
        call("grep", pattern="café$"),
        call("glob", pattern="**/*.{py,log}"),
        call("grep", pattern="needle", path="src", glob="*.py"),
        call("grep", pattern="hay"),
        call("grep", pattern="("),
        call("grep", pattern="(?<=nee)dle", path="src/a.py"),
    )
    assert [row.partition(":")[0] for row in found.split("\n")] == [
        "-dash.py",
        "latin.txt",
        "src/a.py",
        "src/keep.log",
        "wide.txt",
    ]
    assert old_mac == "old-mac.txt:2:second"
    assert accented == "latin.txt:1:needle café\nwide.txt:1:needle café"
    assert paths == "-dash.py\nsrc/a.py\nsrc/keep.log"
    assert only == behind == "src/a.py:1:needle"
    assert "Cut at 200 matches" in many
    assert "not a valid regular expression" in broken


def test_a_file_that_the_person_saved_after_it_was_read_is_not_overwritten(world):
    world.write("a", "one\n")
    first = world.session()
    first.results(call("read", path="a"))
    world.write("a", "one\nmine\n")
    results = world.results(
        call("write", path="a", content="x"),
        call("edit", path="a", old_string="one", new_string="two"),
        call("delete", path="a"),
        resume=first.id,
    )
    assert ["changed since you read it" in result for result in results] == [True, False, True]
    assert world.read("a") == "two\nmine\n"


def test_outside_secret_and_protected_paths_ask_even_in_edit_mode(world):
    world.write("../project-2/a", "theirs")
    world.write(".env", "A=1")
    world.shell("ln -s ../project-2 out")
    calls = [call("read", path=path) for path in ("../project-2/a", "out/a", "~/x", ".env")]
    calls += [
        call("write", path=path, content="x") for path in ("out/b", ".git/hooks/x", ".mcp.json", ".harness/config.toml")
    ]
    assert all(
        "did not run" in result for result in world.results(*calls, call("grep", pattern="t", path="out"), mode="edit")
    )
    assert not world.has("out/b")


def test_known_secret_values_are_blanked(world):
    world.write(".env", "API_TOKEN='tok-1234567890'\nHOST=localhost\nDB=postgres://u:pass-12345@h/db\n")
    world.write("notes", "tok-1234567890 pass-12345 localhost env-secret-123")
    world.env["MY_SECRET"] = "env-secret-123"
    rewrite = call("write", path="notes", content="[secret hidden] and more")
    read, _, rewritten = world.results(call("read", path="notes"), call("bash", command="cat .env"), rewrite)
    assert "placeholder" in rewritten
    assert read == "1\t[secret hidden] [secret hidden] localhost [secret hidden]"
    assert "tok-1234567890" not in world.model.heard


def test_commands_run_in_bash_with_no_editor_pager_or_key_and_endless_output_is_cut(world):
    world.write("a")
    world.commit()
    world.configure('pass_env = ["GROQ_API_KEY"]')
    world.env |= {"SHELL": "/usr/bin/fish", "OPENAI_API_KEY": "sk-1", "GROQ_API_KEY": "gq-1", "EDITOR": "sleep 999;"}
    expected = {
        "echo x > a; git commit -qa 2>/dev/null": "Exit 1: (no output)",
        "git log --format=%s": "start",
        "[[ -n $BASH_VERSION ]] && echo bash": "bash",
        "env | grep -o '.*_API_KEY'": "GROQ_API_KEY",
    }
    commands = (call("bash", command=command) for command in expected)
    *results, endless = world.results(*commands, call("bash", command="yes", timeout=1))
    assert dict(zip(expected, results, strict=True)) == expected
    assert (endless[:9], len(endless) < 31_000) == ("Exit 124:", True)


@on("local", "ssh")
def test_the_session_outlives_its_workspace(world, spec):
    _, after = world.results(call("bash", command='rm -r "$PWD"'), call("bash", command="ls"))
    assert ("no longer exists" if spec == "local" else "does not exist in the sandbox") in after
    world.folder.mkdir()


def test_a_reading_command_cannot_see_secrets_or_run_the_repositorys_programs(world, confinement):
    world.write("a", "KEY in the open\n")
    world.commit()
    world.write(".gitignore", "private/\nenv/\n")
    for name in (".env", "private/deep/.env", "private/server.key"):
        world.write(name, "KEY=short\n")
    world.write("env/pyvenv.cfg")
    world.write("env/lib/cacert.pem", "KEY of a library\n")
    world.shell(
        "git config core.pager 'touch ran'; echo 'touch ran' > .git/hooks/post-index-change; "
        "chmod +x .git/hooks/*; touch a"
    )
    found, _ = world.results(
        call("bash", command="grep -r KEY . --exclude-dir=.git"), call("bash", command="git diff; git log"), mode="ask"
    )
    assert "in the open" in found
    assert "of a library" in found
    assert "short" not in found
    assert not world.has("ran")
