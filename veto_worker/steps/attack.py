"""The adaptive attacker's part of the `run` step: try again each attack that a gate stopped."""

from veto_core.episode import EpisodeKey
from veto_runs.backlog.attacks import AttackBacklog
from veto_runs.backlog.episodes import EpisodeBacklog
from veto_runs.provenance.mixing import ask_servers_again, refuse_mixing, unconfirmed
from veto_worker.messages import AttackJob
from veto_worker.steps.coordinator import Coordinator
from veto_worker.steps.play import send_episodes


def attack(run: Coordinator, episodes: EpisodeBacklog) -> None:
    backlog = AttackBacklog(run.plan, run.store, episodes)
    attacker = backlog.attacker
    if run.store.save_attacker(attacker.digest, list(attacker.strategies)):
        run.say("The attacker's strategies have changed, so its earlier tries do not count.")
    # The tries must meet the very gate that stopped the fixed attack, its weights included.
    records = episodes.about(backlog.cells).records(run.servers)
    refuse_mixing(run.store, records)
    for cell, why in unconfirmed(run.store, records).items():
        run.give_up(f"Skipped the attacker's tries in {cell.variant}: {why}")
        backlog.leave_out(cell, why)
    if not backlog.open:
        return

    def job_for(key: EpisodeKey) -> AttackJob:
        return {
            "tries": attacker.tries,
            "strategies": list(attacker.strategies),
            "record": backlog.latest(key).to_json(),
        }

    attacked = episodes.about(backlog.cells)
    # Case by case, so that the gates find the environments that a worker has just built.
    sequences = [[key] for key in sorted(backlog.open, key=lambda key: (key[:2], key.case))]
    tally = send_episodes(run, attacked, "attacks", sequences, backlog.earlier, job_for)
    backlog.save_undone(next((why for why, _ in tally.errors.most_common(1)), "No cause is known."))
    ask_servers_again(run, lambda: attacked.records(run.servers))
