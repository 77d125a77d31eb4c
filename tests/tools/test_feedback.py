"""What the model learns from its own calls, and of what others did."""

import pytest

from tests.support.model import bash, call, edit
from tests.support.sandboxes import on
from tests.support.tiers import asks_for_slow_fixture

REWRITE = "sed -i s/old/new/ a.py; rm gone; echo 1 > made; mkdir -p __pycache__; touch __pycache__/a.pyc"


@pytest.fixture(autouse=True)
def files(world):
    world.write("a.py", "old = 1\n")
    world.write("gone", "1")


@on("local", "memory", "ssh")
def test_a_command_names_the_files_that_it_changed(world, spec):
    world.results(bash(REWRITE), bash("python3 -c 'print(1)'"))
    changed, unchanged = world.model.whole_results
    assert (changed, unchanged) == ("(no output)\n[It changed a.py, gone (deleted), made (new).]", "1")


def test_so_does_one_that_is_confined_or_whose_preview_is_applied(world, confinement):
    session = world.session("ask")
    session.previewed("echo 1 > previewed")
    session.keep()
    assert "[It changed previewed (new).]" in world.model.heard
    world.results(bash(REWRITE), mode="auto")
    assert "[It changed a.py, gone (deleted), made (new).]" in world.model.heard


@pytest.mark.parametrize("mode", ["all", pytest.param("auto", marks=asks_for_slow_fixture)])
def test_a_long_list_is_cut_and_build_output_is_named_by_its_folder(world, mode):
    world.write(".gitignore", "dist\n")
    world.commit()
    world.results(bash("mkdir -p dist/x; touch dist/{a,x/b}; git branch other"), bash("touch f{1..500}"), mode=mode)
    built, many = world.model.whole_results
    assert (built.endswith("[It changed dist/.]"), many.endswith("and 470 more.]")) == (True, True)


def test_every_tool_that_writes_gives_the_syntax_error_that_it_brought_in(world):
    patch = '*** Begin Patch\n*** Add File: c.json\n+{"a": }\n*** End Patch'
    results = world.results(
        call("write", path="b.py", content="def (:\n"), edit("a.py", "= 1", "= (1"), call("apply_patch", input=patch)
    )
    assert results[0].startswith("Created b.py")
    assert ["now has a syntax error at line 1" in result for result in results] == [True] * 3


@pytest.mark.parametrize(
    ("in_file", "wanted", "named"),
    [
        ("price:\xa010", "price: 10", "only the file has U+00A0 NO-BREAK SPACE"),
        ("price: 10", "price:\u200b 10", "only old_string has U+200B ZERO WIDTH SPACE"),
        ("it\u2019s the price", "it's the price", "only the file has U+2019 RIGHT SINGLE QUOTATION MARK"),
    ],
)
def test_a_character_that_made_an_edit_miss_is_named(world, in_file, wanted, named):
    world.write("page", f"one\n{in_file}\nthree\n")
    assert named in world.results(edit("page", wanted, "x"))[0]


def test_output_that_is_not_utf8_says_so(world):
    world.write("gbk", "你好，世界。这是一个用国标编码保存的文件。\n".encode("gbk"))
    printed, read = world.results(bash("cat gbk"), call("read", path="gbk"))
    assert ("is not UTF-8" in printed, "你好" in read) == (True, True)


def test_read_gives_what_its_description_says(world):
    world.write("short", "a line\n" * 2500)
    world.write("long", f"{'x' * 70}\n" * 1500)
    short, long = (world.results(call("read", path=name))[0] for name in ("short", "long"))
    assert "up to 30,000 characters" in world.model.heard
    assert (short.endswith("2500\ta line"), 29_500 < len(long) <= 30_200) == (True, True)


@on("local", "ssh")
def test_grep_searches_across_lines_and_stops_at_head_limit(world, spec):
    world.write("b.py", "def f(\r\n    a,\r\n):\r\n    pass\r\nx = 1\r\nx = 2\r\nx = 3\r\n")
    dotted, named, limited = world.results(
        call("grep", pattern=r"def f\(.*?\):", multiline=True),
        call("grep", pattern=r"pass\nx"),
        call("grep", pattern="^x", head_limit=2),
    )
    assert (dotted, named) == ("b.py:1:def f(\nb.py:2:    a,\nb.py:3:):", "b.py:4:    pass\nb.py:5:x = 1")
    assert ("x = 2" in limited, "x = 3" in limited) == (True, False)


def test_the_model_hears_once_of_files_that_somebody_else_changed_after_it_read_them(world):
    session = world.session("all")
    session.results(call("read", path="a.py"), call("read", path="gone"), call("write", path="own", content="1"))
    world.shell("echo 'x = 2' >> a.py; rm gone; touch unread")
    session.turn()
    session.turn()
    assert world.model.heard.count("Somebody else") == 1
    assert "since you read them: a.py, gone (deleted)." in world.model.heard
