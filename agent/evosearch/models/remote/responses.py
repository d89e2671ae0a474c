"""Reads what an OpenAI-compatible server sends back: its text, its bill, or its failure.

Services differ in all three, so no field is taken to be present or to have its documented type.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from evosearch.errors import RunError
from evosearch.models.base import Answer, Declined, Failed, Overflow, Unavailable

_EMPTY_ACCOUNT = ("insufficient_quota", "billing_not_active")
_FILTERED = re.compile(
    r"content[_ ]filter|content_policy_violation|invalid_prompt|moderation|flagged"
)
_OVERFLOW = re.compile(
    r"maximum (context|model|prompt) length|context_length_exceeded|exceed_context_size"
    r"|(prompt|input) is too long|longer than the model.{1,3}s context|exceeds? .{0,20}context"
    r"|input token count .{0,30}exceeds|reduce the length of",
    re.IGNORECASE,
)
_FAILED_ENDINGS = ("error", "abort", "insufficient_system_resource")


class Rejected(RunError):
    """The server will not take this request as it is."""

    def __init__(self, message: str, status: int, detail: str) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


def content_of(reply: dict[str, Any]) -> tuple[str, bool]:
    """A reply's text, which may be missing or in parts, and whether it was cut off."""
    choice, text = _choice(reply), ""
    with suppress(LookupError, TypeError, AttributeError):
        content = choice["message"]["content"] if "message" in choice else choice["text"]
        text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    # JSON admits lone surrogates, which no file does.
    return text.encode(errors="replace").decode(), choice.get("finish_reason") == "length"


def has_reasoning(reply: dict[str, Any]) -> bool:
    message = _fields(_choice(reply).get("message"))
    return bool(message.get("reasoning") or message.get("reasoning_content"))


def usage_of(reply: dict[str, Any], bound: Answer) -> Answer:
    """All that the server says it bills, or else the most that the request can have used."""
    usage = _fields(reply.get("usage"))
    read = _fields(usage.get("prompt_tokens_details")) | usage
    prompt = _count(usage, "prompt_tokens")
    written = _count(usage, "completion_tokens")
    if prompt is not None and (total := _count(usage, "total_tokens")):
        written = max(written or 0, total - prompt)  # Gemini and xAI count thinking only here
    thought = _count(_fields(usage.get("completion_tokens_details")), "reasoning_tokens") or 0
    if written is not None and thought > written:
        written += thought
    cached = _count(read, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    cache_write = _count(read, "cache_write_tokens", "cache_creation_input_tokens")
    cost, upstream = (
        usage.get("cost"),
        _fields(usage.get("cost_details")).get("upstream_inference_cost"),
    )
    if (
        isinstance(cost, int | float)
        and isinstance(upstream, int | float)
        and (usage.get("is_byok") or not cost)
    ):
        cost += upstream  # with the user's own key, a router reports only its fee as the cost
    return Answer(
        max(bound.prompt_tokens if prompt is None else prompt, (cached or 0) + (cache_write or 0)),
        bound.completion_tokens if written is None else written,
        cached_tokens=cached or 0,
        cache_write_tokens=cache_write or 0,
        dollars=cost if isinstance(cost, int | float) and 0 <= cost < 1e9 else None,
    )


def failure_of(url: str, status: int, headers: Mapping[str, str], reply: Any) -> RunError | None:
    """The failure that a reply reports, if any, as the class that says what to do about it."""
    body = _fields(reply[0] if isinstance(reply, list) and reply else reply)  # Gemini's is a list
    choice, succeeded = _choice(body), status < 300
    error, ending = body.get("error") or choice.get("error"), choice.get("finish_reason")
    if ending in (*_FAILED_ENDINGS, "content_filter"):
        error = error or f"the reply ended with {ending}"
    if succeeded and not error:
        garbled = Unavailable(f"{url} did not answer with a JSON object", status, billed=True)
        return None if isinstance(reply, dict) else garbled
    error = error or body or reply or ""
    detail, fields = str(error), _fields(error)
    words = " ".join(str(fields.get("message") or detail).split())[:400]
    message, wait = f"{url} answered {status}: {words}", _retry_after(headers)
    if succeeded and fields.get("code") in (401, 402, 429):  # a router passes on another's status
        status = fields["code"]
    failure: Failed
    if any(sign in detail for sign in _EMPTY_ACCOUNT) or (status == 402 and wait is None):
        return RunError(f"{message} (the account is out of credit)")
    if status in (402, 408, 409, 429) or status >= 500:
        failure = Unavailable(message, status, wait)
    elif _FILTERED.search(detail):
        failure = Declined(message)
    elif status == 413 or _OVERFLOW.search(detail):
        failure = Overflow(message)
    elif status < 300:
        failure = Unavailable(message, status, wait)
    else:
        advice = " (check the key that model.api_key_env names)" if status == 401 else ""
        return Rejected(message + advice, status, detail)
    failure.billed = (
        usage_of(body, Answer(0, 0)) if body.get("usage") else bool(content_of(body)[0])
    )
    return failure


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _choice(reply: dict[str, Any]) -> dict[str, Any]:
    choices = reply.get("choices")
    return _fields(choices[0]) if isinstance(choices, list) and choices else {}


def _count(fields: Mapping[str, Any], *names: str) -> int | None:
    counts = (n for n in map(fields.get, names) if isinstance(n, int | float) and 0 <= n < 1e12)
    return max(map(int, counts), default=None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
