"""Which `@` words of a message attach a file, and what is said of the others."""

import base64

import pytest

from harness_tui.protocol import events
from tests.support.files import png


def outcome(world, text, **options):
    for name in ("src/app.py", "a.md", "文档.md", "icon@2x.txt", "app"):
        world.write(name, "one\ntwo\n")
    session = world.session(**options)
    session.turn(text)
    return [attachment.name for attachment in session.latest(events.UserMessage).attachments], session.notes


@pytest.mark.parametrize(
    ("text", "attached"),
    [
        ("请阅读 @src/app.py，然后总结", ["src/app.py"]),
        ("请看@文档.md和@a.md然后总结", ["文档.md", "a.md"]),
        ("(@a.md) [@src/app.py:2], then", ["a.md", "src/app.py:2-2"]),
        ("@a.md,@icon@2x.txt.", ["a.md", "icon@2x.txt"]),
        ("**@a.md**'s title, and @src/", ["a.md", "src/"]),
        ("write to me@a.md or josé@a.md about `@app`", []),
        ("@a.md#L1-2", ["a.md:1-2"]),
        ("@a.md, and again @a.md.", ["a.md"]),
        ('{"@/*": 1} @... \n@@ -1 +1 @@\n * @param x', []),
        ("@dataclass\nclass A: ...\n@app.route('/')\ndef b(): import '@types/node'\n```\nx = a @b\n```", []),
    ],
)
def test_a_mention_is_found_amid_punctuation_and_other_scripts(world, text, attached):
    assert outcome(world, text) == (attached, [])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("read @b.md, and (@src/ap.py)", "@b.md, @src/ap.py"),
        ("@app.py", "@app.py"),
        ("看 @b.md，好", "@b.md"),
        ("see\n@b.md\nplease", "@b.md"),
    ],
)
def test_a_mention_that_finds_no_file_is_named(world, text, named):
    assert outcome(world, text) == ([], [f"Not attached, since there is no such file: {named}"])


def test_a_folder_is_attached_as_its_names(world):
    world.write("src/lib/b.py")
    outcome(world, "@src")
    assert "lib/, app.py" in world.model.heard


def test_only_a_picture_is_attached_from_outside_the_workspace(world):
    picture, text = world.write(world.home / "shot.png", png()), world.write(world.home / "diary.png", "private")
    attached, notes = outcome(world, f"@{picture} @{text} @{world.home}")
    assert (attached, len(notes)) == ([str(picture)], 2)
    assert base64.b64encode(picture.read_bytes()).decode() in world.model.heard
