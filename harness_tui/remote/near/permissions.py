"""Decides what sessions on the far side may have this machine do. It goes only by what the person did here."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Literal
from urllib.parse import urlsplit

from harness_tui.errors import HarnessError
from harness_tui.host.remote_host import RemoteHost
from harness_tui.model import selection
from harness_tui.model.base import ModelError
from harness_tui.policy.hosts import is_private
from harness_tui.policy.judge import judge_service
from harness_tui.project.project import Project
from harness_tui.protocol import requests
from harness_tui.protocol.data import Approval, Launch, Rule
from harness_tui.protocol.tunnel import CallOwnTool, FetchPage
from harness_tui.remote.near.redaction import public_url
from harness_tui.store import user_state


def _destination(model: str, base_url: str) -> tuple[str, str]:
    """Where a request goes, and what picks its key."""
    return public_url(base_url), selection.variable_on_server(model) if base_url else model.partition(":")[0]


def _is_local_or_numeric(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    is_a_number = host.rpartition(".")[2].isdecimal() or host.startswith("0x")  # As in 127.1 and 0.0.0.0.
    return is_private(host) or is_a_number or f".{host}".endswith(".localhost")


class NearPermissions:
    def __init__(self, host: RemoteHost, folder: str) -> None:
        """`folder` is an empty one, which stands for the workspace."""
        self._host, self._folder = host, folder
        self._approved: deque[tuple[Approval, requests.Answer]] = deque(maxlen=100)
        self._of_sessions: dict[int, list[Rule]] = {}

    def project(self) -> Project:
        return Project(Launch(self._folder))

    def chosen(self) -> list[tuple[str, str]]:
        return user_state.load(user_state.Remote, self._host.address.text).models

    def real_url(self, shown: str) -> str:
        """The base URL that the far side knows as `shown`, or "" if the person has chosen no such server."""
        return next((url for _, url in reversed(self.chosen()) if public_url(url) == shown), "")

    def chosen_url(self, model: str, base_url: str) -> str:
        """Any model on a server that the person has chosen will do, since a project's subagent may name one."""
        for name, url in reversed(self.chosen()):
            if _destination(name, url) == _destination(model, base_url):
                return url
        how = (
            f"start with --base-url {base_url}" if base_url and not self.real_url(base_url) else f"type /model {model}"
        )
        raise ModelError(
            f"The session asks for {model}{base_url and f' at {base_url}'}, which you have not chosen on this machine. "
            f"To use it, {how}."
        )

    def note_answer(self, approval: Approval, answer: requests.Answer) -> None:
        if approval.kind == "access" and answer.choice in ("yes", "session", "project"):
            self._approved.append((approval, answer))

    def note_redirect(self, request: FetchPage) -> None:
        self.note_answer(Approval("access", request.title, request.subject), requests.Answer("", "yes"))

    @contextlib.contextmanager
    def session_rules(self) -> Iterator[list[Rule]]:
        """Holds what the person allows for one session, for as long as that is connected."""
        rules: list[Rule] = []
        self._of_sessions[id(rules)] = rules
        try:
            yield rules
        finally:
            del self._of_sessions[id(rules)]

    def allows(
        self, kind: Literal["fetch", "mcp"], name: str, request: FetchPage | CallOwnTool, of_session: list[Rule]
    ) -> bool:
        """An approval counts once, and only if it showed exactly this request. No mode stands in for it."""
        rules = (project := self.project()).rules(of_session)
        if isinstance(request, FetchPage) and _is_local_or_numeric(request.url):
            rules = [rule for rule in rules if rule.effect != "allow" or not rule.pattern.startswith("fetch:*")]
        if (verdict := judge_service(kind, name, "ask", rules)).decision == "refuse":
            raise HarnessError(f"Your own machine refuses that, since {verdict.reason}.")
        for approval, answer in self._approved:
            if (approval.title, approval.subject) == (request.title, request.subject):
                self._approved.remove((approval, answer))
                granted = answer.rules or tuple(rule for rule in verdict.rules if rule in approval.rules)
                if answer.choice == "project":
                    project.allow(granted)
                elif answer.choice == "session":
                    of_session += (Rule("allow", rule) for rule in granted)
                return True
        return verdict.decision == "run"

    def remove(self, rule: Rule) -> None:
        for rules in self._of_sessions.values():
            rules[:] = [other for other in rules if other != rule]
        if rule.source in ("project", "user settings") and rule in (project := self.project()).rules():
            project.remove(rule)
