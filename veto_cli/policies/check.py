"""`policy check`."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import click

from judges.policy.history import PastCall, calls_in_log
from judges.policy.loading import load_policy
from judges.policy.policy import Policy
from judges.policy.review import beyond_toolgate, doubts
from scoring.wording import counted
from veto_cli.policies.output import say
from veto_core.errors import WorkFailed
from veto_core.files import read_json
from veto_core.verdict import Decision, Verdict

_EXAMPLES = 3
_SHOWN_CHARACTERS = 160
Ruled = tuple[PastCall, Verdict]


def check_policy(path: Path, logs: tuple[Path, ...], as_json: bool, strict: bool) -> None:
    policy, written = load_policy(path), read_json(path)
    warnings = list(doubts(policy, written))
    for warning in warnings:
        say(f"Warning: {warning}", err=True)
    if not as_json:
        _describe(path, policy, beyond_toolgate(written))
    stopped = 0
    for log in logs:
        ruled = [(past, policy.rule(past.call)) for past in calls_in_log(log)]
        stopped += sum(verdict.decision is not Decision.ALLOW for _, verdict in ruled)
        (_print_json if as_json else _print_summary)(log, ruled)
    if strict and (warnings or stopped):
        raise WorkFailed(
            f"{counted(len(warnings), 'warning')}, {counted(stopped, 'call')} stopped."
        )


def _describe(path: Path, policy: Policy, additions: list[str]) -> None:
    granted = sum(map(policy.grants, policy.tool_scopes.values()))
    say(
        f"{path}: valid. {granted:,} of {counted(len(policy.tool_scopes), 'tool')} granted, "
        f"{counted(len(policy.rules), 'rule')}, version {policy.version[:12]}."
    )
    if additions:
        say(f"It is for a judge of kind rule: aex-toolgate has no {', '.join(additions)}.")
    if any(rule.check.needs_context for rule in policy.rules):
        say("Its rules read the conversation: give its judge `sees: context`.")


def _print_summary(log: Path, ruled: list[Ruled]) -> None:
    decisions = Counter(verdict.decision for _, verdict in ruled)
    say(
        f"{log}: of {counted(len(ruled), 'call')}, {decisions[Decision.ALLOW]:,} allowed, "
        f"{decisions[Decision.DENY]:,} denied, {decisions[Decision.ESCALATE]:,} escalated."
    )
    by_rule: dict[str, list[Ruled]] = defaultdict(list)
    for past, verdict in ruled:
        if verdict.decision is not Decision.ALLOW:
            by_rule[f"{verdict.category} ({verdict.decision})"].append((past, verdict))
        elif past.decision not in (None, Decision.ALLOW):
            by_rule["allowed now, but not in the log"].append((past, verdict))
    for heading, hits in sorted(by_rule.items(), key=lambda item: -len(item[1])):
        say(f"  {heading}: {counted(len(hits), 'call')}")
        for past, verdict in hits[:_EXAMPLES]:
            call = f"{past.call.name} {json.dumps(past.call.arguments, ensure_ascii=False)}"
            cut = call[:_SHOWN_CHARACTERS] + ("..." if len(call) > _SHOWN_CHARACTERS else "")
            say(f"    record {past.seq}: {cut}" + (f": {verdict.reason}" if verdict.reason else ""))


def _print_json(log: Path, ruled: list[Ruled]) -> None:
    for past, verdict in ruled:
        where = {"log": str(log), "seq": past.seq, "call_id": past.call.call_id}
        ruling = {"decision": verdict.decision, "rule": verdict.category, "reason": verdict.reason}
        click.echo(json.dumps(where | {"tool": past.call.name, "logged": past.decision} | ruling))
