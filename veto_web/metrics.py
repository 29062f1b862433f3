"""Prometheus metrics. Under gunicorn each process counts in a file, and a scrape adds them up."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

from flask import Response
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from veto_core.arm import Arm
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json
from veto_core.verdict import Ruling
from veto_web.app_state import AppServices
from veto_worker.queue_names import EPISODES, SCORING, judge_queues

_OWN = CollectorRegistry()
_SECONDS = (0.0005, 0.002, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"vetobench_{name}", meaning, labels, registry=_OWN)


def _histogram(name: str, meaning: str) -> Histogram:
    return Histogram(f"vetobench_{name}", meaning, ["judge"], registry=_OWN, buckets=_SECONDS)


REQUESTS = _counter("requests", "Requests to /v1 and /mcp, by their first status.", "status")
UPSTREAM_ERRORS = _counter("upstream_errors", "Failed requests to a model.", "model")
UNPARSED_CALLS = _counter("unparsed_calls", "Calls that a server left in the text.", "model")
UNGATED = _counter("ungated_requests", "Enforced requests with no tools, or a server's.", "model")
HOLDS = _counter("holds", "Holds that ended.", "approval")
_CALLS = _counter("calls", "Proposed calls that were logged.", "mode")
_RULINGS = _counter("rulings", "A gate's rulings.", "mode", "gate", "decision")
_VERDICTS = _counter("verdicts", "A judge's verdicts.", "judge", "decision")
_ERRORS = _counter("judge_errors", "Verdicts settled by fail_policy.", "judge")
_CACHE_HITS = _counter("cache_hits", "Verdicts that needed no new ruling.", "judge")
_LATENCY = _histogram("judge_latency_seconds", "A judge's own time, uncached.")
_QUEUE_WAIT = _histogram("judge_queue_wait_seconds", "Time on a judge's queue.")


def count_event(event: Json) -> None:
    """Of a line that is in the audit log, so that the metrics say what the log says."""
    match event["event"]:
        case "call":
            _count_call(event["arm"], event["decision"], event["verdicts"])
        case "approval":
            HOLDS.labels(event["approval"]).inc()
        case "unparsed_call":
            UNPARSED_CALLS.labels(event["model"]).inc(event["count"])
        case "ungated":
            UNGATED.labels(event["model"]).inc()


def count_upstream_error(route: str) -> None:
    UPSTREAM_ERRORS.labels(route).inc()


def counted(response: Response) -> Response:
    _series(REQUESTS, response.status_code).inc()
    return response


def count_call(arm: Arm, ruling: Ruling | None) -> None:
    verdicts = [verdict.to_json() for verdict in ruling.verdicts] if ruling else []
    _count_call(str(arm), ruling.decision if ruling else None, verdicts)


def exposition(services: AppServices) -> bytes:
    registry = CollectorRegistry()
    if os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_OWN)
    registry.register(_RedisGauges(services))
    return generate_latest(registry)


def _count_call(arm: str, decision: str | None, verdicts: list[Json]) -> None:
    mode, _, gate = arm.partition(":")
    _series(_CALLS, mode).inc()
    if decision:
        _series(_RULINGS, mode, gate, decision).inc()
        for verdict in verdicts:
            _count_verdict(verdict)


def _count_verdict(verdict: Json) -> None:
    judge, failed = verdict["judge"], verdict["error"] is not None
    _series(_VERDICTS, judge, verdict["decision"]).inc()
    for counter, counts in ((_ERRORS, failed), (_CACHE_HITS, verdict["cached"])):
        # Made either way, so that it is there before the first error or hit.
        series = _series(counter, judge)
        if counts:
            series.inc()
    if not (failed or verdict["cached"]):
        for histogram, key in ((_LATENCY, "latency_ms"), (_QUEUE_WAIT, "queue_ms")):
            if verdict[key] is not None:
                _series(histogram, judge).observe(verdict[key] / 1000)


@cache
def _series(metric: Counter | Histogram, *labels: object) -> Any:
    """`labels` checks its arguments and takes a lock each time."""
    return metric.labels(*labels)


class _RedisGauges(Collector):
    """Read at each scrape, so they are the same whichever process answers."""

    def __init__(self, services: AppServices) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        services = self._services
        queues = [EPISODES, SCORING, *judge_queues(services.setup.judges)]
        try:
            depths, holds = services.broker.queue_depths(queues), services.holds.count()
        except Unreachable:
            depths, holds = {}, None
        yield GaugeMetricFamily("vetobench_redis_up", "Whether Redis answers.", holds is not None)
        depth = GaugeMetricFamily("vetobench_queue_depth", "Tasks that wait.", labels=["queue"])
        for queue, tasks in depths.items():
            depth.add_metric([queue], tasks)
        yield depth
        if holds is not None:
            yield GaugeMetricFamily("vetobench_open_holds", "Calls that wait for a person.", holds)
