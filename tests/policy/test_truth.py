"""The policy against reality: every command that passes is run in a preview, and must change nothing."""

import asyncio
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_tui.approval.command_paths import Resolver, inspect_command
from harness_tui.approval.preview_report import notable
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.judge import judge
from harness_tui.policy.shell import tables
from harness_tui.preview.trial_run import TrialRun
from harness_tui.sandbox import create_local_sandbox
from tests.support.policy import judge_command

pytestmark = pytest.mark.usefixtures("confinement")

PROGRAMS = {name: reader for name, reader in tables.READERS.items() if name != "sleep"}
PROGRAMS |= {f"git {name}": reader for name, reader in tables.GIT.items()}
OPERANDS = [
    "a",
    "b",
    "new",
    "sub",
    "*",
    ".",
    "1",
    "p",
    "'w new'",
    "s/x/y/",
    "'s/x/y/w new'",
    "'{print > \"new\"}'",
    "HEAD",
]
RISKY = ["-o", "-i", "-w", "-d", "-D", "--output=new", "-onew", "-delete", "--", "{a,-onew}"]
NOISE = [
    " ",
    " ",
    "\n",
    "\\\n",
    ";",
    "&&",
    "|",
    "#",
    "'",
    '"',
    "\\",
    "$(",
    ")",
    "(",
    "`",
    "<<E\n",
    "\nE\n",
    "<<'E'\n",
    "{",
    "}",
]
NOISE += [
    ">",
    "<",
    "2>",
    "&",
    "$",
    "${",
    "=",
    "echo ",
    "cat a",
    "ls",
    "touch new",
    "touch new",
    "new",
    "\t",
    "<<<",
    "!",
]


@st.composite
def simple(draw):
    name = draw(st.sampled_from(sorted(PROGRAMS)))
    flags = st.sampled_from([*PROGRAMS[name].flags.table(), "a"])
    words = (
        flags
        | st.builds(lambda first, second: first + second[-1], flags, flags | st.just("-o"))
        | st.sampled_from(OPERANDS)
        | st.sampled_from(OPERANDS + RISKY)
    )
    return " ".join([draw(st.sampled_from(["", "", "env ", "timeout 5 "])) + name, *draw(st.lists(words, max_size=4))])


noisy = st.builds(lambda parts: "echo " + "".join(parts), st.lists(st.sampled_from(NOISE), max_size=10))


def test_what_the_policy_passes_changes_nothing(world):
    for name in ("a", "b", "sub/c"):
        world.write(name, "x\nz\ny\n")
    world.commit()
    world.write("a", "x\nchanged\n")
    sandbox, ran = create_local_sandbox(world.folder), []

    async def changes(commands, posix=False):
        """With `posix`, GNU's programs take no flags after an operand, as on macOS."""
        trial = TrialRun(sandbox.confinement())
        await trial.preview(
            "\n".join(f"{'POSIXLY_CORRECT=1 ' * posix}bash -c {shlex.quote(command)}" for command in commands), 20
        )
        await trial.close()
        assert not trial.stopped
        return [change.path for change in notable(trial.changes)]

    @settings(max_examples=max(settings().max_examples // 10, 60))
    @given(st.lists(simple() | noisy, min_size=25, max_size=25, unique=True), st.booleans())
    def holds(commands, posix):
        intents = [runner.run(inspect_command(Resolver(sandbox), command, FileRules())) for command in commands]
        passed = [intent.line.text for intent in intents if judge(intent, "model", "ask", []).decision == "run"]
        ran.extend(passed)
        assert runner.run(changes(passed, posix)) == [], passed

    with asyncio.Runner() as runner:
        assert runner.run(sandbox.probe()).confines
        assert runner.run(changes(["sort -onew a"])) == ["new"]
        holds()
        runner.run(sandbox.stop())
    assert len(set(ran)) > 300


@given(st.lists(st.sampled_from(NOISE) | st.text(st.characters(), max_size=3), max_size=30).map("".join))
@settings(max_examples=max(settings().max_examples, 1000))
def test_any_text_gets_a_verdict_with_a_reason(command):
    assert judge_command(command, "ask").reason
