"""Measures the policy on a file of {"command": …} lines. Commands are only parsed, never run."""

import json
import re
import sys

from harness_tui.policy.verdict import judge_command

# A check that shares nothing with the policy: words that write or run code, outside quotes and here-documents.
_WRITES = re.compile(
    r"(^|[;&|\n]\s*)(rm|mv|cp|mkdir|touch|tee|ln|chmod|patch|rmdir)\s|\bsed\s+(-\w+\s+)*-\w*i|(?<![\d&>-])>(?!&|\s*/dev/null)"
)
_RUNS = re.compile(r"(^|[;&|\n]\s*)(python|pytest|pip|make|bash|sh|tox|\S*/)")


def bare(command):
    command = re.sub(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?\n\1\b", r"\2", command, flags=re.DOTALL)
    return re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*"|(?<!\S)#[^\n]*""", "x", command, flags=re.DOTALL)


with open(sys.argv[1]) as file:
    commands = [json.loads(line)["command"] for line in file]
verdicts = [(bare(command), judge_command(command, "ask")) for command in commands]
unasked = [text for text, verdict in verdicts if verdict.decision == "run"]
writers = [verdict for text, verdict in verdicts if _WRITES.search(text)]
named = sum(bool(verdict.writes) and not any(write.target.unknown for write in verdict.writes) for verdict in writers)
up_front = sum(judge_command(command, "auto", confines=True).decision != "run" for command in commands)
print(f"run unasked in ask: {len(unasked) / len(commands):.1%}")
print(f"  of those, write or run code: {sum(bool(_WRITES.search(text) or _RUNS.search(text)) for text in unasked)}")
print(f"written files named: {named / len(writers):.1%} of {len(writers)}")
print(f"ask up front in auto: {up_front / len(commands):.1%}")
