"""Answers the requests with which work ends: landing it, dropping it, and opening a pull request."""

from typing import Any

from harness_tui.protocol import requests
from harness_tui.session import land, pull_request, task_commits
from harness_tui.session.client import Client
from harness_tui.session.session import Session
from harness_tui.tasks import resolution


async def answer(session: Session, client: Client, request: requests.Request[Any]) -> object:
    workspace, journal = session.workspace, session.journal
    match request:
        case requests.PlanLanding():
            return request.reply(client.offer(await land.plan(session, request)))
        case requests.Land():
            return request.reply(await land.land(session, client.take_restoration(), request))
        case requests.DraftLanding():
            return request.reply(await land.draft_message(session, client.restoration, request.paths))
        case requests.Resolve():
            await resolution.resolve(workspace, journal, request)
        case requests.SignsCommits():
            return request.reply(await task_commits.signs(workspace))
        case requests.PlanPullRequest():
            client.push, shown = await pull_request.plan(session)
            return request.reply(shown)
        case requests.OpenPullRequest():
            await pull_request.start(session, client.push, request)
        case requests.HandOver():
            await land.hand_over(session)
        case requests.DropCopy():
            return request.reply(await land.drop(session, request.keep_branch))
    return None
