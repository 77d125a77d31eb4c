import os

import pytest

from tests.support.backends import on
from tests.support.model import call
from tests.support.terminal import until
from tests.support.world import alive


@on("local", "ssh")
def test_read_pages_and_bounds_every_kind_of_file(world, spec):
    world.write("long", "".join(f"line {n}\n" for n in range(1, 5001)))
    world.write("binary", b"\0\1\2")
    world.write("wide", "x" * 24_000_000)
    os.mkfifo(world.folder / "fifo")
    os.truncate(world.write("log", "start\n" * 2000), 2 << 30)
    names = ("binary", "wide", "fifo", "log", "missing", ".")
    page, *rest = world.results(call("read", path="long", offset=10, limit=2), *(call("read", path=n) for n in names))
    assert page == "10\tline 10\n11\tline 11\n[Cut: lines 10-11 of 5000. Continue with offset=12.]"
    wanted = ("binary file", "characters cut", "FIFO", "first 32 MB of 2,048", "does not exist", "is a folder")
    assert all(text in result and len(result) < 31_000 for text, result in zip(wanted, rest, strict=True))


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
    assert world.results(call("grep", pattern="second")) == ["old-mac.txt:2:second"]
    world.write("many.md", "hay\n" * 999)
    found, accented, paths, only, many, broken, behind = world.results(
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
    assert accented == "latin.txt:1:needle café\nwide.txt:1:needle café"
    assert paths == "-dash.py\nsrc/a.py\nsrc/keep.log"
    assert only == behind == "src/a.py:1:needle"
    assert "Cut at 200 matches" in many
    assert "not a valid regular expression" in broken


@on("local", "ssh")
def test_edits_keep_modes_and_links_and_take_odd_names(world, spec):
    world.shell("echo old > run; chmod 750 run; echo old > hard; ln hard twin; echo old > target; ln -s target link")
    odd = ["a b", "é", "new\nline", "-dash", os.fsdecode(b"\xff")]
    for name in odd:
        world.write(name, "old\n")
    edits = [call("edit", path=name, old_string="old", new_string="new") for name in ("run", "hard", "link", *odd[:-1])]
    edits.append(call("edit", path="\\xff", old_string="old", new_string="new"))
    *_, listed = world.results(
        *edits, call("write", path="a/b/c", content="x"), call("delete", path="link"), call("glob", pattern="*")
    )
    assert {world.read(name) for name in ("run", "twin", "target", *odd)} == {"new\n"}
    assert (world.folder / "run").stat().st_mode & 0o777 == 0o750
    assert (world.read("a/b/c"), world.has("link")) == ("x", False)
    assert "new\\nline" in listed
    assert "\\xff" in listed


def test_a_file_that_the_person_saved_after_it_was_read_is_not_overwritten(world):
    world.write("a", "one\n")
    world.results(call("read", path="a"))
    world.write("a", "one\nmine\n")
    results = world.results(
        call("write", path="a", content="x"),
        call("edit", path="a", old_string="one", new_string="two"),
        call("delete", path="a"),
        flags=["--continue"],
    )
    assert ["changed since you read it" in result for result in results] == [True, False, True]
    assert world.read("a") == "two\nmine\n"


def test_outside_secret_and_run_later_paths_ask_even_in_edit_mode(world):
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


def test_commands_never_wait_and_their_output_is_clean_and_bounded(world):
    world.write("a")
    world.commit()
    world.configure('pass_env = ["GROQ_API_KEY"]')
    world.env |= {"SHELL": "/usr/bin/fish", "OPENAI_API_KEY": "sk-1", "GROQ_API_KEY": "gq-1", "EDITOR": "sleep 999;"}
    expected = {
        "sleep 300 & echo ok": "ok",
        "true": "(no output)",
        "echo no >&2; exit 3": "Exit 3: no",
        "read x": "Exit 1: (no output)",
        "echo x > a; git commit -qa 2>/dev/null": "Exit 1: (no output)",
        "git log --format=%s": "start",
        "(read x < /dev/tty) 2>/dev/null": "Exit 1: (no output)",
        r"printf '\033[31mred\033[0m\n1%%\r100%%\n\377'": "red\n100%\n\ufffd",
        "cd /; [[ -n $BASH_VERSION ]] && echo bash": "bash",
        "pwd": str(world.folder),
        "env | grep -o '.*_API_KEY'": "GROQ_API_KEY",
        f"wc -c <<'E'\n{'x' * 300_000}\nE": "300001",
    }
    *results, long = world.results(*(call("bash", command=command) for command in [*expected, "seq 1 5000000"]))
    assert dict(zip(expected, results, strict=True)) == expected
    assert (long[:4], long[-8:], "bytes of output cut" in long, len(long) < 31_000) == (
        "1\n2\n",
        "\n5000000",
        True,
        True,
    )


@on("local", "ssh")
def test_a_time_out_ends_every_descendant_and_returns_the_output_so_far(world, spec):
    spawn = "echo early; (sh -c 'echo $$ >> pids; exec sleep 99' & setsid sh -c 'echo $$ >> pids; exec sleep 99'; :); :"
    slow, endless = world.results(call("bash", command=spawn, timeout=2), call("bash", command="yes", timeout=1))
    assert slow.startswith("Exit 124: timed out after 2 s")
    assert slow.endswith("early")
    assert len(endless) < 31_000
    pids = world.read("pids").split()
    assert len(pids) == 2
    until(lambda: not any(map(alive, pids)))


def test_the_session_outlives_its_workspace(world):
    _, after = world.results(call("bash", command='rm -r "$PWD"'), call("bash", command="ls"))
    assert "no longer exists" in after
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
