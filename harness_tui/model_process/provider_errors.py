"""Turns a provider's error into its cause and the next step, and into whether to try again."""

import contextlib
import json
import re

from pydantic_ai import exceptions

from harness_tui.errors import explain
from harness_tui.model.base import BusyError, ModelError, RejectedError, TransientError, WindowError
from harness_tui.text import bounded

_OVERFLOW = re.compile(
    r"context.{0,20}(length|window|size|limit)|too many (\w+ )?tokens|max_new_tokens|reduce the length"
    r"|(prompt|input|request|messages?|conversation|history)( \w+){0,3} too (long|large)"
    r"|max(imum)?.(prompt|input|sequence|model).len|(input|prompt).(length|tokens).{0,40}(exceed|should be)"
    r"|exceed.{0,40}token.{0,10}limit|token (count|limit).{0,30}exceed",
    re.IGNORECASE,
)
_DELAY = re.compile(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|[hms])[a-z]* ?)+)", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_BUSY = (429, 502, 503, 504, 529)


def cause(error: Exception) -> str:
    """The error in the provider's words. OpenRouter puts the upstream provider's words in `metadata.raw`."""
    body = getattr(error, "body", None) or getattr(error, "message", None) or explain(error)
    while True:
        if isinstance(body, str) and body.startswith("{"):
            with contextlib.suppress(ValueError):
                body = json.loads(body)
        if not isinstance(body, dict):
            break
        raw = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
        if not (inner := raw or body.get("message") or body.get("error") or body.get("detail")):
            break
        body = inner
    return bounded(str(body), 600).rstrip(".")


def _delay(error: Exception) -> float | None:
    if (named := getattr(error, "retry_after", None)) is not None:
        return float(named)
    if found := _DELAY.search(cause(error)):
        amounts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", found[1].lower())
        return float(sum(float(number) * _SECONDS[unit] for number, unit in amounts))
    return None


def explained(error: Exception, where: str, about_key: str) -> ModelError:
    """`where` names the model or its server, and `about_key` is the next step if it refuses the key."""
    status, detail = getattr(error, "status_code", 0), cause(error)
    summary = f"{status}: {detail}" if status else detail
    answered = f"{where} answered with an error ({summary})."
    if isinstance(error, exceptions.ModelContextWindowExceededError) or (
        status in (0, 400, 413, 422, 500) and _OVERFLOW.search(detail) and "image" not in detail
    ):
        return WindowError(
            f"The conversation overflows the context window of {where} ({detail}). "
            "Set context_window in the settings to the model's real size, or start anew with /new."
        )
    if "request too large for" in detail.lower():  # OpenAI's and Groq's limit for a minute, which no wait lifts.
        return WindowError(f"{answered} Set context_window in the settings to less than that limit.")
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return ModelError(f"{answered} Check your plan or credit, or switch with /model.")
    if "data policy" in detail.lower():
        return ModelError(
            f"OpenRouter has no provider for {where} that does not collect requests ({summary}). harness-tui asks for "
            "such providers, except with a :free model, and your privacy settings there may rule out more. Choose "
            "another model with /model."
        )
    if status == 404 and "no endpoints found" in detail.lower():
        return ModelError(f"{answered} No provider can serve this request. Choose another model with /model.")
    if status == 404 and "image" not in detail:
        return ModelError(f"{where} has no such model or path ({summary}). Check --model and --base-url.")
    if status in (401, 403) or isinstance(error, exceptions.ModelAuthenticationError):
        return ModelError(f"{where} refused the key ({summary}). {about_key}")
    if isinstance(error, exceptions.ModelConnectionError):
        reason = explain(error.__cause__ or error).rstrip(".")
        return TransientError(f"The connection to {where} failed ({reason}). Check that it is up.")
    if status in _BUSY or isinstance(error, exceptions.ModelRateLimitError | exceptions.ModelUnavailableError):
        return BusyError(answered, _delay(error))
    # llama.cpp and Ollama answer 500 to an image that the model cannot take.
    if isinstance(error, exceptions.ModelRequestRejectedError) or status in (400, 413, 422) or "image" in detail:
        return RejectedError(answered)
    if isinstance(error, exceptions.ModelAPIError) and (not status or status in (408, 409) or status >= 500):
        return TransientError(answered, _delay(error))
    return ModelError(answered)
