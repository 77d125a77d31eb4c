import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node
from harness_tui.formats import diffs
from harness_tui.protocol import requests
from harness_tui.review import hunks
from harness_tui.text import split_lines
from tests.support import review
from tests.support.model import bash, call
from tests.support.review import numbered

texts = st.lists(st.sampled_from("abcdefgé"), min_size=1, max_size=25)


@given(texts, texts, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.data())
def test_reverting_some_hunks_equals_applying_the_others(old, new, end, codec, data):
    before, after = ((end.join(lines) + data.draw(st.sampled_from([end, ""]))).encode(codec) for lines in (old, new))
    change = Change("a", Node("file", 0o644, before), Node("file", 0o644, after))
    diff = diffs.describe(change)
    found = hunks.of(change, diff) if diff.edits else []
    assert len({hunk.id for hunk in found}) == len(found)
    taken = [edit for hunk in found if data.draw(st.booleans()) for edit in diff.edits[hunk.first : hunk.end]]
    reverted = hunks.reverted(change, taken)
    applied = hunks.applied(change, [edit for edit in diff.edits if edit not in taken])
    assert split_lines(reverted.decode(codec)) == split_lines(applied.decode(codec))
    assert taken or reverted == after


def test_a_reverted_hunk_is_told_to_the_model_and_can_be_taken_back(world):
    world.write("a", numbered(20))
    session = world.session("all")
    session.results(bash("sed -i 's/^line 2$/two/; s/^line 15$/fifteen/' a"))
    review.look(session)
    review.revert(session, "session", "a", 1)
    assert (world.read("a"), review.files(session, "new")) == (numbered(20, line_2="two"), {})
    session.call(requests.UndoRevert())
    assert (world.read("a"), review.files(session, "new")) == (numbered(20, line_2="two", line_15="fifteen"), {})
    with pytest.raises(HarnessError, match="no revert"):
        session.call(requests.UndoRevert())
    review.revert(session, "session", "a", 0)
    session.turn()
    assert "reverted the change to a near line 2" in world.model.heard


def test_a_hunk_that_has_changed_since_it_was_shown_is_left_alone(world):
    world.write("a", numbered(20))
    session = world.session("edit")
    session.results(call("read", path="a"), call("write", path="a", content=numbered(20, line_2="two")))
    (hunk,) = review.files(session)["a"].hunks
    world.write("a", numbered(20, line_2="mine"))
    with pytest.raises(HarnessError, match="has changed since it was shown"):
        session.call(requests.RevertHunks("a", (hunk.id,)))
    assert world.read("a") == numbered(20, line_2="mine")


def test_whole_files_go_back_as_git_would_check_them_out_and_are_backed_up_first(world):
    world.write(".gitattributes", "*.bat text eol=crlf\n")
    world.write("run.bat", "old\r\n")
    world.write("deep/gone.sh", "old\n").chmod(0o755)
    world.write("picture", b"\0old")
    world.commit()
    world.shell("printf 'new\\r\\n' > run.bat; rm -r deep; printf '\\0new' > picture; echo mine > untracked")
    session = world.session()
    for path in review.files(session, "uncommitted"):
        review.revert(session, "uncommitted", path, 0)
    assert (world.shell("git status --short"), (world.folder / "run.bat").read_bytes()) == ("", b"old\r\n")
    assert "untracked" in {path for row in session.call(requests.ListBackups()) for path in row.paths}


def test_in_a_copy_hunks_are_reverted_there_and_a_commit_is_refused(world, confinement):
    world.write("a", numbered(20))
    world.commit()
    screen = world.screen("edit", sandbox="memory")
    screen.session.results(
        call("read", path="a"), call("write", path="a", content=numbered(20, line_2="two", line_15="fifteen"))
    )
    with pytest.raises(HarnessError, match="/apply the changes"):
        review.commit(screen.session, review.ticked(screen.session))
    screen.press("f2", "r", "a")
    screen.sees("Apply to")
    screen.press("y")
    screen.session.until(lambda: world.read("a") == numbered(20, line_15="fifteen"))


def test_no_burst_of_keys_crashes_the_review(world, long_search):
    world.write("a", numbered(30))
    world.write("gone", "x\n")
    world.commit()
    screen = world.screen("all")
    screen.session.results(
        bash("sed -i 's/ .$/ x/; 25d' a; rm gone; printf '\\0' > binary; : > empty; echo x > uv.lock")
    )
    keys = [
        *"yYrRuvxXAKCnNdw12345jkGgc",
        "right",
        "left",
        "right_square_bracket",
        "left_square_bracket",
        "escape",
        "f2",
    ]
    screen.press("f2", *random.Random(1).choices(keys, k=300), *["escape"] * 5, "ctrl+c", *"still here")
    screen.session.until(lambda: screen.app.bench.composer.text.endswith("still here"), lambda: screen.text)
