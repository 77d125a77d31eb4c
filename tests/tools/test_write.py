"""A file that is replaced loses nothing that the model has not seen, and none of its attributes."""

import os
import struct

import pytest

from tests.support.model import bash, call, edit
from tests.support.sandboxes import on

WRITE = call("write", path="plan.md", content="the agent's\n")
ACL = "system.posix_acl_access"


@pytest.mark.parametrize("look", [bash("cat plan.md"), bash("cat -n plan.md"), call("read", path="plan.md")])
def test_a_file_is_replaced_only_as_the_model_saw_it(world, look):
    world.write("plan.md", "one\ntwo\n")
    session = world.session("all")
    session.results(look)
    world.write("plan.md", "one\n")
    assert ("has changed since you read it" in session.results(WRITE)[0], world.read("plan.md")) == (True, "one\n")
    assert session.results(look, WRITE)[1].startswith("Overwrote plan.md")


@pytest.mark.parametrize(
    "calls",
    [
        [WRITE],
        [bash("cat plan.md | head -1"), WRITE],
        [call("read", path="plan.md", limit=1), WRITE],
        [
            bash("mv plan.md other.md"),
            call("write", path="other.md", content="new"),
            bash("mv other.md plan.md"),
            WRITE,
        ],
        [edit("plan.md", "one", "1"), WRITE],
        [bash("sed -i s/one/1/ plan.md"), WRITE],
        [call("apply_patch", input="*** Begin Patch\n*** Add File: plan.md\n+new\n*** End Patch")],
    ],
)
def test_a_file_that_the_model_has_not_seen_is_not_replaced(world, calls):
    world.write("plan.md", "one\nmine\n")
    assert ("Read it first" in world.results(*calls)[-1], "mine" in world.read("plan.md")) == (True, True)


def test_an_attached_an_empty_and_its_own_file_need_no_reading(world):
    world.write("plan.md", "one\n")
    world.write("empty")
    writes = [call("write", path=name, content="new") for name in ("plan.md", "empty", "own", "own")]
    world.model.calls_all(bash("echo x > own"), *writes)
    world.session("all").turn("rewrite @plan.md")
    assert [result.split()[0] for result in world.model.results[1:]] == ["Overwrote"] * 4


def acl(*entries):
    return struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)


# The owner and user 1234 may write, and the group has no rights, though the mode shows the mask's.
SHARED = acl((1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1))


@on("local", "ssh")
def test_an_edit_and_its_undo_keep_the_acl_and_the_extended_attributes(world, spec):
    path = world.write("a", "old\n")
    os.setxattr(path, ACL, SHARED)
    os.setxattr(path, "user.tag", b"red")

    def state():
        return path.read_text(), path.stat().st_mode & 0o777, os.getxattr(path, ACL), os.getxattr(path, "user.tag")

    session = world.session("all")
    session.results(edit("a"))
    assert state() == ("new\n", 0o660, SHARED, b"red")
    session.restore("undo")
    assert state() == ("old\n", 0o660, SHARED, b"red")


@on("local", "ssh")
def test_an_edit_does_not_give_a_file_its_folders_default_acl(world, spec):
    path = world.write("a", "old\n")
    os.setxattr(
        world.folder, "system.posix_acl_default", acl((1, 7, -1), (2, 7, 1234), (4, 0, -1), (16, 7, -1), (32, 0, -1))
    )
    world.results(edit("a"))
    assert (path.read_text(), ACL in os.listxattr(path)) == ("new\n", False)


def test_a_long_file_is_replaced_once_all_of_its_parts_have_been_read(world):
    world.write("plan.md", "line\n" * 5000)
    first, second, last = (call("read", path="plan.md", offset=offset) for offset in (1, 2001, 4001))
    session = world.session("all")
    assert "Read it first" in session.results(first, last, WRITE)[-1]
    assert session.results(second, last, WRITE)[-1].startswith("Overwrote")
