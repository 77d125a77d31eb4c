"""What the person decides: the mode, the model, rules, trust, and which jobs go on."""

import os

from msgspec.structs import replace

from harness_tui import config
from harness_tui.commands.jobs import Jobs
from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.model import selection
from harness_tui.model.base import ModelRequest
from harness_tui.project.project import Project
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Approval, Rule
from harness_tui.providers import DEMO_MODEL, PROVIDERS, is_hosted
from harness_tui.session.session import Session
from harness_tui.store import user_state
from harness_tui.workspace import add_dir


def answer(session: Session, request: requests.Answer) -> bool:
    if request.choice != "stop":
        return session.approvals.answer(request)
    if is_taken := session.approvals.answer(replace(request, choice="no")):
        if session.journal.live.status.busy:
            session.journal.note("The person denied that call, and ended the turn.", "quiet", for_model=True)
        session.turns.interrupt()
    return is_taken


def switch(session: Session, request: requests.Switch) -> None:
    given = {name: value for name in request.__struct_fields__ if (value := getattr(request, name)) is not None}
    if (command := given.pop("goal", None)) is not None:
        session.journal.record(events.GoalSet(command.strip()))
    if (rules := given.pop("rules", None)) is not None:
        session.journal.record(events.RulesSet(rules))
    if named := given.pop("add_dirs", None):
        folder, kind = session.workspace.project.launch.folder, session.workspace.sandbox.type
        given["added"] = add_dir.with_folders(session.journal.choice.added, named, folder, kind)
    if request.model and is_hosted(request.model) and request.base_url is None:
        # The server that this session was started with is not where that model is.
        given["base_url"] = Project(replace(session.workspace.project.launch, base_url="")).settings.base_url
    session.switch(replace(session.journal.choice, **given))
    if named:
        session.journal.files_changed()
    if session.journal.choice.model:
        session.model.load()


async def list_models(session: Session, request: requests.ListModels) -> list[str]:
    served, demo = [], [DEMO_MODEL] if session.workspace.project.launch.demo else []
    if base_url := request.base_url or session.journal.choice.base_url:
        key = request.key or selection.server_key(base_url)
        served = await session.model.connection.call(requests.ListModels(base_url, key))
    return served if request.base_url else served + selection.connected_models() + demo


async def connect(session: Session, request: requests.Connect) -> str:
    provider = None if request.base_url else PROVIDERS.get(request.model.partition(":")[0])
    slot, settings = provider.variables[0] if provider else request.base_url, session.workspace.project.settings
    connection = session.model.connection
    model = await selection.load(connection, request.model, request.base_url, "default", settings, request.key)
    reply = await model.reply(ModelRequest("Answer in one word.", [events.UserMessage("Say ok.")]))
    session.journal.record(events.ExtraCost(reply.usage.cost))
    if request.key:
        stored = user_state.load(user_state.Keys)
        stored.keys[slot] = request.key
        user_state.save(stored)
        if slot in os.environ:  # A variable wins over a stored key.
            os.environ[slot] = request.key
    config.edit_user_file(model=model.name, base_url=request.base_url)
    session.switch(replace(session.journal.choice, model=model.name, base_url=request.base_url))
    session.model.load(again=True)
    return model.name


def remove_rule(project: Project, journal: Journal, rule: Rule) -> None:
    if rule.source == "session":
        journal.record(events.RulesSet(tuple(other for other in journal.rules if other != rule)))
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
    approval = Approval("trust", "Trust this project's settings?", project.shown(), reason)
    if (await session.approvals.ask(approval)).choice == "yes":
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
