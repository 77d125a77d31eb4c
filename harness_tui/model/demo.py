"""The sample project and the scripted model of `--demo`. Its tool calls are as real as any."""

import asyncio
import contextlib
import json
import re
from pathlib import Path

from harness_tui.git.command import GitError, LocalGit
from harness_tui.model.base import ModelRequest, ReplyListener
from harness_tui.model.context import SIDE_QUESTION
from harness_tui.protocol.data import Part, Usage
from harness_tui.protocol.events import AssistantMessage, CallEnded, UserMessage
from harness_tui.providers import DEMO_MODEL

_FILES = {
    "AGENTS.md": "Run the tests with `python3 -m unittest -q`.\n",
    "README.md": "# greeter\n\nSays hi from the command line.\n\n    python3 -m greeter.app\n",
    ".gitignore": "build/\n__pycache__/\n",
    "build/greeter-0.1.txt": "An old build.\n",
    "build/notes.txt": "Built by hand, and in no repository.\n",
    "greeter/__init__.py": "",
    "greeter/app.py": '''\
"""Greets whoever runs it."""

import sys


def greeting(name: str = "world") -> str:
    return f"hi, {name}!"


def main(argv: list[str]) -> None:
    print(greeting())


if __name__ == "__main__":
    main(sys.argv[1:])
''',
    "tests/__init__.py": "",
    "tests/test_app.py": """\
import unittest

from greeter.app import greeting


class GreetingTest(unittest.TestCase):
    def test_greets_by_name(self):
        self.assertEqual(greeting("Ada"), "hi, Ada!")
""",
}
_FIRST_COMMIT = """git init -q && git symbolic-ref HEAD refs/heads/main && git config commit.gpgSign false &&
git config user.name Demo && git config user.email demo@example.com && git add -A && git commit -qnm 'Say hi'"""
_NEW_MAIN = """\
    parser = ArgumentParser()
    parser.add_argument("--name", default="world")
    args = parser.parse_args(argv)
    print(greeting(args.name))
"""
_OLD_BODY = _FILES["greeter/app.py"].partition("import sys\n")[2].partition("\n\nif __name__")[0]
_NEW_BODY = "from argparse import ArgumentParser\n" + _OLD_BODY.replace("    print(greeting())\n", _NEW_MAIN)
_SCRIPT: list[tuple[str, str, dict[str, str]]] = [
    ("I am a **scripted** model, so I always do this task. First, the code.", "read", {"path": "greeter/app.py"}),
    (
        "`main` ignores its arguments. I'll add the flag there.",
        "edit",
        {"path": "greeter/app.py", "old_string": _OLD_BODY, "new_string": _NEW_BODY},
    ),
    (
        "Now a warmer greeting, and the old build can go.",
        "bash",
        {"command": "sed -i.bak 's/hi,/Hello,/' */*app.py && rm -r build */*.bak"},
    ),
    ("", "bash", {"command": "python3 -m unittest -q && python3 -m greeter.app --name Ada"}),
]
_TASK_SCRIPT: list[tuple[str, str, dict[str, str]]] = [
    ("I am **scripted** here too. This task has a copy of its own.", "read", {"path": "README.md"}),
    (
        "The README should say how to run the tests.",
        "edit",
        {"path": "README.md", "old_string": "Says hi", "new_string": "Test it with `python3 -m unittest`.\n\nSays hi"},
    ),
]
_STEPS = ("Read `greeter/app.py`", "Add `--name`", "Reword the greeting, remove `build/`", "Run the tests")
_WHAT_NEXT = (
    "F2 opens the review, where `p` proves the change and `C` commits it. `/undo` takes it back. "
    "Then try `/task Document the tests`."
)


def create_project(folder: Path) -> None:
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with contextlib.suppress(GitError):  # Without git, all but committing still works.
        LocalGit(str(folder)).script(_FIRST_COMMIT, compares_files=False)


class DemoModel:
    name = DEMO_MODEL
    window = 200_000

    async def reply(self, request: ModelRequest, listener: ReplyListener | None = None) -> AssistantMessage:
        _, items, tools = request
        results = [item for item in items if isinstance(item, CallEnded)]
        calls, is_task = [], "\nIt is a copy." in request.instructions
        script = _TASK_SCRIPT if is_task else _SCRIPT
        if not tools and isinstance(items[-1], UserMessage) and "commit message" in request.instructions:
            text = "Add a --name flag"
        elif isinstance(items[-1], UserMessage) and items[-1].text.startswith(SIDE_QUESTION):
            text = "I am **scripted**, so I cannot say. A real model answers from the conversation."
        elif len(results) < len(script) and any(tool.name == "edit" for tool in tools):
            text, tool, arguments = script[len(results)]
            calls.append(Part("call", json.dumps(arguments), tool))
        elif isinstance(items[-1], UserMessage):
            text = "My script has ended. Try `/diff`, `/undo` or `/rewind`, or `/connect` a real model."
        elif is_task:
            text = "That is all. Review it with F2, and `/land` merges it into the workspace."
        else:
            statuses = ("done" if result.status == "ok" else result.status for result in results)
            rows = (f"- {step}: {status}" for step, status in zip(_STEPS, statuses, strict=False))
            text = "\n".join(["That is all.", "", *rows, "", _WHAT_NEXT])
        for word in re.findall(r"\S+\s*", text):
            if listener:
                listener.text(word, False)
            await asyncio.sleep(0.02)
        return AssistantMessage((Part("text", text), *calls), Usage())
