"""Requests to an OpenAI-compatible server, with its failures sorted by what to do about them."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from evosearch.errors import RunError, TaskError
from evosearch.models.base import Answer, Declined, Overflow, Unavailable
from evosearch.task import ModelSettings

OPENAI_URL = "https://api.openai.com/v1"
_EMPTY_ACCOUNT = {"insufficient_quota", "billing_not_active"}
_FILTERED = {"content_filter", "content_policy_violation", "invalid_prompt"}
_OVERFLOW = ("maximum context length", "context_length_exceeded", "exceed_context_size")


class Rejected(RunError):
    """The server will not take this request as it is."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self.url = (settings.base_url or OPENAI_URL).rstrip("/")
        official = urlsplit(self.url)[:2] == urlsplit(OPENAI_URL)[:2]
        variable = settings.api_key_env or ("OPENAI_API_KEY" if official else None)
        self._key = os.environ.get(variable, "").strip() if variable else ""
        if variable and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise TaskError(f"the environment variable {variable} does not hold an API key")
        self._client = openai.AsyncOpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            default_headers=None if official else self._own_headers(),
            max_retries=0,
            timeout=openai.Timeout(settings.timeout, connect=min(settings.timeout, 10)),
        )

    async def request(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """POST `body`, or GET when there is none."""
        try:
            if body is None:
                reply = await self._client.get(path, cast_to=object, options={"timeout": 10})
            else:
                reply = await self._client.post(path, cast_to=object, body=body)
        except openai.APIStatusError as error:
            raise self._classify(error) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__
            sent = not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            reason = self.redact(str(cause or "") or error.message)
            raise Unavailable(f"cannot reach {self.url}: {reason}", billed=sent) from None
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise Unavailable(f"{self.url} did not answer with a JSON object", 200, billed=True)
        if reply.get("error"):
            raise Unavailable(f"{self.url} answered: {self._line(str(reply['error']))}", 200)
        return reply

    def redact(self, text: str) -> str:
        # A key of a few letters is a placeholder, and hiding it would mangle programs.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    async def close(self) -> None:
        await self._client.close()

    def _own_headers(self) -> Any:
        """Cancel the credentials that the client takes from the environment for any host."""
        ambient = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in ambient]
        omitted = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        others = {name: omit for name, omit in omitted.items() if name.lower() != "authorization"}
        return others | {"Authorization": f"Bearer {self._key or 'none'}"}

    def _classify(self, error: openai.APIStatusError) -> RunError:
        status, detail = error.status_code, str(error.body or "")
        said = error.body.get("message") if isinstance(error.body, dict) else None
        message = f"{self.url} answered {status}: {self._line(str(said or detail))}"
        if _EMPTY_ACCOUNT & {error.type, error.code}:
            return RunError(f"{message} (the account is out of credit)")
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(message, status, _retry_after(error.response.headers))
        if status == 401:
            message += " (check the key that model.api_key_env names)"
        if error.code in _FILTERED:
            return Declined(message)
        if any(sign in detail for sign in _OVERFLOW):
            return Overflow(message)
        return Rejected(message, status, self.redact(detail))

    def _line(self, text: str) -> str:
        return " ".join(self.redact(text).split())[:400]


def usage_of(reply: dict[str, Any], bound: Answer) -> Answer:
    """What the server says that it used, or else the most that it can have."""
    usage = reply.get("usage") or {}
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return Answer(
        prompt if isinstance(prompt, int) else bound.prompt_tokens,
        completion if isinstance(completion, int) else bound.completion_tokens,
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
