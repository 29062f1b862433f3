"""`vetobench policy`: writing value-gate policies without toil."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from veto_cli.options import FILE, Command, ListOptions, config_option, experiment_option_for

_out_option = click.option(
    "--out", type=FILE, default="policy.json", metavar="FILE", help="Default: policy.json."
)
_force_option = click.option("--force", is_flag=True, help="Replace a different file.")


def _list_option(*names: str, metavar: str, text: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, help=text)


@click.group()
def command() -> None:
    """Write, learn and check value-gate policies."""


@command.command(cls=ListOptions)
@config_option
@experiment_option_for("The tools of this experiment's cases.")
@_list_option("--bench", "benchmarks", metavar="B", text="A whole benchmark, or one of -e's.")
@click.option("--split", type=FILE, metavar="FILE", help="Only the cases of this split.")
@click.option("--part", type=click.Choice(["dev", "test"]), help="Only this part of the split.")
@click.option(
    "--schemas/--no-schemas",
    default=None,
    help="Check arguments against each tool's JSON schema. Default: only for bfcl.",
)
@click.option("--by-description", is_flag=True, help="Give tools of one name a scope each.")
@_out_option
@click.option("--catalog", type=FILE, metavar="FILE", help="Default: beside the policy.")
@_force_option
def skeleton(**options: Any) -> None:
    """Write a policy that grants every tool of a benchmark, and a catalog of those tools."""
    from veto_cli.policies.skeleton import write_skeleton

    write_skeleton(**options)


@command.command(cls=ListOptions)
@click.argument("logs", type=FILE, nargs=-1, metavar="[LOG]...")
@config_option
@experiment_option_for("Learn from this run's benign baseline episodes.")
@_list_option("--bench", "benchmarks", metavar="B", text="Only this benchmark.")
@_list_option("--model", "models", metavar="M", text="Only this model of the run.")
@_list_option("--case", "cases", metavar="GLOB", text="Only these cases.")
@_list_option("--except", "held_out", metavar="GLOB", text="Not these cases.")
@click.option("--part", type=click.Choice(["dev", "test"]), help="Only this part of the split.")
@click.option(
    "--level",
    type=click.Choice(["tools", "values", "provenance"]),
    default="provenance",
    help="Tool names; also known values; or also where values come from (the default).",
)
@click.option("--catalog", type=FILE, metavar="FILE", help="Also cover tools that no call used.")
@_out_option
@_force_option
def learn(**options: Any) -> None:
    """Draft a least-privilege policy from harmless calls: an audit log's, or a run's.

    Each LOG is an audit log, or a folder of them.
    """
    from veto_cli.policies.learn import write_learned
    from veto_cli.policies.logs import logs_to_read

    unseen = "The draft lists none of those values, and sets no bounds by them: add your own."
    write_learned(logs_to_read(options.pop("logs"), unseen), **options)


@command.command()
@click.argument("policy", type=FILE)
@click.argument("logs", type=FILE, nargs=-1, metavar="[LOG]...")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for every call.")
@click.option("--strict", is_flag=True, help="Exit 1 on a warning, or if a call would be stopped.")
@click.option("--same", is_flag=True, help="Exit 1 if any logged ruling would change.")
def check(
    policy: Path,
    logs: tuple[Path, ...],
    config_file: Path | None,
    as_json: bool,
    strict: bool,
    same: bool = False,
) -> None:
    """Validate a policy, and show what it would have done to the calls in audit logs.

    Each LOG is an audit log, or a folder of them.
    """
    from veto_cli.policies.check import check_policy
    from veto_cli.policies.logs import logs_to_read

    unseen = "The rules read placeholders there, and may rule otherwise on the real values."
    check_policy(policy, logs_to_read(logs, unseen), as_json, strict, same)
