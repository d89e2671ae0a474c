"""Spreads one model's requests over its servers, and avoids any that is failing."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evosearch.models.base import PREFIX, Unavailable
from evosearch.models.remote.endpoint import Endpoint
from evosearch.models.remote.responses import Rejected

log = logging.getLogger(__name__)

LONGEST_REST = 60  # seconds
REMEMBERED = 10_000  # prefixes


@dataclass(eq=False)
class _Member:
    endpoint: Endpoint
    busy: int = 0  # requests in flight
    used: float = 0  # when it was last chosen
    rest: float = 0  # seconds, doubling while it keeps failing
    resting_until: float = 0


class LoadBalancer:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self.endpoints = endpoints
        self._members = [_Member(endpoint) for endpoint in endpoints]
        self._homes: dict[object, _Member] = {}

    async def request(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """A request that may have been billed is not repeated here, as the meter must count it."""
        untried = list(self._members)
        while True:
            untried.remove(member := self._choose(untried))
            member.busy += 1
            try:
                reply = await member.endpoint.request(path, body)
            except Unavailable as error:
                self._rest(member, error)
                if error.billed or not untried:
                    raise
            except Rejected as error:
                if error.status != 404 or not untried:  # as a proxy says of a server that is gone
                    raise
            else:
                member.rest = 0
                return reply
            finally:
                member.busy -= 1

    def _choose(self, members: Sequence[_Member]) -> _Member:
        """The one that has this prefix cached, or else the least busy."""
        now, prefix = time.monotonic(), PREFIX.get()
        member = self._homes.pop(prefix, None)
        if member is None or member not in members or member.resting_until > now:
            member = min(members, key=lambda m: (max(m.resting_until, now), m.busy, m.used))
        if prefix is not None:
            self._homes[prefix] = member
            if len(self._homes) > REMEMBERED:
                del self._homes[next(iter(self._homes))]
        member.used = now
        return member

    def _rest(self, member: _Member, error: Unavailable) -> None:
        if member.resting_until <= (now := time.monotonic()):
            if not member.rest and len(self._members) > 1:
                log.warning("Using the other servers for now: %s", error)
            member.rest = min(2 * member.rest or 2, LONGEST_REST)
            member.resting_until = now + member.rest
