"""The tools give the same results on every sandbox. Each step is a call, and its result or a pattern for it."""

import codecs
import hashlib
import os
import re
from shlex import quote

from tests.support.model import bash, call, edit
from tests.support.sandboxes import ALL, on

DETACHED = "[What a command starts with & ends with it. To keep that running, leave out the & and set `background`.]"
ODD = ["a b", "é", "new\nline", "-dash", os.fsdecode(b"\xff")]


def like(pattern):
    return re.compile(pattern, re.DOTALL)


def a_small_task(world):
    world.write("src/app.py", "# café\r\nvalue = 1\r\n".encode("latin-1"))
    yield call("glob", pattern="**/*.py"), "src/app.py"
    yield call("read", path="src/app.py"), like("^1\t# café\n2\tvalue = 1\n.*which is a guess")
    yield edit("src/app.py", "= 1", "= 2"), "Edited src/app.py: 1 line added, 1 removed."
    yield call("write", path="new/b.txt", content="value = 3\n"), "Created new/b.txt: 1 line added, 0 removed."
    yield call("grep", pattern=r"value = \d"), "new/b.txt:1:value = 3\nsrc/app.py:2:value = 2"
    yield bash("cat new/*; mv new old; exit 2"), "Exit 2: value = 3"
    yield call("delete", path="old/b.txt"), "Deleted old/b.txt: 0 lines added, 1 removed."
    yield call("read", path="old/b.txt"), "Error: old/b.txt does not exist. Find it with glob."


def edits_keep_every_other_byte(world):
    forms = {
        "bom": codecs.BOM_UTF8 + "é old\r\nlast".encode(),
        "gbk": "# 你好世界\nold\n".encode("gbk"),
        "latin": "le café est fermé\nold\n".encode("latin-1"),
        "mixed": b"a\r\nold\nb\r\n",
        "wide": "é old\r\n".encode("utf-16"),
    }
    sums = []
    for name, data in forms.items():
        world.write(f"forms/{name}", data)
        codec = "utf-16-le" if name == "wide" else "ascii"
        wanted = data.replace("old".encode(codec), r"$1 \1 &".encode(codec))
        sums.append(f"{hashlib.md5(wanted).hexdigest()}  forms/{name}")
        yield edit(f"forms/{name}", new=r"$1 \1 &"), like("^Edited")
    yield edit("forms/latin", "café", "你"), like("cannot hold")
    yield bash("md5sum forms/*"), "\n".join(sums)
    world.write("tabs", "if a:\n\tb\n\tb\n")
    yield edit("tabs", "if a:\n    b"), like("the file has tabs")
    yield edit("tabs", "b"), like("2 times .* lines 2, 3")


def edits_keep_modes_and_links_and_take_odd_names(world):
    yield bash("echo old | tee run hard > target; chmod 750 run; ln hard twin; ln -s target link"), "(no output)"
    for name in ODD:
        world.write(f"odd/{name}", "old\n")
    for name in ("run", "hard", "link", *(f"odd/{name}" for name in ODD[:-1]), r"odd/\xff"):
        yield edit(name), like("^Edited")
    yield bash("stat -c %a run; readlink link; cat run twin target odd/*"), "750\ntarget" + "\nnew" * 8
    yield call("delete", path="link"), like("^Deleted link")
    yield (
        call("glob", pattern="odd/*"),
        "\n".join(f"odd/{name}" for name in ("-dash", "a b", r"new\nline", "é", r"\xff")),
    )
    yield call("read", path="target"), "1\tnew"


def read_pages_and_bounds_every_kind_of_file(world):
    world.write("long", "".join(f"line {n}\n" for n in range(1, 5001)))
    world.write("binary", b"\0\1\2")
    world.write(".gitignore", "big/\n")
    makes = "seq 9999 > log; truncate -s 2G log; head -c 24000000 /dev/zero | tr '\\0' x > wide; mkfifo fifo"
    yield bash(f"mkdir big; cd big; {makes}"), "(no output)"
    page = "10\tline 10\n11\tline 11\n[Cut: lines 10-11 of 5000. Continue with offset=12.]"
    yield call("read", path="long", offset=10, limit=2), page
    yield call("read", path="binary"), like("binary file")
    yield call("read", path="big/wide"), like("characters cut")
    yield call("read", path="big/fifo"), like("FIFO")
    yield call("read", path="big/log"), like("first 32 MB of 2,048")
    yield call("read", path="."), like("is a folder. It holds:.*\nsrc/\n")


def commands_never_wait_and_their_output_is_clean_and_bounded(world):
    world.env["OPENAI_API_KEY"] = "sk-1"
    yield bash("sleep 300 & echo ok"), f"ok\n{DETACHED}"
    yield bash("read x"), "Exit 1: (no output)"
    yield bash("(read x < /dev/tty) 2>/dev/null || echo no terminal"), "no terminal"
    yield (
        bash(r"printf '\033[31mred\033[0m\n1%%\r100%%\n\377'"),
        like("^red\n100%\n\ufffd\n.Some of the output is not UTF-8"),
    )
    yield bash("cd /; env | grep -c _API_KEY"), "Exit 1: 0"
    yield bash("ls long"), "long"
    yield bash(f"wc -c <<'E'\n{'x' * 300_000}\nE"), "300001"
    yield bash("seq 1 500000"), like(r"^1\n2\n.*bytes of output cut.*\n500000\n\[The whole output[^\n]*\]$")


def a_time_out_ends_every_descendant_and_returns_the_output_so_far(world):
    child = "sh -c " + quote("echo $$ >> pids; exec sleep 99")
    yield (
        bash(f"echo early; ({child} & setsid {child}; :); :", timeout=2),
        like(rf"^Exit 124: timed out after 2 s.*early\n{re.escape(DETACHED)}$"),
    )
    lives = "grep -qs '^State:.[RSD]' /proc/$p/status"
    yield bash(f"for p in $(cat pids); do while {lives}; do sleep 0.1; done; echo ended; done"), "ended\nended"


def run_all(world, *parts):
    world.configure("context_window = 1000000")
    steps = [step for part in parts for step in part(world)]
    for (made, wanted), result in zip(steps, world.results(*(made for made, _ in steps)), strict=True):
        assert result == wanted if isinstance(wanted, str) else wanted.search(result), (made[1][:200], result[:400])
        assert len(result) < 31_000


@on(*ALL, "worktree")
def test_the_same_calls_give_the_same_results(world, spec):
    world.write("AGENTS.md", "Be kind.")
    run_all(
        world,
        a_small_task,
        edits_keep_every_other_byte,
        edits_keep_modes_and_links_and_take_odd_names,
        read_pages_and_bounds_every_kind_of_file,
        commands_never_wait_and_their_output_is_clean_and_bounded,
        a_time_out_ends_every_descendant_and_returns_the_output_so_far,
    )
    assert "Be kind." in world.model.heard


@on("hosted")
def test_a_hosted_sandbox_gives_them_too(world, spec):
    run_all(world, a_small_task, edits_keep_every_other_byte, edits_keep_modes_and_links_and_take_odd_names)
