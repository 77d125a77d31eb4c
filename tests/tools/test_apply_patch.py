import difflib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from harness_tui.errors import ToolError
from harness_tui.formats import patches
from tests.support.model import call
from tests.support.world import tree

SEVERAL = """\
*** Add File: new/made.txt
+made
*** Update File: run.sh
*** Move to: bin/run.sh
@@
-echo old
+echo new
*** Delete File: gone.txt"""


def wrapped(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def applied(data, hunks):
    (section,) = patches.parse(wrapped(f"*** Update File: a\n{hunks}"))
    return patches.apply("a", data, section.hunks)


@pytest.fixture
def before(world):
    world.write("run.sh", "echo old\n").chmod(0o755)
    world.write("gone.txt", "gone\n")
    return tree(world.folder)


@pytest.mark.parametrize(
    ("data", "hunks", "wanted"),
    [
        (b"def a():\n  x\ndef b():\n  x\n", "@@ def b():\n-  x\n+  y", b"def a():\n  x\ndef b():\n  y\n"),
        (b"def a():\n  x\n", "@@ def a():\n def a():\n-  x\n+  y", b"def a():\n  y\n"),
        (b"def a():\n  x\n  z\n", "@@ def a():\n-  x\n@@ def a():\n-  z\n+  y", b"def a():\n  y\n"),
        (b"def a():\n  x\n", "@@ def a():\n+  y", b"def a():\n  y\n  x\n"),
        (b"x\ny\nx\n", "@@\n-x\n+z\n*** End of File", b"x\ny\nz\n"),
        (b"a  \n\nb\n", " a\n\n-b\n+c", b"a  \n\nc\n"),
        (b"a\r\ncaf\xe9\r\nb", "@@ -1,3 +1,4 @@\n café\n-b\n+é\n+c", b"a\r\ncaf\xe9\r\n\xe9\r\nc"),
        (b"a", "@@\n+b", b"a\nb"),
        (b"", "@@\n+b", b"b\n"),
    ],
)
def test_a_hunk_applies_where_it_is_meant_and_keeps_every_other_byte(data, hunks, wanted):
    assert applied(data, hunks) == wanted


@given(
    *[st.lists(st.sampled_from(["a", "b", " c", "", "+d"]), min_size=1, max_size=8)] * 2,
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_patch_between_two_files_makes_the_one_into_the_other(old, new, end):
    assume(old != new)
    hunk = "\n".join(list(difflib.unified_diff(old, new, n=10, lineterm=""))[2:])
    assert applied((end.join(old) + end).encode(), hunk) == (end.join(new) + end).encode()


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("--- a\n+++ a\n", "starts with the line"),
        ("*** Begin Patch\n*** Add File: a\n+cut off", "ends with"),
        (wrapped("*** Add File: a\nno sign"), "start with '\\+'"),
        (wrapped("*** Update File: a\n@@\n same"), "changes no line"),
        (wrapped(""), "names no file"),
    ],
)
def test_a_malformed_patch_says_what_is_wrong(patch, cause):
    with pytest.raises(ToolError, match=cause):
        patches.parse(patch)


def test_a_patch_of_several_files_is_one_approval_and_one_undo(world, before):
    session = world.session("ask")
    world.model.calls("apply_patch", input=wrapped(SEVERAL))
    session.send()
    marks = {file.path: file.mark for file in session.preview().files}
    assert marks == {"new/made.txt": "A", "run.sh": "D", "bin/run.sh": "A", "gone.txt": "D"}
    assert tree(world.folder) == before
    session.answer("yes")
    assert (session.finish(), world.shell("bin/run.sh"), world.read("new/made.txt")) == ("done", "new\n", "made\n")
    session.restore("undo")
    assert tree(world.folder) == before


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("*** Update File: bin/run.sh\n-echo other\n+x", "nearest match"),
        ("*** Update File: absent\n-a\n+b", "does not exist"),
        ("*** Update File: bin/run.sh\n*** Move to: new/made.txt", "exists already"),
        ("*** Add File: private/a\n+a", "deny rule"),
        ("*** Add File: ../outside\n+a", "did not run"),
    ],
)
def test_a_patch_applies_whole_or_not_at_all(world, before, more, cause):
    world.configure('rules.deny = ["file:private/**"]')
    (result,) = world.results(call("apply_patch", input=wrapped(f"{SEVERAL}\n{more}")), mode="edit")
    assert (cause in result, tree(world.folder)) == (True, before), result


def test_context_may_have_plain_quotes_where_the_file_has_curly_ones():
    assert applied("it\u2019s\na\n".encode(), "@@\n it's\n-a\n+b") == "it\u2019s\nb\n".encode()


def test_hunks_out_of_order_are_named_as_such():
    with pytest.raises(ToolError, match="give the hunks in the file's order"):
        applied(b"a\nb\n", "@@\n-b\n+B\n@@\n-a\n+A")
