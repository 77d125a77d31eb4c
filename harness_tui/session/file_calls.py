"""Runs the file tools: finds the real path, passes the gate, and records what changed."""

import asyncio
import posixpath

from harness_tui.agent import reading, tools
from harness_tui.encoding import decode
from harness_tui.errors import HarnessError, ToolError
from harness_tui.policy import paths
from harness_tui.policy.verdict import Verdict, judge_file
from harness_tui.protocol.data import Preview, Question
from harness_tui.sandbox import changes
from harness_tui.sandbox.files import MAX_FILE, Change, Node, digest
from harness_tui.session.gate import Call, Result
from harness_tui.text import count, unescaped
from harness_tui.workspace import diffs, editing, tracking
from harness_tui.workspace.instructions import folder_instructions
from harness_tui.workspace.secrets import BLANK
from harness_tui.workspace.workspace import file_rules


async def _judge(call: Call, named: str, writes: bool, follow: bool = True) -> tuple[str, Verdict]:
    """The path from the workspace, or an absolute one if it lies outside, and the verdict on it."""
    session = call.session
    if (
        "\\" in named
        and not await session.workspace.backend.stat(named)
        and await session.workspace.backend.stat(unescaped(named))
    ):
        named = unescaped(named)
    folder, name = (named, "") if follow else posixpath.split(named.rstrip("/"))
    ((real, _),) = await session.workspace.backend.locate([folder or "."])
    real = posixpath.normpath(posixpath.join(real, name))
    relative = paths.inside(session.workspace.backend.working_directory, real)
    path, concern = relative or real, paths.concern(named, relative, writes)
    if relative and writes and not concern and paths.in_git_folder(relative):
        concern = f"{relative} is git's own state, which undo does not restore"
    mode, guards = (
        "read-only" if call.delegated else session.journal.choice.mode,
        await file_rules(session.workspace.backend, session.workspace.project.rules(session.journal.rules)),
    )
    verdict = judge_file(
        path, concern, writes, mode, session.workspace.project.rules(session.journal.rules), guards.covering(path)
    )
    call.refuse_unless_askable(verdict)
    if paths.is_secret(path):
        await session.workspace.secrets.learn(path)
    return path, verdict


async def _nearby_instructions(call: Call, path: str) -> str:
    """The AGENTS.md of each folder above a file, the first time that the model works there."""
    found, folder = [], posixpath.dirname(path)
    while folder and not path.startswith("/") and not call.delegated:
        if folder not in call.session.journal.conversation.instructed and not call.session.workspace.backend.ignored(
            folder, True
        ):
            call.session.journal.conversation.instructed.add(folder)
            try:
                found.append(await folder_instructions(call.session.workspace.backend, folder))
            except HarnessError as error:
                call.session.journal.note(str(error), "warning")
        folder = posixpath.dirname(folder)
    return "".join(f"\n\n{text}" for text in reversed(found) if text)


async def read(call: Call, tool: tools.Read) -> Result:
    path, verdict = await _judge(call, tool.path, writes=False)
    await call.permit(verdict, Question("access", "Let the agent read this?", path))
    try:
        data, size = await call.session.workspace.backend.read(path, MAX_FILE)
    except IsADirectoryError:
        raise ToolError(f"{tool.path} is a folder. List it with glob.") from None
    except FileNotFoundError:
        raise ToolError(f"{tool.path} does not exist. Find it with glob.") from None
    arguments = tool.path, data, size, tool.offset, tool.limit
    text = reading.page(*arguments) if size < 100_000 else await asyncio.to_thread(reading.page, *arguments)
    return Result(text + await _nearby_instructions(call, path), saw=(path, digest(data)))


async def grep(call: Call, tool: tools.Grep) -> Result:
    path, verdict = await _judge(call, tool.path or ".", writes=False)
    await call.permit(verdict, Question("access", "Let the agent search this?", path))
    guards = await file_rules(
        call.session.workspace.backend, call.session.workspace.project.rules(call.session.journal.rules)
    )
    approved = guards.covering(path)

    def keep(file: str) -> bool:
        return guards.covering(file) in (None, approved)

    return Result(
        await reading.grep(call.session.workspace.backend, tool.pattern, path, tool.glob, keep if guards else None)
    )


async def glob(call: Call, tool: tools.Glob) -> Result:
    return Result(await reading.glob(call.session.workspace.backend, tool.pattern))


async def _current(call: Call, path: str, must_exist: bool) -> Node | None:
    node = await call.session.workspace.backend.node(path)
    if node is None and must_exist:
        raise ToolError(f"{path} does not exist.")
    if node and (node.kind in ("folder", "other") or node.data is None):
        raise ToolError(f"{path} is not a regular file under {MAX_FILE >> 20} MB. Use bash for it.")
    return node


def _check_seen(call: Call, path: str, node: Node | None) -> None:
    seen = call.session.journal.conversation.seen.get(path)
    if node and seen and node.kind == "file" and seen != digest(node.data or b""):
        raise ToolError(f"{path} has changed since you read it, so nothing was changed. Read it again.")


async def edit(call: Call, tool: tools.Edit) -> Result:
    path, verdict = await _judge(call, tool.path, writes=True)
    old = await _current(call, path, must_exist=True)
    assert old
    data = editing.replace(tool.path, old.data or b"", tool.old_string, tool.new_string, tool.replace_all)
    return await _commit(call, verdict, "Edit", Change(path, old, old._replace(data=data)))


async def write(call: Call, tool: tools.Write) -> Result:
    path, verdict = await _judge(call, tool.path, writes=True)
    old = await _current(call, path, must_exist=False)
    _check_seen(call, path, old)
    data = editing.rewrite(tool.path, old.data if old else None, tool.content)
    new = Node("file", old.mode if old else call.session.workspace.backend.new_file_mode, data)
    return await _commit(call, verdict, "Overwrite" if old else "Create", Change(path, old, new))


async def delete(call: Call, tool: tools.Delete) -> Result:
    path, verdict = await _judge(call, tool.path, writes=True, follow=False)
    old = await _current(call, path, must_exist=True)
    _check_seen(call, path, old)
    return await _commit(call, verdict, "Delete", Change(path, old, None))


async def _commit(call: Call, verdict: Verdict, verb: str, change: Change) -> Result:
    session, backend, path = call.session, call.session.workspace.backend, change.path
    old, new = ((node.data or b"") if node else b"" for node in (change.before, change.after))
    if new.count(BLANK.encode()) > old.count(BLANK.encode()) and session.workspace.secrets.are_in(decode(old) or ""):
        raise ToolError(f"That would put the placeholder {BLANK} in place of a real value. Edit around it.")
    if change.before and change.after and change.before.kind == "link":
        raise ToolError(f"{path} is a link that leads in a loop.")
    diff = diffs.describe(change)
    await call.permit(verdict, Question("file", f"{verb} this file?", path, preview=Preview("complete", (diff,))))
    planned = [change]
    while change.after and (path := posixpath.dirname(path)).strip("/") and not await backend.stat(path):
        mode = backend.new_file_mode
        planned.insert(0, Change(path, None, Node("folder", mode | (mode & 0o444) >> 2)))
    if problem := await changes.obstacle(backend, change):
        raise ToolError(f"{change.path} was left alone, because {problem}. Read it again.")
    call.begin()
    left = await tracking.apply_exactly(session.workspace, session.journal, planned)
    if left:
        raise ToolError(f"Cannot change {change.path}: {left[0].conflict}.")
    done = {"Edit": "Edited", "Overwrite": "Overwrote", "Create": "Created", "Delete": "Deleted"}[verb]
    output = f"{done} {change.path}: {count(diff.added, 'line')} added, {diff.removed:,} removed."
    return Result(output + await _nearby_instructions(call, change.path), f"+{diff.added} −{diff.removed}")
