"""Keeping a fixed number of jobs in flight until each has ended, whatever gets lost on the way."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

from veto_core.episode import Cell, EpisodeKey
from veto_core.errors import Unreachable, WorkFailed
from veto_runs.breaker import Breaker
from veto_runs.ordering import JobSequence
from veto_runs.progress import JobOutcome, Tally
from veto_runs.time_left import TimeLeft
from veto_worker.broker import Broker
from veto_worker.queue_names import SCORING
from veto_worker.step_channel import GATHER_S, JobEvent, StepChannel

_TICK_S = 0.5
_LOST_AFTER_S = 10.0
_MOST_LOSSES = 10
_GIVE_UP_AFTER_S = 120.0
_SUCCESS = JobOutcome()
_job_numbers = count(1)


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Sender(Protocol):
    queue: str

    def send(self, jobs: dict[str, EpisodeKey]) -> None:
        """Queue these jobs, by id. Raise Unreachable to be asked again later."""


@dataclass(eq=False)
class _TrackedJob:
    keys: JobSequence
    """Its own, and then those of the jobs that wait for it to end."""
    failures: int = 0
    losses: int = 0
    not_before: float = 0.0
    deadline: float | None = None
    """Unset while it may simply be waiting in its queue."""
    ended: JobOutcome = _SUCCESS
    stored: JobOutcome | None = None
    sent_at: float = 0.0
    requests: int = 0
    saved: int = 0

    @property
    def cell(self) -> Cell:
        return self.keys[0].cell


class Dispatcher:
    def __init__(
        self,
        broker: Broker,
        channel: StepChannel,
        sender: Sender,
        breaker: Breaker,
        concurrency: int,
        clock: Clock = time,
    ) -> None:
        self._clock = clock
        self._broker, self._channel, self._sender = broker, channel, sender
        self._breaker, self._concurrency = breaker, concurrency
        self._waiting: deque[_TrackedJob] = deque()
        self._paused: list[_TrackedJob] = []
        """These keep their slots, so that a struggling server is sent less."""
        self._working: dict[str, _TrackedJob] = {}
        self._storing: dict[str, _TrackedJob] = {}
        """Of these, one that met an outage keeps its slot too, since it may be tried again."""
        self._store_by: dict[str, float] = {}
        """For each result that only a chord's body would store, when that has had its time."""
        self._tally = Tally(0)
        self._time_left = TimeLeft(self._clock.monotonic(), 0, concurrency)
        self._healthy_at = self._clock.monotonic()

    def run(self, sequences: Iterable[JobSequence], on_tick: Callable[[Tally], None]) -> Tally:
        """`on_tick` is called twice a second, and may raise to stop the work."""
        self._waiting = deque(_TrackedJob(keys) for keys in sequences if keys)
        total = sum(len(job.keys) for job in self._waiting)
        self._tally = tally = Tally(total, stopped=self._breaker.stopped)
        self._time_left = TimeLeft(self._clock.monotonic(), total, self._concurrency)
        next_tick = 0.0
        while self._waiting or self._paused or self._working or self._storing:
            try:
                if (now := self._clock.monotonic()) >= next_tick:
                    next_tick = now + _TICK_S
                    ages_s = [now - job.sent_at for job in self._working.values()]
                    tally.eta_s = self._time_left.seconds(now, ages_s)
                    on_tick(tally)
                    self._check_on_jobs()
                self._fill_slots()
                self._store_overdue()
                for event, *facts in self._channel.events(next_tick - self._clock.monotonic()):
                    self._handle(JobEvent(event), facts)
            except Unreachable as error:
                self._wait_for(str(error))
                # Silence says nothing about a job while we cannot listen.
                for job in (*self._working.values(), *self._storing.values()):
                    job.deadline = None
                self._clock.sleep(_TICK_S)
        tally.eta_s = None
        on_tick(tally)
        return tally

    def _fill_slots(self) -> None:
        now = self._clock.monotonic()
        free = self._concurrency - len(self._working)
        due = [job for job in self._paused if job.not_before <= now][:free]
        self._paused = [job for job in self._paused if job not in due]
        free -= len(self._paused) + sum(job.ended.transient for job in self._storing.values())
        # Results that nobody stores must not pile up in Redis.
        if len(self._storing) > 4 * self._concurrency + 64:
            free = 0
        while self._waiting and len(due) < free:
            job = self._waiting.popleft()
            job.keys = [key for key in job.keys if not self._breaker.blocks(key.cell)]
            due += [job] if job.keys else []
        if not due:
            return
        jobs = {str(next(_job_numbers)): job for job in due}
        try:
            self._channel.want(jobs)
            self._sender.send({job_id: job.keys[0] for job_id, job in jobs.items()})
        except Unreachable:
            self._paused += due
            raise
        for job in due:
            job.sent_at = now
            self._tally.sent[job.keys[0]] += 1
        self._working |= jobs

    def _store_overdue(self) -> None:
        """A finished episode must not wait for a chord that is slow, broken or never filled."""
        if not self._store_by:
            return
        if not self._working or min(self._store_by.values()) <= self._clock.monotonic():
            self._channel.ask_to_store()
            self._store_by.clear()

    def _handle(self, event: JobEvent, facts: list[Any]) -> None:
        if event is JobEvent.BEAT:
            for job_id in self._working.keys() & facts[0]:
                self._working[job_id].deadline = self._clock.monotonic() + _LOST_AFTER_S
                if len(facts) > 1:
                    self._count(self._working[job_id], *facts[1][job_id])
        elif event is JobEvent.ENDED and facts[0] in self._working:
            if len(facts) > 2:
                self._count(self._working[facts[0]], *facts[2])
            self._ended(facts[0], JobOutcome(**facts[1]))
        elif event is JobEvent.STORED and facts[0] in self._working:
            # The scoring worker's event overtook the episode worker's.
            self._working[facts[0]].stored = JobOutcome(**facts[1])
        elif event is JobEvent.STORED and facts[0] in self._storing:
            self._store_by.pop(facts[0], None)
            self._stored(self._storing.pop(facts[0]), JobOutcome(**facts[1]))

    def _count(self, job: _TrackedJob, requests: int, saved: int) -> None:
        self._tally.requests += requests - job.requests
        self._tally.saved += saved - job.saved
        job.requests, job.saved = requests, saved

    def _ended(self, job_id: str, outcome: JobOutcome) -> None:
        job = self._working.pop(job_id)
        job.ended, job.deadline = outcome, None
        if not outcome.transient:
            self._pass_slot_on(job)
        if outcome.to_be_stored and job.stored is None:
            # The breaker, and the attacker's next try, go by a failure only once it is stored.
            wait_s = 2 * GATHER_S if outcome.error is None else 0.0
            self._storing[job_id], self._store_by[job_id] = job, self._clock.monotonic() + wait_s
        else:
            self._stored(job, job.stored or _SUCCESS)

    def _pass_slot_on(self, job: _TrackedJob) -> None:
        self._time_left.note_end(self._clock.monotonic() - job.sent_at)
        if len(job.keys) > 1:
            self._waiting.appendleft(_TrackedJob(job.keys[1:]))
        job.keys = job.keys[:1]

    def _stored(self, job: _TrackedJob, storing: JobOutcome) -> None:
        outcome = job.ended if job.ended.transient or storing.error is None else storing
        if outcome.error is None or not self._try_again(job, outcome):
            if job.ended.transient:
                self._pass_slot_on(job)
            self._finish(job, outcome)

    def _try_again(self, job: _TrackedJob, outcome: JobOutcome) -> bool:
        pause_s = self._breaker.pause_s(job.cell, outcome, job.failures + 1)
        if pause_s is not None:
            later = self._clock.monotonic() + pause_s
            self._paused.append(_TrackedJob(job.keys, job.failures + 1, job.losses, later))
        return pause_s is not None

    def _finish(self, job: _TrackedJob, outcome: JobOutcome) -> None:
        self._breaker.record(job.cell, outcome)
        if outcome.error is None:
            self._tally.done += 1
        else:
            self._tally.errors[outcome.error] += 1

    def _check_on_jobs(self) -> None:
        """Renew what we want, send again what was lost, and notice a queue without a worker."""
        queues = {self._sender.queue, SCORING}
        depths, now = self._broker.queue_depths(queues), self._clock.monotonic()
        self._ask_again_to_store(now)
        for jobs, queue in ((self._working, self._sender.queue), (self._storing, SCORING)):
            for job_id, job in list(jobs.items()):
                if job.deadline is None and depths[queue] == 0:
                    job.deadline = now + _LOST_AFTER_S
                elif job.deadline is not None and job.deadline < now:
                    self._lost(jobs.pop(job_id))
        self._channel.want(self._working, only=True)
        if unserved := sorted(queues - self._broker.workers().keys()):
            names = ",".join(unserved)
            self._wait_for(f"No worker serves {names}. Start `vetobench worker --queues {names}`.")
        elif self._working or self._storing or not self._tally.waiting_for:
            self._healthy_at, self._tally.waiting_for = now, None

    def _ask_again_to_store(self, now: float) -> None:
        """A result that still waits in Redis has lost only the task that would store it."""
        late = {key for key, job in self._storing.items() if job.deadline and job.deadline < now}
        for job_id in late and late & self._channel.handed_in():
            if (job := self._storing[job_id]).losses < _MOST_LOSSES:
                job.losses, job.deadline, self._store_by[job_id] = job.losses + 1, None, now

    def _lost(self, job: _TrackedJob) -> None:
        if job.losses < _MOST_LOSSES:
            self._waiting.appendleft(_TrackedJob(job.keys, job.failures, job.losses + 1))
            return
        self._finish(job, JobOutcome(f"Its worker died {_MOST_LOSSES} times.", transient=True))
        self._waiting.appendleft(_TrackedJob(job.keys[1:]))

    def _wait_for(self, trouble: str) -> None:
        self._tally.waiting_for = trouble
        if self._clock.monotonic() - self._healthy_at > _GIVE_UP_AFTER_S:
            raise WorkFailed(f"Gave up after {_GIVE_UP_AFTER_S:g} s. {trouble}")
