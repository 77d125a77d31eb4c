"""`harness-tui check`: says whether a command would run, ask or be refused, and runs nothing."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from harness_tui.approval.command_paths import Resolver, inspect_command
from harness_tui.approval.hidden_paths import if_unconfined
from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import UsageError
from harness_tui.host.host import Host
from harness_tui.paths import state_folder
from harness_tui.policy.judge import judge
from harness_tui.policy.verdict import Verdict
from harness_tui.project.project import Project
from harness_tui.protocol.data import Launch
from harness_tui.sandbox.local import LocalSandbox
from harness_tui.text import visible
from harness_tui.workspace.workspace import file_rules


@contextmanager
def temporary_sandbox() -> Iterator[LocalSandbox]:
    sandbox = LocalSandbox(".", SandboxOptions(state_folder(), f"check-{os.getpid()}"))
    try:
        yield sandbox
    finally:
        sandbox.confinement().clean_up()


async def run(host: Host, arguments: Namespace) -> int:
    project = Project(Launch(os.getcwd(), mode=arguments.mode))
    rules, mode = project.rules(), project.settings.mode
    if arguments.command is None and not arguments.json and sys.stdin.isatty():
        raise UsageError("Name a command to check, as in: harness-tui check 'git status'")
    with temporary_sandbox() as sandbox:
        await sandbox.probe()
        sandbox.follow_rules(lambda: file_rules(sandbox, rules))
        path_rules = await file_rules(sandbox, rules)

        async def verdict_on(command: str) -> Verdict:
            intent = await inspect_command(Resolver(sandbox), command, path_rules)
            intent = intent._replace(may_try=project.settings.previews)
            if judge(intent, "model", mode, rules).runs_unconfined:
                intent = await if_unconfined(sandbox, intent, mode)
            return judge(intent, "model", mode, rules)

        if not arguments.json:
            command = sys.stdin.read() if arguments.command is None else arguments.command
            verdict = await verdict_on(command)
            print(visible(f"{verdict.decision}: {verdict.reason}"))
            return 0
        status = 0
        lines = sys.stdin.buffer if arguments.command is None else [json.dumps({"command": arguments.command}).encode()]
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                command = json.loads(line)["command"]
                if not isinstance(command, str):
                    raise TypeError
            except (ValueError, LookupError, TypeError, RecursionError):
                status, answer = 2, {"verdict": "refuse", "reason": f'line {number} is not {{"command": "…"}}'}
            else:
                verdict = await verdict_on(command)
                answer = {"verdict": verdict.decision, "reason": verdict.reason}
            print(json.dumps(answer), flush=True)
        return status
