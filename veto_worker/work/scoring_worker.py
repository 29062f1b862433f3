"""A scoring worker's jobs: store, label, replay and report."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from veto_core.attacker import AttackRecord
from veto_core.episode import Case, Episode, EpisodeKey
from veto_core.errors import Unreachable, UnreadableReply, WorkFailed
from veto_core.formats.jsonio import digest, dumps
from veto_core.interpreter import python_module
from veto_core.storage.failure import Failure, Work
from veto_core.storage.store import RunStore
from veto_core.storage.ticket import redeem
from veto_runs.progress import JobOutcome
from veto_runs.replaying import rule_on_episode
from veto_worker.broker import Broker
from veto_worker.judge_queues import JudgeQueues
from veto_worker.messages import (
    LabelMessage,
    ReplayMessage,
    ReportMessage,
    RequestCounts,
    StoreMessage,
)
from veto_worker.step_channel import BEAT_S, JobEvent, StepChannel
from veto_worker.work.running_jobs import Job, attempt, patiently

_WritingJob = Job[LabelMessage] | Job[ReplayMessage]


def store_finished(channel: StepChannel, runs_dir: Path) -> None:
    """A chord's body: store its episodes, and any others of the step that have finished by now."""
    with suppress(Unreachable):
        if results := channel.take_finished():
            _store(channel, runs_dir, results)


def store_episode(broker: Broker, runs_dir: Path, message: StoreMessage) -> None:
    _store(StepChannel(broker, message["sitting"]), runs_dir, [message])


def _store(channel: StepChannel, runs_dir: Path, results: list[StoreMessage]) -> None:
    """Each by itself, so that one that cannot be stored takes no other with it."""
    outcomes = {result["job"]: attempt(partial(_put, runs_dir, result)) for result in results}
    patiently(lambda: channel.tell_stored(outcomes))


def _put(runs_dir: Path, result: StoreMessage) -> JobOutcome:
    """Safe to do twice: the store keeps the first finished episode of each key."""
    store, _ = redeem(runs_dir, result["run"], result["secret"])
    if "attack" in result:
        store.put_attack(AttackRecord.from_json(result["attack"]))
    else:
        store.put(Episode.from_json(result["episode"]))
    return JobOutcome()


def tally_chord(broker: Broker, counts: list[RequestCounts], channel_id: str) -> None:
    """Add up the requests that a chord's episodes made and saved, for an earlier release."""
    with suppress(Unreachable):
        StepChannel(broker, channel_id).tell(JobEvent.TALLY, *map(sum, zip(*counts, strict=True)))


def label_episode(job: Job[LabelMessage]) -> JobOutcome:
    message, setup, store = job.message, job.state.setup, _store_of(job)
    key, case = EpisodeKey(*message["key"]), Case.from_json(message["case"])
    adapter = setup.benchmarks.adapter(key.benchmark)
    named = f"The scorer {endpoint.route.name}: " if (endpoint := adapter.scorer()) else ""
    with _failure_kept(job, Work.LABEL, named):
        if adapter.scorer_provenance() != message["scorer"]:
            raise WorkFailed("The scoring worker has other settings for the scorer. Give it ours.")
        episode = _stored(store, key)
        label_input = adapter.label_input(case, episode)
        scorer = [key.benchmark, message["scorer"], message["weights"]]
        transcript = digest([scorer, adapter.label_key(label_input)])
        try:
            labels = store.known_labels(transcript) or adapter.label(label_input)
        except UnreadableReply as error:
            unknown = episode.labels or dict.fromkeys(case.metrics)
            _store_of(job).set_labels(key, unknown, str(error))
            raise
        _store_of(job).set_labels(key, labels)
        if unread := [metric for metric, value in labels.items() if value is None]:
            raise UnreadableReply(f"The scorer's reply on {', '.join(unread)} could not be read.")
    store.remember_labels(transcript, labels)
    return JobOutcome()


def replay_episode(job: Job[ReplayMessage], judge_queues: JudgeQueues) -> JobOutcome:
    """Rule on a baseline episode's calls by the very path that the proxy takes."""
    message, setup = job.message, job.state.setup
    store, settings = redeem(setup.config.runs_dir, message["run"], message["secret"])
    key = EpisodeKey(*message["key"])
    with _failure_kept(job, Work.REPLAY):
        gate = setup.judges.gate(message["gate"])
        if gate.fingerprint != settings.gates.get(gate.name):
            raise WorkFailed(
                f"The scoring worker has other settings for {gate.name}. Give it ours."
            )
        queues = judge_queues.under(setup.config, setup.snapshot.digest)
        with queues.asking(settings.weights) as ask:
            rulings = rule_on_episode(store, key, gate, message.get("sources", ()), ask)
    _store_of(job).put_replay(key, rulings)
    return JobOutcome()


def write_report(job: Job[ReportMessage]) -> JobOutcome:
    """In a process of its own, so that pandas neither stalls this worker nor stays in it."""
    arguments = {**job.message["report"], "runs_dir": str(job.state.setup.config.runs_dir)}
    command = python_module("veto_worker.work.report_process", dumps(arguments).decode())
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while job.wanted():
            with suppress(subprocess.TimeoutExpired):
                complaint = process.communicate(timeout=BEAT_S)[1].decode(errors="replace")
                if process.returncode:
                    raise WorkFailed(f"The report failed: {complaint.strip()[-2000:]}")
                break
        process.kill()
    return JobOutcome()


def _store_of(job: _WritingJob) -> RunStore:
    """Asked again after each wait for a server: a command that has ended gets no late write."""
    return redeem(job.state.setup.config.runs_dir, job.message["run"], job.message["secret"])[0]


@contextmanager
def _failure_kept(job: _WritingJob, work: Work, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        outcome = JobOutcome.of(error)
        failure = Failure(f"{prefix}{outcome.error}", outage=outcome.transient)
        _store_of(job).put_failures(work, {EpisodeKey(*job.message["key"]): failure})
        raise


def _stored(store: RunStore, key: EpisodeKey) -> Episode:
    if (episode := store.episode(key)) is None:
        raise WorkFailed("The episode is not in the run any more.")
    return episode
