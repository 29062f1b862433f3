"""Turning a step's jobs into Celery messages."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from celery import uuid

from veto_core.episode import EpisodeKey
from veto_core.formats.jsonio import Json
from veto_core.storage.store import RunStore
from veto_worker.broker import Broker
from veto_worker.messages import EpisodeMessage, JobHeader, StepHeader
from veto_worker.queue_names import EPISODES, RUN_EPISODE, SCORING, STORE_FINISHED
from veto_worker.step_channel import GATHER_S


@dataclass
class TaskSender:
    """A task for each job, on the scoring queue."""

    broker: Broker
    task: str
    common: StepHeader
    message_for: Callable[[EpisodeKey, JobHeader], JobHeader]
    queue: str = SCORING

    def send(self, jobs: dict[str, EpisodeKey]) -> None:
        for job_id, key in jobs.items():
            message = self.message_for(key, _header(self.common, job_id, key))
            self.broker.send(self.task, message, self.queue, key.shown)


@dataclass
class ChordSender:
    """Chords whose episodes leave one by one, each when a slot is free, and are stored together.

    Celery's `chord()` sends all of a chord at once, so here its tasks are marked as members.
    """

    broker: Broker
    store: RunStore
    common: StepHeader
    message_for: Callable[[EpisodeKey, JobHeader, int], EpisodeMessage]
    """It also gets the number of the attempt."""
    queue: str = EPISODES
    _sent_at: deque[float] = field(default_factory=deque, init=False)
    _places: deque[tuple[str, int]] = field(default_factory=deque, init=False)
    """Those still free in the latest chord: its id, and a number within it."""

    def send(self, jobs: dict[str, EpisodeKey]) -> None:
        app, sitting = self.broker.celery, self.common["sitting"]
        body = app.signature(STORE_FINISHED, ({"sitting": sitting},), queue=SCORING, immutable=True)
        attempts = self.store.next_attempts(list(jobs.values()))
        self._sent_at += [now := time.monotonic()] * len(jobs)
        while self._sent_at[0] < now - GATHER_S:
            self._sent_at.popleft()
        with self.broker.reached(), app.producer_or_acquire() as producer:
            for (job_id, key), attempt in zip(jobs.items(), attempts, strict=True):
                message = self.message_for(key, _header(self.common, job_id, key), attempt)
                if not self._places:
                    self._open_chord(len(self._sent_at))
                chord_id, index = self._places.popleft()
                member: Json = {"chord": body, "group_id": chord_id, "group_index": index}
                self.broker.send(
                    RUN_EPISODE, message, self.queue, key.shown, producer=producer, **member
                )

    def _open_chord(self, size: int) -> None:
        chord_id = uuid()
        self.broker.celery.backend.set_chord_size(chord_id, size)
        self._places += [(chord_id, index) for index in range(size)]


def _header(common: StepHeader, job_id: str, key: EpisodeKey) -> JobHeader:
    return {**common, "job": job_id, "key": list(key)}
