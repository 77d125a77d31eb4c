import json

import pytest

from harness_tui.errors import ToolError
from harness_tui.protocol.data import Part, Todo
from harness_tui.tools.registry import (
    ApplyPatch,
    Ask,
    Bash,
    CheckJob,
    Edit,
    Explore,
    Fetch,
    Glob,
    Grep,
    Read,
    SetTodos,
    Skill,
    Write,
    parse,
)
from tests.support.model import call

PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"


def parsed(name, arguments):
    return parse(Part("call", json.dumps(arguments), name), "model")


@pytest.mark.parametrize(
    ("name", "arguments", "meant"),
    [
        ("Bash", {"command": "make", "timeout": 120_000, "description": "Build"}, Bash("make", 120)),
        ("bash", {"command": "make", "timeout": 1200, "run_in_background": True}, Bash("make", 1200, True)),
        ("shell", {"command": ["bash", "-lc", "make"], "timeout_ms": 5000}, Bash("make", 5)),
        ("shell", {"command": ["ls", "a b"], "workdir": "my src"}, Bash("cd 'my src' && ls 'a b'")),
        ("exec_command", {"cmd": "a; b", "workdir": "src"}, Bash("cd src && { a; b\n}")),
        ("bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF\n"}, ApplyPatch(PATCH)),
        ("shell", {"command": ["apply_patch", PATCH]}, ApplyPatch(PATCH)),
        ("shell", {"command": ["apply_patch", PATCH], "workdir": "/w"}, ApplyPatch(PATCH.replace(": a", ": /w/a"))),
        ("bash", {"command": f"cd src && apply_patch <<E\n{PATCH}\nE"}, ApplyPatch(PATCH.replace(": a", ": src/a"))),
        ("shell_command", {"command": "ls", "login": True, "sandbox_permissions": "use_default"}, Bash("ls")),
        ("shell_command", {"command": "ls", "sandbox_permissions": "require_escalated"}, Bash("ls", unconfined=True)),
        ("LS", {}, Read(".")),
        ("list_directory", {"dir_path": "src"}, Read("src")),
        ("KillShell", {"shell_id": "2"}, CheckJob(2, stop=True)),
        ("replace", {"path": "a", "old_str": "b", "new_str": "c", "expected_replacements": 1}, Edit("a", "b", "c")),
        ("grep", {"pattern": "a.b", "fixed_strings": True, "case_sensitive": False}, Grep(r"a\.b", ignore_case=True)),
        ("apply_patch", {"patch": PATCH}, ApplyPatch(PATCH)),
        ("Read", {"file_path": "a", "offset": 3}, Read("a", 3)),
        ("read_file", {"path": "a", "start_line": 10, "end_line": 19}, Read("a", 10, 10)),
        ("Read", {"file_path": "a.pdf", "pages": "3-4"}, Read("a.pdf", 3, 2)),
        ("Glob", {"pattern": "*.py", "path": "src"}, Glob("*.py", "src")),
        ("Grep", {"pattern": "x", "-C": 2, "-n": True, "output_mode": "content"}, Grep("x", context=2)),
        ("grep", {"pattern": "x", "-A": 5, "-B": 1, "-i": True}, Grep("x", context=5, ignore_case=True)),
        ("grep", {"pattern": "x", "output_mode": "count", "type": "py"}, Grep("x", glob="*.py", files_only=True)),
        ("edit", {"filePath": "a", "oldString": "b", "newString": "c"}, Edit("a", "b", "c")),
        ("functions.write_file", {"file_path": "a", "contents": "b"}, Write("a", "b")),
        ("todo", {"items": [{"text": "a", "status": "in_progress"}]}, SetTodos((Todo("a", "doing"),))),
        (
            "TodoWrite",
            {"todos": [{"content": "a", "status": "completed", "activeForm": "A"}]},
            SetTodos((Todo("a", "done"),)),
        ),
        ("update_plan", {"plan": [{"step": "a", "status": "pending"}], "explanation": "Why"}, SetTodos((Todo("a"),))),
        ("AskUserQuestion", {"questions": [{"question": "Q", "options": [{"label": "A"}]}]}, Ask("Q", ("A",))),
        (
            "Task",
            {"prompt": "Find it", "description": "Look", "subagent_type": "Explore"},
            Explore("Find it", "Explore"),
        ),
        ("WebFetch", {"url": "https://example.com", "prompt": "What?"}, Fetch("https://example.com")),
        ("TaskOutput", {"task_id": "2", "block": True, "timeout": 60_000}, CheckJob(2, 60)),
        ("job", {"id": 2, "wait": True}, CheckJob(2, 600)),
        ("Skill", {"skill": "release"}, Skill("release")),
    ],
)
def test_other_harnesses_names_are_understood(name, arguments, meant):
    assert parsed(name, arguments) == meant


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("bash", {"command": "rm -r x", "dry_run": True}),
        ("write", {"path": "a", "content": "b", "append": True}),
        ("write", {"path": "a", "file_path": "b", "content": "c"}),
        ("edit", {"path": "a", "old_string": "b", "new_string": "c", "expected_replacements": 2}),
        ("grep", {"pattern": "a", "-v": True}),
        ("grep", {"pattern": "a", "offset": 5}),
    ],
)
def test_an_argument_that_could_change_the_effect_is_refused(name, arguments):
    with pytest.raises(ToolError, match=f"The arguments of {name} are"):
        parsed(name, arguments)


def test_a_call_by_another_name_is_judged_like_any_other(world):
    world.write("src/a")
    (result,) = world.results(call("shell", command=["rm", "a"], workdir="src"), mode="ask")
    assert ("did not run" in result, world.has("src/a")) == (True, True)
