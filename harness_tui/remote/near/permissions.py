"""Decides what sessions on the far side may have this machine do. It goes only by what the person did here."""

from collections import deque
from typing import Literal

from harness_tui.errors import HarnessError
from harness_tui.host.remote_host import RemoteHost
from harness_tui.model.base import ModelError
from harness_tui.policy.judge import judge_service
from harness_tui.project.project import Project
from harness_tui.protocol import requests
from harness_tui.protocol.data import Approval, Launch, Rule
from harness_tui.protocol.tunnel import CallOwnTool, FetchPage
from harness_tui.providers import SERVERS, is_hosted
from harness_tui.remote.near.keys import public_url
from harness_tui.store import user_state


def _destination(model: str, base_url: str) -> tuple[str, str]:
    """The server, and the part of the name that picks a provider and its key."""
    prefix = model.partition(":")[0]
    picks_key = not base_url or prefix in SERVERS or is_hosted(f"{prefix}:model")
    return public_url(base_url), prefix if picks_key else ""


class NearPermissions:
    def __init__(self, host: RemoteHost, folder: str) -> None:
        """`folder` is an empty one, which stands for the workspace."""
        self._host, self._folder = host, folder
        self._approved: deque[tuple[Approval, requests.Answer]] = deque(maxlen=100)
        self._session_rules: list[Rule] = []
        self._spent = 0.0

    def project(self) -> Project:
        return Project(Launch(self._folder))

    def chosen(self) -> list[tuple[str, str]]:
        return user_state.load(user_state.Remote, self._host.address.text).models

    def real_url(self, shown: str) -> str:
        """The base URL that the far side knows as `shown`, or "" if the person has chosen no such server."""
        return next((url for _, url in reversed(self.chosen()) if public_url(url) == shown), "")

    def server_for(self, model: str, base_url: str) -> str:
        """Any model on a server that the person has chosen will do, since a project's subagent may name one."""
        for name, url in reversed(self.chosen()):
            if _destination(name, url) == _destination(model, base_url):
                return url
        how = f"start with --base-url {base_url}" if base_url else f"type /model {model}"
        raise ModelError(
            f"The session asks for {model}{base_url and f' at {base_url}'}, which you have not chosen on this machine. "
            f"To use it, {how}."
        )

    def count_cost(self, cost: float) -> None:
        self._spent += cost

    def renew_budget(self) -> None:
        self._spent = 0.0

    def check_budget(self, most: float) -> None:
        if self._spent >= most:
            raise ModelError(
                f"Stopped: the sessions on {self._host.name} have cost ${self._spent:.2f} since your last message, "
                f"and max_cost and max_tasks_cost come to ${most:g}. Send a message to go on."
            )

    def note_answer(self, approval: Approval, answer: requests.Answer) -> None:
        if approval.kind == "access" and not approval.preview and answer.choice in ("yes", "session", "project"):
            self._approved.append((approval, answer))

    def note_redirect(self, request: FetchPage) -> None:
        self.note_answer(Approval("access", request.title, request.subject), requests.Answer("", "yes"))

    def allows(self, kind: Literal["fetch", "mcp"], name: str, request: FetchPage | CallOwnTool) -> bool:
        """An approval counts once, and only if it showed exactly this request. No mode stands in for it."""
        project = self.project()
        if (verdict := judge_service(kind, name, "ask", project.rules(self._session_rules))).decision == "refuse":
            raise HarnessError(f"Your own machine refuses that, since {verdict.reason}.")
        for approval, answer in self._approved:
            if (approval.title, approval.subject) == (request.title, request.subject):
                self._approved.remove((approval, answer))
                rules = answer.rules or tuple(rule for rule in verdict.rules if rule in approval.rules)
                if answer.choice == "project":
                    project.allow(rules)
                elif answer.choice == "session":
                    self._session_rules += (Rule("allow", rule) for rule in rules)
                return True
        return verdict.decision == "run"

    def remove(self, rule: Rule) -> None:
        self._session_rules = [other for other in self._session_rules if other != rule]
        if rule.source in ("project", "user settings") and rule in (project := self.project()).rules():
            project.remove(rule)
