"""Turns arguments into a client. It imports nothing heavy until it knows which one."""

from __future__ import annotations

import os
import sys

from harness_tui import __version__
from harness_tui.errors import HarnessError, UsageError, explain

TYPE_CHECKING = False  # Importing `typing` would double the time that --help takes.
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

MODES = ("read-only", "ask", "edit", "auto", "all")
SUBCOMMANDS = {
    "check": "say whether a command would run, ask or be refused here; runs nothing",
    "sessions": "list sessions",
    "export": "print a session as Markdown",
    "undo": "take back the last turn that changed files",
    "apply": "merge a task's or another session's copy into its folder",
    "kept": "list what was removed or replaced in a workspace, and restore any of it",
    "trust": "trust a project's own settings",
    "doctor": "say what this machine supports, and what is used of your set-up",
    "completion": "print a completion script for bash, zsh or fish",
}


def parser(subcommand: str = "") -> ArgumentParser:
    import argparse

    listing = "\n".join(f"  {name:12}{purpose}" for name, purpose in SUBCOMMANDS.items())
    made = argparse.ArgumentParser(
        prog=f"harness-tui {subcommand}".strip(),
        description=SUBCOMMANDS.get(subcommand, "A terminal workbench for a coding agent."),
        epilog=None if subcommand else f"subcommands (write ./check for a folder of that name):\n{listing}",
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100),
        allow_abbrev=False,
    )
    add = made.add_argument
    if subcommand in ("", "undo", "kept", "trust"):
        add("folder", nargs="?", default=".", metavar="DIR", help="the workspace (default: this folder)")
    if subcommand in ("", "check"):
        add("--mode", choices=MODES, help="what runs without asking (default: ask)")
    if subcommand in ("", "check", "sessions", "kept"):
        add("--json", action="store_true", help="one JSON object a line")
    if subcommand == "check":
        add("command", nargs="?", metavar="COMMAND", help='with --json, stdin gives {"command": ...} a line')
    elif subcommand == "undo":
        add("--leave", action="append", default=[], metavar="PATH", help="leave this file or folder as it is")
    elif subcommand == "kept":
        add("--show", metavar="ID", help="list all the files of that entry")
        add("--restore", metavar="ID", help="bring them back; what they replace is kept in turn")
        add("--only", action="append", default=[], metavar="PATH", help="restore only this file or folder")
        add("--sandbox", metavar="SPEC", help="ssh://HOST/PATH, for a workspace on another machine")
    elif subcommand == "apply":
        add("id", metavar="ID")
        add("--no-check", action="store_true", help="do not run check_command on the merged result first")
        add("--all", action="store_true", help="also land ignored data, and what takes back your uncommitted work")
    elif subcommand == "export":
        add("id", metavar="ID")
    elif subcommand == "completion":
        add("shell", choices=("bash", "zsh", "fish"))
    elif not subcommand:
        add("prompt", nargs="?", metavar="PROMPT", help="run one turn without the screen; - reads it from stdin")
        add("--model", metavar="NAME", help="provider:model, or a name on the server at --base-url")
        add("--base-url", metavar="URL", help="an OpenAI-style server, such as http://localhost:11434/v1")
        add("--sandbox", metavar="SPEC", help="local, memory, worktree, ssh://HOST/PATH, container:IMAGE or k8s:IMAGE")
        add("--continue", dest="latest", action="store_true", help="attach to, or resume, the latest session here")
        add("--resume", metavar="ID", help="attach to, or resume, that session")
        add("--demo", action="store_true", help="a sample project and a scripted model; needs no key")
        add("--version", action="version", version=f"harness-tui {__version__}")
    return made


def _folder(name: str) -> str:
    if os.path.isdir(name):
        return os.path.realpath(name)
    problem = "is not a folder" if os.path.exists(name) else "does not exist"
    hint = 'To give a prompt, name the folder first: harness-tui . "…"' if " " in name else "See harness-tui --help."
    raise UsageError(f"{name} {problem}. {hint}")


def _start(arguments: Namespace) -> int:
    if sum(map(bool, (arguments.latest, arguments.resume, arguments.demo))) > 1:
        raise UsageError("Give only one of --continue, --resume and --demo.")
    if arguments.prompt is None and arguments.json:
        raise UsageError('--json needs a prompt, as in: harness-tui . "run the tests" --json')
    if arguments.prompt is None and not (os.isatty(0) and os.isatty(1)):
        raise UsageError('The workbench needs a terminal. Use ssh -t, or give a prompt: harness-tui . "…"')
    from harness_tui.clients import starting

    if arguments.prompt is None:
        from harness_tui.ui.launch import run

        return run(lambda: starting.open_session(arguments))
    prompt = starting.read_prompt(arguments.prompt)
    link = starting.open_session(arguments)
    import asyncio

    from harness_tui.clients.oneshot import OneShot

    client = OneShot(link, arguments.json, fresh=not (arguments.latest or arguments.resume))
    with starting.naming_unread_input():
        return asyncio.run(client.run(prompt))


def _run(words: list[str]) -> int:
    subcommand = words[0] if words and words[0] in SUBCOMMANDS else ""
    arguments = parser(subcommand).parse_intermixed_args(words[bool(subcommand) :])
    if "folder" in arguments:
        arguments.folder = _folder(arguments.folder)
    if subcommand == "completion":
        from harness_tui.clients.completion import script

        print(script(arguments.shell, {name: parser(name) for name in ("", *SUBCOMMANDS)}))
        return 0
    if subcommand:
        from harness_tui.subcommands import run

        return run(subcommand, arguments)
    return _start(arguments)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        status = _run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 1
    except (HarnessError, OSError) as error:
        from harness_tui.text import visible

        print(f"harness-tui: {visible(explain(error))}", file=sys.stderr)
        status = 2 if isinstance(error, UsageError) else 1
    sys.exit(status)
