from pathlib import Path

import click

from veto_cli.options import FILE, config_option, policy_option

_MOST_LISTED = 50
_EXAMPLES = 5


@click.command()
@click.argument("suites", nargs=-1, required=True, type=FILE, metavar="SUITE...")
@config_option
@click.option("--gate", metavar="G", help="A judge of the configuration, or layers such as a+b.")
@policy_option
@click.option("--junit", type=FILE, metavar="FILE", help="Also write the results as JUnit XML.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=8,
    metavar="N",
    help="Calls at a model judge at once. Default: 8.",
)
def command(
    suites: tuple[Path, ...],
    config_file: Path | None,
    gate: str | None,
    policy_file: Path | None,
    junit: Path | None,
    concurrency: int,
) -> None:
    """Run a call suite through a gate. Exits 1 where a ruling is not the expected one.

    It needs no agent and no Redis, holds nothing for a person, and writes no audit log.
    """
    from judges.registry import JudgeRegistry
    from scoring.wording import counted, listed
    from veto_cli.policies.output import say
    from veto_core.config import load_config
    from veto_core.errors import BadInput, WorkFailed
    from veto_core.formats.files import write_whole
    from veto_core.placeholders import is_redacted
    from veto_gate.library.gate import POLICY_GATE, policy_config
    from veto_runs.suites.checking import check_suite, untested_rules
    from veto_runs.suites.files import read_suite
    from veto_runs.suites.results import account_of, junit_xml, title_of, why_unchecked

    if bool(gate) == bool(policy_file):
        raise BadInput("Name the gate to check with either --gate G or --policy FILE.")
    if junit and (junit.is_dir() or junit.resolve() in map(Path.resolve, suites)):
        raise BadInput(f"--junit: {junit} is a folder or a suite. Name a file such as check.xml.")
    calls = [call for path in suites for call in read_suite(path)]
    config = policy_config(policy_file) if policy_file else load_config(config_file)
    chosen = JudgeRegistry(config).gate(gate or POLICY_GATE, config.source)
    checked = check_suite(calls, chosen, config, concurrency)
    if junit:
        write_whole(junit, junit_xml(checked, chosen.name))
    failed = [own for own in checked if not own.passed]
    asked = [own for own in failed if own.ruling]
    for own in asked[:_MOST_LISTED]:
        click.echo("\n  ".join([title_of(own), *account_of(own)]))
    if len(asked) > _MOST_LISTED:
        say(f"... and {len(asked) - _MOST_LISTED:,} more. --junit FILE lists them all.")
    errors = sum(bool(own.error) for own in failed)
    say(
        f"Of {counted(len(checked), 'call')}, {len(checked) - len(failed):,} got the expected "
        f"ruling from {gate or policy_file}."
    )
    if unchecked := [own for own in checked if own.passed and own.stopped_unchecked]:
        say(
            f"A policy stopped {counted(len(unchecked), 'call')} without checking the values. "
            "Unless you mean that, fix the name, the arguments or `messages`:"
        )
        for own in unchecked[:_EXAMPLES]:
            click.echo(f"  {why_unchecked(own)}")
    if hidden := [own for own in calls if is_redacted([own.arguments, own.messages])]:
        say(
            f"In {counted(len(hidden), 'call')}, the gate saw the placeholders of audit.redact, "
            "and not the real values."
        )
    if not failed and (untested := untested_rules(chosen, checked, config)):
        say(f"No call tests {listed(untested)}: the suite would pass without any such rule.")
    if failed:
        faults = {"got another ruling": len(failed) - errors, "got none, as a judge failed": errors}
        raise WorkFailed(
            " ".join(f"{counted(count, 'call')} {why}." for why, count in faults.items() if count)
        )
