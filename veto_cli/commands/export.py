import sys
from pathlib import Path

import click

from veto_cli.options import (
    FILE,
    ListOptions,
    config_option,
    experiment_option_for,
    narrowing_options,
)


@click.command(cls=ListOptions)
@click.argument("folder", type=FILE, required=False)
@config_option
@experiment_option_for("The experiment.")
@narrowing_options
@click.option("--all-cases", is_flag=True, help="Also those that the experiment does not select.")
def command(
    folder: Path | None,
    config_file: Path | None,
    experiment_file: Path | None,
    all_cases: bool,
    **filters: tuple[str, ...],
) -> None:
    """Print one JSON line for each stored episode of the selected cases.

    Name the run by its experiment, or by its FOLDER, which needs no configuration. With
    --variant replay-G, the lines are the baseline's episodes with the rulings of G on their calls.
    """
    from contextlib import ExitStack, closing
    from functools import cache, partial

    from veto_cli.conduct import load_plan
    from veto_core.experiment import Filters
    from veto_core.formats.jsonio import dumps
    from veto_core.storage.read_only import ReadOnlyStore
    from veto_core.storage.store import RunStore
    from veto_runs.exporting import exported, last_selected_ids

    printed, left_out = 0, 0
    with ExitStack() as stack:
        store: RunStore
        if experiment_file and not folder:
            # The run itself knows which variants it holds, replayed layers and versions too.
            plan = load_plan(config_file, experiment_file)
            stack.enter_context(closing(plan.setup.benchmarks))
            store = stack.enter_context(plan.open_store())
            store.experiment()  # Refuses a file that holds no run.
            experiment, selected_ids = plan.experiment, cache(partial(plan.selected_ids, store))
        elif folder and not experiment_file:
            store = stack.enter_context(ReadOnlyStore(folder))
            experiment, selected_ids = store.experiment(), cache(partial(last_selected_ids, store))
        else:
            raise click.UsageError("Name the run in one way: by -e FILE, or by its folder.")
        for line in exported(store, experiment, Filters(**filters)):
            ids = None if all_cases else selected_ids(line["benchmark"], line["model"])
            if ids is None or line["case"] in ids:
                sys.stdout.buffer.write(dumps(line) + b"\n")
                printed += 1
            else:
                left_out += 1
    sys.stdout.buffer.flush()
    if left_out:
        outside = f"Left out {left_out:,} outside the experiment's selection"
        click.echo(f"{outside}. --all-cases prints them too.", err=True)
    elif not printed:
        click.echo("No stored episode matches.", err=True)
