"""The repository around the workspace, and the files that people have for other agents."""

import hashlib
import json
import re

import pytest

from harness_tui.project import claude_settings
from harness_tui.project.instructions import documents
from harness_tui.project.project import Project
from harness_tui.protocol import requests
from harness_tui.protocol.data import Launch
from harness_tui.store import user_state
from tests.support.model import bash, call
from tests.support.sandboxes import on


def write(world, files):
    for name, text in files.items():
        world.write(world.home / name[2:] if name.startswith("~") else name, text)


def told(world, text="go", **options):
    session = world.session(**options)
    assert session.turn(text) == "done", session.notes
    return json.dumps(world.model.requests[-1]), "\n".join(session.notes)


def permissions(**given):
    return json.dumps({"permissions": given})


@on("local", "memory", "ssh")
def test_a_package_of_a_monorepo_has_what_the_root_has(world, spec):
    files = {
        "AGENTS.md": "ROOT RULE @docs/style.md",
        "docs/style.md": "IMPORTED RULE",
        "pnpm-lock.yaml": "",
        ".harness/config.toml": 'rules.deny = ["touch *", "file:apps/web/private/*", "file:*.sqlite"]',
        ".claude/skills/ship/SKILL.md": "---\ndescription: SHIPS IT\n---\nSHIP STEPS",
        ".claude/skills/ship/list.md": "CHECKLIST",
        ".claude/rules/web.md": "---\npaths:\n  - apps/web/**/*.ts\n---\nTYPESCRIPT RULE",
        "apps/api/AGENTS.md": "SIBLING RULE",
        "apps/web/AGENTS.md": "PACKAGE RULE",
        "apps/web/package.json": '{"scripts": {"test": "vitest"}}',
        **dict.fromkeys(("apps/web/private/a", "apps/web/data/a.sqlite", "apps/web/a.ts"), "x"),
    }
    write(world, files)
    world.shell("git init -q")
    world.folder /= "apps/web"
    refused = bash("touch a"), call("read", path="private/a"), bash("cat data/a.sqlite")
    calls = call("skill", name="ship"), call("skill", name="ship", file="list.md"), call("read", path="a.ts")
    results = world.results(*refused, *calls, sandbox=spec.replace("/project", "/project/apps/web"))
    expected = [*["the deny rule"] * 3, "SHIP STEPS", "CHECKLIST", "TYPESCRIPT RULE"]
    assert [part for part, result in zip(expected, results, strict=True) if part not in result] == []
    first = json.dumps(world.model.requests[0])
    places = [
        first.index(text) for text in ("pnpm run (test)", "SHIPS IT", "ROOT RULE", "IMPORTED RULE", "PACKAGE RULE")
    ]
    assert places == sorted(places)
    assert not any(text in first for text in ("SIBLING RULE", "TYPESCRIPT RULE"))


def test_the_root_is_trusted_once_for_all_of_its_packages(world, program):
    write(world, {".harness/config.toml": 'rules.allow = ["rm *", "file:a/*.md"]', "a/x": "", "b/x": ""})
    world.shell("git init -q")
    world.folder /= "a"
    assert world.run("check", "rm x").stdout.startswith("ask")
    world.run("trust")
    markdown, other = world.results(*(call("write", path=path, content="") for path in ("x.md", "x.py")), mode="ask")
    assert ("Created" in markdown, "did not run" in other) == (True, True)
    world.folder = world.folder.with_name("b")
    assert world.run("check", "rm x").stdout.startswith("run")


def test_trust_that_the_first_release_stored_still_holds(world, program):
    files = {".harness/config.toml": b'rules.allow = ["rm *"]', ".mcp.json": b""}
    world.write(".harness/config.toml", files[".harness/config.toml"])
    user_state.save(user_state.Grants(trusted=hashlib.sha256(repr(files).encode()).hexdigest()), str(world.folder))
    world.write(".claude/settings.json", permissions(allow=["Bash(touch:*)"]))
    assert world.run("check", "rm x").stdout.startswith("run")
    assert "rm *" not in world.run("trust").stderr
    assert world.run("check", "rm x; touch y").stdout.startswith("run")


def test_a_home_that_is_a_repository_is_no_project(world):
    write(world, {"~/AGENTS.md": "HOME RULE", "~/.git/HEAD": "", "~/.harness/config.toml": "broken", "~/work/a": ""})
    world.folder = world.home / "work"
    assert "HOME RULE" not in told(world)[0]


def test_instructions_come_from_every_usual_place_and_each_only_once(world):
    read = {
        "CLAUDE.md": "ONE @docs/rules.md, @AGENTS.md and `@docs/code.md` by @someone",
        "docs/rules.md": "TWO @../CLAUDE.md @deeper.md",
        "docs/deeper.md": "THREE @../GEMINI.md",
        "GEMINI.md": "---\nBETWEEN rules\n---",
        "AGENTS.md": "FOUR",
        ".claude/CLAUDE.md": "FIVE",
        "CLAUDE.local.md": "SIX",
        ".claude/rules/team/style.md": "SEVEN",
        ".cursor/rules/base.mdc": "---\ndescription:\nglobs:\nalwaysApply: true\n---\nEIGHT",
        "~/.claude/CLAUDE.md": "NINE @~/notes.md",
        "~/notes.md": "ELEVEN",
        "~/.codex/AGENTS.override.md": "TWELVE",
    }
    write(world, read | {"docs/code.md": "UNREAD", "~/.codex/AGENTS.md": "UNREAD"})
    request, notes = told(world)
    words = [re.search("[A-Z]{3,}", text)[0] for text in read.values()]
    assert [request.count(word) for word in (*words, "UNREAD")] == [1] * len(words) + [0]
    assert "not used" not in notes


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (".env", "secrets"),
        ("link.md", "secrets"),
        (".git/config", "secrets"),
        ("../outside.md", "outside the project"),
        ("~/own.md", "outside the project"),
        ("private/a.md", "deny rule"),
        ("gone.md", "does not exist"),
    ],
)
def test_an_import_never_leads_a_project_astray(world, target, reason):
    write(world, dict.fromkeys((".env", ".git/config", "../outside.md", "~/own.md", "private/a.md"), "HIDDEN"))
    (world.folder / "link.md").symlink_to(".env")
    world.configure('rules.deny = ["file:private"]')
    world.write("CLAUDE.md", f"See @{target}.")
    request, notes = told(world)
    assert ("HIDDEN" in request, target in notes, reason in notes) == (False, True, True)


def test_each_kind_of_cursor_rule_comes_when_it_would_there(world):
    rules = {
        "attached": "description: For views\nglobs: *.tsx,src/**/*.css,!old.css\nalwaysApply: false",
        "requested": "description: HOW TO MIGRATE\nglobs:\nalwaysApply: false",
        "manual": "alwaysApply: false",
    }
    write(world, {f".cursor/rules/{name}.mdc": f"---\n{front}\n---\n{name.upper()}" for name, front in rules.items()})
    write(world, dict.fromkeys(("src/old.css", "src/a/b.css", "b.tsx"), "x"))
    request, _ = told(world, "/manual")
    assert [text in request for text in ("ATTACHED", "HOW TO MIGRATE", "REQUESTED", "MANUAL")] == [False, True] * 2
    session = world.session()
    results = [session.results(call("read", path=path))[0] for path in ("src/old.css", "src/a/b.css", "b.tsx")]
    assert ["ATTACHED" in result for result in results] == [False, True, False]


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        (".claude/commands/spec.plan.md", "/spec.plan"),
        (".claude/commands/git/commit.md", "/git:commit"),
        (".claude/commands/git/commit.md", "/commit"),
        (".claude/skills/ship/SKILL.md", "/ship"),
        ("~/.codex/prompts/fix.md", "/fix"),
    ],
)
def test_a_command_runs_by_its_name(world, path, typed):
    write(world, {path: "---\ndescription: One\n---\nDO $1"})
    screen = world.screen()
    screen.send(f"{typed} this")
    screen.sees("Done.")
    assert "DO this" in world.model.heard


@on("local", "ssh")
def test_skills_are_found_through_links(world, spec):
    world.write("shared/ship/SKILL.md", "SHIPS IT")
    world.shell("mkdir .claude; ln -s ../shared .claude/skills")
    assert "- ship: SHIPS IT" in told(world)[0]


@pytest.mark.parametrize(
    ("body", "arguments", "expanded"),
    [
        ("awk '{print $1}' $ARGUMENTS", "", "awk '{print $1}' "),
        ("$1 then $2, for $1.50", "'a b'", "a b then $2, for $1.50"),
        ("$ARGUMENTS[1] of $ARGUMENTS", "a b", "b of a b"),
        ("Fix it.", "now", "Fix it.\n\nnow"),
    ],
)
def test_only_an_argument_that_is_given_takes_a_place(body, arguments, expanded):
    assert documents.expand(body, arguments) == expanded


def test_a_skill_is_offered_whole_unless_it_is_only_for_the_person(world):
    long = "Use when: " + "a" * 990
    world.write(".claude/skills/long/SKILL.md", f"---\ndescription: {long}\nuser-invocable: false\n---\nSTEPS")
    world.write(".claude/skills/drop/SKILL.md", "---\ndescription: Use: x\ndisable-model-invocation: true\n---\nSTEPS")
    session = world.session()
    assert "no skill 'drop'" in session.results(call("skill", name="drop"))[0]
    assert (long in world.model.heard, "- drop" in world.model.heard) == (True, False)
    assert [name for name, _ in session.call(requests.ListCommands())] == ["drop"]


def test_a_named_subagent_has_its_role_and_only_reads(world):
    front = "name: auditor\ndescription: FINDS FLAWS\ntools: Read, WebFetch\npermissionMode: plan"
    world.write(".claude/agents/audit.md", f"---\n{front}\n---\nBE STERN")
    world.model.calls("Task", prompt="Look", subagent_type="auditor")
    world.model.calls("write", path="a", content="x")
    _, notes = told(world, mode="all")
    main, subagent = map(json.dumps, world.model.requests[:2])
    assert ("FINDS FLAWS" in main, "BE STERN" in main, "BE STERN" in subagent) == (True, False, True)
    assert ("its tools WebFetch" in notes, "permissionMode" in notes, world.has("a")) == (True, True, False)


@pytest.mark.parametrize(
    ("effect", "theirs", "ours"),
    [
        ("allow", "Bash(npm run test:*)", "npm run test *"),
        ("allow", "Bash(git diff *)", "git diff *"),
        ("allow", "Bash(ls*)", "ls *"),
        ("allow", "Bash(make && make test)", "exact:make && make test"),
        ("allow", "Bash(git * main)", None),
        ("deny", "Bash(git * main)", "git * main"),
        ("deny", "Bash", "*"),
        ("deny", "Read(.env.*)", "file:**/.env.*"),
        ("deny", "Read(./data/**)", "file:data/**"),
        ("deny", "Bash(sh:*)", "sh *"),
        ("deny", "Read(//etc/**)", "file:/etc/**"),
        ("ask", "Read(~/.aws/**)", "file:~/.aws/**"),
        ("deny", "Edit(/db/migrations/**)", "edit:db/migrations/**"),
        ("allow", "Write", "kind:edit"),
        ("allow", "Read(//tmp/**)", "read:/tmp/**"),
        ("allow", "WebFetch(domain:docs.rs)", "fetch:docs.rs"),
        ("allow", "mcp__github", "mcp:github.*"),
        ("deny", "mcp__github__merge", "mcp:github.merge"),
        ("deny", "Agent(Explore)", None),
    ],
)
def test_a_permission_is_translated_or_named(effect, theirs, ours):
    table, left, _ = claude_settings.translate(permissions(**{effect: [theirs]}).encode(), "", "")
    assert (table, len(left)) == (({"rules": {effect: [ours]}}, 0) if ours else ({}, 1))


@pytest.mark.parametrize("path", [".claude/settings.json", ".claude/settings.local.json", "~/.claude/settings.json"])
def test_claude_codes_rules_tighten_at_once_and_loosen_once_trusted(world, path, program):
    def verdicts():
        return [world.run("check", command).stdout.partition(":")[0] for command in ("rm a", "ls")]

    rules = {"allow": ["Bash(rm:*)"], "deny": ["Bash(ls:*)"]}
    write(world, {path: json.dumps({"permissions": rules, "env": {"KEY": "private"}})})
    assert verdicts() == ["ask", "refuse"]
    assert "private" not in world.run("trust").stderr
    assert verdicts() == ["run", "refuse"]


def test_an_edit_rule_stops_changes_to_a_file_and_leaves_it_readable(world):
    write(world, {".claude/settings.json": permissions(deny=["Edit(locked/**)"]), "locked/a": "text"})
    reading = call("read", path="locked/a"), call("grep", pattern="text"), bash("cp locked/a b; cat locked/a")
    changing = call("delete", path="locked/a"), bash("echo > locked/b"), bash("mv locked c")
    assert ["did not run" in result for result in world.results(*reading, *changing)] == [False] * 3 + [True] * 3


def test_what_is_not_used_is_named_once_and_always_listed(world, program):
    files = {
        ".claude/settings.json": json.dumps({"hooks": {"Stop": [1]}, "permissions": {"deny": ["Bash(rm:*)"]}}),
        ".codex/rules/default.rules": "x",
        "../CLAUDE.md": "x",
        ".claude/commands/a.md": "---\nallowed-tools: Bash\n---\n!`git status`",
        ".github/copilot-instructions.md": "x",
        "opencode.json": json.dumps({"instructions": ["a.md"], "permission": {"bash": {"rm *": "deny"}}}),
        "~/.claude.json": '{"mcpServers": {"a": {}}}',
    }
    write(world, files)
    first, second = told(world)[1], told(world)[1]
    files[".codex/rules"] = files.pop(".codex/rules/default.rules")
    assert [(path in first, path in second) for path in files] == [(True, False)] * len(files)
    screen = world.screen()
    screen.send("/setup")
    screen.sees(".claude/settings.json: 1 deny rule", "not used: hooks", "the command /a", "allowed-tools")
    assert [path for path in files if path not in world.run("doctor").stdout] == []


def test_the_agent_cannot_change_the_set_up_unasked(world):
    paths = ".claude/settings.json", ".vscode/mcp.json", ".cursor/mcp.json", ".harness/hooks/guard"
    results = world.results(*(call("write", path=path, content="{}") for path in paths), mode="edit")
    assert all("can make code run later" in result for result in results)


@on("local", "memory")
def test_the_deny_rules_that_people_write_hold_in_a_package(world, spec):
    rules = ["Bash(npm run db:*)", "Edit(./app/[id]/**)", "Edit(*.{ts,js})", "Read(./prod.yml)", "Read(/api/dev.yml)"]
    write(world, {".claude/settings.json": permissions(deny=rules), "api/prod.yml": "", "api/dev.yml": "", "a": "ROOT"})
    world.shell("git init -q")
    world.folder /= "api"
    writing = [call("write", path=path, content="") for path in ("app/[id]/a.md", "src/a.ts")]
    reading = [bash("cat prod.yml"), bash("cat ../api/dev.yml"), bash("cat ../api/d*")]
    *refused, above = world.results(bash("npm run db:reset"), *writing, *reading, call("read", path="../a"))
    assert ([result for result in refused if "the deny rule" not in result], above) == ([], "1\tROOT")


def test_a_broken_settings_file_is_named_at_every_start(world):
    world.write(".claude/settings.json", '{"permissions": {"deny": ["a" "b"]}}')
    assert all("Nothing in .claude/settings.json applies: it is not valid JSON" in told(world)[1] for _ in range(2))


def test_what_lies_below_the_workspace_is_named_when_the_model_gets_there(world):
    write(world, {"api/.claude/settings.json": "{}", "api/a": "x"})
    world.model.calls("read", path="api/a")
    assert "api/.claude/settings.json: it applies only" in told(world)[1]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({".claude/commands/move.md": "Move $0 to $1"}, "$0: the first argument is $1 here"),
        ({".claude/agents/README.md": "Our agents"}, "it has no description"),
        ({".claude/skills/a/SKILL.md": "A", ".agents/skills/a/SKILL.md": "A"}, ""),
        ({".cursor/rules/a.mdc": "---\nalwaysApply: true\n---\n@docs/a.md", "docs/a.md": "A"}, ""),
    ],
)
def test_only_what_goes_wrong_is_named(world, files, named):
    write(world, files)
    notes = told(world)[1]
    assert (named in notes, "not used" in notes) == (True, bool(named))


@pytest.mark.parametrize(
    ("glob", "covered", "spared"),
    [
        ("//**/*auth*.json", "deep/oauth.json", "oauth-demo/package.json"),
        ("*.lock", "deep/a.lock", "a.locked"),
        ("*secret*", "my-secrets/deep/a", "a"),
        ("src/*.ts", "src/a.ts", "src/deep/a.ts"),
        ("/docs/**/a?.md", "docs/a1.md", "other/docs/a1.md"),
    ],
)
def test_an_imported_glob_keeps_its_meaning(world, glob, covered, spared):
    write(world, {".claude/settings.json": permissions(deny=[f"Edit({glob})"])})
    results = world.results(*(call("write", path=path, content="x") for path in (covered, spared)))
    assert ["deny rule" in result for result in results] == [True, False]


def test_an_imported_allow_rule_reaches_no_deeper_than_it_did(world):
    write(world, {".claude/settings.json": permissions(allow=["Edit(src/*.ts)"])})
    Project(Launch(str(world.folder))).trust()
    results = world.results(
        *(call("write", path=path, content="x") for path in ("src/a.ts", "src/deep/a.ts")), mode="ask"
    )
    assert ["needs approval" in result for result in results] == [False, True]
