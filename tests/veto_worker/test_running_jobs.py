"""What a worker does with a job, by what its coordinator wants."""

from types import SimpleNamespace

import pytest

from veto_runs.progress import JobOutcome
from veto_worker.step_channel import JobEvent, StepChannel
from veto_worker.work import running_jobs
from veto_worker.work.running_jobs import Jobs


@pytest.fixture
def step(monkeypatch):
    step = SimpleNamespace(now=100.0, wanted=set(), asked=[], handed_in=[], jobs=Jobs(None))

    def wanted(_, jobs):
        step.asked += jobs
        return [job in step.wanted for job in jobs]

    monkeypatch.setattr(running_jobs, "time", SimpleNamespace(monotonic=lambda: step.now))
    monkeypatch.setattr(StepChannel, "wanted", wanted)
    monkeypatch.setattr(StepChannel, "hand_in", lambda _, *parts: step.handed_in.append(parts))
    return step


def do(step, job_id, meanwhile=lambda: None):
    def work(job):
        meanwhile()
        job.results.append(job_id.encode())
        return JobOutcome()

    step.jobs.do({"sitting": "step", "job": job_id}, work)


def test_only_the_jobs_right_behind_a_wanted_one_start_without_asking(step):
    step.wanted = {"wanted", "behind"}
    for job_id, after_s in {"stale": 0, "old": 0, "wanted": 0, "behind": 0.2, "late": 0.2}.items():
        step.now += after_s
        do(step, job_id)
    assert step.asked == ["stale", "old", "wanted", "late"]
    assert [results for results, _ in step.handed_in] == [[b"wanted"], [b"behind"]]
    assert [events[0][:2] for _, events in step.handed_in] == [
        [JobEvent.ENDED, "wanted"],
        [JobEvent.ENDED, "behind"],
    ]


def test_a_job_that_is_wanted_no_more_still_hands_in_what_it_finished(step):
    def give_it_up():
        step.wanted.clear()
        step.jobs.beat()
        step.jobs.beat()

    step.wanted = {"1"}
    do(step, "1", give_it_up)
    assert step.handed_in[-1] == ([b"1"], [])
