"""Sends requests to one server through the `openai` client, with only that server's keys."""

import asyncio
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, urlsplit

import aiohttp
import httpx2
import openai

from evosearch.errors import TaskError
from evosearch.models.base import Unavailable
from evosearch.models.remote.responses import failure_of
from evosearch.task.models import ModelSettings, filled, is_credential

OPENAI_URL = "https://api.openai.com/v1"
TOKENIZE, HEALTH = "/tokenize", "/health"  # beside /v1, not under it
QUICK = 10  # seconds for connecting, and for a request that needs no model
# By default a request may wait this long, and then write its reply at this pace.
QUEUE_SECONDS, TOKENS_A_SECOND = 600, 10
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
_KEEP_ALIVE = 4  # seconds; uvicorn closes an idle connection after 5


class Endpoint:
    def __init__(self, url: str, settings: ModelSettings, key: str | None = None) -> None:
        """Without a `key`, it has the one that the settings name."""
        self.url = url.rstrip("/")
        self._timeout = settings.timeout
        self._secrets = [key] if key else []
        is_openai = urlsplit(url)[:2] == urlsplit(OPENAI_URL)[:2]
        if variable := settings.api_key_env or ("OPENAI_API_KEY" if is_openai else None):
            key = self._variable(variable)
        headers, query = (
            {name: filled(text, self._variable) for name, text in templates.items()}
            for templates in (settings.headers, settings.query)
        )
        local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        self._client = openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=self.url,
            max_retries=0,  # the meter retries, as it must count each attempt
            timeout=httpx2.Timeout(None, connect=QUICK),
            default_query=query,
            http_client=openai.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=0, keepalive_expiry=_KEEP_ALIVE),
                trust_env=not local,  # a proxy cannot reach this machine's own servers
                follow_redirects=not headers,  # they would go along to the other host
            ),
        )
        self._headers = ({} if is_openai else _without_openais_headers(key or "none")) | {
            name.lower(): value for name, value in headers.items()
        }

    async def request(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """POST `body`, or GET when there is none."""
        url = (self.url.removesuffix("/v1") if path in (TOKENIZE, HEALTH) else self.url) + path
        options: openai.RequestOptions = {"headers": self._headers}
        try:
            async with asyncio.timeout(seconds := self._seconds_for(body)):
                response = await (
                    self._client.get(url, cast_to=httpx2.Response, options=options)
                    if body is None
                    else self._client.post(url, cast_to=httpx2.Response, options=options, body=body)
                )
        except openai.APIStatusError as error:
            response = error.response
        except TimeoutError:
            late = f"{self.url} took over {seconds:g} s to answer (model.timeout)"
            raise Unavailable(late, billed=True) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            raise self._unreachable(error) from None
        reply: Any = self.redact(response.text)
        with suppress(ValueError, RecursionError):
            reply = json.loads(reply)
        if path == HEALTH and response.is_success:
            return {}
        if failure := failure_of(self.url, response.status_code, response.headers, reply):
            raise failure
        return dict(reply)

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            for spelling in (secret, quote_plus(secret), secret.replace("/", "\\/")):
                text = text.replace(spelling, "[key]")
        return text

    async def close(self) -> None:
        await self._client.close()

    def _variable(self, name: str) -> str:
        value = os.environ.get(name, "").strip()
        if not (value and value.isascii() and value.isprintable()):
            raise TaskError(f"the environment variable {name} is unset, or is not plain text")
        if is_credential(value):
            self._secrets.append(value)
        return value

    def _seconds_for(self, body: Mapping[str, Any] | None) -> float:
        if body is None:
            return QUICK
        room: int = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        return self._timeout or QUEUE_SECONDS + room / TOKENS_A_SECOND

    def _unreachable(self, error: BaseException) -> Unavailable:
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        # Not its text, which can name the proxy's password.
        reason = getattr(error, "strerror", None) or type(error).__name__
        sent = not isinstance(error, _NEVER_SENT)
        return Unavailable(f"cannot reach {self.url}: {reason}", billed=sent)


def _without_openais_headers(key: str) -> dict[str, str | openai.Omit]:
    """The client takes these from the environment, and would send them to any server."""
    custom = re.findall(r"(?m)^\s*(.*?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
    names = ["openai-organization", "openai-project", *map(str.lower, custom)]
    return {**dict.fromkeys(names, openai.omit), "authorization": f"Bearer {key}"}
