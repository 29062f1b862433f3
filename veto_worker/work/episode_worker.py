"""An episode worker's job: play an episode, or the attacker's tries, and have that stored."""

import os
from dataclasses import replace
from functools import lru_cache, partial

from adapters.attacker.registry import Attacker
from adapters.attacker.tries import play_tries
from adapters.base import Adapter, Transcript
from adapters.session import Session
from veto_core.attacker import AttackerSettings, AttackRecord
from veto_core.episode import Case, Episode, EpisodeKey, Shortfall, Status, Usage
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import digest, dumps
from veto_core.formats.validation import load
from veto_core.servers.http import Server
from veto_core.storage.ticket import Ticket
from veto_runs.progress import JobOutcome
from veto_worker.celery_setup import PROXY_URL_VARIABLE
from veto_worker.messages import AttackJob, EpisodeMessage, StoreMessage
from veto_worker.queue_names import SCORING, STORE_EPISODE
from veto_worker.work.running_jobs import Job, attempt, patiently


def play(job: Job[EpisodeMessage], usages: list[Usage]) -> JobOutcome:
    """A failed episode is stored too, with its reason. Its usage is added to `usages`."""
    message = job.message
    if "attack" in message:
        return _attack(job, message["attack"])
    key = EpisodeKey(*message["key"])
    session = _session(job, key)
    usages.append(session.usage)
    played: list[Transcript] = []

    def run() -> JobOutcome:
        adapter = _adapter(job, key.benchmark)
        session.scored_shortfalls = adapter.scored_shortfalls
        played.append(adapter.run(Case.from_json(message["case"]), session))
        return JobOutcome()

    outcome = attempt(run)
    transcript = played[0] if played else Transcript(session.last_messages)
    if transcript.out_of_turns:
        session.usage.count(Shortfall.OUT_OF_TURNS)
    episode = Episode(
        key,
        Status.DONE if played else Status.FAILED,
        message["attempt"],
        transcript.messages,
        session.calls,
        transcript.labels,
        outcome.error,
        session.usage,
        transcript.details,
    )
    if played or job.wanted():
        _have_stored(job, episode)
    return replace(outcome, to_be_stored=True)


def _attack(job: Job[EpisodeMessage], asked: AttackJob) -> JobOutcome:
    """The tries before one that fails are stored too, with its reason."""
    message, record = job.message, AttackRecord.from_json(asked["record"])

    def run() -> JobOutcome:
        nonlocal record
        attacker = _attacker(AttackerSettings(asked["tries"], tuple(asked["strategies"])))
        if attacker.digest != record.attacker:
            raise WorkFailed(
                f"The worker on {os.uname().nodename} has other code for the attacker's "
                "strategies. Give every machine the same, and restart the worker."
            )
        adapter, case = _adapter(job, record.key.benchmark), Case.from_json(message["case"])
        sessions = partial(_session, job)
        for latest in play_tries(attacker, adapter, case, record, sessions, message["attempt"]):
            record = latest
        return JobOutcome()

    outcome = attempt(run)
    if job.wanted():
        _have_stored(job, replace(record, error=outcome.error))
    return replace(outcome, to_be_stored=True)


_attacker = lru_cache(maxsize=8)(Attacker)


def _session(job: Job[EpisodeMessage], key: EpisodeKey) -> Session:
    message, config = job.message, job.state.setup.config
    url = os.environ.get(PROXY_URL_VARIABLE) or config.proxy.url or message["proxy_url"]
    return Session(
        _proxy(url, config.ca_bundle, message["timeout_s"]),
        message["run"],
        Ticket(message["secret"], key, message["attempt"]),
        message["seed"],
        job.wanted,
    )


def _have_stored(job: Job[EpisodeMessage], played: Episode | AttackRecord) -> None:
    message = job.message
    result: StoreMessage = {
        "run": message["run"],
        "secret": message["secret"],
        "sitting": message["sitting"],
        "job": message["job"],
    }
    if isinstance(played, Episode):
        result["episode"] = played.to_json()
    else:
        result["attack"] = played.to_json()
    if message.get("gathered"):
        job.results.append(dumps(result))
    else:
        patiently(lambda: job.state.broker.send(STORE_EPISODE, result, SCORING, played.key.shown))


def _adapter(job: Job[EpisodeMessage], benchmark: str) -> Adapter:
    """This machine's copy of the benchmark, provided that it equals the coordinator's."""
    adapter, digests = job.state.setup.benchmarks.adapter(benchmark), job.state.benchmark_digests
    if benchmark not in digests:
        selection = load(adapter.Selection(), job.message["selection"], "the experiment")
        digests[benchmark] = digest(adapter.provenance(selection))
    if digests[benchmark] != job.message["benchmark_digest"]:
        raise WorkFailed(
            f"The worker on {os.uname().nodename} has another version of {benchmark}, or other "
            "settings for it. Give every machine the same checkout and configuration."
        )
    return adapter


@lru_cache(maxsize=8)
def _proxy(url: str, ca_bundle: str | None, timeout_s: float) -> Server:
    # Its port changes from run to run, and most of its errors are the model's server's.
    title = "The proxy, or the model's server behind it,"
    return Server(
        url, key_env="VETOBENCH_TOKEN", ca_bundle=ca_bundle, timeout_s=timeout_s, title=title
    )
