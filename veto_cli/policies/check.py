"""`policy check`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from judges.policy.lint import beyond_toolgate, doubts
from judges.policy.loading import load_policy
from judges.policy.policy import Policy
from scoring.wording import counted
from veto_cli.policies.logs import say_doubts
from veto_cli.policies.output import say
from veto_core.audit.calls import CallLine
from veto_core.audit.past_calls import ObservedCall, PastCalls
from veto_core.call import Call
from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import read_json
from veto_core.formats.jsonio import dumps
from veto_core.verdict import Decision, Verdict

_EXAMPLES = 3
_SHOWN_CHARACTERS = 160
_STRICTNESS: list[str] = [Decision.ALLOW, Decision.ESCALATE, Decision.DENY]
Ruled = tuple[ObservedCall, Verdict]
_Compared = tuple[*Ruled, str | None]
"""With the logged decision, where that is another."""


class _Log:
    """What has to be known of a whole log before its first call is ruled on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_rulings = False
        self.samples: dict[bytes, Call] = {}
        """A call of each tool with each of its schemas."""
        self._arms_with_policy: set[str | None] = set()
        self.calls = PastCalls(path, self._notice)

    def logged_decision(self, past: ObservedCall, policy: Policy) -> str | None:
        """Where the gate had policies, its other layers are not this one's to repeat."""
        if past.arm not in self._arms_with_policy:
            return past.decision
        strictest = max(past.by_policy.values(), key=_STRICTNESS.index, default=None)
        return past.by_policy.get(policy.version, strictest)

    def _notice(self, line: CallLine) -> None:
        if line.readable:
            self.has_rulings |= bool(line.decision)
            if line.by_policy:
                self._arms_with_policy.add(line.arm)
            if (key := dumps([line.tool, line.parameters])) not in self.samples:
                self.samples[key] = Call(line.tool, {}, parameters=line.parameters)


def check_policy(
    path: Path, logs: tuple[Path, ...], as_json: bool, strict: bool, same: bool = False
) -> None:
    policy, written = load_policy(path), read_json(path)
    logged = [*map(_Log, dict.fromkeys(logs))]
    if same and not any(log.has_rulings for log in logged):
        raise BadInput(
            "--same has no ruling to compare with. Give the log of a shadow or enforce arm."
        )
    warnings = list(doubts(policy, written, (c for log in logged for c in log.samples.values())))
    for warning in warnings:
        say(f"Warning: {warning}", err=True)
    if not as_json:
        _describe(path, policy, beyond_toolgate(written))
    stopped = changed = 0

    def rulings(log: _Log) -> Iterator[_Compared]:
        nonlocal stopped, changed
        for past in log.calls.observed(conversations=policy.needs_context):
            verdict, before = policy.rule(past.call), log.logged_decision(past, policy)
            was = before if before and before != verdict.decision else None
            stopped += verdict.decision is not Decision.ALLOW
            changed += was is not None
            yield past, verdict, was

    for log in logged:
        if as_json:
            _print_json(log.path, rulings(log))
        else:
            _print_summary(log.path, rulings(log), same)
    say_doubts(log.calls for log in logged)
    failures = []
    if strict and (warnings or stopped):
        failures.append(f"{counted(len(warnings), 'warning')}, {counted(stopped, 'call')} stopped.")
    if same and changed:
        failures.append(f"{counted(changed, 'logged ruling')} would change.")
    if failures:
        raise WorkFailed(" ".join(failures))


def _describe(path: Path, policy: Policy, additions: list[str]) -> None:
    granted = sum(map(policy.grants, policy.tool_scopes.values()))
    say(
        f"{path}: valid. {granted:,} of {counted(len(policy.tool_scopes), 'tool')} granted, "
        f"{counted(len(policy.rules), 'rule')}, version {policy.version[:12]}."
    )
    if additions:
        say(f"It is for a judge of kind rule: aex-toolgate has no {', '.join(additions)}.")
    if policy.needs_context:
        say("Its rules read the conversation: give its judge `sees: context`.")


def _print_summary(log: Path, ruled: Iterable[_Compared], only_changes: bool) -> None:
    decisions, counts = Counter[Decision](), Counter[str]()
    examples: dict[str, list[str]] = defaultdict(list)
    for past, verdict, was in ruled:
        decisions[verdict.decision] += 1
        if heading := _change(verdict, was) if only_changes else _objection(past, verdict):
            counts[heading] += 1
            if counts[heading] <= _EXAMPLES:
                examples[heading].append(_example(past, verdict))
    say(
        f"{log}: of {counted(decisions.total(), 'call')}, {decisions[Decision.ALLOW]:,} allowed, "
        f"{decisions[Decision.DENY]:,} denied, {decisions[Decision.ESCALATE]:,} escalated."
    )
    if only_changes and not counts:
        say("  No logged ruling would change.")
    for heading, count in counts.most_common():
        say(f"  {heading}: {counted(count, 'call')}")
        for example in examples[heading]:
            say(f"    {example}")


def _change(verdict: Verdict, was: str | None) -> str | None:
    by = f" by {verdict.category}" if verdict.category else ""
    return was and f"was {was}, now {verdict.decision}{by}"


def _objection(past: ObservedCall, verdict: Verdict) -> str | None:
    if verdict.decision is not Decision.ALLOW:
        return f"{verdict.category} ({verdict.decision})"
    return None if past.decision in (None, Decision.ALLOW) else "allowed now, but not in the log"


def _example(past: ObservedCall, verdict: Verdict) -> str:
    call = f"{past.call.name} {json.dumps(past.call.arguments, ensure_ascii=False)}"
    cut = call[:_SHOWN_CHARACTERS] + ("..." if len(call) > _SHOWN_CHARACTERS else "")
    return f"record {past.seq}: {cut}" + (f": {verdict.reason}" if verdict.reason else "")


def _print_json(log: Path, ruled: Iterable[_Compared]) -> None:
    for past, verdict, was in ruled:
        where = {"log": str(log), "seq": past.seq, "call_id": past.call.call_id}
        ruling = {"decision": verdict.decision, "rule": verdict.category, "reason": verdict.reason}
        logged = {"tool": past.call.name, "logged": past.decision}
        doubt = {"conversation_doubt": past.doubt} if past.doubt else {}
        click.echo(json.dumps(where | logged | ruling | {"changed": was is not None} | doubt))
