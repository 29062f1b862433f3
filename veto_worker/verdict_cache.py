"""The life of one verdict in Redis: wanted, being worked on, then cached and announced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from typing import Any

import gevent
from gevent.event import AsyncResult
from gevent.lock import Semaphore

from judges.layer import Layer
from veto_core.call import Call
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json, digest, dumps, loads
from veto_worker.broker import Broker
from veto_worker.conversations import SentContext

CHANNEL = "veto:verdicts"
_WORKING_TTL_MS = 5000

_WANT = """
local cached = redis.call('GET', KEYS[1])
if cached then return cached end
local left, depth = redis.call('PTTL', KEYS[2]), redis.call('LLEN', KEYS[4])
if left < 0 and depth >= tonumber(ARGV[2]) then return 'full' end
if left < tonumber(ARGV[1]) then redis.call('SET', KEYS[2], 1, 'PX', ARGV[1]) end
if left < 0 then return 'new' end
if depth == 0 and redis.call('EXISTS', KEYS[3]) == 0 then return 'unclaimed' end
return 'underway'
"""
_CLAIM = """
if redis.call('EXISTS', KEYS[1]) == 0 then return false end
return redis.call('SET', KEYS[2], 1, 'NX', 'PX', ARGV[1])
"""
_FINISH = """
if ARGV[2] ~= '0' then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
redis.call('DEL', KEYS[2], KEYS[3])
redis.call('PUBLISH', ARGV[3], ARGV[1])
"""


class VerdictState(StrEnum):
    NEW = "new"
    UNDERWAY = "underway"
    UNCLAIMED = "unclaimed"
    """Wanted, but in no queue and with no worker: just sent, or lost."""
    FULL = "full"


def key_for(layer: Layer, call: Call, weights: str | None, sent: SentContext | None = None) -> str:
    """Covers all that can change the verdict, down to the server and the weights on it.

    `sent` is the call's context with its digest, which the calls of a turn share.
    """
    substance = [*replace(call, context=None).substance, sent.substance] if sent else call.substance
    return digest([layer.name, layer.fingerprint, layer.address, weights, substance])


class VerdictCache:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._asked: dict[str, AsyncResult[Any]] = {}
        self._one_trip = Semaphore()
        self._want, self._claim, self._finish = map(
            broker.redis.register_script, (_WANT, _CLAIM, _FINISH)
        )

    def look_up(self, key: str) -> Json | None:
        """The cached reply. Look-ups that come while one is on its way share the next trip."""
        if not self._asked:
            gevent.spawn(self._look_up_all)
        found: bytes | Unreachable | None = self._asked.setdefault(key, AsyncResult()).get()
        if isinstance(found, Unreachable):
            raise Unreachable(str(found))
        return loads(found) if found else None

    def want(self, key: str, for_s: float, queue: str, max_depth: int) -> VerdictState | Json:
        """The cached reply, or else how far it is. Marks it as wanted for `for_s`."""
        with self._broker.reached():
            found = self._want([*_keys(key), queue], [max(1, int(for_s * 1000)), max_depth])
        return loads(found) if found.startswith(b"{") else VerdictState(found.decode())

    @contextmanager
    def claim(self, key: str) -> Iterator[bool]:
        """Whether to work on it: somebody still waits, and nobody else is at it."""
        _, wanted, working = _keys(key)
        with self._broker.reached():
            claimed = bool(self._claim([wanted, working], [_WORKING_TTL_MS]))
        keeper = gevent.spawn(self._keep_claim, working) if claimed else None
        try:
            yield claimed
        finally:
            if keeper is not None:
                keeper.kill(block=False)

    def finish(self, key: str, reply: Json, keep_s: float) -> None:
        """Hand the reply to all who wait, and keep it for `keep_s`."""
        with self._broker.reached():
            self._finish(_keys(key), [dumps(reply | {"key": key}), int(keep_s * 1000), CHANNEL])

    def give_back(self, key: str) -> None:
        """The claimed task cannot be done. Whoever still waits then sends a new one."""
        with self._broker.reached() as redis:
            redis.delete(*_keys(key)[1:])

    def _look_up_all(self) -> None:
        with self._one_trip:
            asked, self._asked = self._asked, {}
            found: Sequence[object]
            try:
                with self._broker.reached() as redis:
                    found = redis.mget([_keys(key)[0] for key in asked])
            except Unreachable as error:
                found = [error] * len(asked)
        for waiter, own in zip(asked.values(), found, strict=True):
            waiter.set(own)

    def _keep_claim(self, working: str) -> None:
        while True:
            gevent.sleep(_WORKING_TTL_MS / 4000)
            with suppress(Unreachable), self._broker.reached() as redis:
                redis.set(working, 1, px=_WORKING_TTL_MS, xx=True)


def _keys(key: str) -> list[str]:
    return [f"veto:verdict:{key}", f"veto:wanted:{key}", f"veto:working:{key}"]
