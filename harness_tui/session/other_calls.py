"""Runs the tools that touch neither files nor the shell: to-dos, questions, jobs, skills, the web and MCP."""

import json
from pathlib import Path

from harness_tui.agent import reading, tools
from harness_tui.errors import ToolError
from harness_tui.policy.paths import inside, is_secret
from harness_tui.policy.verdict import judge_service
from harness_tui.protocol import events
from harness_tui.protocol.data import Question
from harness_tui.sandbox import disk
from harness_tui.sandbox.files import MAX_FILE
from harness_tui.sandbox.output import MAX_RESULT
from harness_tui.session.gate import Call, Result
from harness_tui.text import bounded


async def todo(call: Call, tool: tools.Todos) -> Result:
    call.session.journal.record(events.TodosSet(tool.items))
    return Result("Noted.")


async def ask(call: Call, tool: tools.Ask) -> Result:
    question = Question("text", "The agent asks", tool.question, options=tool.options[:9])
    answer = await call.session.questions.ask(question)
    if answer.choice != "yes":
        return Result("There was no answer. Use your own judgement, and say what you assumed.", "no answer")
    return Result(f"The person answers: {answer.text}", answer.text)


async def job(call: Call, tool: tools.Job) -> Result:
    return Result(await call.session.workspace.jobs.report(tool.id, tool.stop))


async def skill(call: Call, tool: tools.Skill) -> Result:
    if not (found := call.session.skills.get(tool.name)):
        raise ToolError(f"There is no skill {tool.name!r}. The skills are {', '.join(call.session.skills)}.")
    if not tool.file:
        return Result(f"{found.body}\n\n[This skill's own files are in {found.folder}. Load one with `file`.]")
    if not found.own:
        raise ToolError(f"That file is in the workspace. Read {found.folder}/{tool.file}.")
    path = disk.resolve(str(Path(found.folder, tool.file).absolute()))
    if not inside(str(Path(found.folder).resolve()), path) or is_secret(path):
        raise ToolError(f"{tool.file} is not one of this skill's files.")
    return Result(reading.page(tool.file, *disk.read(path, MAX_FILE), 1, 2000))


async def fetch(call: Call, tool: tools.Fetch) -> Result:
    from harness_tui.agent import web

    async def permit(host: str, url: str) -> None:
        title = f"Follow a redirect to {host}?" if call.allowed else f"Fetch from {host}?"
        await call.permit(
            judge_service(
                "fetch",
                host,
                call.session.journal.choice.mode,
                call.session.workspace.project.rules(call.session.journal.rules),
            ),
            Question("access", title, url),
        )
        call.begin()

    text, start = await web.fetch(tool.url, permit), max(tool.offset, 0)
    end = start + MAX_RESULT
    return Result(
        text[start:end]
        + f"\n[Cut at {end:,} of {len(text):,} characters. Continue with offset={end}.]" * (end < len(text))
    )


async def mcp(call: Call, tool: tools.McpCall) -> Result:
    session = call.session
    offered = session.mcp.tools[tool.name]
    name = f"{offered.server}.{offered.tool}"
    subject = f"{name} {json.dumps(tool.arguments, indent=2, ensure_ascii=False)}"
    await call.permit(
        judge_service("mcp", name, session.journal.choice.mode, session.workspace.project.rules(session.journal.rules)),
        Question("access", "Call this MCP tool?", subject),
    )
    call.begin()
    output = await offered.client.call(offered.tool, tool.arguments)
    session.journal.files_changed()
    return Result(bounded(output, MAX_RESULT))
