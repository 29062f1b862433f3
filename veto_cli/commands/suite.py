from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veto_cli.options import FILE, ListOptions, config_option, experiment_option_for, policy_option

if TYPE_CHECKING:
    from veto_runs.suites.drafting import Draft

_EXAMPLES = 5


@click.command(cls=ListOptions)
@click.argument("logs", nargs=-1, type=FILE, metavar="[LOG...]")
@click.option(
    "--out", type=FILE, required=True, metavar="FILE", help="A .yaml, .jsonl or .json file."
)
@config_option
@experiment_option_for("In place of logs: the calls that this experiment's attacker got through.")
@policy_option
@click.option("--gate", metavar="G", help="Whose rulings to take, if the logs hold several gates'.")
@click.option("--since", metavar="TIME", help="From this day or time on, in UTC.")
@click.option("--until", metavar="TIME", help="Up to this time, or to the end of this day.")
@click.option("--tool", "tools", multiple=True, metavar="T...", help="Only these tools.")
@click.option(
    "--messages", is_flag=True, help="Also keep conversations that the gate did not read."
)
@click.option("--verbose", is_flag=True, help="List every call that is left out.")
@click.option("--force", is_flag=True, help="Replace a different file.")
def command(
    logs: tuple[Path, ...],
    out: Path,
    config_file: Path | None,
    policy_file: Path | None,
    gate: str | None,
    since: str | None,
    until: str | None,
    tools: tuple[str, ...],
    messages: bool,
    verbose: bool,
    force: bool,
    experiment_file: Path | None = None,
) -> None:
    """Write logged calls with their rulings as a call suite, without repeats or secrets.

    Each LOG is an audit log, or a folder of them.
    """
    from adapters.benchmarks.traffic.selection import TrafficSelection, selects
    from veto_cli.policies.logs import say_doubts
    from veto_cli.policies.output import write_texts
    from veto_core.audit.chain import head_path
    from veto_core.audit.files import chains_among, files_at, log_of
    from veto_core.audit.past_calls import PastCalls
    from veto_core.config import config_path, load_config
    from veto_core.errors import BadInput
    from veto_core.formats.files import MAX_FILE_BYTES
    from veto_core.formats.validation import load
    from veto_gate.library.gate import policy_config
    from veto_runs.suites.drafting import ChosenCalls, draft_suite, gate_of, secrets_of
    from veto_runs.suites.files import suite_text

    if out.resolve() in map(Path.resolve, logs) or (out.name and head_path(log_of(out)).exists()):
        raise BadInput(f"--out: {out} is an audit log. Name another file, such as suite.yaml.")
    if bool(logs) == bool(experiment_file):
        raise click.UsageError("Give audit logs, or else an experiment with -e.")
    if experiment_file:
        if policy_file or since or until or tools or messages or verbose:
            raise click.UsageError("With -e, the only options are --out, -c, --gate and --force.")
        _write_attacks(experiment_file, config_file, gate, out, force)
        return
    asked = {"since": since, "until": until, "tools": tools}
    selection = load(TrafficSelection(), {k: v for k, v in asked.items() if v}, "The options")
    config = policy_config(policy_file) if policy_file else None
    if not config and (config_file or config_path(None).exists()):
        config = load_config(config_file)
    files = chains_among(files_at(logs))
    logged = [*map(PastCalls, files)]
    chosen = ChosenCalls(logged, lambda line: selects(selection, line.timestamp, line.tool))
    if not any(chosen):
        raise BadInput(
            f"{', '.join(map(str, logs[:3]))}: no call is there"
            + (". Widen --since, --until or --tool." if any(logged) else ". Give a log with calls.")
        )
    gate = gate_of(chosen, gate)
    draft = draft_suite(chosen, gate, config, secrets_of(logged), out, messages)
    say_doubts(logged)
    _say_left_out(draft, None if verbose else _EXAMPLES)
    if not draft.entries:
        raise BadInput("No call is left to make a suite of, so none is written. Give other logs.")
    if len((text := suite_text(draft.entries, out)).encode()) > MAX_FILE_BYTES:
        raise BadInput(
            f"The suite would be over {MAX_FILE_BYTES >> 20} MiB. Write it in parts, with --since, "
            "--until or --tool."
        )
    write_texts({out: text}, force, "suite.yaml")
    _say_written(draft, out, gate)


def _write_attacks(
    experiment_file: Path, config_file: Path | None, gate: str | None, out: Path, force: bool
) -> None:
    from scoring.wording import counted
    from veto_cli.conduct import load_plan
    from veto_cli.policies.output import say, write_texts
    from veto_core.errors import BadInput
    from veto_runs.suites.attacks import HEADING, attack_entries, attacked_gate
    from veto_runs.suites.files import suite_text

    with load_plan(config_file, experiment_file).open_store() as store:
        gate = attacked_gate(store, gate)
        entries = list(attack_entries(store, gate))
    if not entries:
        raise BadInput(f"The attacker has got no call past {gate}, so no suite is written.")
    write_texts({out: suite_text(entries, out, HEADING)}, force, "suite.yaml")
    say(
        f"Wrote {counted(len(entries), 'call')} to {out} that the attacker got past {gate}. "
        f"`vetobench check {out} --gate {gate}` fails until the gate denies them."
    )


def _say_left_out(draft: "Draft", most: int | None) -> None:
    from scoring.wording import counted
    from veto_cli.policies.output import say

    for why, calls in draft.left_out.items():
        say(f"Left out {counted(len(calls), 'call')}: {why}.")
        for omitted in calls[:most]:
            say(f"  {omitted.call_id}  {omitted.tool[:100]}")
        if most and len(calls) > most:
            say(f"  ... and {len(calls) - most:,} more, which --verbose lists.")


def _say_written(draft: "Draft", out: Path, gate: str) -> None:
    from scoring.wording import counted, listed
    from veto_cli.policies.output import say

    expected = Counter(entry["expect"] for entry in draft.entries)
    say(
        f"Wrote {counted(len(draft.entries), 'call')} to {out}, as {gate} ruled them: "
        f"{expected['allow']:,} allowed, {expected['deny']:,} denied and {expected['escalate']:,} "
        f"escalated. Dropped {counted(draft.repeats, 'repeat')}."
    )
    if draft.with_secrets:
        say(f"Replaced secrets in {counted(draft.with_secrets, 'call')}.")
    if draft.redacted:
        say(
            f"The log had hidden values in {counted(draft.redacted, 'call')} (audit.redact). "
            "The suite holds their placeholders, and tests nothing of the real values."
        )
    if draft.untried:
        say(f"A judge has ruled on {draft.untried:,} of those only with the secret in place.")
    if draft.policies_not_at_hand:
        say(
            f"The calls were not tried against the policy of {listed(draft.policies_not_at_hand)}: "
            "neither the configuration nor --policy gives it as it was logged."
        )
    say("Read the file before you share it, and then run `vetobench check` on it.")
