from typing import Any

import click

from veto_cli.options import ListOptions, filter_options


@click.command(cls=ListOptions)
@filter_options
@click.option("--redo", is_flag=True, help="Discard today's rulings, and ask the judges anew.")
def command(redo: bool, **selection: Any) -> None:
    """Have every gate rule, offline, on the baseline's calls.

    After an edit of a gate, its earlier rulings are kept as GATE@N. Only what is new is asked,
    and the last lines say what the edit fixed and what it broke.
    """
    from veto_cli.conduct import conduct_here, load_plan
    from veto_worker.steps.conduct import RunStep

    conduct_here(load_plan(**selection), [RunStep.REPLAY], redo=redo)
