"""How a coordinator and its workers talk in Redis during one step of a run.

The coordinator keeps a set of the jobs that it wants, which expires if it dies. Workers put
events in its inbox, and finished episodes in a list until a scoring worker takes them. Nothing
counts as done before it is in the run's store, so emptying Redis costs time and nothing else.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any

from veto_core.formats.jsonio import dumps, loads
from veto_runs.progress import JobOutcome
from veto_worker.broker import Broker
from veto_worker.messages import StoreMessage
from veto_worker.queue_names import SCORING, STORE_FINISHED

BEAT_S = 2.0
GATHER_S = 0.25
"""A chord has as many episodes as were sent in this long."""
_WANTED_TTL_S = 15
_INBOX_TTL_S = 120
_FINISHED_TTL_S = 600


class JobEvent(StrEnum):
    BEAT = "beat"
    """These jobs are being worked on, and each has made so many requests."""
    ENDED = "ended"
    """A job is over, with a JobOutcome and its last count of requests."""
    STORED = "stored"
    """What an episode handed in is in the run's store, or why it is not."""
    TALLY = "tally"
    """A chord made so many requests. Only the coordinator of an earlier release listens."""


class StepChannel:
    def __init__(self, broker: Broker, channel_id: str) -> None:
        self.id = channel_id
        self._broker = broker
        # These keys are on the wire: workers of other versions use them too.
        self._wanted = f"veto:sitting:{channel_id}:wanted"
        self._inbox = f"veto:sitting:{channel_id}:inbox"
        self._finished = f"veto:sitting:{channel_id}:finished"

    def want(self, jobs: Collection[str], *, only: bool = False) -> None:
        with self._broker.reached() as redis:
            pipe = redis.pipeline()
            if only:
                pipe.delete(self._wanted)
            if jobs:
                pipe.sadd(self._wanted, *jobs)
                pipe.expire(self._wanted, _WANTED_TTL_S)
            pipe.execute()

    def wanted(self, jobs: Sequence[str]) -> list[bool]:
        with self._broker.reached() as redis:
            pipe = redis.pipeline(transaction=False)
            for job in jobs:
                pipe.sismember(self._wanted, job)
            return [bool(found) for found in pipe.execute()]

    def tell(self, event: JobEvent, *facts: Any) -> None:
        self.hand_in((), [[event, *facts]])

    def tell_stored(self, outcomes: Mapping[str, JobOutcome]) -> None:
        self.hand_in((), [[JobEvent.STORED, job, vars(own)] for job, own in outcomes.items()])

    def events(self, wait_s: float) -> list[list[Any]]:
        """All that has come in, after waiting up to `wait_s` for the first."""
        with self._broker.reached() as redis:
            if (first := redis.blpop([self._inbox], timeout=max(wait_s, 0.01))) is None:
                return []
        return [loads(first[1]), *self._take(self._inbox)]

    def hand_in(self, results: Sequence[bytes], events: Sequence[list[Any]]) -> None:
        """Encoded `StoreMessage`s, and then events, in one exchange with Redis."""
        with self._broker.reached() as redis:
            pipe = redis.pipeline(transaction=False)
            if results:
                pipe.rpush(self._finished, *results)
                pipe.expire(self._finished, _FINISHED_TTL_S)
            if events:
                pipe.rpush(self._inbox, *map(dumps, events))
                pipe.expire(self._inbox, _INBOX_TTL_S)
            pipe.execute()

    def handed_in(self) -> set[str]:
        """The jobs whose results no scoring worker has taken yet."""
        with self._broker.reached() as redis:
            return {loads(item)["job"] for item in redis.lrange(self._finished, 0, -1)}

    def take_finished(self) -> list[StoreMessage]:
        """All that has been handed in, in that order. Each is given out once."""
        return self._take(self._finished)

    def ask_to_store(self) -> None:
        """Have a scoring worker take what has been handed in, without waiting for a chord."""
        self._broker.send(STORE_FINISHED, {"sitting": self.id}, SCORING, self.id)

    def _take(self, name: str) -> list[Any]:
        with self._broker.reached() as redis:
            pipe = redis.pipeline()
            pipe.lrange(name, 0, -1)
            pipe.delete(name)
            return [loads(item) for item in pipe.execute()[0]]
