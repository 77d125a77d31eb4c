import pytest

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from tests.support import review
from tests.support.model import bash, call
from tests.support.review import numbered
from tests.support.sandboxes import on


def hook(world, name, script):
    world.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.fixture
def session(world):
    """The agent has changed line 20 of `a`. The person has staged its line 2 and `staged`, and changed its line 10."""
    world.write("a", numbered(30))
    world.write("staged", "old\n")
    world.commit()
    world.write("a", numbered(30, line_2="staged"))
    world.shell("echo new > staged; git add -A; echo mine > untracked")
    world.write("a", numbered(30, line_2="staged", line_10="unstaged"))
    made = world.session("edit")
    made.results(
        call("edit", path="a", old_string="line 20", new_string="agent"), call("write", path="b", content="b\n")
    )
    return made


def test_the_agents_hunks_are_committed_and_the_persons_index_keeps_the_rest(world, session):
    review.commit(session, review.ticked(session), "It's `done`\n\n$(true) # and more")
    assert world.shell("git log -1 --format=%B").strip() == "It's `done`\n\n$(true) # and more"
    assert world.shell("git show HEAD:a") == numbered(30, line_20="agent")
    assert world.shell("git show :a") == numbered(30, line_2="staged", line_20="agent")
    assert world.shell("git status --short") == "MM a\nM  staged\n?? untracked\n"
    assert not list(world.folder.glob(".git/harness-*"))


def test_hooks_run_and_what_they_change_is_not_left_staged_backwards(world, session):
    hook(world, "pre-commit", "git diff --cached --name-only > .git/saw; echo formatted > b; git add b")
    hook(world, "commit-msg", 'printf "\\nChecked: yes\\n" >> "$1"')
    review.commit(session, review.ticked(session))
    assert (world.read(".git/saw"), world.shell("git show HEAD:b; git status --short b")) == ("a\nb\n", "formatted\n")
    assert "Checked: yes" in world.shell("git log -1")


def test_a_hook_that_refuses_leaves_the_index_and_the_message(world, session):
    hook(world, "pre-commit", "echo too long; exit 1")
    before = world.shell("git ls-files -s; git rev-parse HEAD")
    review.commit(session, review.ticked(session), "Hard work")
    assert world.shell("git ls-files -s; git rev-parse HEAD") == before
    session.turn()
    assert ("too long" in world.model.heard, world.session().call(requests.ReadCommitMessage())) == (True, "Hard work")


@pytest.mark.parametrize(
    ("meanwhile", "said"),
    [
        ("echo other > b", "b has changed since it was shown"),
        ("git commit -qm mine", "HEAD has moved"),
        ("git rev-parse HEAD > .git/MERGE_HEAD", "A merge is unfinished"),
    ],
)
def test_what_has_changed_since_it_was_shown_is_not_committed(world, session, meanwhile, said):
    chosen = review.ticked(session)
    world.shell(meanwhile)
    with pytest.raises(HarnessError, match=said):
        review.commit(session, chosen)


def test_a_first_commit_takes_links_programs_and_odd_names_but_no_secret_file(world):
    world.shell("git init -q -b main; git config user.name t; git config user.email t@example.com")
    world.shell("echo x > '*é \"q\"'; echo x > run; chmod +x run; ln -s run link; echo A=1 > .env")
    session = world.session()
    review.commit(session, review.ticked(session))
    assert world.shell("git status --short; git ls-tree HEAD | cut -c1-6") == "?? .env\n100644\n120000\n100755\n"


def test_the_draft_is_made_from_the_ticked_hunks_alone(world, session):
    world.model.says("```\nTeach the agent\n```")
    assert session.call(requests.DraftMessage(review.ticked(session))) == "Teach the agent"
    assert ["+20 agent" in world.model.heard, "+10 unstaged" in world.model.heard] == [True, False]


def test_a_signed_commit_gets_the_terminal(world, program):
    world.write("a", "old\n")
    world.commit()
    world.write("a", "new\n")
    world.shell("ssh-keygen -q -t ed25519 -N opensesame -f ~/key; git config gpg.format ssh")
    world.shell("git config user.signingkey ~/key; git config commit.gpgsign true")
    terminal = world.open()
    terminal.send("/commit")
    terminal.sees("1 of 1 hunk ticked")
    terminal.press("enter")
    terminal.sees("Commit 1 file to main", "Done.")
    terminal.press("enter")
    terminal.sees("passphrase")
    terminal.send("opensesame")
    terminal.sees("Press Enter to go back")
    terminal.press("enter")
    terminal.sees("✓ commit")
    assert "gpgsig" in world.shell("git cat-file commit HEAD")


@on("local", "ssh")
def test_esc_lets_a_hook_bring_back_what_it_has_put_aside(world, spec, session):
    aside = "cp a ../aside; trap 'sleep 0.3; cp ../aside a; exit 1' INT; : > a; touch ../waiting"
    hook(world, "pre-commit", f"{aside}; while :; do sleep 0.1; done")
    before = world.read("a")
    session.call(requests.Commit(review.ticked(session), "A change"))
    session.until((world.root / "waiting").exists)
    session.call(requests.Interrupt())
    assert (session.finish(), world.read("a"), list(world.folder.glob(".git/harness-*"))) == ("interrupted", before, [])
    assert "a" in session.call(requests.ListBackups())[0].paths


def test_a_hook_that_adds_more_than_was_ticked_is_named(world, session):
    hook(world, "pre-commit", "sed -i s/agent/formatted/ a; git add a")
    review.commit(session, review.ticked(session))
    assert (world.shell("git status --short a"), "differ from what you ticked, in a." in str(session.notes)) == (
        "",
        True,
    )


def test_what_is_only_in_the_index_stays_there_or_is_backed_up(world):
    world.write("a", numbered(9))
    world.write("b", "old\n")
    world.commit()
    world.shell("sed -i 1s/.*/staged/ a b; git add a b; git restore --source HEAD a b; sed -i '$s/.*/new/' a b")
    session = world.session()
    review.commit(session, review.ticked(session))
    assert world.shell("git show :a") == numbered(9, line_1="staged", line_9="new")
    commit, staged = session.call(requests.ListBackups())
    assert (commit.author, commit.title[:6], commit.moved_git, staged.paths) == ("you", "Commit", True, ("b",))


def test_the_ticks_start_on_what_is_surely_the_agents(world):
    for name in ("run", "named", "saved", "old"):
        world.write(name, numbered(9) + name)
    world.commit()
    world.shell("git mv old new")
    world.write("../editor", "echo mine >> saved")
    session = world.session("all")
    session.results(bash("chmod +x run; echo x >> named; echo x >> new; sh ../editor"))
    assert set(review.ticked(session)) == {"run", "named", "old", "new"}
    assert [author.is_sure for author in review.files(session)["saved"].hunks[0].blame] == [False]
