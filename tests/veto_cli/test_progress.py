"""What a slow run says of itself while it goes on."""

import subprocess
import threading
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from tests.support.commands import wait_for
from veto_cli import progress
from veto_cli.stack.private_redis import claim_folder, private_redis
from veto_core.episode import EpisodeKey, Usage
from veto_runs.breaker import Breaker
from veto_runs.progress import JobOutcome, StepProgress, Tally
from veto_runs.time_left import TimeLeft
from veto_worker.broker import Broker
from veto_worker.step_channel import StepChannel
from veto_worker.steps.dispatch import Dispatcher
from veto_worker.work.running_jobs import Jobs


def foreseen_ends(durations_s, slots):
    """When the run is said to end, at each second that has an estimate, and when it did."""
    waiting, running, said = list(durations_s), [], []
    time_left = TimeLeft(0, len(waiting), slots)
    for now in count():
        for job in [job for job in running if sum(job) <= now]:
            running.remove(job)
            time_left.note_end(job[1])
        while waiting and len(running) < slots:
            running.append((now, waiting.pop(0)))
        if not running:
            break
        if (left_s := time_left.seconds(now, [now - start for start, _ in running])) is not None:
            said.append(now + left_s)
    return said, now


@pytest.mark.parametrize(
    "durations_s",
    [
        [240 + n % 16 for n in range(72)],
        [(400, 1, 440, 60, 1, 420)[n % 6] for n in range(96)],
    ],
    ids=["in bursts", "long beside shared"],
)
def test_the_time_left_stays_near_the_truth(durations_s):
    said, end = foreseen_ends(durations_s, slots=16)
    assert len(said) > end / 2
    assert 0.8 * end < min(said) and max(said) < 1.2 * end


def test_a_log_gets_a_line_only_when_something_has_changed(monkeypatch, capsys):
    monkeypatch.setattr(progress.time, "monotonic", count(step=60).__next__)
    tally = Tally(4, requests=2)
    with progress.ProgressDisplay() as display:
        for requests, eta_s in ((2, 1300), (2, 1240), (2, 1180), (5, 1130)):
            tally.requests = requests
            display.watch(StepProgress("episodes", tally, 0, eta_s))
    assert capsys.readouterr().err.splitlines() == [
        "episodes 0/4 2 requests made, 0 saved, about 22 min left",
        "episodes 0/4 5 requests made, 0 saved, about 19 min left",
    ]


def test_requests_are_counted_while_their_episode_is_in_flight_and_only_once(redis_url):
    broker = Broker(redis_url)
    jobs, usage, seen = Jobs(broker), Usage(requests=3, shared=1), []
    may_end = threading.Event()

    def work(job):
        may_end.wait(60)
        usage.requests += 1
        return JobOutcome()

    class Sender:
        queue = "episodes"

        def send(self, sent):
            message = {"sitting": "s", "job": next(iter(sent))}
            threading.Thread(target=jobs.do, args=(message, work, [usage])).start()

    def on_tick(tally):
        seen.append((tally.done, tally.requests, tally.saved))
        jobs.beat()
        if tally.requests and not may_end.is_set():
            may_end.set()

    channel = StepChannel(broker, "s")
    dispatcher = Dispatcher(broker, channel, Sender(), Breaker(()), 1)
    dispatcher.run([[EpisodeKey("cases", "agent", "baseline", "one")]], on_tick)
    assert (0, 3, 1) in seen and seen[-1] == (1, 4, 1)


@pytest.fixture
def redis_url(tmp_path):
    with ExitStack() as held:
        service, url = private_redis(*claim_folder(tmp_path, held))
        server = held.enter_context(subprocess.Popen(service.command, stdout=subprocess.DEVNULL))
        held.callback(server.terminate)
        wait_for(Path(url.removeprefix("unix://")).exists)
        yield url
