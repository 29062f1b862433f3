"""One listener a process, which hands judges' replies to the greenlets that wait for them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import gevent
from gevent.event import AsyncResult, Event
from redis import RedisError

from veto_core.formats.jsonio import Json, loads
from veto_worker.broker import Broker
from veto_worker.verdict_cache import CHANNEL

_RECONNECT_S = 0.25
_PING_S = 10.0


class Replies:
    """A reply that is missed here is not lost: waiters also look in the cache now and then."""

    def __init__(self, broker: Broker, *more_channels: str) -> None:
        self._channels = CHANNEL, *more_channels
        self._broker = broker
        self._waiting: dict[str, list[AsyncResult[Json]]] = {}
        self._started = False
        self._tried = Event()

    @contextmanager
    def expect(self, key: str) -> Iterator["AsyncResult[Json]"]:
        if not self._started:
            self._started = True
            gevent.spawn(self._listen)
        self._tried.wait()
        reply: AsyncResult[Json] = AsyncResult()
        waiting = self._waiting.setdefault(key, [])
        waiting.append(reply)
        try:
            yield reply
        finally:
            waiting.remove(reply)
            if not waiting:
                del self._waiting[key]

    def _listen(self) -> None:
        while True:
            with suppress(RedisError, OSError), self._broker.redis.pubsub() as channel:
                channel.subscribe(*self._channels)
                while True:
                    message = channel.get_message(timeout=_PING_S)
                    self._tried.set()
                    if message is None:
                        channel.ping()
                    elif message["type"] == "message":
                        # Another program's message must not end the listening for good.
                        with suppress(ValueError, KeyError, TypeError):
                            self._deliver(loads(message["data"]))
            self._tried.set()
            gevent.sleep(_RECONNECT_S)

    def _deliver(self, reply: Json) -> None:
        for waiter in self._waiting.get(reply["key"], ()):
            waiter.set(reply)
