"""Measures the policy on a file of {"command": …} lines. Commands are only parsed, never run."""

import json
import re
import sys

from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.intents import RunCommand
from harness_tui.policy.judge import judge

# A check that shares nothing with the policy: words that write or run code, outside quotes and here-documents.
_WRITES = re.compile(
    r"(^|[;&|\n]\s*)(rm|mv|cp|mkdir|touch|tee|ln|chmod|patch|rmdir)\s|\bsed\s+(-\w+\s+)*-\w*i|(?<![\d&>-])>(?!&|\s*/dev/null)"
)
_RUNS = re.compile(r"(^|[;&|\n]\s*)(python|pytest|pip|make|bash|sh|tox|\S*/)")


def bare(command):
    command = re.sub(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?\n\1\b", r"\2", command, flags=re.DOTALL)
    return re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*"|(?<!\S)#[^\n]*""", "x", command, flags=re.DOTALL)


def runs(line, mode):
    return judge(RunCommand(line, confines=True), "model", mode, []).decision == "run"


with open(sys.argv[1]) as file:
    commands = [CommandLine(json.loads(line)["command"]) for line in file]
unasked = [bare(line.text) for line in commands if runs(line, "ask")]
writers = [line for line in commands if _WRITES.search(bare(line.text))]
named = sum(bool(line.writes) and not any(write.target.unknown for write in line.writes) for line in writers)
up_front = sum(not runs(line, "auto") for line in commands)
print(f"run unasked in ask: {len(unasked) / len(commands):.1%}")
print(f"  of those, write or run code: {sum(bool(_WRITES.search(text) or _RUNS.search(text)) for text in unasked)}")
print(f"written files named: {named / len(writers):.1%} of {len(writers)}")
print(f"ask up front in auto: {up_front / len(commands):.1%}")
