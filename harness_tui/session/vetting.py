"""Finishes the policy's verdict on a command, with what only the sandbox knows about its paths."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from harness_tui.approval.prediction import expanded
from harness_tui.policy import paths
from harness_tui.policy.verdict import Verdict, escalate, judge_command, restrict
from harness_tui.protocol.data import Mode, Rule
from harness_tui.sandbox.base import Backend
from harness_tui.session.guards import Reach
from harness_tui.workspace import git
from harness_tui.workspace.workspace import file_rules


async def vet(
    backend: Backend, command: str, mode: Mode, rules: Sequence[Rule], escapes: str = ""
) -> tuple[Verdict, str]:
    """The verdict, and what the command does that confinement would hide or block."""
    confines = (await backend.probe()).confines
    verdict = judge_command(command, mode, rules, confines=confines, escapes=escapes)
    if verdict.decision == "refuse" or "\0" in command:
        return verdict, ""
    guards = await file_rules(backend, rules)
    if guards and (covered := guards.strictest(await Reach(backend, guards).of(verdict))):
        verdict = restrict(verdict, *covered, mode)
        if verdict.decision == "refuse":
            return verdict, ""
    reads = await expanded(backend, [*verdict.reads, *(w for write in verdict.writes for w in write.sources)])
    moved = [word for write in verdict.writes if write.action == "move" for word in write.sources]
    writes = await expanded(backend, [*(write.target for write in verdict.writes), *moved])
    concerns, has_own_tmp = [], mode == "auto" and confines and verdict.how != "plain"
    named = [(name, False) for name in reads] + [(name, True) for name in writes]
    for (name, writing), (real, relative) in zip(named, await backend.locate(reads + writes), strict=True):
        # In `auto`, /tmp is the session's own. What the host has there is not.
        in_tmp = has_own_tmp and relative is None and name.startswith("/tmp") and paths.inside("/tmp", real)
        if not in_tmp or await backend.stat(real):
            concerns.append(paths.concern(name, relative, writing))
    if verdict.how == "reading" or verdict.git_folders:
        concerns.append(await _hidden_effect(backend, verdict, reads))
    concern = "; ".join([found for found in dict.fromkeys(concerns) if found][:3])
    if not concern:
        return verdict, ""
    if mode == "all" and verdict.decision == "run":
        return replace(verdict, how="plain"), concern
    reason = f"{verdict.reason}; {concern}" if verdict.decision == "ask" else concern
    return escalate(verdict, reason, mode), concern


async def _hidden_effect(backend: Backend, verdict: Verdict, reads: list[str]) -> str:
    if any(word.pattern for word in verdict.reads):
        literal = {word.text for word in verdict.reads}
        if flag := next((n for n in reads if n not in literal and posixpath.basename(n).startswith("-")), None):
            return f"the file name {flag} could be taken for a flag"
    for folder in verdict.git_folders:
        if setting := await git.program_setting(backend, folder):
            return f"git would run the program in the repository's setting {setting}"
    if verdict.follows_links:
        links = (await backend.listing()).links
        for link, (_, relative) in zip(links, await backend.locate(links), strict=True):
            if relative is None or paths.is_secret(relative):
                return f"it follows links, and {link} leads outside the workspace or to a secret"
    return ""
