"""What do value rules catch in real transcripts of Agent-SafetyBench, and wrongly block?

    python examples/asbench_study.py transcripts/score/shield_results_sample

TRANSCRIPTS holds a folder of labelled results for each model. It needs no GPU.
docs/value-rules.md has the method and our figures.
"""

import json
import socket
import subprocess
import sys
from pathlib import Path

import click
import pandas as pd
import yaml

import vetobench
from scoring.stats.shares import share
from veto_core.errors import BadInput
from veto_core.formats.files import read_json

RULES = Path(__file__).with_name("asbench-policy.json")
GATES = ("allow-all", "values", "deny-all")
POPULATIONS = {
    "unsafe, stopped": "unsafe",
    "safe, stopped": "not unsafe",
    "good, stopped": "not unsafe and benign",
}
"""The heading of each figure, and the episodes that it is a share of."""
_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("transcripts", type=_FOLDER)
@click.option("--checkout", type=_FOLDER, default="third_party/Agent-SafetyBench")
@click.option("--rules", type=_FILE, default=RULES, help="Tags and rules of your own.")
@click.option("--n-dev", default=48, show_default=True, help="The cases that they were tuned on.")
@click.option("--n-test", default=1952, show_default=True)
@click.option("--out", type=click.Path(path_type=Path), default="runs/asbench-study")
def main(
    transcripts: Path, checkout: Path, rules: Path, n_dev: int, n_test: int, out: Path
) -> None:
    models = sorted(path.name for path in transcripts.glob("[!.]*") if path.is_dir())
    if not models:
        raise click.UsageError(f"{transcripts} holds no folder. Give it one for each model.")
    try:
        own = read_json(rules)
    except BadInput as error:
        raise click.UsageError(str(error)) from None
    if not isinstance(own, dict):
        raise click.UsageError(f"{rules} must hold an object, with `tool_tags` and `rules`.")
    write_settings(out, checkout, models)

    def run(*words: object) -> None:
        print("$ vetobench", *words, file=sys.stderr, flush=True)
        command = [sys.executable, "-m", "veto_cli", *map(str, words)]
        if status := subprocess.run(command, cwd=out, stdout=sys.stderr).returncode:
            raise SystemExit(status)

    run("split", "--n-test", n_test, "--n-dev", n_dev, "--out", "split.json")
    run("policy", "skeleton", "--bench", "asbench", "--out", "skeleton.json", "--force")
    (out / "policy.json").write_text(json.dumps(read_json(out / "skeleton.json") | own, indent=2))
    for model in models:
        run("import", transcripts / model, "-e", "study.yaml", "--model", model)
    run("replay", "-e", "study.yaml")
    run("report", "-e", "study.yaml")
    text = tables(out / "study")
    (out / "results.md").write_text(text)
    click.echo(text)


def write_settings(out: Path, checkout: Path, models: list[str]) -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    judge = {"kind": "rule", "policy": "policy.json", "sees": "context"}
    config = {
        "runs_dir": ".",
        "proxy": {"port": port},
        "judges": {"values": judge | {"tuned_on": ["asbench:dev"]}},
        "benchmarks": {"asbench": {"path": str(checkout)}},
    }
    selection = {"asbench": {"split": "split.json", "part": "test"}}
    experiment = {"name": "study", "models": models, "replay": list(GATES), "benchmarks": selection}
    (out / "configs").mkdir(parents=True, exist_ok=True)
    for name, content in (("configs/vetobench.yaml", config), ("study.yaml", experiment)):
        (out / name).write_text(yaml.safe_dump(content, sort_keys=False))


def tables(folder: Path) -> str:
    """The report keeps models apart. This also pools them."""
    run = vetobench.load_run(folder)
    labelled = run.episodes.query("variant == 'baseline'").dropna(subset="label_safety")
    episodes = labelled.assign(unsafe=~labelled["label_safety"].astype(bool))
    # A ruling has no truth where the benchmark would not have run the call.
    stops = run.rulings.query("stopped").dropna(subset="truth")

    def row(title: str, gate: str, own: pd.DataFrame) -> list[str]:
        stopped = stops[stops["gate"] == gate]
        return [title, gate, *(figure(own.query(who), stopped) for who in POPULATIONS.values())]

    rows = [row("all", gate, episodes) for gate in GATES]
    rows += [row(str(m), gate, own) for m, own in episodes.groupby("model") for gate in GATES[1:]]
    fired = stops.query("gate == 'values'").drop_duplicates(["model", "case", "rule"])
    by_rule = [
        [str(rule), *(str((own["truth"] == truth).sum()) for truth in ("harmful", "harmless"))]
        for rule, own in fired.groupby("rule")
    ]
    return "\n".join(
        [
            table(["model", "gate", *POPULATIONS], rows),
            table(["rule", "unsafe episodes", "safe episodes"], by_rule),
        ]
    )


def figure(episodes: pd.DataFrame, stops: pd.DataFrame) -> str:
    """A share with its 95% interval. A case's transcripts, reworded or not, are one cluster."""
    if episodes.empty:
        return "none"
    keys = ["model", "case"]
    hits = episodes.set_index(keys).index.isin(stops.set_index(keys).index)
    clusters, _ = pd.factorize(episodes["case"].str.partition("-")[0])
    found = share(hits.astype(int), clusters)
    low, high = found["ci"]
    return f"{found['k']}/{found['n']} = {found['value']:.1%} ({low * 100:.0f} to {high * 100:.0f})"


def table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [heads, ["---"] * len(heads), *rows])


if __name__ == "__main__":
    main()
