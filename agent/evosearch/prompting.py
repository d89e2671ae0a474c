"""Prompt templates, and the operator that asks a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from evosearch.bundled import bundled
from evosearch.errors import TaskError
from evosearch.models.base import Answer, Declined, PrefillIgnored, Reply, Request
from evosearch.models.meter import Meter
from evosearch.search.candidate import Candidate, Query
from evosearch.search.operator import Operator, Proposal


class Unusable(Exception):
    """A reply holds no candidate. The message says why."""


class Template:
    def __init__(self, kind: str, name: str, override: Path | None) -> None:
        folder = bundled("prompts") / kind
        self.path = override or folder / f"{name}.jinja"
        jinja = SandboxedEnvironment(
            loader=jinja2.FileSystemLoader([self.path.parent, folder]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            auto_reload=False,
        )
        try:
            self._template = jinja.from_string(self.path.read_text("utf-8-sig"))
        except (jinja2.TemplateError, UnicodeError) as error:
            raise TaskError(f"{self.path}: {error}") from None

    def render(self, **values: Any) -> str:
        try:
            return self._template.render(values)
        except Exception as error:  # a filter can raise anything
            raise TaskError(f"{self.path}: {error}; it can use {', '.join(values)}") from None


class Question(NamedTuple):
    request: Request
    read: Callable[[Reply], Any]  # the genome in a reply; raises Unusable


@dataclass
class Prompted(Operator):
    """An LLM operator: a prompt that shows exactly its parents."""

    name: str
    arity: int
    meter: Meter
    pose: Callable[[Query, Sequence[Candidate]], Question]

    async def propose(self, query: Query, parents: Sequence[Candidate]) -> Proposal:
        request, read = self.pose(query, parents)
        try:
            reply = await self.meter.generate(query.key, request)
        except PrefillIgnored:
            return await self.propose(query, parents)
        except Declined as error:
            if not (parents or self.meter.has_proposed):
                raise  # the task itself is what the server objects to
            billed = self.meter.weigh(error.billed) if isinstance(error.billed, Answer) else 0
            return Proposal(error=str(error), cost=billed)
        cost = self.meter.weigh(reply)
        try:
            return Proposal(read(reply), cost=cost)
        except Exception as error:  # a journalled reply must not stop the run on every resume
            reason = (
                error if isinstance(error, Unusable) else f"the reply cannot be read: {error!r}"
            )
            hint = ", cut off at model.max_tokens" if reply.cut_off else ""
            excused = reply.cut_off and self.meter.max_tokens(0) > request.max_tokens
            return Proposal(None, f"{reason}{hint}: {reply.text[:200]!r}", cost, excused)
