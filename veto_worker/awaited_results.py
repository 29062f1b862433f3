"""Released calls whose results have not come back. The result may reach any web process."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import gevent

from veto_core.errors import Unreachable
from veto_worker.broker import Broker

CAPACITY = 100_000
"""Many results never come, so the oldest calls are forgotten."""
_PATIENCE_S = 1.0
"""A Redis that hangs must not hold up a gate that can rule without it."""
_KEYS = ("veto:awaited", "veto:awaited:order")

# Under one key lie the calls that look alike, a line each, the latest first and at most 8 kB.
_EXPECT = """
for i = 3, #ARGV, 2 do
  local lines = ARGV[i + 1] .. '\\n' .. (redis.call('HGET', KEYS[1], ARGV[i]) or '')
  if #lines > 8192 then lines = string.match(string.sub(lines, 1, 4096), '.*\\n') end
  redis.call('HSET', KEYS[1], ARGV[i], lines)
  redis.call('ZADD', KEYS[2], ARGV[1], ARGV[i])
end
while redis.call('ZCARD', KEYS[2]) > tonumber(ARGV[2]) do
  redis.call('HDEL', KEYS[1], redis.call('ZPOPMIN', KEYS[2])[1])
end
"""
_CLAIM = """
local found = {}
for i, key in ipairs(ARGV) do
  local first, rest = string.match(redis.call('HGET', KEYS[1], key) or '\\n', '(.-)\\n(.*)')
  found[i] = first
  if rest == '' then
    redis.call('HDEL', KEYS[1], key)
    redis.call('ZREM', KEYS[2], key)
  else
    redis.call('HSET', KEYS[1], key, rest)
  end
end
return found
"""


class Awaited(NamedTuple):
    run: str
    call_id: str


class AwaitedResults:
    """A key is whatever the result will be known by."""

    def __init__(self, broker: Broker, capacity: int = CAPACITY) -> None:
        self._broker = broker
        self._capacity = capacity
        self._unsent: list[str] = []
        self._sending = threading.Lock()

    def expect(self, calls: Sequence[tuple[str, Awaited]]) -> None:
        """Best effort. Requests that come while one is being sent share the next round trip."""
        batch = self._unsent
        batch += [word for key, call in reversed(calls) for word in (key, " ".join(call))]
        with self._sending, suppress(Unreachable):
            if batch is self._unsent:
                self._unsent = []
                self._run(_EXPECT, repr(time.time()), str(self._capacity), *batch)

    def claim(self, keys: Sequence[str]) -> list[Awaited | None]:
        """The call under each key. Each is given out once. Raises Unreachable."""
        lines = self._run(_CLAIM, *keys)
        return [Awaited(*line.decode().split(" ")) if line else None for line in lines]

    def _run(self, script: str, *values: str) -> Any:
        late = Unreachable("Redis does not answer.")
        with gevent.Timeout(_PATIENCE_S, late), self._broker.reached() as redis:
            return redis.eval(script, len(_KEYS), *_KEYS, *values)
