"""Deny and ask rules on files hold however the rule is written and however a call reaches the file."""

import json

from tests.support.model import bash, call
from tests.support.sandboxes import on
from tests.support.world import tree


def deny(world, *patterns, ask=()):
    rules = {"deny": [f"file:{p}" for p in patterns], "ask": [f"file:{p}" for p in ask]}
    world.configure("[rules]\n" + "".join(f"{effect} = {json.dumps(listed)}\n" for effect, listed in rules.items()))


@on("local", "memory", "ssh", "container")
def test_a_denied_file_is_not_reached_through_its_folder(world, spec):
    for name in ("db/migrations/1.sql", "old/migrations/2.sql", "app/cache/users.db", "other/a", "x"):
        world.write(name, "kept\n")
    world.write(".gitignore", "cache/\n" * (not spec.startswith("container")))
    deny(world, "db/migrations/*", "*.db", ask=["x"])
    refused = [
        "rm -r db/migrations",
        "rm -r db",
        "rm -rf app",
        "mv db elsewhere",
        "cp other/a db/migrations/",
        "cp -r old/migrations db",
        "cp -r old/. db",
        "cp x db/migrations/1.sql",
        "chmod -R 600 db",
        "grep -r kept db/migrations",
        "find db/migrations -delete",
        "base64 db/migrations/*",
        "tar --file=db/migrations/1.sql -c other",
        "cd db && sh -c 'rm migrations/1.sql'",
    ]
    harmless = ["ls . db", "mkdir -p db", "cp other/a db", "rm db/a", "basename users.db", "expr users.db"]
    before = tree(world.folder)
    results = dict(zip(refused + harmless, world.results(*map(bash, refused + harmless)), strict=True))
    assert [command for command, result in results.items() if "deny rule" in result] == refused
    assert results["expr users.db"] == "users.db"
    assert tree(world.folder) == before


def test_a_task_is_not_taken_for_the_denied_folder_of_its_name(world, program):
    world.write("build/a")
    deny(world, "build")
    tasks = ["npm run build", "cargo build", "make -j2 build", "python -m build", "git commit -m build"]
    paths = ["tar cf a.tar build", "uv run base64 build", "docker build ./build"]
    checked = world.run("check", "--json", stdin="\n".join(json.dumps({"command": line}) for line in tasks + paths))
    assert [json.loads(line)["verdict"] for line in checked.stdout.splitlines()] == ["ask"] * 5 + ["refuse"] * 3


def test_a_rule_holds_in_each_form_that_people_write(world):
    forms = ["a", "b/", "./c/*", "**/d/**", "e/**/x.py", f"{world.folder}/f/*", "~/work/g/*", "link/*"]
    files = [f"{folder}/x.py" for folder in "abcdefgh"]
    for name in [*files, "also/x.py"]:
        world.write(name, "text\n")
    (world.folder / "link").symlink_to("h")
    (world.home / "work").symlink_to(world.folder)
    deny(world, *forms)
    calls = [made for f in files for made in (call("read", path=f), call("delete", path=f), bash(f"cat {f}"))]
    *refused, found = world.results(*calls, call("grep", pattern="text"))
    assert [result.split("`")[1] for result in refused] == [f"file:{form}" for form in forms for _ in range(3)]
    assert found == "also/x.py:1:text"


def test_a_rule_holds_outside_the_workspace(world):
    world.write(world.home / "notes/private/diary", "private\n")
    deny(world, "~/notes/private/*", "*.kdbx")
    calls = bash("cat ~/notes/private/diary"), call("read", path="~/notes/private/diary"), bash("rm -r ~/notes")
    assert all("deny rule" in result for result in world.results(*calls, bash("touch ~/new.kdbx")))


def test_an_ask_rule_holds_for_a_folder_and_for_a_new_ignored_file_in_auto(world, confinement):
    world.write(".gitignore", "*.log\n")
    world.write("docs/a")
    deny(world, ask=["docs/*", "*.log"])
    results = world.results(bash("rm -r docs"), bash("name=new; touch $name.log"), mode="auto")
    assert all("ask rule" in result for result in results), results
    assert (world.has("docs/a"), world.has("new.log")) == (True, False)


def test_a_command_whose_preview_changes_a_denied_file_is_refused(world, confinement):
    world.write("migrations/1.sql")
    world.write("clean.sh", "rm -r migrations\n")
    deny(world, "migrations/*")
    world.model.calls("bash", command="sh clean.sh")
    screen = world.screen()
    screen.send("go")
    screen.sees("did not run", "Done.")
    assert "deny rule `file:migrations/*`" in world.model.results[0]
    assert world.has("migrations/1.sql")


def test_a_denied_image_is_not_attached(world):
    world.write("scans/passport.png", b"\x89PNG\r\n\x1a\n")
    deny(world, "scans/*")
    assert "not attached" in world.ask("see @scans/passport.png").stderr
    assert "image/png" not in world.model.heard
