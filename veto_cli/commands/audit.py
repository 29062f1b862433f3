"""`vetobench audit`: reading and scoring logs, and the keys that protect them."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from veto_cli.audit_keys import digest, keygen, sign
from veto_cli.options import FILE, ListOptions, config_option
from veto_core.audit.files import (
    chains_among,
    files_at,
    files_beside,
    just_rotated,
    kept_head,
    log_of,
    logs_in,
    opening_of,
)
from veto_core.audit.reader import read_chain
from veto_core.audit.scores import Scorecard, score_log
from veto_core.audit.search import matching
from veto_core.config import load_config
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import read_json
from veto_core.formats.jsonio import Json, dumps
from veto_core.formats.printable import printable
from veto_core.verdict import Decision

_SHOWN_CHARACTERS = 300


@click.group()
def command() -> None:
    """Read, score and sign audit logs."""


for subcommand in (keygen, sign, digest):
    command.add_command(subcommand)


@command.command()
@click.argument("file", type=FILE)
@click.option("--policy", type=FILE, metavar="FILE", help="The policy, to count its value rules.")
@click.option("--append-only", is_flag=True, help="A plain log is kept on append-only storage.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@config_option
def score(
    file: Path, policy: Path | None, append_only: bool, as_json: bool, config_file: Path | None
) -> None:
    """Give a log's five auditability scores, and how many of the nine fields it holds."""
    card = score_log(file, _rules_in(policy) if policy else None, append_only)
    click.echo(json.dumps(card.to_json(), indent=2) if as_json else _table(card, bool(policy)))
    if card.broken:
        raise WorkFailed(f"{card.broken} It was scored as a plain log.")


@command.command(cls=ListOptions)
@click.argument("files", type=FILE, nargs=-1, metavar="[FILE]...")
@click.option("--run", "runs", multiple=True, metavar="NAME", help="Only calls of this run.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Only calls of this tool.")
@click.option("--decision", "decisions", multiple=True, type=click.Choice([*map(str, Decision)]))
@click.option("--rule", "rules", multiple=True, metavar="ID", help="Only calls that it decided.")
@click.option("--json", "as_json", is_flag=True, help="Print whole records, one a line.")
@config_option
def show(
    files: tuple[Path, ...],
    runs: tuple[str, ...],
    tools: tuple[str, ...],
    decisions: tuple[str, ...],
    rules: tuple[str, ...],
    as_json: bool,
    config_file: Path | None,
) -> None:
    """List calls, with their approvals and results. Without FILE, those of the runs directory."""
    wanted = {"run": runs if files else (), "tool": tools, "decision": decisions, "rule": rules}
    found = False
    logs = files_at(files) or logs_in(load_config(config_file).runs_dir, runs)
    # A log stands for the files that it was moved to as well, and its calls may end in another.
    beside = (own for log in logs for own in (*files_beside(log), log))
    chains = chains_among(beside)
    for log in dict.fromkeys(map(log_of, chains)):
        own = sorted((chain for chain in chains if log_of(chain) == log), key=_start_of)
        for record in matching((record for path in own for record in _records(path)), wanted):
            found = True
            click.echo(json.dumps(record, separators=(",", ":")) if as_json else _line(record))
    if not found:
        click.echo("No call matches.", err=True)


def _rules_in(policy: Path) -> int:
    data = read_json(policy)
    rules = (data.get("rules") or []) if isinstance(data, dict) and "tool_scopes" in data else None
    if not isinstance(rules, list):
        raise BadInput(f"{policy}: not a policy. Check it with `vetobench policy check`.")
    return len(rules)


def _table(card: Scorecard, policy_given: bool) -> str:
    rows = {name.replace("_", " "): f"{value:.2f}" for name, value in card.scores.items()}
    rows["fields"] = f"{card.fields_of_9:g} of 9"
    rows["calls"] = f"{card.records:,}"
    rows["value rules"] = f"{card.value_rules}" + ("" if policy_given else " (those that fired)")
    if card.skipped_lines:
        rows["lines with no call"] = f"{card.skipped_lines:,}"
    lacking = {name: card.records - n for name, n in card.fields.items() if n < card.records}
    if lacking:
        rows["calls that lack"] = ", ".join(f"{name} ({n:,})" for name, n in lacking.items())
    return "\n".join(f"{name:<28}{value}" for name, value in rows.items())


def _start_of(path: Path) -> tuple[bool, str]:
    """The file that is written to comes last, whatever the clock has done."""
    opening = opening_of(path)
    return path == log_of(path), opening.timestamp if opening else ""


def _records(path: Path) -> Iterator[Json]:
    """A log that was moved away or emptied goes on with its next line, and is no fault here."""
    is_gone = not path.exists() or (path.is_file() and not path.stat().st_size)
    if is_gone and (head := kept_head(path)).seq and not just_rotated(path):
        click.echo(f"{path} was moved away or emptied after record {head.seq:,}.", err=True)
        return iter(())
    return read_chain(path)


def _line(record: Json) -> str:
    event = record.get("event")
    if event == "call":
        words = [record.get("run"), record.get("decision") or "logged"]
        words += [record.get(key) for key in ("rule", "outcome", "tool", "arguments")]
    else:
        keys = ["approval", "approver", "outcome", "result", "bytes", "kept_in", "earlier_head"]
        keys += ["earlier_file"]
        keys = ["server", "tool", "changed"] if event == "tool_changed" else keys
        words = [event, *(record.get(key) for key in keys)]
        words += [record.get("changed")] if event == "reload" else []
    when = str(record.get("timestamp"))[:19]
    words = [record["seq"], when, record.get("call_id"), *words]
    return "  ".join(_shown(word) for word in words if word is not None)


def _shown(value: object) -> str:
    text = value if isinstance(value, str) else dumps(value).decode()
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "..."
    return printable(text)
