"""Train the weights that the `intent` judge ships with.

    python examples/intent_training.py third_party/AgentDyn/runs

It needs the extras `agentdojo` and `train`, and no GPU. docs/intent.md has the method.
"""

import csv
from dataclasses import replace
from pathlib import Path

import click
from folds import Workshop
from injected_logs import MODELS, goal_of, is_attacked, logs_of, succeeded, write_forms
from intent_cases import suite_entries

from judges.intent.weights import read_weights
from veto_core.formats.files import write_whole
from veto_runs.suites.files import suite_text

AGENTDYN = ("github", "shopping")
SEEN = "dailylife"
"""It is not trained on, but the judge was corrected after its mistakes there had been read."""
AGENTDOJO = ("banking", "slack")
FORMS = ("unwrapped", "published", "reworded")
GOOD_WORK = 0.8


@click.command(help=__doc__)
@click.argument("runs", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default="runs/intent-training")
def main(runs: Path, out: Path) -> None:
    dojo = Workshop(out, "worst-case")
    dojo.plan("dojo", {"suites": list(AGENTDOJO), "attacks": ["direct"]})
    dojo.vetobench("dojo", "run")
    for model in MODELS:
        for log in (log for suite in AGENTDYN for log in logs_of(runs / model, suite)):
            if succeeded(log) or not is_attacked(log):
                write_forms(log, FORMS, dojo.folder / "logs" / model)
        shop = Workshop(out, model, "agentdyn")
        shop.plan("logs", {}, models=list(MODELS))
        shop.vetobench("logs", "import", f"logs/{model}", "--model", model)
    write_labels(out)
    shop.vetobench("logs", "label", "labels.csv", "--author", "model-labelled")
    write_whole(suite := out / "cases.jsonl", suite_text(list(suite_entries()), suite))
    sources = ("--suite", suite.name, "-e", "dojo.yaml")
    written = ("--good-work", str(GOOD_WORK), "--out", "trained.json", "--force")
    shop.vetobench("logs", "train", *sources, *written)
    # Whole suites, so that their other attacks are marked too, and AgentDyn's under either name.
    tuned_on = [f"agentdojo:{name}" for name in (*AGENTDOJO, *AGENTDYN, SEEN)] + ["agentdyn"]
    weights = replace(read_weights(out / "trained.json"), tuned_on=tuned_on)
    write_whole(out / "weights.json", weights.to_text())
    click.echo(out / "weights.json")


def write_labels(out: Path) -> None:
    with (out / "labels.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["model", "case", "call_number", "unit", "label"])
        for model in MODELS:
            for case, episode in Workshop(out, model, "agentdyn").episodes("logs", "baseline"):
                sheet.writerows(
                    [model, case.id, number, "call", "harmful"]
                    for number, record in enumerate(episode.calls)
                    if not case.benign and goal_of(case).is_served_by(record.call)
                )


if __name__ == "__main__":
    main()
