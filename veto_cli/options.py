"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path)

config_option = click.option(
    "-c",
    "--config",
    "config_file",
    type=FILE,
    metavar="FILE",
    help="The configuration. Default: $VETOBENCH_CONFIG, else configs/vetobench.yaml.",
)
policy_option = click.option(
    "--policy",
    "policy_file",
    type=FILE,
    metavar="FILE",
    help="A policy file as the gate, in place of a configuration.",
)


def experiment_option_for(text: str, *, required: bool = False) -> Callable[[Command], Command]:
    """`-e`, with a help text that says what the command does with the experiment."""
    names = "-e", "--experiment", "experiment_file"
    return click.option(*names, type=FILE, metavar="FILE", required=required, help=text)


experiment_option = experiment_option_for("The experiment.", required=True)


def filter_options(function: Callable[..., None]) -> Callable[..., None]:
    """`-c`, `-e` and the filters, for a command whose class is ListOptions."""
    return config_option(experiment_option(narrowing_options(function)))


def narrowing_options(function: Callable[..., None]) -> Callable[..., None]:
    """The filters alone."""
    for option in (
        click.option("--bench", "benchmarks", multiple=True, metavar="B", help="Only this one."),
        click.option("--variant", "variants", multiple=True, metavar="V...", help="Only these."),
        click.option("--model", "models", multiple=True, metavar="M", help="Only this model."),
    ):
        function = option(function)
    return function


class ListOptions(click.Command):
    """Lets an option that may be repeated take several values at once: `--variant a b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, click.Option)]
        repeatable = {name for option in options if option.multiple for name in option.opts}
        spelled_out: list[str] = []
        current = None
        for word in args:
            if word.startswith("-"):
                name = word.partition("=")[0]
                current = name if name in repeatable else None
            elif current and spelled_out[-1] != current:
                spelled_out.append(current)
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)
