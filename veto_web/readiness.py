"""Whether a call could be judged and logged now."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import gevent

from judges.gate import Gate
from judges.layer import Layer
from veto_core.audit.chain import Head, log_path
from veto_core.audit.writer import AuditLog, AuditUnwritable, open_run_log
from veto_core.errors import Unreachable
from veto_core.formats.jsonio import Json
from veto_core.formats.printable import printable
from veto_core.off_loop import off_loop
from veto_runs.setup import Setup
from veto_worker.broker import Broker
from veto_worker.judge_health import JudgeHealth, probe_call
from veto_worker.judge_queues import JudgeQueues
from veto_worker.messages import JudgeIdentity
from veto_worker.queue_names import judge_queue
from veto_worker.service_snapshot import judge_identity

_log = logging.getLogger(__name__)
_FAILED_LOGS = "veto:unwritable-logs"
_PROBE_EVERY_S = 2.0
_PROBE_WAIT_S = 0.5


class Readiness:
    """Tries again whatever has failed: a proxy that is not ready may get no call to do that."""

    def __init__(self, setup: Setup, broker: Broker, judging: JudgeQueues) -> None:
        self._setup, self._broker, self._judging = setup, broker, judging
        self._health = JudgeHealth(broker)
        self._next_probe: dict[str, float] = {}
        self._probe_errors: dict[str, str] = {}
        self._said: list[str] = []

    def faults(self) -> list[str]:
        """Each change goes to the log too."""
        faults = self._judging.not_ready(self._setup.judges)
        with suppress(Unreachable):
            faults += self._judge_faults()
        faults += self.log_faults()
        if faults != self._said:
            _log.warning("%s", f"Not ready: {' '.join(faults)}" if faults else "Ready again.")
            self._said = faults
        return faults

    def note_unwritable(self, run: str, error: AuditUnwritable) -> None:
        """In Redis, so that every web process knows."""
        is_news = True
        with suppress(Unreachable), self._broker.reached() as redis:
            is_news = bool(redis.sadd(_FAILED_LOGS, run))
        if is_news:
            _log.warning("%s", error)

    def unable_judges(self) -> dict[str, str]:
        """Why, for each judge that would give no verdict now. One failed call has it tried."""
        queued = self._queued_layers()
        try:
            served = self._broker.workers()
            unable = {
                layer.name: f"No worker serves {judge_queue(layer)}."
                for layer in queued
                if judge_queue(layer) not in served
            }
            rest = [layer for layer in queued if layer.name not in unable]
            unable |= self._mismatches(rest)
            rest = [layer for layer in rest if layer.name not in unable]
            return unable | self._failures(rest, self._health.is_suspect)
        except Unreachable as error:
            return {layer.name: str(error) for layer in queued}

    def note_judge_error(self, gate: str) -> None:
        """In the background, since it may be Redis that does not answer."""

        def note() -> None:
            with suppress(Unreachable):
                self._health.note_gate_with_error(gate)

        gevent.spawn(note)

    def _queued_layers(self) -> list[Layer]:
        return [layer for layer in self._setup.judges.layers.values() if layer.judge.queue]

    def _judge_faults(self) -> list[str]:
        mismatches = self._mismatches(queued := self._queued_layers())
        rest = [layer for layer in queued if layer.name not in mismatches]
        failures = self._failures(rest, self._health.is_failing).items()
        return [*mismatches.values(), *(f'The judge "{n}" cannot rule. {x}' for n, x in failures)]

    def _mismatches(self, layers: list[Layer]) -> dict[str, str]:
        return {x.name: why for x in layers if (why := self._health.mismatch(judge_identity(x)))}

    def _failures(
        self, layers: list[Layer], has_failed: Callable[[JudgeIdentity], bool]
    ) -> dict[str, str]:
        """Of those that have failed, and that a trial call does not clear."""
        failing = []
        for layer in layers:
            if has_failed(judge := judge_identity(layer)):
                failing.append(layer)
            elif layer.name in self._probe_errors and not self._health.is_suspect(judge):
                self._probe_errors.pop(layer.name, None)
        due = [x for x in failing if self._next_probe.get(x.name, 0) <= time.monotonic()]
        self._next_probe |= {layer.name: float("inf") for layer in due}
        gevent.wait([gevent.spawn(self._probe, layer) for layer in due], _PROBE_WAIT_S)
        return {
            layer.name: self._probe_errors.get(layer.name, "Its latest call got no verdict.")
            for layer in failing
            if has_failed(judge_identity(layer))
        }

    def _probe(self, layer: Layer) -> None:
        """Its error can be shown to anyone. That of a live call might quote the call."""
        try:
            (ruling,) = self._judging.rule_all(Gate(layer.name, (layer,)), [probe_call()])
            if error := ruling.verdicts[0].error:
                self._probe_errors[layer.name] = printable(error)
        finally:
            self._next_probe[layer.name] = time.monotonic() + _PROBE_EVERY_S

    def log_faults(self) -> list[str]:
        failed: set[str] = set()
        with suppress(Unreachable), self._broker.reached() as redis:
            failed = set(map(os.fsdecode, redis.smembers(_FAILED_LOGS)))
        faults = []
        for run in sorted({"default", *failed}):
            try:
                off_loop(open_run_log(self._setup.config, run).check)
            except AuditUnwritable as error:
                faults.append(str(error))
            else:
                if run in failed:
                    with suppress(Unreachable), self._broker.reached() as redis:
                        redis.srem(_FAILED_LOGS, run)
        return faults


class WatchedLog(AuditLog):
    """A run's log whose failures make the proxy not ready."""

    def __init__(self, setup: Setup, run: str, readiness: Readiness) -> None:
        config = setup.config
        path = log_path(config.runs_dir, run)
        super().__init__(path, fsync=config.audit_fsync, settings=config.audit)
        self._run, self._readiness = run, readiness

    def append(self, events: Sequence[Json]) -> Head:
        try:
            return super().append(events)
        except AuditUnwritable as error:
            self._readiness.note_unwritable(self._run, error)
            raise
