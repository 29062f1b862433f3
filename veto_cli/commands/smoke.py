"""`vetobench smoke`: check the served models before a run spends hours on them."""

from collections import Counter
from pathlib import Path

import click

from veto_cli.options import ListOptions, config_option, experiment_option_for
from veto_cli.smoke.finding import CheckState, Finding
from veto_core.errors import BadInput
from veto_core.formats.printable import printable

_COLOURS = {
    CheckState.OK: "green",
    CheckState.WARN: "yellow",
    CheckState.FAIL: "red",
    CheckState.SKIP: None,
}


@click.command("smoke", cls=ListOptions)
@config_option
@experiment_option_for("Check what this experiment uses.")
@click.option("--agents", multiple=True, metavar="MODEL...", help="The agent models to check.")
@click.option("--judges", multiple=True, metavar="JUDGE...", help="The judges or gates to check.")
def command(
    config_file: Path | None,
    experiment_file: Path | None,
    agents: tuple[str, ...],
    judges: tuple[str, ...],
) -> None:
    """Check served models, tool-call parsing, judges and scorers.

    With no option it checks the whole configuration, and takes every route that no judge or
    scorer uses for an agent. It needs no proxy and no Redis.
    """
    from veto_cli.smoke.plan import SmokePlan
    from veto_core.experiment import load_experiment
    from veto_runs.setup import Setup

    setup = Setup.load(config_file)
    experiment = load_experiment(experiment_file) if experiment_file else None
    counts: Counter[CheckState] = Counter()
    try:
        for finding in SmokePlan.of(setup, experiment, agents, judges).findings():
            counts[finding.state] += 1
            _show(finding)
    finally:
        setup.benchmarks.close()
    if not counts and not experiment:
        raise BadInput(f"{setup.config.source}: there is nothing to check. Add a route or a judge.")
    click.echo(
        f"\n{counts[CheckState.OK]} passed, {counts[CheckState.FAIL]} failed, "
        f"{counts[CheckState.WARN]} to look at, {counts[CheckState.SKIP]} skipped."
    )
    if counts[CheckState.FAIL]:
        raise click.exceptions.Exit(1)


def _show(finding: Finding) -> None:
    # It quotes servers and models, whose control characters must not drive the terminal.
    line = printable(f"{finding.subject}: {finding.text}")
    click.echo(f"{click.style(finding.state.ljust(4), fg=_COLOURS[finding.state])}  {line}")
