"""Signs in to a ChatGPT plan and out again, and stores the tokens where only the person can read them."""

import asyncio
import contextlib
import socket
import uuid
from urllib.parse import parse_qsl, urlsplit

import httpx2
from msgspec.structs import replace
from pydantic_ai import exceptions
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai_chatgpt import (
    OpenAIChatGPTCredentials,
    OpenAIChatGPTCredentialSource,
    OpenAIChatGPTOAuthFlow,
    OpenAIChatGPTProvider,
)

from harness_tui.background import in_thread, uninterrupted
from harness_tui.errors import explain
from harness_tui.model.base import ModelError
from harness_tui.paths import state_folder
from harness_tui.store import locks, user_state

_DISCOVERY = "https://auth.openai.com/.well-known/openid-configuration"
_USUAL_PORT = 1455  # The port that people forward over SSH.


def _stored() -> OpenAIChatGPTCredentials:
    found = user_state.load(user_state.ChatGpt)
    if not found.refresh_token:
        raise ModelError("Nobody is signed in to ChatGPT. Type /connect in the workbench, or pick another /model.")
    return OpenAIChatGPTCredentials(
        client_id=found.client_id,
        access_token=found.access_token,
        refresh_token=found.refresh_token,
        id_token=found.id_token,
        scope=found.scope,
    )


def _update(**fields: object) -> None:
    user_state.save(replace(user_state.load(user_state.ChatGpt), **fields))


class _SharedCredentials(OpenAIChatGPTCredentialSource):
    """All sessions share the stored tokens, since a refresh token works only once."""

    async def load(self) -> OpenAIChatGPTCredentials:
        return _stored()

    async def save(self, credentials: OpenAIChatGPTCredentials) -> None:
        _update(**vars(credentials))


class _Provider(OpenAIChatGPTProvider):
    async def _refresh_locked(self) -> None:
        """pydantic-ai's step that reads, refreshes and saves the tokens. Its own lock covers only one session."""
        with contextlib.ExitStack() as stack:
            await in_thread(stack.enter_context, locks.held(state_folder() / "chatgpt.lock", wait=True))
            await uninterrupted(super()._refresh_locked())  # Esc must not lose the new token.


def client(model: str) -> Model:
    _stored()
    return OpenAIResponsesModel(model, provider=_Provider(credential_source=_SharedCredentials()))


def _free_port() -> int:
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", _USUAL_PORT)):
        return _USUAL_PORT
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class ChatGptSignIn:
    """One attempt. The browser returns to this machine by itself, or the person pastes the browser's last address."""

    def __init__(self) -> None:
        stored = user_state.load(user_state.ChatGpt)
        if not stored.host_id:
            user_state.save(stored := replace(stored, host_id=uuid.uuid4().urn))
        self._flow = OpenAIChatGPTOAuthFlow(
            app_name="harness-tui",
            host_id=stored.host_id,
            client_id=stored.client_id or None,
            redirect_uri=f"http://127.0.0.1:{_free_port()}/auth/callback",
        )
        # Someone who once declined the use of their plan would not be asked again.
        self.url = self._flow.authorization_url(extra_params={"prompt": "consent"} if stored.client_id else None)
        self._browser = asyncio.create_task(self._flow.exchange_code_from_callback())
        self._browser.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def browser_returns(self) -> None:
        await asyncio.wait([self._browser])

    def cancel(self) -> None:
        self._browser.cancel()

    async def finish(self, address: str) -> None:
        try:
            credentials = await (self._exchange(address) if address else self._browser)
        except (exceptions.UserError, exceptions.ModelAPIError, httpx2.HTTPError, OSError) as error:
            reason = getattr(error, "message", None) or explain(error)
            raise ModelError(f"The sign-in failed: {reason.rstrip('.')}. Start again with /connect.") from error
        self.cancel()
        if not credentials.plan_usage_granted:
            _update(client_id=credentials.client_id)
            raise ModelError("The sign-in did not allow the use of your plan. Start again with /connect, and allow it.")
        _update(**vars(credentials))

    async def _exchange(self, address: str) -> OpenAIChatGPTCredentials:
        # A terminal may have wrapped the address.
        query = dict(parse_qsl("".join(address.split()).partition("?")[2].partition("#")[0]))
        if query.get("state") != self._flow.state or not query.keys() & {"code", "error"}:
            start = urlsplit(self._flow.redirect_uri).netloc
            raise ModelError(f"That is not where this sign-in ended. Paste the whole address that starts with {start}.")
        if "error" in query:
            raise exceptions.UserError(query.get("error_description") or query["error"])
        return await self._flow.exchange_code(query["code"], client_id=query.get("client_id"))


async def sign_out() -> str:
    """Deletes the tokens first, whatever OpenAI answers. Returns a message for the person."""
    credentials = _stored()
    # The next sign-in may be to another account, which cannot use this account's client.
    user_state.save(user_state.ChatGpt(host_id=user_state.load(user_state.ChatGpt).host_id))
    form = {"token": credentials.refresh_token, "token_type_hint": "refresh_token", "client_id": credentials.client_id}
    try:
        async with httpx2.AsyncClient(timeout=10) as http:
            endpoint = (await http.get(_DISCOVERY)).raise_for_status().json()["revocation_endpoint"]
            (await http.post(endpoint, data=form)).raise_for_status()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
        return (
            f"Signed out on this machine, but OpenAI could not be told ({explain(error).splitlines()[0]}). "
            "Disconnect harness-tui in ChatGPT's settings."
        )
    return "Signed out of ChatGPT."
