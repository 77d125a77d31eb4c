"""Signs the person in to a ChatGPT plan or an MCP server, or out, for all of their sessions."""

import asyncio
from typing import TYPE_CHECKING

from harness_tui.errors import HarnessError
from harness_tui.fast_import import load
from harness_tui.protocol import requests
from harness_tui.providers import CHATGPT, PROVIDERS
from harness_tui.session import choices
from harness_tui.session.session import Session

if TYPE_CHECKING:
    from harness_tui.mcp import sign_in
    from harness_tui.model import chatgpt


async def _load() -> None:
    await asyncio.to_thread(load, "harness_tui.model.chatgpt")


class SignInAttempt:
    """One client's attempt, which ends when that client leaves."""

    def __init__(self) -> None:
        self._attempt: chatgpt.ChatGptSignIn | sign_in.McpSignIn | None = None
        self._server = ""

    async def begin(self, session: Session, server: str) -> str:
        self.cancel()
        if server:
            self._attempt = await session.mcp.named(server).begin_sign_in()
        else:
            await _load()
            from harness_tui.model.chatgpt import ChatGptSignIn

            self._attempt = ChatGptSignIn()
        self._server = server
        return self._attempt.url

    def _begun(self) -> "chatgpt.ChatGptSignIn | sign_in.McpSignIn":
        if not self._attempt:
            raise HarnessError(f"That sign-in has ended. Start again with {'/mcp' if self._server else '/connect'}.")
        return self._attempt

    async def browser_returns(self) -> None:
        await self._begun().browser_returns()

    async def finish(self, session: Session, address: str) -> str:
        await self._begun().finish(address)
        self._attempt = None
        if self._server:
            return await choices.restart_server(session, requests.RestartServer(self._server))
        return await choices.connect(session, requests.Connect(f"{CHATGPT}:{PROVIDERS['openai'].models[0]}", ""))

    def cancel(self) -> None:
        if self._attempt:
            self._attempt.cancel()
        self._attempt = None


async def sign_out(session: Session) -> str:
    await _load()
    from harness_tui.model import chatgpt

    outcome = await chatgpt.sign_out()
    if session.journal.choice.model.startswith(CHATGPT):
        session.model.load(again=True)  # The loaded model holds the tokens.
    return outcome
