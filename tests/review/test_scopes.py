import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from tests.support import review
from tests.support.model import bash, call
from tests.support.review import numbered


def edit(path, old, new):
    return call("edit", path=path, old_string=f"{old}\n", new_string=f"{new}\n")


def turn(world, session, message, *calls):
    world.model.calls_all(*calls)
    assert session.turn(message) == "done"


def test_each_scope_starts_where_it_says(world):
    for name in ("branched", "mine", "first", "second", "third"):
        world.write(name, "old\n")
    world.commit()
    world.shell("git checkout -qb feature && echo new > branched && git commit -qam branched && echo new > mine")
    session = world.session("edit")
    turn(world, session, "one", edit("first", "old", "new"))
    review.look(session)
    turn(world, session, "two", edit("second", "old", "new"))
    turn(world, session, "three", edit("third", "old", "new"), call("write", path="made", content="x"))
    found = {scope: set(review.files(session, scope)) for scope in ("turn", "new", "session", "uncommitted", "branch")}
    assert found["turn"] == {"third", "made"}
    assert found["new"] == found["turn"] | {"second"}
    assert found["session"] == found["new"] | {"first"}
    assert found["uncommitted"] == found["session"] | {"mine"}
    assert found["branch"] == found["uncommitted"] | {"branched"}


def test_it_opens_on_the_first_scope_that_has_something_to_show(world):
    world.write("a", "old\n")
    world.commit()
    session = world.session("edit")
    assert review.opened(session).scope == "uncommitted"
    turn(world, session, "one", edit("a", "old", "new"))
    assert (review.opened(session).scope, session.status.unreviewed) == ("session", 1)
    review.look(session)
    assert (review.opened(session).scope, session.status.unreviewed) == ("session", 0)
    turn(world, session, "two", edit("a", "new", "newer"))
    session = world.session("edit", resume=session.id)
    assert review.opened(session).scope == "new"
    assert review.files(session)["a"].diff.before == "new\n"


@pytest.mark.parametrize(
    ("setup", "branch", "said"),
    [("true", "", "needs a git repository"), ("git init -q", "nowhere", "nowhere is no branch or commit")],
)
def test_a_scope_that_git_cannot_give_says_why(world, setup, branch, said):
    world.shell(setup)
    with pytest.raises(HarnessError, match=said):
        review.opened(world.session(), "branch", branch)


def test_a_build_folds_into_one_line_and_the_viewer_follows_the_source(world):
    world.write(".gitignore", "*.log\n.env\n")
    world.write(".gitattributes", "api/*.ts linguist-generated\n")
    world.commit()
    session = world.session("all")
    build = "mkdir api dist src; for n in 1 2 3; do echo x > dist/$n.js; echo x > $n.log; done"
    turn(world, session, "go", bash(f"{build}; echo x | tee api/client.ts package-lock.json src/z.js"))
    assert [event.follow for event in session.seen(events.FilesChanged) if event.follow][-1] in (
        "api/client.ts",
        "src/z.js",
    )
    turn(world, session, "go", call("write", path=".env", content="A=1\n"))
    assert [row.path for row in review.opened(session, "session").rows if not row.fold] == [".env", "src/z.js"]
    assert set(review.ticked(session)) == {"api/client.ts", "package-lock.json", "src/z.js"}


def test_each_hunk_names_its_message_and_its_call(world):
    world.write("a", numbered(40))
    world.commit()
    session = world.session("all")
    turn(world, session, "First", edit("a", "line 2", "two"), bash("sed -i '/^line 12$/d' a"))
    world.write("a", world.read("a").replace("line 22\n", "mine\n"))
    turn(world, session, "Second", edit("a", "line 32", "later"), edit("a", "line 3", "three"))
    for scope in ("session", "uncommitted"):
        assert [[(m.message, m.call) for m in hunk.blame] for hunk in review.files(session, scope)["a"].hunks] == [
            [("Second", "Edit a"), ("First", "Edit a")],
            [("First", "sed -i '/^line 12$/d' a")],
            [],
            [("Second", "Edit a")],
        ]


def test_a_hunk_stays_seen_until_it_changes(world):
    world.write("a", numbered(30))
    world.commit()
    session = world.session("edit")
    turn(world, session, "go", edit("a", "line 10", "ten"), edit("a", "line 20", "twenty"))
    session.call(requests.MarkHunks(tuple(hunk.id for hunk in review.files(session)["a"].hunks), seen=True))
    turn(world, session, "go", edit("a", "line 2", "two\nmore"), edit("a", "twenty", "other"))
    assert [hunk.seen for hunk in review.files(world.session(), "uncommitted")["a"].hunks] == [False, True, False]


def test_in_a_package_of_a_repository_only_its_own_files_are_reviewed(world):
    world.write("pkg/a", numbered(20))
    world.write("other", "old\n")
    world.commit()
    world.write("pkg/a", numbered(20, line_1="one", line_15="fifteen"))
    world.write("pkg/new file", "x\n")
    world.write("other", "new\n")
    world.folder /= "pkg"
    session = world.session()
    found = review.files(session, "uncommitted")
    assert set(found) == {"a", "new file"}
    review.commit(session, {"a": (found["a"].hunks[0].id,), "new file": (found["new file"].hunks[0].id,)})
    assert world.shell("git status --short; git show HEAD:pkg/a") == f" M ../other\n M a\n{numbered(20, line_1='one')}"


def test_no_program_that_the_repository_names_runs_for_a_review(world):
    world.write("a", "old\n")
    world.commit()
    world.write(".gitattributes", "a filter=x diff=x\n")
    world.write("a", "new\n")
    world.shell("for name in filter.x.clean diff.x.textconv core.fsmonitor; do git config $name 'touch ran; cat'; done")
    assert review.files(world.session(), "uncommitted")["a"].diff.after == "new\n"
    assert not world.has("ran")


def test_a_mark_does_not_pass_to_the_same_change_in_a_like_place(world):
    body = "begin\ncheck\nend\n\n\n\n"
    world.write("a", body * 2)
    world.commit()
    session = world.session()
    world.write("a", body.replace("check", "skip") + body)
    session.call(requests.MarkHunks((review.files(session)["a"].hunks[0].id,), seen=True))
    world.write("a", body + body.replace("check", "skip"))
    assert not review.files(session)["a"].hunks[0].seen


def test_the_persons_lines_in_a_new_file_and_work_in_a_submodule_are_pointed_out(world):
    world.write("sub/a", "old\n")
    world.shell("cd sub; git init -q; git add a; git commit -qm start")
    world.commit()
    session = world.session("edit")
    turn(world, session, "go", call("write", path="new", content="agent\n"), edit("sub/a", "old", "new"))
    world.write("new", "agent\nmine\n")
    assert review.files(session)["new"].hunks[0].is_mixed
    assert "changes inside sub/" in review.opened(session, "uncommitted").remark
