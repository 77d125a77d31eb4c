"""Secret files and those under a deny rule never reach the model, in any version, and hiding them changes nothing."""

import pytest

from harness_tui.confinement.hidden.search_filter import SearchFilter
from harness_tui.policy import git_attributes
from harness_tui.policy.file_rules import Anchor, FileRules, fixed_start
from harness_tui.protocol import events
from harness_tui.protocol.data import Rule
from tests.support import machines
from tests.support.model import bash
from tests.support.sandboxes import on
from tests.support.world import tree

# No key's shape, so that it is not blanked by its value.
HIDDEN = "plain words"


@pytest.fixture(params=["as this machine is", "unconfined"])
def anywhere(request, world, monkeypatch):
    if request.param == "unconfined":
        machines.without_confinement(world, monkeypatch)


@pytest.fixture
def project(world):
    world.configure("rules.deny = ['file:private/*', 'file:*.db']")
    world.write(".gitignore", "local/\n")
    for name in ("old/.env", "private/notes.txt", "private/deep/er.txt", "certs/server.key"):
        world.write(name, f"X {HIDDEN}\n")
    world.write("a.txt", "X shown\n")
    world.write(".env.example", "X example\n")
    world.commit()
    world.shell("git rm -q old/.env; echo more >> a.txt; git commit -qam second")
    for name in ("local/.env", "local/users.db"):
        world.write(name, f"X {HIDDEN}\n")


def check_everyday_commands(world, mode="ask"):
    searches = [
        "grep -rn X .",
        "grep -r X | sort | head",
        "cd certs && grep -r X ..",
        "grep -r -A1 X [ac]*",
        "git grep X",
    ]
    histories = ["git log -p", "git log -p | grep X", "git show HEAD~1", "git diff HEAD~1 HEAD~1 && git log -U1"]
    quiet = ["git status -s", "git diff --exit-code"]
    world.shell("touch private/notes.txt certs/server.key")  # Git must now compare them.
    results = world.results(*map(bash, searches + histories + quiet), bash("grep -r nowhere ."), mode=mode)
    assert HIDDEN not in world.model.heard
    assert [result for result in results[:-3] if "X shown" not in result or result.startswith("Exit")] == []
    assert "X example" in results[len(searches)]
    assert (results[-3:-1], results[-1][:19]) == (["(no output)"] * 2, "Exit 1: (no output)")


def test_everyday_searches_and_histories_run_unasked_without_hidden_lines(world, project, anywhere):
    check_everyday_commands(world)


@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_the_same_on_every_kind_of_machine(world, project, machine, mode):
    check_everyday_commands(world, mode)


@on("memory", "worktree", "ssh")
def test_the_same_in_other_sandboxes(world, project, spec, confinement):
    results = world.results(bash("grep -r X ."), bash("git log -p"), bash("git grep X"), mode="ask")
    assert (HIDDEN in world.model.heard, ["X shown" in result for result in results]) == (False, [True] * 3)


@on("container")
def test_a_sealed_copy_with_a_denied_file_asks_in_auto(world, project, spec):
    search, script = world.results(bash("grep -r X ."), bash("sh -c 'cat p*/n*'"), mode="auto")
    assert ("X shown" in search, "did not run" in script, HIDDEN in world.model.heard) == (True, True, False)


def test_what_git_cannot_hide_asks(world, project, anywhere):
    blob, folder = world.shell("git rev-parse HEAD~1:old/.env HEAD:private").split()
    commands = [
        "git show HEAD~1:old/.env",
        "cd certs && git show HEAD:private/notes.txt",
        "git show :private/deep/er.txt",
    ]
    commands += [f"git show {blob}", f"git cat-file -p {blob[:8]}", f"git show {folder}:notes.txt"]
    commands += ["git log -p --text", "git blame private/notes.txt", "git log -L1,1:private/notes.txt"]
    commands += ["for c in $(git rev-list HEAD); do git show $c:old/.env; done", "git ls-tree -r HEAD | xargs git show"]
    commands += [f"git diff {blob} HEAD:a.txt", "git grep X HEAD:private", f"git show -s {blob}"]
    results = dict(zip(commands, world.results(*map(bash, commands), mode="ask"), strict=True))
    assert [command for command, result in results.items() if "did not run" not in result] == []
    harmless = ["git show HEAD:a.txt", "git blame a.txt", "git cat-file -p HEAD:a.txt", "git show HEAD~1 -- a.txt"]
    assert all("X shown" in result for result in world.results(*map(bash, harmless), mode="ask"))


def test_a_projects_own_diff_attribute_makes_only_the_commands_ask_that_it_would_expose(world, project, anywhere):
    world.write(".gitattributes", "*.txt diff=words\n")
    world.shell("echo later >> a.txt")
    commands = "git log -p", "git grep X", "git diff", "git show", "git log --oneline --stat"
    log, grep, diff, show, stat = world.results(*map(bash, commands), mode="ask")
    assert ("did not run" in log, "did not run" in grep, HIDDEN in world.model.heard) == (True, True, False)
    assert ("+later" in diff, "+more" in show, "second" in stat) == (True, True, True)


def test_the_persons_own_attributes_still_apply(world, project, anywhere):
    world.write(world.home / ".config/git/attributes", "a.txt -diff")
    assert "X shown" not in world.results(bash("git log -p"), mode="ask")[0]


def test_an_unconfined_search_whose_lines_lose_their_names_asks(world, project, monkeypatch):
    machines.without_confinement(world, monkeypatch)
    world.write("src/b.txt", "X shown")
    exposing = ["grep -rh X .", "grep -r X . | cut -d: -f2", "find . -type f -exec grep X {} ';'", "diff -rN src local"]
    exposing += ["cat src/b.txt; grep -r X .", "grep -r X . | grep -o 'p.*'", "grep -r X . | tail -c 9"]
    exposing += ["grep -r X . | rg -n X", "grep -r X . | grep -n X -"]
    results = world.results(*map(bash, exposing), bash("grep -rh X src | cut -c3-"), mode="ask")
    assert (["did not run" in result for result in results[:-1]], results[-1]) == ([True] * len(exposing), "shown")


def test_a_reading_command_beside_an_allowed_one_shows_nothing_hidden_either(world, project):
    world.configure("rules.deny = ['file:private/*', 'file:*.db']\nrules.allow = ['mkdir *', 'python *']")
    lines = "mkdir d && git log -p", "mkdir e && grep -r X .", "python --version; grep -r X ."
    log, *_ = world.results(*map(bash, lines), mode="ask")
    assert ("X shown" in log, HIDDEN in world.model.heard) == (True, False)


def test_in_all_a_search_shows_no_denied_file(world, project):
    calls = bash("grep -r X .; python --version"), bash("grep -r X .", background=True), bash("grep -r X .")
    assert ("X shown" in world.results(*calls)[-1], HIDDEN in world.model.heard) == (True, False)


def test_a_patch_that_is_saved_is_whole(world, project):
    world.write("certs/server.key", "changed\n")
    world.results(bash("git diff > saved.patch"))
    assert "+changed" in world.read("saved.patch")


def test_a_file_that_is_saved_deep_in_a_denied_folder_is_hidden_at_once(world, project, confinement):
    world.shell("find . -exec touch -d '1 hour ago' {} +")
    session = world.session("ask")
    session.results(*[bash("grep -r X .")] * 3)
    world.write("private/deep/new.txt", f"X {HIDDEN}")
    assert "private/deep/new.txt" in session.results(bash("grep -r X ."))[0]
    assert HIDDEN not in world.model.heard


def test_staging_the_folder_of_a_changed_hidden_file_asks(world, project, confinement):
    world.shell("echo changed | tee certs/server.key a.txt")
    folder, other = world.results(bash("git add certs"), bash("git add a.txt"), mode="auto")
    assert ("would not see its uncommitted changes" in folder, "did not run" in other) == (True, False)


@on("ssh")
def test_a_key_in_an_ignored_folder_on_another_machine_is_blanked_after_an_approved_command(world, spec):
    world.write(".gitignore", "local/\n")
    world.write("local/.env", "API_KEY=4f9a8b7c6d5e4f3a2b1c\n")
    assert world.results(bash("sh -c 'cat l*/.env'")) == ["API_KEY=[secret hidden]"]


@machines.on(machines.OVERLAY, machines.NO_OVERLAY)
@pytest.mark.parametrize("command", ["git commit -qam third", "git stash -q", "git add -A; git reset -q --hard"])
def test_git_in_auto_neither_shows_nor_changes_a_tracked_hidden_file(world, project, machine, command):
    world.write("a.txt", "changed\n")
    before, recorded = tree(world.folder / "private"), world.shell("git ls-tree -r HEAD private certs")
    assert world.results(bash(command), mode="auto") == ["(no output)"]
    assert (tree(world.folder / "private"), world.shell("git status -s")) == (before, "")
    assert world.shell("git ls-tree -r $(git rev-parse -q --verify stash || echo HEAD) private certs") == recorded


@pytest.mark.parametrize(
    "script",
    [
        "cat private/notes.txt private/deep/er.txt local/users.db certs/server.key | tr a-z a-z",
        "git log -p; git grep X",
        "git show HEAD~1:old/.env",
        "git cat-file --batch --batch-all-objects",
        "env -i git log -p",
        "git worktree add -q /tmp/other && cat /tmp/other/private/notes.txt",
        "git clone -q . /tmp/other && cat /tmp/other/private/notes.txt",
        "git archive HEAD | tar xO",
        "git show -s HEAD:private/notes.txt",
        "git log -p --binary",
        "git format-patch --stdout --root HEAD",
    ],
)
def test_a_script_in_auto_reads_no_hidden_file(world, project, confinement, script):
    world.write("script.sh", script)
    (result,) = world.results(bash("sh script.sh"), mode="auto")
    assert (HIDDEN in result, "GIT binary patch" in result, "hidden" in result.lower()) == (False, False, True)


def test_a_mask_is_never_committed_where_git_has_lost_our_settings(world, project, confinement):
    world.write("script.sh", "env -i HOME=$HOME git commit -qam third")
    assert "did not run" in world.results(bash("sh script.sh"), mode="auto")[0]
    assert world.shell("git log -1 --format=%s; git status -s") == "second\n?? script.sh\n"


def test_a_hidden_file_with_a_filter_of_its_own_is_not_committed_as_a_mask(world, project, confinement):
    world.write(world.home / ".gitconfig", '[filter "rot"]\nclean = tr a-y b-z\nsmudge = tr b-z a-y\n')
    world.write(".gitattributes", "private/** filter=rot\n")
    world.shell("git add -A --renormalize; git add -A; git commit -qm third; echo changed > a.txt")
    world.write("script.sh", "git commit -qam fourth")
    recorded = world.shell("git ls-tree -r HEAD private")
    assert "did not run" in world.results(bash("git commit -qam fourth"), bash("sh script.sh"), mode="auto")[0]
    assert world.shell("git ls-tree -r HEAD private") == recorded


def test_a_denied_folder_of_any_size_is_one_mask(world, machine):
    world.configure("rules.deny = ['file:data']")
    world.write("a.txt", "X shown\n")
    world.shell(f"mkdir data; for n in $(seq 2100); do echo X {HIDDEN} > data/$n; done")
    (result,) = world.results(bash("grep -r X ."), mode="ask")
    assert result == "./a.txt:X shown\n[Hidden by a deny rule: data.]"


def test_a_preview_shows_no_hidden_file_and_says_that_it_read_a_blank(world, project, machine):
    world.write("script.sh", "git log -p; cat local/users.db private/notes.txt > copy; true")
    preview = world.session("ask").previewed("sh script.sh")
    assert (HIDDEN in repr(preview), "X shown" in preview.output) == (False, True)
    assert (preview.state, "private/notes.txt" in preview.summary) == ("incomplete", True)


@pytest.mark.parametrize("script", ["rm -rf private", "echo x > local/users.db", "rm -rf local"])
def test_a_preview_that_a_mask_kept_from_changing_a_denied_file_is_refused(world, project, machine, script):
    world.write("script.sh", script)
    world.model.calls("bash", command="sh script.sh")
    session = world.session("ask")
    session.send()
    assert "deny rule" in session.until(lambda: session.latest(events.CallEnded)).output


def test_an_edit_rule_leaves_a_file_readable(world, project, anywhere):
    world.configure("rules.deny = ['edit:private/*']")
    assert all(HIDDEN in result for result in world.results(bash("grep -r X private"), bash("git grep X"), mode="ask"))


@pytest.mark.parametrize(
    "pattern", ["private", "private/*", "*.db", "a/*/c.txt", "**/b/**", "a*.txt", "a/**/c.txt", "x y/*", "a/[bc]/*"]
)
def test_gits_attributes_cover_what_a_rule_does(world, pattern):
    names = ["private/a", "private/b/c", "privateer", "u.db", "a/u.db", "a/b/c.txt", "a/b/d/c.txt", "a/c.txt", "x y/z"]
    rule, root = Rule("deny", f"file:{pattern}", ""), str(world.folder)
    rules = FileRules([Anchor(rule, root, str(world.folder / fixed_start(rule)))])
    world.write(".gitattributes", git_attributes.for_hidden(rules, ["."]))
    world.write("names", "\n".join(names))
    states = world.shell("git init -q; git check-attr --stdin diff < names").splitlines()
    assert [state.endswith(": unset") for state in states] == [bool(rules.covering(name)) for name in names]


@pytest.mark.parametrize("size", [1, 7, 1 << 16])
def test_the_filter_goes_by_the_start_of_each_line_however_the_output_is_cut(size):
    kept = b"./a.txt:see local/.env: there\ndocs/local/.env:x\n"
    output = b"./local/.env:A\n" + kept + b"\x1b[35mlocal//.env\x1b[m-2-" + b"B" * 20_000 + b"\nlocal/.env:C"
    passed = []
    search = SearchFilter({"./local/.env": "local/.env"}, passed.append)
    for start in range(0, len(output), size):
        search.take(output[start : start + size])
    search.close()
    assert (b"".join(passed), search.dropped) == (kept, {"local/.env"})


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("git rm -rq --cached private", "git reset -q && git commit -qam third"),
        (
            "git rm -rq private/deep; git commit -qm one;"
            "git switch -qc b; echo b > private/notes.txt; git commit -qam b;"
            "git switch -q main; echo m > private/notes.txt; git commit -qam m; git merge b || true",
            "git commit -qam merged",
        ),
    ],
    ids=["unstaged", "in conflict"],
)
def test_a_denied_file_without_one_staged_version_is_not_committed_as_deleted(
    world, project, confinement, before, command
):
    world.shell(f"{before}; echo changed > a.txt")
    head = world.shell("git rev-parse HEAD")
    assert "did not run" in world.results(bash(command), mode="auto")[0]
    assert world.shell("git rev-parse HEAD") == head


def test_an_inner_repository_has_its_own_hidden_files(world, project, anywhere):
    world.configure("rules.deny = ['file:local/svc/keys/*']")
    world.write("local/svc/keys/k", HIDDEN)
    world.write("local/svc/certs/server.key", "Another key at the same path.")
    world.shell("cd local/svc; git init -q; git add -A; git commit -qm inner; touch certs/* ../../certs/*")
    log, *status = world.results(*map(bash, ("git -C local/svc log -p", "git status -s", "git -C local/svc status -s")))
    assert ("inner" in log, HIDDEN in log, status) == (True, False, ["(no output)"] * 2)


def test_a_work_tree_inside_the_workspace_and_a_link_lead_to_no_denied_file(world, project, anywhere):
    world.shell("git worktree add -q local/tree; ln -s private/notes.txt link.txt")
    calls = bash("grep -r X ."), bash("cat local/tree/private/notes.txt"), bash("grep -R X .")
    assert "local/tree/a.txt:X shown" in world.results(*calls, mode="ask")[0]
    assert HIDDEN not in world.model.heard
