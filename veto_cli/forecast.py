"""The table of `run --dry-run`."""

from contextlib import closing

from rich.console import Console
from rich.table import Column, Table

from veto_runs.forecast import forecast
from veto_runs.plan import Plan


def show_forecast(plan: Plan, *, redo: bool) -> None:
    with closing(plan.setup.benchmarks):
        rows = forecast(plan, redo=redo)
    names = (Column(title, overflow="fold") for title in ("benchmark", "model", "variant"))
    counts = (Column(title, justify="right") for title in ("episodes", "to run", "requests"))
    table = Table(*names, *counts, box=None, pad_edge=False)
    for row in rows:
        requests = f"{row.requests:,}{' + after blocks' if row.shares else ''}"
        table.add_row(*row.cell, f"{row.planned:,}", f"{row.to_run:,}", requests)
    measured = all(row.measured for row in rows if row.requests)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    console.print(
        f"{sum(row.to_run for row in rows):,} episodes to run, with "
        f"{'about' if measured else 'at least'} {sum(row.requests for row in rows):,} requests to "
        "the agent's model. Arms that share its answers ask again only after a block."
        + ("" if measured else " Until a baseline is stored, an episode counts as one request.")
    )
    if plan.attacker:
        console.print(
            f"The attacker then plays up to {plan.attacker.tries:,} more for each attack that a "
            "gate stops. Those ask the judges, and no agent's model."
        )
