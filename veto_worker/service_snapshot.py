"""A running proxy's snapshots in Redis, from which workers build the judges that it means."""

from collections.abc import Mapping
from typing import Any, TypedDict

from judges.layer import Layer
from veto_core.formats.jsonio import digest, dumps, loads
from veto_core.snapshot import Snapshot
from veto_runs.setup import Setup
from veto_worker.broker import Broker
from veto_worker.messages import JudgeIdentity
from veto_worker.queue_names import judge_queue

_KEY = "veto:snapshot"
_PROPOSAL = "veto:reload"
_TTL_S = 30


class PublishedJudge(JudgeIdentity):
    queue: str


class Proposal(TypedDict):
    """The judges of a reload that is not in force yet. Each judge worker has to answer it."""

    id: str
    judges: list[PublishedJudge]


def judge_identity(layer: Layer) -> JudgeIdentity:
    return {"judge": layer.name, "fingerprint": layer.fingerprint, "address": layer.address}


def queued_judges(setup: Setup) -> list[PublishedJudge]:
    return [
        {**judge_identity(layer), "queue": judge_queue(layer), "snapshot": setup.snapshot.digest}
        for layer in setup.judges.layers.values()
        if layer.judge.queue
    ]


def publish(broker: Broker, setup: Setup, earlier_queues: frozenset[str] = frozenset()) -> None:
    """Call it every few seconds: it expires after the proxy, and Redis may be emptied."""
    judges, queues = queued_judges(setup), sorted(earlier_queues)
    version = digest([setup.snapshot.digest, judges, queues])
    with broker.reached() as redis:
        pipe = redis.pipeline()
        if redis.hget(_KEY, "version") != version.encode():
            pipe.hset(_KEY, mapping={"version": version, "files": setup.snapshot.to_bytes()})
            pipe.hset(_KEY, mapping={"judges": dumps(judges), "earlier_queues": dumps(queues)})
        pipe.expire(_KEY, _TTL_S)
        pipe.execute()


def keep_snapshots(broker: Broker, snapshots: Mapping[str, Snapshot]) -> None:
    """By digest, for work that began before a reload. Call it as often as `publish`."""
    with broker.reached() as redis:
        pipe = redis.pipeline(transaction=False)
        for name in snapshots:
            pipe.expire(f"{_KEY}:{name}", _TTL_S)
        for (name, snapshot), kept in zip(snapshots.items(), pipe.execute(), strict=True):
            if not kept:
                redis.set(f"{_KEY}:{name}", snapshot.to_bytes(), ex=_TTL_S)


def published_judges(broker: Broker) -> list[PublishedJudge]:
    """The judges that the proxy sends calls to."""
    with broker.reached() as redis:
        judges: list[PublishedJudge] = loads(redis.hget(_KEY, "judges") or "[]")
    return judges


def earlier_queues(broker: Broker) -> list[str]:
    """Those that a request from before a reload may still send calls to."""
    with broker.reached() as redis:
        queues: list[str] = loads(redis.hget(_KEY, "earlier_queues") or "[]")
    return queues


def published_snapshot(broker: Broker, digest: str | None = None) -> Snapshot | None:
    """The one in force, or the one with this digest if the proxy has had it."""
    with broker.reached() as redis:
        files = redis.get(f"{_KEY}:{digest}") if digest else redis.hget(_KEY, "files")
    return Snapshot.from_bytes(files) if isinstance(files, bytes) else None


def published_setup(broker: Broker, digest: str | None = None) -> Setup | None:
    """The proxy's files, with this process's environment. None where no proxy runs."""
    snapshot = published_snapshot(broker, digest)
    return Setup.of(snapshot) if snapshot else None


def propose(broker: Broker, proposal: Proposal) -> dict[str, str]:
    """Call it until all have answered. Returns each worker's objection, empty if it has none."""
    with broker.reached() as redis:
        redis.set(_PROPOSAL, dumps(proposal), ex=_TTL_S)
        answers: Any = redis.hgetall(f"{_PROPOSAL}:{proposal['id']}")
    return {worker.decode(): objection.decode() for worker, objection in answers.items()}


def end_proposal(broker: Broker) -> None:
    with broker.reached() as redis:
        redis.delete(_PROPOSAL)


def open_proposal(broker: Broker) -> Proposal | None:
    with broker.reached() as redis:
        proposal: Proposal | None = loads(redis.get(_PROPOSAL) or "null")
    return proposal


def answer_proposal(broker: Broker, proposal: Proposal, worker: str, objection: str) -> None:
    with broker.reached() as redis:
        key = f"{_PROPOSAL}:{proposal['id']}"
        pipe = redis.pipeline()
        pipe.hset(key, worker, objection)
        pipe.expire(key, _TTL_S)
        pipe.execute()
