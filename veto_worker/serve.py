"""Running a worker, and saying that it is alive for as long as it can take tasks."""

import gc
import os
import socket
import warnings
from contextlib import suppress
from typing import Any

import gevent
from celery import signals
from celery.exceptions import SecurityWarning
from gevent.event import Event

from veto_core.errors import Unreachable
from veto_worker.app import app, broker
from veto_worker.queue_names import ALL_JUDGES, is_judge_queue
from veto_worker.step_channel import BEAT_S
from veto_worker.tasks import jobs, judge_worker, setup
from veto_worker.work.following import Follower

_FOLLOW_S = 0.5


def serve(queues: list[str], concurrency: int) -> int:
    """Returns the exit status once the worker has been told to stop and has finished its tasks."""
    for_all_judges = ALL_JUDGES in queues
    queues = [queue for queue in queues if queue != ALL_JUDGES]
    name = f"{queues[0].partition('.')[0]}-{os.getpid()}@{socket.gethostname()}"
    events = bool(app.conf.worker_send_task_events or setup.config.flower_url)

    def beat() -> None:
        while True:
            with suppress(Unreachable):
                broker.announce(name, queues)
            jobs.beat()
            gevent.sleep(BEAT_S)

    def add_queue(queue: str) -> None:
        """Returns once it is read. Only the consumer's own loop may change what it reads."""
        added = Event()
        worker.consumer.call_soon(worker.consumer.add_task_queue, queue)
        worker.consumer.call_soon(added.set)
        added.wait()
        queues.append(queue)
        with suppress(Unreachable):
            broker.announce(name, queues)

    # Apart from the heartbeat, since building a judge can mean hashing a model.
    def follow_the_proxy() -> None:
        adding = add_queue if for_all_judges else None
        follower = Follower(broker, judge_worker.versions, name, queues, adding)
        while True:
            with suppress(Unreachable):
                follower.look()
            gevent.sleep(_FOLLOW_S)

    def start_beating(**_: object) -> None:
        gc.freeze()
        gevent.spawn(beat)
        if any(map(is_judge_queue, queues)):
            gevent.spawn(follow_the_proxy)

    # Celery's warning about root is for pickle, which no worker of ours accepts.
    warnings.simplefilter("ignore", SecurityWarning)
    signals.worker_ready.connect(start_beating, weak=False)
    worker: Any = app.Worker(
        hostname=name,
        queues=queues,
        pool_cls="gevent",
        concurrency=concurrency,
        loglevel="WARNING",
        quiet=True,
        task_events=events,
        without_heartbeat=not events,
        without_gossip=True,
        without_mingle=True,
    )
    try:
        worker.start()
    finally:
        jobs.close()
        with suppress(Unreachable):
            broker.withdraw(name)
    return int(worker.exitcode or 0)
