"""The `run` step: play every episode that is not stored yet."""

from collections.abc import Callable, Iterable
from itertools import product

from veto_core.episode import EpisodeKey
from veto_core.formats.jsonio import digest
from veto_core.storage.failure import Work
from veto_runs.backlog.episodes import EpisodeBacklog
from veto_runs.failures import save_undone
from veto_runs.ordering import JobSequence
from veto_runs.progress import Tally
from veto_runs.provenance.mixing import ask_servers_again
from veto_worker.messages import AttackJob, EpisodeMessage, JobHeader, OptionalAttack
from veto_worker.queue_names import EPISODES, SCORING, judge_queue
from veto_worker.steps.coordinator import Coordinator
from veto_worker.steps.senders import ChordSender


def prepare_to_play(run: Coordinator, backlog: EpisodeBacklog) -> None:
    """The last point at which a run can be refused."""
    if backlog.open_cells and run.services.joined:
        backlog.refuse_stale_proxy(run.services.proxy_url)
    backlog.begin(run)


def play(run: Coordinator, backlog: EpisodeBacklog) -> None:
    plan = run.plan
    for model, benchmark in product(plan.experiment.models, plan.experiment.benchmarks):
        if plan.setup.benchmarks.adapter(benchmark).imported_only:
            continue
        if model not in plan.setup.config.routes and not plan.scripted(benchmark, model):
            run.say(f"{model} has no route, so it is not run on {benchmark}.")
    if backlog.open_cells:
        tally = send_episodes(run, backlog, "episodes", backlog.sequences(), backlog.earlier)
        undone = (key for cell in backlog.open_cells for key in plan.unfinished(run.store, cell))
        save_undone(run.store, Work.EPISODE, undone, tally)
        ask_servers_again(run, lambda: backlog.records(run.servers))
    elif backlog.cells and backlog.earlier == backlog.total:
        run.say(f"All {backlog.total:,} episodes are stored already.")


def send_episodes(
    run: Coordinator,
    backlog: EpisodeBacklog,
    step: str,
    sequences: Iterable[JobSequence],
    earlier: int,
    attack_for: Callable[[EpisodeKey], AttackJob] | None = None,
) -> Tally:
    """Play in the backlog's open cells. With `attack_for`, the jobs are the attacker's."""
    plan, store, settings = run.plan, run.store, backlog.ticket_settings(run.servers)
    judge_queues = [judge_queue(layer) for layer in backlog.layers() if layer.judge.queue]
    broker = run.services.broker({EPISODES, SCORING, *judge_queues}, proxy=True)
    proxy_url, timeout_s = run.services.proxy_url, backlog.request_timeout_s()
    cases = {(name, case.id): case for name, own in backlog.cases.items() for case in own}
    digests = {name: digest(version) for name, version in backlog.benchmark_versions.items()}

    def message_for(key: EpisodeKey, header: JobHeader, attempt: int) -> EpisodeMessage:
        job: OptionalAttack = {"attack": attack_for(key)} if attack_for else {}
        return {
            **header,
            **access,
            **job,
            "attempt": attempt,
            "case": cases[key.benchmark, key.case].to_json(),
            "selection": plan.experiment.benchmarks[key.benchmark],
            "benchmark_digest": digests[key.benchmark],
            "seed": plan.experiment.seed,
            "proxy_url": proxy_url,
            "timeout_s": timeout_s,
            "gathered": True,
        }

    with run.ticket(settings) as access:
        return run.dispatch(
            step,
            broker,
            lambda common: ChordSender(broker, store, common, message_for),
            sequences,
            proven=filter(store.has_results, backlog.open_cells),
            earlier=earlier,
        )
