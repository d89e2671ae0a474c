"""Requests to an OpenAI-compatible server, with its failures sorted by what to do about them."""

import json
import os
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from evosearch.errors import RunError, TaskError
from evosearch.models.base import Answer, Declined, Overflow, Unavailable

OPENAI_URL = "https://api.openai.com/v1"
TOKENIZE, HEALTH = "/tokenize", "/health"  # beside /v1, not under it
_EMPTY_ACCOUNT = ("insufficient_quota", "billing_not_active")
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")
_OVERFLOW = ("maximum context length", "context_length_exceeded", "exceed_context_size")
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
_KEEP_ALIVE = 4  # seconds; uvicorn closes an idle connection after 5


class Rejected(RunError):
    """The server will not take this request as it is."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


def key_for(url: str, variable: str | None) -> str:
    variable = variable or ("OPENAI_API_KEY" if _is_openai(url) else None)
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not (key and key.isascii() and key.isprintable()):
        raise TaskError(f"the environment variable {variable} does not hold an API key")
    return key


class Endpoint:
    def __init__(self, url: str, key: str, timeout: float) -> None:
        self.url = url.rstrip("/")
        self._key = key
        self._timeout = timeout
        self._proxy = _proxy_for(url)

    async def request(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """POST `body`, or GET when there is none."""
        base = self.url.removesuffix("/v1") if path in (TOKENIZE, HEALTH) else self.url
        method, limit = ("GET", 10) if body is None else ("POST", self._timeout)
        timeout = aiohttp.ClientTimeout(sock_read=limit, sock_connect=min(limit, 10))
        try:
            async with self._session.request(
                method, base + path, json=body, timeout=timeout, proxy=self._proxy
            ) as response:
                reply: Any = await response.text("utf-8", errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not its text, which can name the proxy's password.
            reason = getattr(error, "strerror", None) or type(error).__name__
            sent = not isinstance(error, _NEVER_SENT)
            raise Unavailable(f"cannot reach {self.url}: {reason}", billed=sent) from None
        with suppress(ValueError, RecursionError):
            reply = json.loads(reply)
        if response.status >= 300:
            raise self._classify(response, reply)
        if path == HEALTH:
            return {}
        if not isinstance(reply, dict):
            raise Unavailable(f"{self.url} did not answer with a JSON object", 200, billed=True)
        if reply.get("error"):
            raise Unavailable(f"{self.url} answered: {self._line(str(reply['error']))}", 200)
        return reply

    def redact(self, text: str) -> str:
        # A key of a few letters is a placeholder, and hiding it would mangle programs.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, since it needs the running event loop."""
        headers = {"Authorization": f"Bearer {self._key or 'none'}"}
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
            headers=headers | (_openai_headers() if _is_openai(self.url) else {}),
        )

    def _classify(self, response: aiohttp.ClientResponse, reply: Any) -> RunError:
        error = reply.get("error", reply) if isinstance(reply, dict) else reply
        status, detail = response.status, str(error or "")
        fields = error if isinstance(error, dict) else {}
        message = (
            f"{self.url} answered {status}: {self._line(str(fields.get('message') or detail))}"
        )
        if fields.get("type") in _EMPTY_ACCOUNT or fields.get("code") in _EMPTY_ACCOUNT:
            return RunError(f"{message} (the account is out of credit)")
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(message, status, _retry_after(response.headers))
        if status == 401:
            message += " (check the key that model.api_key_env names)"
        if fields.get("code") in _FILTERED:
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


def _is_openai(url: str) -> bool:
    return urlsplit(url)[:2] == urlsplit(OPENAI_URL)[:2]


def _openai_headers() -> dict[str, str]:
    """Those that OpenAI's own client takes from the environment."""
    lines = (line.partition(":") for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines())
    headers = {
        "OpenAI-Organization": os.getenv("OPENAI_ORG_ID", ""),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID", ""),
        **{name.strip(): value.strip() for name, _, value in lines},
    }
    return {name: value for name, value in headers.items() if value}


def _proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    local = parts.hostname in ("127.0.0.1", "localhost", "::1")
    if local or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
