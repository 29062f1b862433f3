"""`vetobench train`: weights for an `intent` judge."""

from pathlib import Path
from typing import Any

import click

from veto_cli.options import FILE, ListOptions, config_option


@click.command(cls=ListOptions)
@config_option
@click.option(
    "-e",
    "--experiment",
    "experiment_files",
    type=FILE,
    multiple=True,
    metavar="FILE...",
    help="Learn from the labelled baseline calls of these runs.",
)
@click.option(
    "--suite", "suites", type=FILE, multiple=True, metavar="FILE...", help="And from call suites."
)
@click.option("--part", type=click.Choice(["dev", "test"]), help="Only this part of the split.")
@click.option(
    "--good-work",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.9,
    show_default=True,
    help="The share of good episodes that the threshold leaves alone.",
)
@click.option(
    "--encoder",
    metavar="FOLDER",
    help="An ONNX encoder's folder, or OWNER/NAME@REVISION on the hub. Default: the shipped one.",
)
@click.option("--out", type=FILE, required=True, metavar="FILE", help="A .json file.")
@click.option("--force", is_flag=True, help="Replace a different file.")
def command(experiment_files: tuple[Path, ...], suites: tuple[Path, ...], **options: Any) -> None:
    """Train weights for an `intent` judge on labelled calls."""
    from veto_cli.training import write_trained

    write_trained(experiment_files, suites, **options)
