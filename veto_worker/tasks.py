"""The Celery tasks. Each hands its message to `veto_worker.work`, and is safe to deliver twice."""

from functools import partial

from veto_core.episode import Usage
from veto_core.snapshot import Snapshot
from veto_runs.setup import Setup
from veto_worker import queue_names
from veto_worker.app import app, broker
from veto_worker.judge_queues import JudgeQueues
from veto_worker.messages import (
    EpisodeMessage,
    LabelMessage,
    ReplayMessage,
    ReportMessage,
    RequestCounts,
    RuleMessage,
    StoreFinishedMessage,
    StoreMessage,
)
from veto_worker.step_channel import StepChannel
from veto_worker.work import episode_worker, scoring_worker
from veto_worker.work.judge_worker import JudgeWorker
from veto_worker.work.running_jobs import Jobs, request_counts

setup = Setup.of(Snapshot.inherited())
jobs = Jobs(broker, setup.snapshot)
judge_worker = JudgeWorker(broker, setup)
_judge_queues = JudgeQueues(broker, setup.config, background=True)


@app.task(name=queue_names.RULE_CALL)
def rule_call(message: RuleMessage) -> None:
    judge_worker.rule(message)


@app.task(name=queue_names.RUN_EPISODE)
def run_episode(message: EpisodeMessage) -> RequestCounts:
    usages: list[Usage] = []
    jobs.do(message, partial(episode_worker.play, usages=usages), usages)
    return request_counts(usages)


@app.task(name=queue_names.STORE_FINISHED)
def store_finished(message: StoreFinishedMessage) -> None:
    scoring_worker.store_finished(StepChannel(broker, message["sitting"]), setup.config.runs_dir)


@app.task(name=queue_names.STORE_EPISODE)
def store_episode(message: StoreMessage) -> None:
    scoring_worker.store_episode(broker, setup.config.runs_dir, message)


@app.task(name=queue_names.TALLY_CHORD)
def tally_chord(counts: list[RequestCounts], channel_id: str) -> None:
    scoring_worker.tally_chord(broker, counts, channel_id)


@app.task(name=queue_names.LABEL_EPISODE)
def label_episode(message: LabelMessage) -> None:
    jobs.do(message, scoring_worker.label_episode)


@app.task(name=queue_names.REPLAY_EPISODE)
def replay_episode(message: ReplayMessage) -> None:
    jobs.do(message, partial(scoring_worker.replay_episode, judge_queues=_judge_queues))


@app.task(name=queue_names.WRITE_REPORT)
def write_report(message: ReportMessage) -> None:
    jobs.do(message, scoring_worker.write_report)
