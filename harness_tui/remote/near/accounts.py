"""Answers a client's requests about keys and sign-ins on this machine, in place of its session on the far side."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from harness_tui.model import accounts, selection
from harness_tui.model.connection import ModelConnection
from harness_tui.protocol import requests
from harness_tui.remote.near.state import NearState
from harness_tui.sign_in import SignInAttempt

_OF_MODELS = requests.Connect | requests.ListModels | requests.IsSignedIn | requests.SignOut
_OF_A_SIGN_IN = requests.AwaitBrowser | requests.FinishSignIn | requests.CancelSignIn


class NearAccounts:
    def __init__(self, state: NearState, switch: Callable[[requests.Switch], Awaitable[None]]) -> None:
        self._state, self._switch = state, switch
        self._attempt = SignInAttempt()
        self._signs_in_here = False

    def takes(self, request: requests.Request[Any]) -> bool:
        """Only the project's own MCP servers are signed in to on the far side."""
        match request:
            case requests.BeginSignIn():
                self._signs_in_here = not request.server or self._state.servers().runs_here(request.server)
                return self._signs_in_here
            case requests.RestartServer():
                return self._state.servers().runs_here(request.name)
        return isinstance(request, _OF_MODELS) or (isinstance(request, _OF_A_SIGN_IN) and self._signs_in_here)

    async def answer(self, request: requests.Request[Any], server_in_use: str) -> object:
        state, settings = self._state, self._state.permissions.project().settings
        with contextlib.closing(ModelConnection(settings.idle_minutes)) as connection:
            match request:
                case requests.IsSignedIn():
                    return request.reply(selection.is_signed_in())
                case requests.ListModels():
                    server = state.permissions.real_url(server_in_use)
                    state.forwards.refuse_forwarded(request.base_url or server)
                    return request.reply(await accounts.list_models(connection, request, server))
                case requests.Connect():
                    state.forwards.refuse_forwarded(request.base_url)
                    name, _ = await accounts.connect(connection, request, settings)
                    state.choose(name, request.base_url)
                    await self._switch(requests.Switch(model=name, base_url=request.base_url))
                    return request.reply(name)
                case requests.SignOut():
                    outcome = await connection.call(request)
                    state.sign_ins += 1
                    return request.reply(outcome)
                case requests.RestartServer():
                    return request.reply(await state.servers().restart(request))
                case requests.BeginSignIn():
                    return request.reply(
                        await self._attempt.begin(request.server, state.servers(), settings.idle_minutes)
                    )
                case requests.AwaitBrowser():
                    await self._attempt.browser_returns()
                case requests.FinishSignIn():
                    if server := await self._attempt.finish(request.address):
                        return await self.answer(requests.RestartServer(server), server_in_use)
                    state.sign_ins += 1
                    return await self.answer(accounts.AFTER_SIGN_IN, server_in_use)
                case requests.CancelSignIn():
                    self.close()
        return None

    def close(self) -> None:
        self._attempt.cancel()
