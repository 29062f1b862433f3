"""One process's connection to Redis, and to Celery's queues in it."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import BlockingConnectionPool, Redis, RedisError
from redis import ConnectionError as RedisConnectionError
from redis.backoff import NoBackoff
from redis.retry import Retry

from veto_core.config import Config
from veto_core.config import redis_url_of as redis_url_of
from veto_core.errors import BadInput, Unreachable
from veto_core.formats.jsonio import dumps, loads
from veto_worker.celery_setup import (
    BACKGROUND_PRIORITY,
    REDIS_TIMEOUT_S,
    list_of,
    make_app,
)
from veto_worker.messages import Message

_FAIL_FAST_S = 0.5
_WORKERS = "veto:workers"
_WORKER_TTL_S = 10


class Broker:
    def __init__(self, url: str) -> None:
        self.url = url
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=1024,
                timeout=REDIS_TIMEOUT_S,
                socket_timeout=REDIS_TIMEOUT_S,
                socket_connect_timeout=REDIS_TIMEOUT_S,
                # Once, for a connection that a restart of Redis left stale.
                retry=Retry(NoBackoff(), 1, (RedisConnectionError,)),
            )
        except ValueError:
            # redis-py's message can quote a piece of the password.
            raise BadInput(
                "redis_url: not a usable address. Write redis://:password@host:6379/0, "
                "with any special character of the password percent-encoded."
            ) from None
        self.redis = Redis(connection_pool=pool)
        self._failed: tuple[float, str] = (0.0, "")

    @classmethod
    def for_config(cls, config: Config) -> "Broker":
        if not (url := redis_url_of(config)):
            raise BadInput(
                f"{config.source}: redis_url: is not set, and no `vetobench proxy` runs here. "
                "Set it, or start the proxy first."
            )
        return cls(url)

    @cached_property
    def celery(self) -> Celery:
        return make_app(self.url)

    @contextmanager
    def reached(self) -> Iterator[Redis]:
        """Raises Unreachable if Redis is, and for a moment after without trying it again."""
        until, why = self._failed
        if time.monotonic() < until:
            raise Unreachable(why)
        try:
            yield self.redis
        except (RedisError, KombuError) as error:
            why = f"Redis does not answer ({error}). Check that it is up, and redis_url."
            self._failed = (time.monotonic() + _FAIL_FAST_S, why)
            raise Unreachable(why) from error

    def send(
        self,
        task: str,
        message: Message,
        queue: str,
        shown: str,
        *,
        background: bool = False,
        **options: Any,
    ) -> None:
        """Queue a task. Logs and Flower see `shown`, never the message, which may hold secrets."""
        with self.reached():
            self.celery.send_task(
                task,
                (message,),
                queue=queue,
                priority=BACKGROUND_PRIORITY if background else 0,
                argsrepr=shown,
                kwargsrepr="",
                ignore_result=True,
                # A queue is a Redis list, which needs no declaring.
                declare=(),
                **options,
            )

    def queue_depths(self, names: Iterable[str]) -> dict[str, int]:
        queues = list(names)
        with self.reached() as redis:
            pipe = redis.pipeline(transaction=False)
            for name in _lists(queues):
                pipe.llen(name)
            lengths = pipe.execute()
        return {queue: sum(lengths[2 * i : 2 * i + 2]) for i, queue in enumerate(queues)}

    def forget_work(self, queues: Iterable[str]) -> None:
        """Drop queued tasks and the list of workers. Only for a Redis that nobody else uses."""
        with self.reached() as redis:
            redis.delete(_WORKERS, *_lists(queues))

    def announce(self, worker: str, queues: list[str]) -> None:
        """Say that a worker is alive. Far cheaper to ask about than Celery's broadcast ping."""
        with self.reached() as redis:
            pipe = redis.pipeline()
            pipe.set(f"{_WORKERS}:{worker}", dumps(queues), ex=_WORKER_TTL_S)
            pipe.sadd(_WORKERS, worker)
            pipe.execute()

    def withdraw(self, worker: str) -> None:
        with self.reached() as redis:
            redis.delete(f"{_WORKERS}:{worker}")

    def living_workers(self) -> dict[str, list[str]]:
        """The queues of each worker, by its name."""
        with self.reached() as redis:
            names = [os.fsdecode(name) for name in redis.smembers(_WORKERS)]
            found = redis.mget([f"{_WORKERS}:{name}" for name in names]) if names else []
            living = {name: loads(own) for name, own in zip(names, found, strict=True) if own}
            if gone := set(names) - living.keys():
                redis.srem(_WORKERS, *gone)
            return living

    def workers(self) -> dict[str, int]:
        """How many living workers serve each queue."""
        return Counter(queue for queues in self.living_workers().values() for queue in queues)


def _lists(queues: Iterable[str]) -> list[str]:
    return [list_of(queue, background=low) for queue in queues for low in (False, True)]
