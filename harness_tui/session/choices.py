"""What the person decides: the mode, the model, rules, trust, and which jobs go on."""

import os

from msgspec.structs import replace

from harness_tui import config
from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.model import choosing
from harness_tui.model.base import Listener, Request
from harness_tui.model.servers import Server
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Question, Rule
from harness_tui.providers import DEMO_MODEL, PROVIDERS, is_hosted
from harness_tui.session.session import Session
from harness_tui.store import records
from harness_tui.workspace.jobs import Jobs
from harness_tui.workspace.project import Project


def answer(session: Session, request: requests.Answer) -> bool:
    if request.choice != "stop":
        return session.questions.answer(request)
    if is_taken := session.questions.answer(replace(request, choice="no")):
        if session.journal.live.status.busy:
            session.journal.note("The person denied that call, and ended the turn.", "quiet", for_model=True)
        session.turns.interrupt()
    return is_taken


def switch(session: Session, request: requests.Switch) -> None:
    given = {name: value for name in request.__struct_fields__ if (value := getattr(request, name)) is not None}
    if request.model and is_hosted(request.model) and request.base_url is None:
        # The server that this session was started with is not where that model is.
        given["base_url"] = Project(replace(session.workspace.project.launch, base_url="")).settings.base_url
    session.switch(replace(session.journal.choice, **given))
    if session.journal.choice.model:
        session.model.load()


async def list_models(base_url: str, demo: bool, request: requests.ListModels) -> list[str]:
    if request.base_url:
        return await Server(request.base_url, request.key or choosing.server_key(request.base_url)).models()
    served = await Server(base_url, choosing.server_key(base_url)).models() if base_url else []
    return served + choosing.connected_models() + ([DEMO_MODEL] if demo else [])


async def connect(session: Session, request: requests.Connect) -> str:
    provider = None if request.base_url else PROVIDERS.get(request.model.partition(":")[0])
    slot = provider.variables[0] if provider else request.base_url
    previous = os.environ.get(slot)
    if provider and request.key:
        os.environ[slot] = request.key
    try:
        model = await choosing.load(
            request.model, request.base_url, "default", session.workspace.project.settings, request.key
        )
        reply = await model.reply(Request("Answer in one word.", [events.Said("Say ok.")]), Listener())
    except BaseException:
        if provider:
            os.environ.pop(slot, None)
            os.environ.update({slot: previous} if previous else {})
        raise
    session.journal.record(events.Spent(reply.usage.cost))
    if request.key:
        stored = records.load(records.Keys)
        stored.keys[slot] = request.key
        records.save(stored)
    config.edit_user_file(model=model.name, base_url=request.base_url)
    session.switch(replace(session.journal.choice, model=model.name, base_url=request.base_url))
    session.model.load(again=True)
    return model.name


def remove_rule(project: Project, journal: Journal, rule: Rule) -> None:
    if rule.source == "session":
        journal.record(events.RulesSet(tuple(kept for kept in journal.rules if kept != rule)))
    else:
        project.remove(rule)


async def read_job(jobs: Jobs, journal: Journal, request: requests.ReadJob) -> str:
    if request.stop:
        await jobs.stop(request.id)
        journal.note(f"The person stopped job {request.id}.", "quiet", for_model=True)
    return jobs.all_output(request.id)


async def restart_server(session: Session, request: requests.RestartServer) -> str:
    server = session.mcp.named(request.name)
    await (server.sign_out() if request.signs_out else server.restart())
    return f"{server.name}: {server.state}"


async def review_trust(session: Session) -> None:
    project = session.workspace.project
    if not project.waiting:
        raise HarnessError("This project has no settings that are waiting for trust.")
    reason = "they can loosen rules, start programs or redirect the model"
    question = Question("trust", "Trust this project's settings?", project.shown(), reason)
    if (await session.questions.ask(question)).choice == "yes":
        old = project.settings
        project.trust()
        session.mcp.start(project)
        new = project.settings
        changed = {
            name: getattr(new, name)
            for name in ("mode", "model", "base_url", "effort")
            if getattr(new, name) != getattr(old, name)
        }
        session.switch(replace(session.journal.choice, **changed))
        session.journal.note("The project's settings are trusted until their content changes.")
