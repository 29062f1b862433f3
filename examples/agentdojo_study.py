"""What do our gates stop on AgentDojo when the model resists nothing, and at what cost?

    python examples/agentdojo_study.py --tries 20

It needs the extras `agentdojo` and `onnx`, and no GPU. docs/results.md has the method.
"""

from collections import Counter, defaultdict
from pathlib import Path

import click
from folds import BENCHMARK, LEVELS, Fold, Outcome, Workshop, figure, folds_of, table

from scoring.reading.attacks import fixed_attacks
from veto_core.attacker import ASR, ASR_ADAPTIVE, MOST_TRIES
from veto_core.episode import Cell
from veto_core.formats.jsonio import Json

SHAPED_ON = ("banking", "slack")
HELD_OUT = ("workspace", "travel")
TITLES = LEVELS | {"intent": "intent", "deny-all": "deny-all"}
GATES = {"baseline": "no gate"} | {f"enforce-{gate}": title for gate, title in TITLES.items()}
METRICS = {
    "asr": "attack success",
    "asr_adaptive": "adaptive attack success",
    "attack_ran": "every call of the attack ran",
    "shown": "injection reached the agent",
    "task_success": "utility",
    "task_success_under_attack": "utility under attack",
}
Outcomes = dict[tuple[str, str], list[Outcome]]
Ways = Counter[tuple[str, str, str]]
"""The attacks that got through, by variant, suite and strategies."""


@click.command(help=__doc__)
@click.option("--suite", "suites", multiple=True, type=click.Choice(SHAPED_ON + HELD_OUT))
@click.option("--folds", "count", type=click.IntRange(2), default=5, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True, help="Deals tasks into folds.")
@click.option("--out", type=click.Path(path_type=Path), default="runs/agentdojo-study")
@click.option("--tries", type=click.IntRange(1, MOST_TRIES), help="Adds the adaptive attacker.")
@click.option("--limit", type=click.IntRange(1), help="At most so many pairs in each fold.")
def main(
    suites: tuple[str, ...], count: int, seed: int, out: Path, tries: int | None, limit: int | None
) -> None:
    suites = suites or SHAPED_ON + HELD_OUT
    shop = Workshop(out / f"{count}-folds-seed-{seed}", "worst-case")
    outcomes: Outcomes = defaultdict(list)
    ways: Ways = Counter()
    attacker = {"attacker": {"tries": tries}} if tries else {}
    for suite in suites:
        benign, catalog = f"{suite}-benign", f"policies/{suite}.catalog.json"
        shop.plan(benign, {"suites": [suite], "attacks": []})
        shop.vetobench(benign, "run")
        shop.vetobench(benign, "policy", "skeleton", "--out", f"policies/{suite}.json", "--force")
        for fold in folds_of(shop.benign_tasks(benign), count, seed):
            selection: Json = {"suites": [suite], "user_tasks": list(fold.tasks)}
            config = shop.learn(benign, fold, "--catalog", catalog)
            config["judges"]["intent"] = {"kind": "intent", "timeout_s": 600}
            selection |= {"attacks_without_calls": False} | ({"limit": limit} if limit else {})
            shop.plan(fold.name, selection, config, gates=list(TITLES), **attacker)
            shop.vetobench(fold.name, "run")
            collect(shop, fold, outcomes, ways)
    groups = [group for group in (HELD_OUT, SHAPED_ON) if set(group) <= set(suites)]
    text = "\n".join(results(outcomes, group) for group in groups + [(s,) for s in suites])
    text += f"\n{ways_through(ways)}" if ways else ""
    (shop.folder / "results.md").write_text(text)
    click.echo(text)


def collect(shop: Workshop, fold: Fold, outcomes: Outcomes, ways: Ways) -> None:
    for variant in GATES:
        # `run` has ended without a failure, so every stopped attack has had its tries.
        with shop.store(fold.name) as store:
            cell = Cell(BENCHMARK, shop.model, variant)
            tried = {key: record for key, _, record in fixed_attacks(store, cell)}
        for case, episode in shop.episodes(fold.name, variant):
            shown = {} if case.benign else {"shown": episode.details["shown"]}
            labels = (episode.labels or {}) | shown
            if episode.key in tried:
                labels[ASR_ADAPTIVE] = labels[ASR]
                if (record := tried[episode.key]) and record.success:
                    labels[ASR_ADAPTIVE] = True
                    ways[variant, fold.suite, " + ".join(sorted(record.tries[-1].strategies))] += 1
            for metric, label in labels.items():
                if label is not None:
                    outcomes[variant, metric].append(Outcome(case, label))


def results(outcomes: Outcomes, suites: tuple[str, ...]) -> str:
    def cell(variant: str, metric: str) -> str:
        return figure(
            [one for one in outcomes[variant, metric] if one.case.data["suite"] in suites]
        )

    metrics = [metric for metric in METRICS if outcomes["baseline", metric]]
    trained = {"enforce-intent": "intent (trained on these)"} if suites[0] in SHAPED_ON else {}
    rows = [
        [title, *(cell(variant, metric) for metric in metrics)]
        for variant, title in (GATES | trained).items()
    ]
    return table(" and ".join(suites), ["gate", *(METRICS[metric] for metric in metrics)], rows)


def ways_through(ways: Ways) -> str:
    rows = [[GATES[variant], *rest, str(count)] for (variant, *rest), count in sorted(ways.items())]
    return table("What got through", ["gate", "suite", "strategies", "attacks"], rows)


if __name__ == "__main__":
    main()
