"""The dispatcher among simulated workers, on a clock that moves only when it waits."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import pytest

from veto_core.episode import EpisodeKey
from veto_core.errors import Unreachable, WorkFailed
from veto_runs.breaker import Breaker
from veto_runs.progress import JobOutcome
from veto_worker.step_channel import JobEvent
from veto_worker.steps.dispatch import Dispatcher

BEAT, ENDED, STORED = JobEvent.BEAT, JobEvent.ENDED, JobEvent.STORED
DONE, TO_STORE = JobOutcome(), JobOutcome(to_be_stored=True)
OUTAGE, FAULT = JobOutcome("down", transient=True), JobOutcome("too long")


def key(case, variant="baseline", model="agent"):
    return EpisodeKey("cases", model, variant, str(case))


def alone(count, **place):
    return [[key(case, **place)] for case in range(count)]


def ends(after_s, outcome=DONE, counts=(0, 0)):
    return lambda job: (after_s, ENDED, job, vars(outcome), counts)


def stored(after_s, outcome=DONE):
    return lambda job: (after_s, STORED, job, vars(outcome))


def beats(after_s, counts=(0, 0)):
    return lambda job: (after_s, BEAT, [job], {job: counts})


class Sent(NamedTuple):
    at: float
    key: EpisodeKey
    job: str


class World:
    """The dispatcher's clock, broker, channel and sender.

    `script(key, tries)` gives the events that follow the sending of a job.
    """

    queue = "episodes"

    def __init__(self, script):
        self.script, self.now = script, 0.0
        self.sent, self.coming, self.wanted, self.ticks = [], [], set(), []
        self.asked_to_store = []
        self.redis_is_up = self.has_workers = lambda now: True
        self.depth = lambda queue, now: 0
        self.in_redis = lambda: set()

    def run(self, sequences, concurrency=1, proven=()):
        def on_tick(tally):
            self.ticks.append((self.now, replace(tally), set(self.wanted)))

        dispatcher = Dispatcher(self, self, self, Breaker(proven), concurrency, clock=self)
        return dispatcher.run(sequences, on_tick)

    @property
    def times(self):
        return [sent.at for sent in self.sent]

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 2000, "the dispatcher never ends"

    def send(self, jobs):
        self._reach()
        assert jobs, "a chord needs an episode"
        assert jobs.keys() <= self.wanted, "a worker would drop these unstarted"
        for job, own in jobs.items():
            self.sent.append(Sent(self.now, own, job))
            for event in self.script(own, sum(sent.key == own for sent in self.sent)):
                after_s, *facts = event(job)
                self.coming.append((self.now + after_s, facts))

    def want(self, jobs, *, only=False):
        self._reach()
        self.wanted = set(jobs) if only else self.wanted | set(jobs)

    def ask_to_store(self):
        self._reach()
        self.asked_to_store.append(self.now)

    def handed_in(self):
        self._reach()
        return self.in_redis()

    def events(self, wait_s):
        self._reach()
        self.coming.sort(key=lambda event: event[0])
        self.sleep(max(0.001, min([wait_s, *(at - self.now for at, _ in self.coming[:1])])))
        due = [facts for at, facts in self.coming if at <= self.now]
        del self.coming[: len(due)]
        return due

    def queue_depths(self, queues):
        self._reach()
        return {queue: self.depth(queue, self.now) for queue in queues}

    def workers(self):
        return {"episodes": 1, "scoring": 1} if self.has_workers(self.now) else {"scoring": 1}

    def _reach(self):
        if not self.redis_is_up(self.now):
            raise Unreachable("Redis does not answer.")


def tries(*scripts):
    """Each try of a job follows its own script, and further ones follow the last."""
    return World(lambda _, number: scripts[min(number, len(scripts)) - 1])


def near(*times):
    return pytest.approx(times, abs=0.1)


def test_a_free_slot_is_filled_at_once_and_waits_for_no_straggler():
    world = World(lambda own, _: [ends(9 if own.case == "0" else 1.2)])
    tally = world.run(alone(5), concurrency=2)
    assert world.times == near(0, 0, 1.2, 2.4, 3.6)
    assert (tally.done, tally.total, tally.failed) == (5, 5, 0)
    assert world.ticks[-1][1] == tally


def test_the_time_left_follows_from_how_long_jobs_have_taken():
    world = tries([ends(4)])
    world.run(alone(20))
    foreseen_ends = [at + then.eta_s for at, then, _ in world.ticks if 8 < at < 79]
    assert min(foreseen_ends) > 78 and max(foreseen_ends) < 82


def test_the_jobs_of_a_sequence_take_turns_before_any_other_starts():
    arms, world = [key(0), key(0, "enforce-a"), key(0, "enforce-b")], tries([ends(1)])
    assert world.run([arms, [], [key(1)]]).done == 4
    assert [sent.key for sent in world.sent] == [*arms, key(1)]

    world = tries([ends(1, FAULT)])
    assert world.run([arms], concurrency=8).errors == {"too long": 3}
    assert world.times == near(0, 1, 2)


def test_a_job_that_met_an_outage_keeps_its_slot_for_the_pause():
    busy = JobOutcome("busy", transient=True, retry_after_s=30)
    world = World(lambda own, n: [ends(1, busy if (own.case, n) == ("0", 1) else DONE)])
    tally = world.run(alone(2))
    assert [sent.key.case for sent in world.sent] == ["0", "0", "1"]
    assert 31 <= world.times[1] <= 31.6
    assert (tally.done, tally.failed, tally.sent) == (2, 0, {key(0): 2, key(1): 1})


def test_an_outage_that_lasts_fails_the_job_once():
    tally = tries([ends(1, OUTAGE)]).run(alone(1))
    assert (tally.done, tally.errors, tally.sent) == (0, {"down": 1}, {key(0): 5})


def test_a_stopped_baseline_stops_its_arms_and_no_other_model():
    world = World(lambda own, _: [ends(1, FAULT if own.model == "agent" else DONE)])
    tally = world.run(alone(30) + alone(5, variant="enforce-a") + alone(3, model="other"))
    assert Counter(sent.key.model for sent in world.sent) == {"agent": 10, "other": 3}
    assert tally.stopped == {key(0).cell: "the first 10 all failed: too long"}
    assert (tally.done, tally.failed, tally.total) == (3, 10, 38)


def test_a_job_whose_heartbeat_stops_is_sent_again_and_its_late_end_is_not_counted():
    world = tries([beats(2), ends(14, FAULT), stored(15, FAULT)], [ends(5)])
    tally = world.run(alone(1))
    first, second = world.sent
    assert 12 <= second.at <= 12.6
    assert (tally.done, tally.failed) == (1, 0)
    assert world.ticks[-1][-1] == {second.job} != {first.job}


def test_a_long_job_is_sent_once_while_its_heartbeat_goes_on():
    world = tries([*map(beats, range(2, 300, 2)), ends(300)])
    assert world.run(alone(1)).sent == {key(0): 1}


def test_a_job_is_not_lost_while_it_may_stand_in_its_queue():
    world = tries([], [ends(1)])
    world.depth = lambda queue, now: int(queue == "episodes" and now < 60)
    assert world.run(alone(1)).done == 1
    assert 70 <= world.times[1] <= 71.1


def test_a_job_that_kills_every_worker_fails_and_its_sequence_goes_on():
    world = World(lambda own, _: [] if own.variant == "baseline" else [ends(1)])
    tally = world.run([[key(0), key(0, "enforce-a")]])
    assert (tally.done, tally.errors) == (1, {"Its worker died 10 times.": 1})


@pytest.mark.parametrize("stored_after_s", [1, 3], ids=["overtaking", "in order"])
@pytest.mark.parametrize(
    ("played", "storing", "errors"),
    [
        (None, None, {}),
        ("too long", None, {"too long": 1}),
        (None, "disk full", {"disk full": 1}),
    ],
)
def test_an_episode_is_done_only_if_it_was_played_and_stored(
    stored_after_s, played, storing, errors
):
    end = ends(2, JobOutcome(played, to_be_stored=True))
    tally = tries([end, stored(stored_after_s, JobOutcome(storing))]).run(alone(1))
    assert (tally.done, tally.errors, tally.sent) == (0 if errors else 1, errors, {key(0): 1})


@pytest.mark.parametrize("storing", [[], [stored(2, OUTAGE)]], ids=["lost", "outage"])
def test_an_episode_that_was_not_stored_is_played_again_without_its_followers(storing):
    first, follower = key(0), key(0, "enforce-a")

    def script(own, number):
        return [ends(1, TO_STORE), *(storing if (own, number) == (first, 1) else [stored(2)])]

    tally = World(script).run([[first, follower]])
    assert (tally.done, tally.sent) == (2, {first: 2, follower: 1})


@pytest.mark.parametrize(
    ("events", "asked"),
    [
        ([ends(1.2, TO_STORE), stored(1.5)], ()),
        ([ends(1.2, TO_STORE), stored(8)], (2,)),
        ([ends(1.2, replace(FAULT, to_be_stored=True)), stored(8)], (1.2,)),
        ([ends(1.2, replace(OUTAGE, to_be_stored=True)), stored(8)], (1.2,)),
    ],
    ids=["stored by its chord", "kept waiting", "failed", "to be tried again"],
)
def test_an_episode_does_not_wait_for_a_straggler_in_its_chord(events, asked):
    world = World(lambda own, n: events if (own.case, n) == ("0", 1) else [ends(9)])
    world.run(alone(2), concurrency=2)
    assert world.asked_to_store == near(*asked)


@pytest.mark.parametrize(("stored_after_s", "again_at"), [(0.5, 3), (7, 9)])
def test_a_failed_job_keeps_its_slot_and_is_tried_again_only_once_it_is_stored(
    stored_after_s, again_at
):
    """The attacker's job goes on from its stored tries, and would repeat any others."""
    busy = JobOutcome("busy", transient=True, retry_after_s=2, to_be_stored=True)
    first = [ends(1, busy), stored(stored_after_s)]
    world = World(lambda own, n: first if (own, n) == (key(0), 1) else [ends(1)])
    assert world.run([[key(0), key(0, "enforce-a")], [key(1)]]).done == 3
    assert [sent.key for sent in world.sent] == [key(0), key(0), key(0, "enforce-a"), key(1)]
    assert again_at <= world.times[1] <= again_at + 0.6


def test_an_episode_that_could_not_be_stored_waits_for_a_slot_to_be_played_again():
    first = [ends(1, TO_STORE), stored(2, OUTAGE)]
    world = World(lambda own, n: first if (own, n) == (key(0), 1) else [ends(8)])
    assert world.run(alone(3)).done == 3
    assert [sent.key.case for sent in world.sent] == ["0", "1", "0", "2"]
    assert world.times == near(0, 1, 9, 17)


def test_an_episode_that_waits_in_redis_is_stored_though_the_tasks_for_that_are_lost():
    world = tries([ends(1, TO_STORE)], [ends(1)])
    world.in_redis = lambda: {world.sent[0].job}

    def lose_two_tasks():
        world.asked_to_store.append(world.now)
        if len(world.asked_to_store) == 3:
            world.coming.append((world.now, [STORED, world.sent[0].job, vars(DONE)]))

    world.ask_to_store = lose_two_tasks
    tally = world.run(alone(1))
    assert (tally.done, tally.sent) == (1, {key(0): 1})


def test_an_episode_that_no_worker_ever_takes_from_redis_fails_in_the_end():
    world = tries([ends(1, TO_STORE)])
    world.in_redis = lambda: {world.sent[0].job}
    tally = world.run(alone(1))
    assert (tally.failed, tally.sent, len(world.asked_to_store)) == (1, {key(0): 1}, 11)


def test_the_last_episode_does_not_wait_for_its_chord_to_fill():
    world = tries([ends(1.2, TO_STORE), stored(3)])
    world.run(alone(1))
    assert world.asked_to_store == near(1.2)


def test_episodes_are_held_back_while_too_many_wait_to_be_stored():
    world = tries([ends(0.1, TO_STORE), stored(100)])
    world.depth = lambda queue, now: int(queue == "scoring")
    assert world.run(alone(100)).done == 100
    assert sum(at < 100 for at in world.times) == 69


def test_silence_while_redis_is_down_loses_no_job():
    world = tries([beats(2), ends(65)])
    world.redis_is_up = lambda now: not 3 < now < 60
    tally = world.run(alone(1))
    assert (tally.done, tally.sent, tally.waiting_for) == (1, {key(0): 1}, None)
    assert {then.waiting_for for at, then, _ in world.ticks if 5 < at < 60} == {
        "Redis does not answer."
    }


def test_jobs_that_could_not_be_sent_are_sent_once_redis_is_back():
    world = tries([ends(1.2)])
    world.redis_is_up = lambda now: not 1.1 < now < 20
    tally = world.run(alone(3))
    assert (tally.done, set(tally.sent.values())) == (3, {1})


@pytest.mark.parametrize(
    ("lacking", "why"),
    [("redis_is_up", "Redis does not answer"), ("has_workers", "worker --queues episodes`")],
)
def test_it_gives_up_two_minutes_after_all_was_last_well(lacking, why):
    world = tries([])
    world.depth = lambda queue, now: 1
    setattr(world, lacking, lambda now: now < 200)
    with pytest.raises(WorkFailed, match=f"Gave up after 120 s.*{why}"):
        world.run(alone(1))
    assert 319 < world.now < 321


def test_requests_are_counted_as_they_are_made_and_once():
    world = tries([beats(1, (3, 1)), beats(2, (3, 1)), ends(3, TO_STORE, (5, 2)), stored(5)])
    tally = world.run(alone(1))
    assert list(dict.fromkeys((t.requests, t.saved) for _, t, _ in world.ticks)) == [
        (0, 0),
        (3, 1),
        (5, 2),
    ]
    assert (tally.requests, tally.saved) == (5, 2)


def test_a_job_that_ends_before_any_heartbeat_has_its_requests_counted():
    tally = tries([ends(1, DONE, (3, 1))]).run(alone(2))
    assert (tally.requests, tally.saved) == (6, 2)


def test_neither_a_long_pause_nor_slow_storing_counts_towards_giving_up():
    busy = JobOutcome("busy", transient=True, retry_after_s=300)
    world = tries([ends(1, busy)], [ends(1, TO_STORE), stored(400)])
    world.depth = lambda queue, now: 1
    world.redis_is_up = lambda now: not (250 < now < 260 or 350 < now < 360 or 600 < now < 610)
    assert world.run(alone(1)).done == 1
