"""What the person decides: answers, the mode, the model, rules and trust."""

import os

from msgspec.structs import replace

from harness_tui import config
from harness_tui.errors import HarnessError
from harness_tui.model import choosing
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Question, Rule
from harness_tui.providers import DEMO_MODEL, PROVIDERS
from harness_tui.session.state import Session
from harness_tui.store import records


async def answer(session: Session, request: requests.Answer) -> bool:
    return session.questions.answer(request)


async def terminal_command(session: Session, request: requests.TerminalCommand) -> list[str]:
    return session.backend.terminal_command(request.command)


async def switch(session: Session, request: requests.Switch) -> None:
    given = {name: value for name in request.__struct_fields__ if (value := getattr(request, name)) is not None}
    session.switch(replace(session.choice, **given))
    if session.choice.model:
        session.load_model()


async def list_models(session: Session, request: requests.ListModels) -> list[str]:
    if request.base_url:
        return await choosing.server_models(request.base_url, request.key or choosing.server_key(request.base_url))
    base_url = session.choice.base_url
    served = await choosing.server_models(base_url, choosing.server_key(base_url)) if base_url else []
    return served + choosing.connected_models() + [DEMO_MODEL] * session.launch.demo


async def connect(session: Session, request: requests.Connect) -> str:
    provider = None if request.base_url else PROVIDERS.get(request.model.partition(":")[0])
    slot = provider.variables[0] if provider else request.base_url
    previous = os.environ.get(slot)
    if provider and request.key:
        os.environ[slot] = request.key
    try:
        model = await choosing.load(request.model, request.base_url, "default", 0, request.key)
        reply = await model.reply("Answer in one word.", [events.Said("Say ok.")], [], lambda text, thinking: None)
    except BaseException:
        if provider:
            os.environ.pop(slot, None)
            os.environ.update({slot: previous} if previous else {})
        raise
    session.record(events.Spent(reply.usage.cost))
    if request.key:
        stored = records.load(records.Keys)
        stored.keys[slot] = request.key
        records.save(stored)
    config.edit_user_file(model=model.name, base_url=request.base_url)
    session.switch(replace(session.choice, model=model.name, base_url=request.base_url))
    session.load_model(again=True)
    return model.name


async def list_rules(session: Session, request: requests.ListRules) -> list[Rule]:
    return session.rules()


async def remove_rule(session: Session, request: requests.RemoveRule) -> None:
    if request.rule.source == "session":
        session.record(events.RulesSet(tuple(rule for rule in session.own_rules if rule != request.rule)))
    else:
        session.project.remove(request.rule)


async def review_trust(session: Session, request: requests.ReviewTrust) -> None:
    project = session.project
    if not project.wants_trust:
        raise HarnessError("This project has no settings that are waiting for trust.")
    reason = "they can loosen rules, start programs or redirect the model"
    answer = await session.questions.ask(Question("trust", "Trust this project's settings?", project.shown(), reason))
    if answer.choice == "yes":
        old = project.settings
        project.trust()
        session.servers.start(project)
        new = project.settings
        changed = {
            name: getattr(new, name)
            for name in ("mode", "model", "base_url", "effort")
            if getattr(new, name) != getattr(old, name)
        }
        session.switch(replace(session.choice, **changed))
        session.note("The project's settings are trusted until their content changes.")
