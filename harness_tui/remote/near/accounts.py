"""Answers a client's requests about keys and sign-ins on this machine, in place of its session on the far side."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from harness_tui.model import accounts, selection
from harness_tui.model.connection import ModelConnection
from harness_tui.protocol import requests
from harness_tui.remote.near.person import Person
from harness_tui.sign_in import SignInAttempt

_OF_MODELS = requests.Connect | requests.ListModels | requests.IsSignedIn | requests.SignOut
_OF_A_SIGN_IN = requests.AwaitBrowser | requests.FinishSignIn | requests.CancelSignIn


class NearAccounts:
    def __init__(self, person: Person, switch: Callable[[requests.Switch], Awaitable[None]]) -> None:
        self._person, self._switch = person, switch
        self._attempt = SignInAttempt()
        self._signs_in_here = False

    def takes(self, request: requests.Request[Any]) -> bool:
        """Only the project's own MCP servers are signed in to on the far side."""
        match request:
            case requests.BeginSignIn():
                self._signs_in_here = not request.server or self._person.servers().runs_here(request.server)
                return self._signs_in_here
            case requests.RestartServer():
                return self._person.servers().runs_here(request.name)
        return isinstance(request, _OF_MODELS) or (isinstance(request, _OF_A_SIGN_IN) and self._signs_in_here)

    async def answer(self, request: requests.Request[Any], server_in_use: str) -> object:
        person, settings = self._person, self._person.permissions.project().settings
        with contextlib.closing(ModelConnection(settings.idle_minutes)) as connection:
            match request:
                case requests.IsSignedIn():
                    return request.reply(selection.is_signed_in())
                case requests.ListModels():
                    server = person.permissions.real_url(server_in_use)
                    return request.reply(await accounts.list_models(connection, request, server))
                case requests.Connect():
                    name, _ = await accounts.connect(connection, request, settings)
                    person.choose(name, request.base_url)
                    await self._switch(requests.Switch(model=name, base_url=request.base_url))
                    return request.reply(name)
                case requests.SignOut():
                    outcome = await connection.call(request)
                    person.sign_ins += 1
                    return request.reply(outcome)
                case requests.RestartServer():
                    return request.reply(await person.servers().restart(request))
                case requests.BeginSignIn():
                    return request.reply(
                        await self._attempt.begin(request.server, person.servers(), settings.idle_minutes)
                    )
                case requests.AwaitBrowser():
                    await self._attempt.browser_returns()
                case requests.FinishSignIn():
                    if server := await self._attempt.finish(request.address):
                        return await self.answer(requests.RestartServer(server), server_in_use)
                    person.sign_ins += 1
                    return await self.answer(accounts.AFTER_SIGN_IN, server_in_use)
                case requests.CancelSignIn():
                    self.close()
        return None

    def close(self) -> None:
        self._attempt.cancel()
