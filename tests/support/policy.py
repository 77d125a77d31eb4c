"""The verdict on a command line by itself, with no workspace to resolve its paths in."""

from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.intents import RunCommand
from harness_tui.policy.judge import judge


def judge_command(line, mode, rules=(), **facts):
    return judge(RunCommand(CommandLine(line), **facts), "model", mode, rules)
