import threading

import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from tests.support import review
from tests.support.model import bash
from tests.support.review import numbered


@pytest.mark.parametrize(
    ("command", "place", "is_outdated"),
    [
        ("sed -i '1i new' a", "a:11-12", False),
        ("sed -i 1,3d a", "a:7-8", False),
        ("sed -i 's/^/    /' a", "a:10-11", False),
        ("(sed 10,11d a; sed -n 10,11p a) > b; mv b a", "a:19-20", False),
        ("sed -i '1d; s/line 10/ten/' a", "a:9-10", True),
        ("mv a b", "b:10-11", False),
        ("rm a", "a:1", True),
    ],
)
def test_a_comment_follows_its_lines(world, command, place, is_outdated):
    world.write("a", numbered(20))
    session = world.session("all")
    review.comment(session, world, "a", 10, 11)
    session.results(bash(command))
    assert [(comment.place, comment.is_outdated) for comment in review.comments(session)] == [(place, is_outdated)]


def test_comments_outlive_their_session_and_go_as_one_message_without_secrets(world):
    world.write("a.py", "@notes\ntoken = 'hunter2-hunter2'\n")
    world.write("notes", "not asked for\n")
    world.write(".env", "TOKEN=hunter2-hunter2\nOTHER=short\n")
    session = world.session()
    review.comment(session, world, "a.py", 1, 2, "Read it from the environment")
    review.comment(session, world, ".env", 2, text="Rename this")
    session = world.session()
    assert session.status.comments == 2
    session.call(requests.SendComments(""))
    session.finish()
    assert len(session.seen(events.UserMessage)) == 1
    assert ["Read it from" in world.model.heard, r".env:2\nRename this" in world.model.heard] == [True, True]
    assert not any(text in world.model.heard for text in ("hunter2", "OTHER", "not asked for"))
    assert (review.comments(session), session.status.comments) == ([], 0)


def test_comments_that_are_queued_stay_until_they_are_in_the_log(world):
    world.write("a", "x\n")
    session = world.session()
    world.model.says("Busy", held=(held := threading.Event()))
    session.send()
    session.until(lambda: world.model.requests)
    review.comment(session, world, "a", 1)
    session.call(requests.SendComments(""))
    with pytest.raises(HarnessError, match="no comment to send"):
        session.call(requests.SendComments(""))
    assert len(review.comments(world.session())) == 1
    held.set()


def test_a_fresh_subagent_leaves_findings_that_are_sent_only_if_kept(world):
    world.write("a.py", numbered(9))
    world.write(".env", "A=1\n")
    world.commit()
    world.write("a.py", numbered(9, line_4="wrong"))
    world.write(".env", "A=unshared\n")
    screen = world.screen()
    screen.session.turn("An earlier chat")
    world.model.calls("write", path="a.py", content="")
    world.model.says("Two faults.\n\n1. **a.py:4**: It is wrong.\nTruly.\n\n- `a.py:7-8` - Needless.")
    screen.send("/review")
    screen.sees("F2 to review: 2 findings", "The reviewer says: Two faults.")
    assert ["+4 wrong" in world.model.heard, "earlier chat" in world.model.heard, "unshared" in world.model.heard] == [
        True,
        False,
        False,
    ]
    assert "wrong" in world.read("a.py")
    screen.press("f2")
    screen.sees("the reviewer · line 4", "Truly.", "the reviewer · lines 7-8", "x drop")
    screen.press("y", "x", "s")
    screen.sees("Send 1 comment")
    screen.press("enter")
    screen.session.until(lambda: "It is wrong." in world.model.heard and "My review" in world.model.heard)
    assert "Needless" not in world.model.heard


def test_a_comment_is_written_changed_and_dropped_in_the_viewer(world):
    world.write("a", numbered(9))
    screen = world.screen()
    screen.send("/open a")
    screen.sees("Open a file", "a  ")
    screen.press("enter")
    screen.sees("line 9")
    screen.press("down", "v", "down", "c", *"Half", "escape")
    screen.sees("you · lines 2-3", "┃ Half", "1 unsent comment")
    screen.press("down", "c", *"way", "enter")
    screen.sees("┃ Halfway")
    world.write("a", "new\n" + numbered(9))
    screen.sees("you · lines 3-4")
    screen.press("down", "down", "x")
    screen.loses("Halfway")
