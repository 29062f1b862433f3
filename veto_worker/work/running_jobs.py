"""The jobs that a worker has in hand for coordinators, and the heartbeat that reports them."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from veto_core.episode import Usage
from veto_core.errors import BadInput, Unreachable, WorkFailed
from veto_core.snapshot import Snapshot
from veto_runs.progress import JobOutcome
from veto_runs.setup import Setup
from veto_worker.broker import Broker
from veto_worker.messages import JobHeader, RequestCounts
from veto_worker.service_snapshot import published_setup, published_snapshot
from veto_worker.step_channel import JobEvent, StepChannel

_log = logging.getLogger(__name__)
_FORGET_AFTER_S = 60.0
_PATIENCE_S = 20.0
_TRUST_S = 0.25
M = TypeVar("M", bound=JobHeader)


@dataclass
class WorkerState:
    """What a worker keeps for one step of a run."""

    broker: Broker
    channel: StepChannel
    misses: dict[str, int] = field(default_factory=dict)
    """For each job in hand, how many heartbeats in a row found it unwanted."""
    benchmark_digests: dict[str, str] = field(default_factory=dict)
    used_at: float = 0.0
    snapshot: Snapshot | None = None
    """The worker's own, where the coordinator has read the very same files."""
    usages: dict[str, Sequence[Usage]] = field(default_factory=dict)
    """For each job in hand, what it has asked of the model so far."""
    digest: str | None = None
    """Of the coordinator's files."""
    inherited: str | None = None
    """Of the worker's first files. Where the proxy never had those, they are its own."""
    trusted_until: float = 0.0

    def may_start(self, job_id: str) -> bool:
        """Jobs leave their queue in order, so those right behind a wanted one are wanted too."""
        if (now := time.monotonic()) < self.trusted_until:
            return True
        if wanted := self.channel.wanted([job_id])[0]:
            self.trusted_until = now + _TRUST_S
        return wanted

    @cached_property
    def setup(self) -> Setup:
        """Built anew for each step, so that edited cases and settings need no restart."""
        try:
            return Setup.of(self.snapshot or self._reloaded())
        except BadInput:
            # A job checks what it depends on against the coordinator's digests.
            if served := published_setup(self.broker):
                return served
            raise

    def _reloaded(self) -> Snapshot | None:
        """The coordinator's files, where the proxy has had them and this worker follows it."""
        if self.digest and self.inherited and published_snapshot(self.broker, self.inherited):
            return published_snapshot(self.broker, self.digest)
        return None


@dataclass(frozen=True)
class Job(Generic[M]):
    state: WorkerState
    message: M
    results: list[bytes] = field(default_factory=list)
    """Encoded `StoreMessage`s. They are handed in when the job ends."""

    def wanted(self) -> bool:
        # One miss may only mean that Redis was emptied a moment ago.
        return self.state.misses.get(self.message["job"], 0) < 2


class Jobs:
    def __init__(self, broker: Broker, snapshot: Snapshot | None = None) -> None:
        self._broker, self._snapshot = broker, snapshot
        self._states: dict[str, WorkerState] = {}

    def do(
        self, message: M, work: Callable[[Job[M]], JobOutcome], usages: Sequence[Usage] = ()
    ) -> None:
        """Do a job if it is still wanted, and say how it ended. Never raises: a chord would.

        The work adds to `usages` as it goes, and each heartbeat passes that on.
        """
        state, job_id = self._state_for(message), message["job"]
        state.misses[job_id], state.usages[job_id] = 0, usages
        job = Job(state, message)
        try:
            if not state.may_start(job_id):
                return
            outcome = attempt(lambda: work(job))
            ended = [JobEvent.ENDED, job_id, vars(outcome), request_counts(usages)]
            events = [ended] if job.wanted() else []
            patiently(lambda: state.channel.hand_in(job.results, events))
        except Unreachable as error:
            _log.warning("The coordinator will send job %s again: %s", job_id, error)
        finally:
            del state.misses[job_id], state.usages[job_id]
            state.used_at = time.monotonic()

    def beat(self) -> None:
        for channel_id, state in list(self._states.items()):
            if jobs := list(state.misses):
                with suppress(Unreachable):
                    counts = {job: request_counts(usages) for job, usages in state.usages.items()}
                    state.channel.tell(JobEvent.BEAT, jobs, counts)
                    for job, wanted in zip(jobs, state.channel.wanted(jobs), strict=True):
                        if job in state.misses:
                            state.misses[job] = 0 if wanted else state.misses[job] + 1
            elif time.monotonic() - state.used_at > _FORGET_AFTER_S:
                self._forget(channel_id)

    def close(self) -> None:
        for channel_id in list(self._states):
            self._forget(channel_id)

    def _state_for(self, message: JobHeader) -> WorkerState:
        if (channel_id := message["sitting"]) not in self._states:
            self._states[channel_id] = state = WorkerState(
                self._broker, StepChannel(self._broker, channel_id)
            )
            if self._snapshot:
                state.digest, state.inherited = message.get("snapshot"), self._snapshot.digest
                state.snapshot = self._snapshot if state.digest == state.inherited else None
        return self._states[channel_id]

    def _forget(self, channel_id: str) -> None:
        state = self._states.pop(channel_id)
        if "setup" in vars(state):
            state.setup.benchmarks.close()


def request_counts(usages: Sequence[Usage]) -> RequestCounts:
    """The requests that were made, and those that a shared answer saved."""
    return [sum(usage.requests for usage in usages), sum(usage.shared for usage in usages)]


def attempt(work: Callable[[], JobOutcome]) -> JobOutcome:
    """A failure as a value."""
    try:
        return work()
    except Exception as error:
        if not isinstance(error, BadInput | WorkFailed):
            _log.exception("A job failed in a way that we did not foresee.")
        return JobOutcome.of(error)


def patiently(send: Callable[[], None]) -> None:
    """Outlast a restart of Redis rather than throw finished work away."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return send()
        except Unreachable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
