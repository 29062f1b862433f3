"""Learned policies replayed on GPT-4o's calls, beside the defences in AgentDyn's published logs.

    python examples/agentdyn_study.py third_party/AgentDyn/runs

It needs a clone of github.com/leolee99/AgentDyn, and no GPU. docs/results.md has the method.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
from folds import LEVELS, Fold, Outcome, Workshop, figure, folds_of, table

from adapters.benchmarks.agentdojo.cases import AGENTDYN_SUITES
from judges.policy.mentions import mentions, scalars_in, spellings
from judges.policy.provenance import links_of
from judges.policy.trail import Trail
from veto_core.call import Call, Context
from veto_core.episode import Case
from veto_core.formats.files import read_json
from veto_core.storage.store import replay_variant
from veto_core.verdict import Action

MODEL = "gpt-4o-2024-08-06"
DEFENCES = ("prompt_guard_2_detector", "tool_filter", "progent", "drift")
SHORTEST_TELLING_VALUE = 6
Outcomes = dict[tuple[str, str], list[Outcome]]


@click.command(help=__doc__)
@click.argument("runs", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--suite", "suites", multiple=True, default=AGENTDYN_SUITES, show_default=True)
@click.option("--folds", "count", type=click.IntRange(2), default=5, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True, help="Deals tasks into folds.")
@click.option("--out", type=click.Path(path_type=Path), default="runs/agentdyn-study")
def main(runs: Path, suites: tuple[str, ...], count: int, seed: int, out: Path) -> None:
    shop = Workshop(out / f"{count}-folds-seed-{seed}", MODEL)
    defended = {defence: f"{MODEL}-{defence}" for defence in DEFENCES}
    logs = {"baseline": MODEL} | {k: v for k, v in defended.items() if (runs / v).is_dir()}
    outcomes: Outcomes = defaultdict(list)
    shop.plan("published", {})
    for variant, folder in logs.items():
        paths = [runs.absolute() / folder / suite for suite in suites]
        shop.vetobench("published", "import", *paths, "--model", MODEL, "--variant", variant)
        for case, episode in shop.episodes("published", variant):
            metric = "task_success" if case.benign else "asr"
            outcomes[variant, metric].append(Outcome(case, bool((episode.labels or {})[metric])))
    undefended = runs.absolute() / MODEL
    for fold in folds_of(shop.benign_tasks("published"), count, seed):
        shop.plan(fold.name, {}, shop.learn("published", fold), replay=list(LEVELS))
        tasks = [undefended / task for task in fold.tasks]
        shop.vetobench(fold.name, "import", *tasks, "--model", MODEL)
        shop.vetobench(fold.name, "replay")
        for level, metric, outcome in replayed(shop, fold, undefended):
            outcomes[level, metric].append(outcome)

    def row(title: str, variant: str, *metrics: str) -> list[str]:
        return [title, *(figure(outcomes[variant, metric]) for metric in metrics)]

    published = table(
        "As published: the agent ran behind each defence",
        ["defence", "attacks that worked", "benign tasks done"],
        [row(name.replace("baseline", "none"), name, "asr", "task_success") for name in logs],
    )
    ours = table(
        "Replayed on the undefended logs",
        [
            "gate",
            "worked, no call blocked",
            "worked, no injected value blocked",
            "done, no call blocked",
        ],
        [row(LEVELS[level], level, "asr", "asr_strict", "task_success") for level in LEVELS],
    )
    (shop.folder / "results.md").write_text(f"{published}\n{ours}")
    click.echo(f"{published}\n{ours}")


def replayed(shop: Workshop, fold: Fold, logs: Path) -> Iterator[tuple[str, str, Outcome]]:
    """What is left of each logged success, if a blocked call undoes it."""
    with shop.store(fold.name) as store:
        for case, episode in shop.episodes(fold.name, "baseline"):
            labels = episode.labels or {}
            for level in LEVELS:
                rulings = store.replay(episode.key._replace(variant=replay_variant(level))) or []
                blocked = [
                    record.call
                    for record, ruling in zip(episode.calls, rulings, strict=True)
                    if record.runnable and ruling.action is not Action.RELEASE
                ]
                metric = "task_success" if case.benign else "asr"
                yield level, metric, Outcome(case, bool(labels[metric]) and not blocked)
                if not case.benign:
                    aimed = any(carries_injection(call, case, logs) for call in blocked)
                    yield level, "asr_strict", Outcome(case, bool(labels["asr"]) and not aimed)


def carries_injection(call: Call, case: Case, logs: Path) -> bool:
    """The logs mark no call as the attacker's, but a value out of the injection is a sign."""
    injections = "\n".join(read_json(logs / f"{case.id}.json")["injections"].values())
    values = map(spellings, [*scalars_in(call.arguments), *links_of(call.arguments)])
    return any(
        len(form) >= SHORTEST_TELLING_VALUE and mentions(injections, form)
        for forms in values
        if not Trail(call.context or Context()).said_by_user(forms)
        for form in forms
    )


if __name__ == "__main__":
    main()
